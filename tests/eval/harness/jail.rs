//! A scratch home and project, and the only way in which anything runs there. Bubblewrap shows a
//! program those and the system's folders, so neither the user's files nor the hidden checks.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, ensure};
use tokio::process::Command;

use super::task::Files;

/// The same in each trial, since paths are part of what a model is sent.
const ROOT: &str = "/trial";
const SYSTEM: [&str; 7] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc"];

#[derive(Clone, Copy, PartialEq)]
pub enum Network {
    On,
    Off,
}

pub struct Jail {
    scratch: tempfile::TempDir,
    /// Each path outside, and where it is seen.
    shown: Vec<(PathBuf, PathBuf)>,
    variables: Vec<(String, String)>,
}

impl Jail {
    pub fn new(project: &Files) -> anyhow::Result<Self> {
        let scratch = tempfile::Builder::new().prefix("dsh-mcp-eval-").tempdir()?;
        for folder in ["home", "project"] {
            fs::create_dir(scratch.path().join(folder))?;
        }
        for (path, content) in project {
            let path = scratch.path().join("project").join(path);
            fs::create_dir_all(path.with_file_name(""))?;
            fs::write(path, content)?;
        }
        Ok(Self { scratch, shown: Vec::new(), variables: Vec::new() })
    }

    /// As seen from outside.
    pub fn home(&self) -> PathBuf {
        self.scratch.path().join("home")
    }

    /// Read-only.
    pub fn show(&mut self, path: &Path, at: impl Into<PathBuf>) {
        self.shown.push((path.into(), at.into()));
    }

    pub fn set<'a>(&mut self, variables: impl IntoIterator<Item = (&'a str, &'a str)>) {
        self.variables
            .extend(variables.into_iter().map(|(name, value)| (name.into(), value.into())));
    }

    /// Runs in the project. All that it starts ends with it.
    pub fn command(&self, network: Network, program: &str) -> Command {
        let mut command = Command::new("bwrap");
        command.env_clear().envs(self.variables.iter().cloned());
        command.env("PATH", "/usr/local/bin:/usr/bin:/bin").env("LANG", "C.UTF-8");
        command.env("HOME", format!("{ROOT}/home"));
        command.args(["--unshare-all", "--unshare-user", "--uid", "1000", "--gid", "1000"]);
        command.args(["--cap-drop", "ALL", "--die-with-parent", "--new-session"]);
        command.args((network == Network::On).then_some("--share-net"));
        command.args(["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]);
        for folder in SYSTEM {
            command.args(["--ro-bind-try", folder, folder]);
        }
        // It is often a link into /run.
        if let Ok(resolver) = fs::canonicalize("/etc/resolv.conf") {
            command.arg("--ro-bind").args([&resolver, &resolver]);
        }
        let checkout = env!("CARGO_MANIFEST_DIR");
        if SYSTEM.iter().any(|folder| Path::new(checkout).starts_with(folder)) {
            command.args(["--tmpfs", checkout]);
        }
        for (path, at) in &self.shown {
            command.arg("--ro-bind").args([path, at]);
        }
        command.arg("--bind").arg(self.scratch.path()).arg(ROOT);
        command.args(["--chdir", &format!("{ROOT}/project"), "--", program]);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        // Otherwise Ctrl-C could kill a check first, which would be recorded as a failure.
        #[cfg(unix)]
        command.process_group(0);
        command
    }

    pub async fn commit(&self) -> anyhow::Result<()> {
        let script = "git config --global user.name Developer && git config --global user.email \
                      developer@example.invalid && git init --quiet && echo __pycache__ \
                      >>.git/info/exclude && git add --all && git commit --quiet --allow-empty \
                      --message Start";
        let mut shell = self.command(Network::Off, "sh");
        let output = shell.args(["-c", script]).output().await.context("starting bwrap")?;
        ensure!(output.status.success(), "git failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }
}
