//! Where people's programs keep credentials, settings that run things, and control sockets.

use std::path::{Path, PathBuf};

use crate::config::Config;

#[rustfmt::skip]
const IN_HOME: &[&str] = &[
    // Keys and keyrings.
    ".ssh", ".gnupg", ".password-store", ".pki", ".local/share/keyrings", ".local/share/kwalletd",
    "Library/Keychains", ".Xauthority",
    // Clouds and containers.
    ".aws", ".azure", ".oci", ".aliyun", ".boto", ".s3cfg", ".kube", ".docker/config.json", ".fly",
    ".vault-token", ".terraformrc", ".terraform.d/credentials.tfrc.json", ".pulumi/credentials.json",
    // Forges, registries and databases.
    ".git-credentials", ".netrc", "_netrc", ".pypirc", ".cargo/credentials", ".cargo/credentials.toml",
    ".gem/credentials", ".cache/huggingface/token", ".pgpass", ".my.cnf",
    // Browsers and mail.
    ".mozilla", ".thunderbird", "snap/firefox", "snap/chromium", ".var/app", "Library/Cookies",
    "Library/Safari", "AppData/Local/Google/Chrome", "AppData/Local/Microsoft/Edge",
    "AppData/Local/Microsoft/Credentials",
    // Coding agents, and what was typed to them and to shells.
    ".claude.json", ".claude/.credentials.json", ".claude/settings.json", ".claude/projects",
    ".claude/backups", ".claude/history.jsonl", ".codex/auth.json", ".codex/config.toml",
    ".codex/sessions", ".cursor/mcp.json", ".gemini/oauth_creds.json", ".bash_history", ".zsh_history",
];
/// In each of `settings_folders`.
#[rustfmt::skip]
const IN_SETTINGS: &[&str] = &[
    "gcloud", "doctl", "hcloud", "rclone", "sops", "op", "containers/auth.json", "helm/registry",
    "gh", "GitHub CLI", "glab-cli", "hub", "git/credentials", "github-copilot", "google-chrome",
    "chromium", "BraveSoftware", "microsoft-edge", "vivaldi", "opera", "mozilla", "Mozilla", "Firefox",
    "Google/Chrome", "Microsoft Edge", "Code/User", "Cursor/User", "cursor", "Claude",
];
/// Each variable with what counts in the folder that it names; nothing means the path itself.
const BY_VARIABLE: &[(&str, &[&str])] = &[
    ("GNUPGHOME", &[]),
    ("KUBECONFIG", &[]),
    ("NETRC", &[]),
    ("XAUTHORITY", &[]),
    ("GH_CONFIG_DIR", &[]),
    ("CLOUDSDK_CONFIG", &[]),
    ("AZURE_CONFIG_DIR", &[]),
    ("AWS_SHARED_CREDENTIALS_FILE", &[]),
    ("GOOGLE_APPLICATION_CREDENTIALS", &[]),
    ("DOCKER_CONFIG", &["config.json"]),
    ("CARGO_HOME", &["credentials", "credentials.toml"]),
    ("CODEX_HOME", &["auth.json", "config.toml", "sessions"]),
    ("CLAUDE_CONFIG_DIR", &[".claude.json", ".credentials.json", "settings.json", "projects"]),
    ("XDG_DATA_HOME", &["keyrings", "kwalletd"]),
    ("XDG_RUNTIME_DIR", &["containers/auth.json"]),
];
/// They name the user's mirrors, so commands need them, and they can hold a password.
const OF_PACKAGE_MANAGERS: &[&str] = &[
    ".npmrc",
    ".yarnrc.yml",
    ".pip/pip.conf",
    ".config/pip/pip.conf",
    ".config/uv/uv.toml",
    ".m2/settings.xml",
    ".gradle/gradle.properties",
];
/// In a project, these give clients and dsh-mcp their settings, hooks and servers.
pub const OF_CLIENTS: [&str; 6] =
    [".claude", ".mcp.json", ".codex", ".cursor", ".vscode", ".dsh-mcp"];
/// In a git folder. `commondir` would lead git to the others in another place.
pub const OF_GIT: [&str; 4] = ["config", "config.worktree", "hooks", "commondir"];

pub fn credentials(config: &Config) -> Vec<PathBuf> {
    let (home, env) = (&config.dirs.home, &config.env);
    let mut paths: Vec<_> = IN_HOME.iter().map(|path| home.join(path)).collect();
    let named = ["XDG_CONFIG_HOME", "APPDATA"].into_iter().filter_map(|name| env.path(name));
    let settings_folders = [home.join(".config"), home.join("Library/Application Support")];
    for folder in settings_folders.into_iter().chain(named).filter(|folder| folder.is_dir()) {
        paths.extend(IN_SETTINGS.iter().map(|path| folder.join(path)));
    }
    for (name, inside) in BY_VARIABLE {
        for named in env.get(name).into_iter().flat_map(std::env::split_paths) {
            paths.extend(inside.iter().map(|path| named.join(path)));
            paths.extend(inside.is_empty().then_some(named));
        }
    }
    paths.retain(|path| path.is_absolute() && !path.starts_with("/dev") && !home.starts_with(path));
    paths
}

pub fn package_settings(home: &Path) -> impl Iterator<Item = PathBuf> {
    OF_PACKAGE_MANAGERS.iter().map(|path| home.join(path))
}

/// Name services and databases, which ordinary programs and tests need.
pub const HARMLESS_SOCKETS: [&str; 8] = [
    "/run/nscd",
    "/run/systemd/resolve",
    "/run/systemd/userdb",
    "/var/lib/sss/pipes",
    "/run/postgresql",
    "/run/mysqld",
    "/run/redis",
    "/tmp/.s.PGSQL.5432",
];

/// The sockets through which a process could have the session do something for it.
#[cfg(target_os = "linux")]
pub fn control_sockets(config: &Config) -> Vec<PathBuf> {
    const WORDS: [&str; 14] = [
        "docker",
        "podman",
        "containerd",
        "systemd",
        "dbus",
        "ssh",
        "gpg",
        "tmux",
        "screen",
        "X11",
        "vscode",
        "libvirt",
        "lxd",
        "snapd",
    ];
    const VARIABLES: [&str; 5] =
        ["SSH_AUTH_SOCK", "DOCKER_HOST", "CONTAINER_HOST", "DBUS_SESSION_BUS_ADDRESS", "TMUX"];
    let session = config.env.path("XDG_RUNTIME_DIR").unwrap_or("/run/user".into());
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let bound = table.lines().filter_map(|line| Some(&line[line.find(" /")? + 1..]));
    let bound = bound.filter(|path| {
        Path::new(path).starts_with(&session) || WORDS.iter().any(|word| path.contains(word))
    });
    let named = VARIABLES.iter().filter_map(|name| config.env.get(name)?.split(',').next());
    let named =
        named.map(|value| value.trim_start_matches("unix://").trim_start_matches("unix:path="));
    // One that a container was given was bound in another network namespace.
    let mounted = ["/run/docker.sock", "/var/run/docker.sock", "/run/podman/podman.sock"];
    let paths = std::collections::BTreeSet::from_iter(bound.chain(named).chain(mounted));
    paths
        .into_iter()
        .filter_map(|path| dunce::canonicalize(path).ok())
        .filter(|path| is_socket(path))
        .collect()
}

pub fn is_socket(_path: &Path) -> bool {
    #[cfg(unix)]
    return _path
        .metadata()
        .is_ok_and(|it| std::os::unix::fs::FileTypeExt::is_socket(&it.file_type()));
    #[cfg(not(unix))]
    false
}
