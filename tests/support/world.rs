//! A user's machine in a scratch folder: a home, a project, DSH and a model.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use sysinfo::{
    Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System, UpdateKind,
};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::{HANG, Model, Output, eventually};

pub const KEY: &str = "sk-dummy-0123456789";

/// What a script fetched. Its absence fails the test.
pub fn required_path(variable: &str) -> PathBuf {
    let path = std::env::var_os(variable);
    path.unwrap_or_else(|| panic!("{variable} is not set: run this through scripts/test")).into()
}

/// `scripts/test-windows` says so.
pub fn is_wine() -> bool {
    std::env::var_os("DSH_MCP_TEST_WINE").is_some()
}

pub fn dsh_executable() -> PathBuf {
    required_path("DSH_MCP_TEST_DSH")
}

/// `DSH_MCP_TEST_BIN` names an installed copy instead.
fn binary() -> PathBuf {
    let chosen = std::env::var_os("DSH_MCP_TEST_BIN").map(PathBuf::from);
    let built = option_env!("CARGO_BIN_EXE_dsh-mcp").map(PathBuf::from);
    chosen.or(built).expect("DSH_MCP_TEST_BIN names the dsh-mcp to run")
}

pub struct World {
    pub root: PathBuf,
    pub home: PathBuf,
    /// The server's directory. Its path has a space and Chinese in it.
    pub workspace: PathBuf,
    /// `DSH_MCP_HOME`.
    pub own: PathBuf,
    pub dsh_home: PathBuf,
    pub binary: PathBuf,
    pub model: Model,
    /// All that a process started here gets.
    pub env: BTreeMap<String, OsString>,
    /// Who they run as, if not as the tests do.
    user: Option<u32>,
    _scratch: tempfile::TempDir,
}

impl World {
    pub async fn new() -> Self {
        let world = Self::cold().await;
        // Tests share compiled plugins and DSH's version, as one user's servers do.
        #[cfg(unix)]
        for name in ["plugins", "dsh"] {
            let shared = world.binary.with_file_name("test-cache").join(name);
            fs::create_dir_all(&shared).unwrap();
            fs::create_dir_all(world.own.join("cache")).unwrap();
            std::os::unix::fs::symlink(shared, world.own.join("cache").join(name)).unwrap();
        }
        world
    }

    /// dsh-mcp has never run here.
    pub async fn cold() -> Self {
        // DSH's sandbox lets writers into /tmp, which would prove nothing.
        let parent = if cfg!(unix) { "/var/tmp".into() } else { std::env::temp_dir() };
        let scratch = tempfile::Builder::new().prefix("dsh-mcp-").tempdir_in(parent).unwrap();
        let root = dunce::canonicalize(&scratch).unwrap();
        let home = root.join("home");
        let (workspace, own, dsh_home) =
            (home.join("my 项目"), home.join("dsh-mcp"), home.join(".dsh"));
        fs::create_dir_all(&workspace).unwrap();
        let (model, env) = (Model::start().await, BTreeMap::new());
        let mut world = Self {
            root,
            home,
            workspace,
            own,
            dsh_home,
            binary: binary(),
            model,
            env,
            user: None,
            _scratch: scratch,
        };

        let path = if cfg!(unix) {
            "/usr/local/bin:/usr/bin:/bin".into()
        } else {
            std::env::var_os("PATH").unwrap()
        };
        let (dsh, url) = (dsh_executable(), world.model.url.clone());
        world.set("PATH", path).set("DEEPSEEK_API_KEY", KEY).set("DSH_TELEMETRY_DISABLED", "1");
        world.set("DEEPSEEK_BASE_URL", &url).set("DEEPSEEK_SEARCH_BASE_URL", &url);
        // DSH unpacks 83 MB there on its first start.
        world.set("PKG_NATIVE_CACHE_PATH", dsh.with_file_name("unpacked")).set("DSH_BIN", dsh);
        let places = [
            ("HOME", &world.home),
            ("USERPROFILE", &world.home),
            ("DSH_MCP_HOME", &world.own),
            ("DSH_HOME", &world.dsh_home),
        ];
        world.env.extend(places.map(|(name, path)| (name.into(), path.into())));
        if cfg!(windows) {
            for name in ["SystemRoot", "ProgramFiles", "ComSpec", "PATHEXT"] {
                world.set(name, std::env::var_os(name).unwrap());
            }
            let (local, temp) = (world.home.join(r"AppData\Local"), world.root.join("tmp"));
            fs::create_dir(&temp).unwrap();
            world.set("APPDATA", world.applications()).set("LOCALAPPDATA", local);
            world.set("TEMP", &temp).set("TMP", &temp);
        }
        world
    }

    /// With DSH 0.1.5, the oldest that is supported.
    pub async fn with_old_dsh() -> Self {
        let mut world = Self::new().await;
        world.set("DSH_BIN", required_path("DSH_MCP_TEST_OLD_DSH"));
        world
    }

    /// Where root runs the tests, this one's programs run as `nobody`.
    #[cfg(unix)]
    pub async fn unprivileged() -> Self {
        const NOBODY: u32 = 65_534;
        let mut world = Self::cold().await;
        if !rustix::process::geteuid().is_root() {
            return world;
        }
        // Root's home is closed to others.
        let (dsh, programs) = (dsh_executable(), world.root.join("programs"));
        fs::create_dir(&programs).unwrap();
        let beside = dsh.with_file_name("").read_dir().unwrap().map(|entry| entry.unwrap().path());
        for file in beside.filter(|path| path.is_file()).chain([binary()]) {
            fs::copy(&file, programs.join(file.file_name().unwrap())).unwrap();
        }
        world.binary = programs.join(binary().file_name().unwrap());
        world
            .set("DSH_BIN", programs.join(dsh.file_name().unwrap()))
            .unset("PKG_NATIVE_CACHE_PATH");
        world.user = Some(NOBODY);
        world.hand_over();
        world
    }

    /// Makes all that was written here its user's.
    pub fn hand_over(&self) {
        #[cfg(unix)]
        for entry in self.user.iter().flat_map(|_| walkdir::WalkDir::new(&self.root)).flatten() {
            std::os::unix::fs::lchown(entry.path(), self.user, self.user).unwrap();
        }
    }

    /// Its bubblewrap fails, as one without user namespaces does.
    pub async fn without_bubblewrap() -> Self {
        let mut world = Self::new().await;
        let broken = world.write_executable(world.root.join("bin/bwrap"), "#!/bin/sh\nexit 1\n");
        world.add_to_path(broken.parent().unwrap());
        world
    }

    /// Leaves on `PATH` only what DSH needs, so that `setup` finds no client or DSH of this machine.
    pub fn narrow_path(&mut self) -> &mut Self {
        #[cfg(unix)]
        {
            let sandbox = if cfg!(target_os = "macos") { "sandbox-exec" } else { "bwrap" };
            for name in [sandbox, "bash", "sh", "env", "git", "true", "sleep", "grep", "cat"] {
                self.put_on_path(name, which::which(name).unwrap());
            }
        }
        self.set("PATH", self.root.join("bin"))
    }

    #[cfg(unix)]
    pub fn put_on_path(&self, name: &str, target: impl AsRef<Path>) {
        fs::create_dir_all(self.root.join("bin")).unwrap();
        std::os::unix::fs::symlink(target, self.root.join("bin").join(name)).unwrap();
    }

    /// Where desktop programs keep their settings.
    pub fn applications(&self) -> PathBuf {
        self.home.join(match std::env::consts::OS {
            "macos" => "Library/Application Support",
            "windows" => r"AppData\Roaming",
            _ => ".config",
        })
    }

    pub fn claude_desktop_file(&self) -> PathBuf {
        self.applications().join("Claude/claude_desktop_config.json")
    }

    pub fn add_to_path(&mut self, folder: &Path) {
        let folders = [folder.into()].into_iter().chain(std::env::split_paths(&self.env["PATH"]));
        self.set("PATH", std::env::join_paths(Vec::from_iter(folders)).unwrap());
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.env.insert(name.into(), value.as_ref().into());
        self
    }

    pub fn unset(&mut self, name: &str) -> &mut Self {
        self.env.remove(name);
        self
    }

    /// A relative path is in the workspace, here and below.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.workspace.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn write_executable(&self, path: impl AsRef<Path>, content: &str) -> PathBuf {
        let path = self.write(path, content);
        #[cfg(unix)]
        fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.workspace.join(path)).unwrap()
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.workspace.join(path).exists()
    }

    /// Writes `config.toml`.
    pub fn configure(&self, settings: &str) {
        self.write(self.own.join("config.toml"), settings);
    }

    /// Writes DSH's home-level patch.
    pub fn patch_dsh(&self, rows: &str) -> PathBuf {
        self.write(self.dsh_home.join("cordis.patch.yml"), rows)
    }

    /// Any program, in the workspace, with this world's variables and no others.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(&self.workspace).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        #[cfg(unix)]
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(&self.binary);
        command.args(arguments);
        command
    }

    pub async fn cli(&self, arguments: &[&str]) -> Output {
        self.cli_with_input(arguments, "").await
    }

    pub async fn cli_with_input(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Output {
        let mut child = self.command(arguments).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        // It may end without reading.
        let feed = async move { drop(stdin.write_all(input.as_ref()).await) };
        let (_, output) = tokio::join!(feed, tokio::time::timeout(HANG, child.wait_with_output()));
        output.unwrap_or_else(|_| panic!("dsh-mcp {arguments:?} hangs")).unwrap().into()
    }

    pub async fn git(&self, arguments: &[&str]) -> String {
        self.hand_over();
        let mut git = self.program("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.invalid"]).args(arguments);
        Output::from(git.output().await.unwrap()).ok(&[]).stdout.clone()
    }

    /// Makes the workspace a repository, with all its files committed.
    pub async fn commit_all(&self) {
        self.git(&["init", "--quiet"]).await;
        self.git(&["add", "--all"]).await;
        self.git(&["commit", "--quiet", "--allow-empty", "--message", "Start"]).await;
    }

    /// The living processes that have this world's home, so all that were started here.
    pub fn processes<T>(&self, pick: impl Fn(&Process, &str) -> Option<T>) -> Vec<T> {
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory().with_cpu();
        let wanted = wanted.with_environ(UpdateKind::Always).with_cmd(UpdateKind::Always);
        let mut system = System::new().unwrap();
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
        let mut mark = OsString::from(if cfg!(windows) { "USERPROFILE=" } else { "HOME=" });
        mark.push(&self.home);
        let ours = system.processes().values().filter(|process| {
            process.environ().contains(&mark) && process.status() != ProcessStatus::Zombie
        });
        ours.filter_map(|process| {
            pick(process, &process.cmd().join(OsStr::new(" ")).to_string_lossy())
        })
        .collect()
    }

    /// The ids of those whose command line holds `text`.
    pub fn running(&self, text: &str) -> Vec<u32> {
        let mut ids =
            self.processes(|process, line| line.contains(text).then(|| process.pid().as_u32()));
        ids.sort_unstable();
        ids
    }

    pub fn workers(&self) -> Vec<u32> {
        if cfg!(windows) {
            // Wine shows no command lines.
            let is_dsh =
                |process: &Process| process.name().to_string_lossy().starts_with("deepseek");
            return self.processes(|process, _| is_dsh(process).then(|| process.pid().as_u32()));
        }
        self.running("overlay-")
    }

    pub async fn nothing_is_left(&self) {
        eventually("every process ended", async || self.running("").is_empty()).await;
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.processes(|process, _| Some(process.kill()));
    }
}

/// False if it is gone already.
pub fn signal(id: u32, signal: Signal) -> bool {
    let (mut system, id) = (System::new().unwrap(), Pid::from_u32(id));
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[id]),
        true,
        ProcessRefreshKind::nothing(),
    );
    system.process(id).and_then(|process| process.kill_with(signal)) == Some(true)
}

/// The folder of a toolchain's programs, behind any shim, which would look for it in the scratch home.
pub fn real_folder(program: &str, arguments: &[&str]) -> PathBuf {
    let said = Output::from(std::process::Command::new(program).args(arguments).output().unwrap());
    Path::new(said.ok(&[]).stdout.trim()).join("bin")
}
