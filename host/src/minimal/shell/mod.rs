//! The `bash` tool.

mod capture;
#[cfg(windows)]
mod job;
mod terminal;
#[cfg(all(test, unix))]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{bail, ensure};
use tokio::sync::Mutex;

use self::terminal::{Ending, Terminal};
use super::clip;
use crate::config::Config;

const RESET: &str =
    "The shell was reset: the next command starts in the workspace, with no variables or jobs.";
const WAS_RESET: &str =
    "[the earlier shell had been reset: this command started in the workspace, in a new one]";
const ADVICE: &str = "To see the rest, send the output to a file and search or page through it.";

/// One client's shell. Dropping it ends the shell and its jobs.
pub struct Shell {
    config: Arc<Config>,
    dir: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    terminal: Option<Terminal>,
    /// Whether the caller has been given no reason to think that its shell is gone.
    expected: bool,
}

impl Shell {
    pub fn new(config: Arc<Config>, dir: PathBuf) -> Self {
        Self { config, dir, state: Mutex::default() }
    }

    /// Calls take turns. Dropping the future stops the command, by resetting the shell.
    pub async fn run(&self, command: &str) -> anyhow::Result<String> {
        ensure!(!command.trim().is_empty(), "`command` is empty: give a bash command");
        ensure!(!command.contains('\0'), "`command` holds a NUL character, which bash cannot read");
        let mut state = self.state.lock().await;
        // This future owns the terminal for now, so that it goes if the future does.
        let kept =
            state.terminal.take().and_then(|mut kept| kept.exit_code().is_none().then_some(kept));
        let lost = state.expected && kept.is_none();
        let mut terminal = kept.map_or_else(|| Terminal::open(&self.config, &self.dir), Ok)?;
        state.expected = true;
        let (mut capture, ending) = terminal.run(&self.config, command).await?;
        state.terminal = matches!(ending, Ending::Finished(_)).then_some(terminal);
        state.expected = state.terminal.is_some();

        let status = match ending {
            Ending::Finished(0) => String::new(),
            Ending::Finished(code) => format!("[exit code: {code}]"),
            Ending::ShellExited(code) if !capture.began => bail!(
                "the shell exited with code {code} before it ran the command. Check that `shell` \
                 (or DSH_MCP_SHELL) names a bash, and try again"
            ),
            Ending::ShellExited(code) => format!("[shell exited: code {code}]\n{RESET}"),
            Ending::TimedOut => {
                let seconds = self.config.settings.shell_timeout_ms as f64 / 1000.0;
                format!("[timed out after {seconds} seconds; the output is partial]\n{RESET}")
            }
        };
        let output = clip(&self.config, &capture.text(), capture.overflowed, ADVICE);
        let parts = [if lost { WAS_RESET } else { "" }, &output, &status];
        Ok(parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n"))
    }
}
