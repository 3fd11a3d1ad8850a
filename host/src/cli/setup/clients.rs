//! The clients that `setup` knows: where each keeps its servers, and what its entry must say.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::config::Config;
use crate::dsh::KEY_VARIABLE;
use crate::sandbox::TOOLCHAIN_VARIABLES;

/// They say where DSH and our own files are. None is a secret.
const LOCATIONS: [&str; 4] = ["DSH_BIN", "DSH_ROOT", "DSH_HOME", "DSH_MCP_HOME"];

/// Codex gives a server only the variables that its entry names.
const ALSO_FOR_CODEX: [&str; 14] = [
    "DEEPSEEK_BASE_URL",
    "DSH_TELEMETRY_DISABLED",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
    "NODE_EXTRA_CA_CERTS",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
];

/// Longer than a run's default time limit. Codex's own is five minutes, whatever the progress.
const CODEX_CALL_SECONDS: u32 = 3600;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Client {
    ClaudeCode,
    Codex,
    Cursor,
    #[value(name = "vscode", alias = "vs-code")]
    VsCode,
    ClaudeDesktop,
}

impl Client {
    pub fn all() -> impl Iterator<Item = Self> {
        <Self as clap::ValueEnum>::value_variants().iter().copied()
    }

    /// As `--client` takes it.
    pub fn name(self) -> String {
        let value = clap::ValueEnum::to_possible_value(&self);
        value.expect("no client is skipped").get_name().into()
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::ClaudeCode => "Claude Code",
            Self::Codex => "Codex",
            Self::Cursor => "Cursor",
            Self::VsCode => "VS Code",
            Self::ClaudeDesktop => "Claude Desktop",
        }
    }

    /// Started from a desktop, so it may have none of the variables of the user's shell.
    pub fn is_desktop(self) -> bool {
        !matches!(self, Self::ClaudeCode | Self::Codex)
    }

    /// It has run here before, or its command is on `PATH`.
    pub fn is_installed(self, config: &Config) -> bool {
        let command = match self {
            Self::ClaudeCode => "claude",
            Self::Codex => "codex",
            Self::Cursor => "cursor",
            Self::VsCode => "code",
            Self::ClaudeDesktop => "claude-desktop",
        };
        self.dir(config).is_dir()
            || self.file(config).exists()
            || on_path(config, command).is_some()
    }

    fn dir(self, config: &Config) -> PathBuf {
        let home = &config.dirs.home;
        let chosen = |name, default| config.env.path(name).unwrap_or_else(|| home.join(default));
        let applications = match std::env::consts::OS {
            "macos" => home.join("Library/Application Support"),
            "windows" => chosen("APPDATA", "AppData/Roaming"),
            _ => chosen("XDG_CONFIG_HOME", ".config"),
        };
        match self {
            Self::ClaudeCode => chosen("CLAUDE_CONFIG_DIR", ".claude"),
            Self::Codex => chosen("CODEX_HOME", ".codex"),
            Self::Cursor => home.join(".cursor"),
            Self::VsCode => applications.join("Code").join("User"),
            Self::ClaudeDesktop => packaged_claude(config).unwrap_or(applications).join("Claude"),
        }
    }

    /// The file that lists the user's servers.
    pub fn file(self, config: &Config) -> PathBuf {
        match self {
            Self::ClaudeCode => {
                let dir = config.env.path("CLAUDE_CONFIG_DIR");
                dir.as_ref().unwrap_or(&config.dirs.home).join(".claude.json")
            }
            Self::Codex => self.dir(config).join("config.toml"),
            Self::Cursor | Self::VsCode => self.dir(config).join("mcp.json"),
            Self::ClaudeDesktop => self.dir(config).join("claude_desktop_config.json"),
        }
    }

    pub fn hooks_file(self, config: &Config) -> Option<PathBuf> {
        match self {
            Self::ClaudeCode => Some(self.dir(config).join("settings.json")),
            Self::Codex => Some(self.dir(config).join("hooks.json")),
            _ => None,
        }
    }

    /// Where our entry goes in [`Self::file`].
    pub fn place(self) -> &'static str {
        match self {
            Self::Codex => "mcp_servers.dsh",
            Self::VsCode => "servers.dsh",
            _ => "mcpServers.dsh",
        }
    }

    /// Our entry, in which the key appears by name only.
    pub fn entry(self, config: &Config, program: &str) -> Value {
        let by_name = |reference: String| json!({"type": "stdio", "command": program, "env": {KEY_VARIABLE: reference}});
        let mut entry = match self {
            // Without `:-`, Claude Code passes an unset variable on as text.
            Self::ClaudeCode => by_name(format!("${{{KEY_VARIABLE}:-}}")),
            Self::Cursor | Self::VsCode => by_name(format!("${{env:{KEY_VARIABLE}}}")),
            Self::ClaudeDesktop => json!({"command": program}),
            Self::Codex => json!({
                "command": program,
                "env_vars": variables_for_codex(config),
                // Otherwise Codex waits a second, then goes on without the tools.
                "required": true,
                "tool_timeout_sec": CODEX_CALL_SECONDS,
                // Otherwise the model is not even told the tools' names.
                "omit_tools_from": ["deferred"],
            }),
        };
        for name in LOCATIONS.into_iter().filter(|_| self.is_desktop()) {
            if let Some(path) = config.env.path(name).map(|path| config.dirs.expand(&path)) {
                let path = std::path::absolute(&path).unwrap_or(path);
                entry["env"][name] = path.to_string_lossy().into();
            }
        }
        entry
    }
}

fn variables_for_codex(config: &Config) -> Vec<&str> {
    let set_now = config.env.iter().filter_map(|(name, _)| name.to_str());
    let set_now = set_now.filter(|name| name.starts_with("DSH_") || name.starts_with("DEEPSEEK_"));
    let passed = config.settings.pass_env.iter().map(String::as_str);
    let mut names =
        [&[KEY_VARIABLE][..], &LOCATIONS, &ALSO_FOR_CODEX, &TOOLCHAIN_VARIABLES.concat()].concat();
    for name in set_now.chain(passed) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// Installed as a Windows package, Claude Desktop sees its own copy of `%APPDATA%`.
fn packaged_claude(config: &Config) -> Option<PathBuf> {
    let packages = config.env.path("LOCALAPPDATA")?.join("Packages").read_dir().ok()?;
    let mut packages = packages.flatten();
    let package = packages.find(|entry| entry.file_name().to_string_lossy().starts_with("Claude_"));
    Some(package?.path().join("LocalCache").join("Roaming"))
}

/// The executable that a client would start for `command`.
pub fn on_path(config: &Config, command: impl AsRef<Path>) -> Option<PathBuf> {
    which::which_in(command.as_ref(), config.env.path("PATH"), &config.dirs.home).ok()
}
