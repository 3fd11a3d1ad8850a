//! One tool call by the agent, and how it ended.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::companion::{Fault, Printed, ToolCall, ToolResult};
use super::failure::GRANT_FAILED;
use super::strict::PROOF_OF_RUNNING;
use crate::text::both_ends;

const LOOKING_TOOLS: &[&str] =
    &["read", "read_image", "glob", "grep", "skill", "web_fetch", "web_search", "todo_write"];
/// The caller has the files, so of what was read only this much is kept.
const LOOK_BYTES: usize = 2000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Exit {
    Code(i32),
    Signal(String),
    TimedOut,
    Background,
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Look,
    Edit,
    Command { workdir: Option<String>, exit: Exit },
    Other,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub turn: u32,
    pub tool: String,
    pub action: Action,
    /// The command line, path, pattern or other input.
    pub subject: String,
    /// Positions in the run's order of events.
    pub started: u32,
    pub finished: Option<u32>,
    pub failed: bool,
    /// The sandbox refused it, or refused to be left for it.
    pub denied: bool,
    pub output: String,
    /// A person let it out of the sandbox.
    #[serde(default)]
    pub unsandboxed: bool,
    /// What was refused, each with what would allow it.
    #[serde(default)]
    pub refusals: Vec<String>,
    /// The plugin that ran it, if the agent did not.
    #[serde(default)]
    pub plugin: Option<String>,
}

/// A command that has ended, as DSH reports it.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ran {
    /// Windows codes are unsigned.
    exit_code: Option<i64>,
    signal: Option<String>,
    timed_out: bool,
    #[serde(flatten)]
    printed: Printed,
    #[serde(default)]
    sandbox: Value,
}

impl Ran {
    pub fn exit(&self) -> Exit {
        match (self.exit_code, &self.signal) {
            // A command can trap the timeout's signal and exit with any code.
            _ if self.timed_out => Exit::TimedOut,
            (_, Some(signal)) => Exit::Signal(signal.clone()),
            (Some(code), None) => Exit::Code(code as i32),
            (None, None) => Exit::Unknown,
        }
    }

    pub fn output(&self) -> String {
        joined(&self.printed)
    }

    /// For a `strict` command. A PowerShell that cannot work may exit with 0 and run nothing.
    pub fn require_proof(&mut self) {
        let Printed { stdout, stderr } = &mut self.printed;
        if stdout.text.contains(PROOF_OF_RUNNING) {
            stdout.text = stdout.text.replace(PROOF_OF_RUNNING, "");
        } else if cfg!(windows) && self.exit_code == Some(0) {
            self.exit_code = None;
            stderr.text += "PowerShell ended without running the command.";
        }
    }

    pub fn note_timeout(&mut self) {
        self.timed_out = true;
    }

    pub fn streams(&self) -> [&str; 2] {
        [&self.printed.stdout.text, &self.printed.stderr.text]
    }

    /// By DSH's own sandbox, where that is used.
    fn was_denied(&self) -> bool {
        self.sandbox["denied"] == true
    }
}

fn joined(Printed { stdout, stderr }: &Printed) -> String {
    let (stdout, stderr) = (&stdout.text, &stderr.text);
    let gap = if stdout.is_empty() || stdout.ends_with('\n') { "" } else { "\n" };
    if stderr.is_empty() { stdout.clone() } else { format!("{stdout}{gap}[stderr]\n{stderr}") }
}

impl Step {
    pub fn begin(turn: u32, started: u32, call: &ToolCall, workspace: &Path) -> Self {
        let ToolCall { tool, input, folder, .. } = call;
        let moved = folder.as_deref().filter(|folder| *folder != workspace);
        let text = |key: &str| input[key].as_str().map(str::to_owned);
        let action = match tool.as_str() {
            "bash" | "pwsh" => {
                let named = text("workdir");
                let moved = moved.map(|folder| folder.join(named.as_deref().unwrap_or(".")));
                let workdir =
                    moved.map(|dir| dir.components().as_path().to_string_lossy().into()).or(named);
                Action::Command { workdir, exit: Exit::Unknown }
            }
            "write" | "edit" => Action::Edit,
            tool if LOOKING_TOOLS.contains(&tool) => Action::Look,
            _ => Action::Other,
        };
        // Only the key that the tool reads: a model could add another to pose as something else.
        let subject = match tool.as_str() {
            "bash" | "pwsh" => text("command"),
            "read" | "read_image" | "write" | "edit" => text("file_path"),
            "glob" | "grep" => text("pattern"),
            "web_fetch" => text("url"),
            _ => None,
        };
        Self::new(turn, started, tool, action, subject.unwrap_or_else(|| input.to_string()))
    }

    pub fn of_plugin(turn: u32, started: u32, plugin: &str, line: &str) -> Self {
        let action = Action::Command { workdir: None, exit: Exit::Unknown };
        Self {
            plugin: Some(plugin.into()),
            ..Self::new(turn, started, "bash", action, line.into())
        }
    }

    fn new(turn: u32, started: u32, tool: &str, action: Action, subject: String) -> Self {
        Self {
            turn,
            tool: tool.into(),
            action,
            subject,
            started,
            finished: None,
            failed: false,
            denied: false,
            output: String::new(),
            unsandboxed: false,
            refusals: Vec::new(),
            plugin: None,
        }
    }

    /// `mask` comes before any cut. A result of a shape that we do not know has no exit code.
    pub fn finish(&mut self, position: u32, result: &ToolResult, mask: impl Fn(&str) -> String) {
        let shown: String =
            result.content.iter().filter_map(|block| block["text"].as_str()).collect();
        if let Some(failure) = &result.failure {
            let so_far = result.so_far.as_ref().map(joined).filter(|text| !text.is_empty());
            self.denied |= failure.code == "FS_SANDBOX_DENIED";
            return self
                .fail(position, so_far.map_or(shown.clone(), |text| format!("{text}\n{shown}")));
        }
        self.finished = Some(position);
        if let Action::Command { exit, .. } = &mut self.action {
            if result.value["jobId"].is_string() {
                *exit = Exit::Background;
            } else if let Ok(ran) = Ran::deserialize(&result.value) {
                (*exit, self.denied) = (ran.exit(), ran.was_denied());
            }
        }
        self.output =
            if self.action == Action::Look { both_ends(&mask(&shown), LOOK_BYTES) } else { shown };
    }

    pub fn finish_as(&mut self, position: u32, ran: &Ran) {
        self.action = Action::Command { workdir: None, exit: ran.exit() };
        (self.finished, self.denied) = (Some(position), ran.was_denied());
        self.output = ran.output();
    }

    /// Whether it could write to any file. A subagent's and a job's own calls are steps too.
    pub fn writes_anywhere(&self) -> bool {
        let only_waits = ["subagent", "job_"].iter().any(|start| self.tool.starts_with(start));
        self.exit().is_some() || self.action == Action::Other && !only_waits
    }

    pub fn refuse(&mut self, refusals: impl IntoIterator<Item = impl ToString>) {
        self.refusals.extend(refusals.into_iter().map(|refusal| refusal.to_string()));
        self.denied |= !self.refusals.is_empty();
    }

    pub fn fail(&mut self, position: u32, output: String) {
        (self.finished, self.failed, self.output) = (Some(position), true, output);
    }

    pub fn exit(&self) -> Option<&Exit> {
        match &self.action {
            Action::Command { exit, .. } => Some(exit),
            _ => None,
        }
    }

    /// For a person who watches: "running cargo test".
    pub fn activity(&self) -> String {
        let verb = match (&self.action, self.tool.as_str()) {
            (Action::Command { .. }, _) => "running",
            (Action::Edit, _) => "editing",
            (_, "read" | "read_image" | "web_fetch") => "reading",
            (_, "glob" | "grep") => "searching for",
            (_, tool) => return format!("using {tool}"),
        };
        format!("{verb} {}", self.subject)
    }
}

/// The turn goes on, and ends normally, after this.
pub fn lacks_sandbox(failure: &Fault) -> bool {
    // On Windows, a failure to grant itself the workspace has no code.
    failure.code == "SANDBOX_UNAVAILABLE" || failure.message.starts_with(GRANT_FAILED)
}

impl Exit {
    pub fn is_failure(&self) -> bool {
        !matches!(self, Self::Code(0) | Self::Background)
    }
}

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit {code}"),
            Self::Signal(signal) => write!(f, "killed by {signal}"),
            Self::TimedOut => f.write_str("timed out"),
            Self::Background => f.write_str("in the background"),
            Self::Unknown => f.write_str("no exit code"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn command(line: &str, changed: Value) -> Step {
        let call =
            json!({"call": "c", "tool": "bash", "input": {"command": line}, "mode": "read-only"});
        let mut value = json!({"exitCode": 0, "timedOut": false, "stdout": {"text": ""}, "stderr": {"text": ""}});
        value.as_object_mut().unwrap().extend(changed.as_object().unwrap().clone());
        let result = json!({"call": "c", "content": [{"text": "[exit code: 0]"}], "value": value});
        let mut step = Step::begin(1, 0, &ToolCall::deserialize(call).unwrap(), Path::new("/"));
        step.finish(1, &ToolResult::deserialize(result).unwrap(), str::to_owned);
        step
    }

    #[test]
    fn only_an_exit_code_of_zero_reads_as_one() {
        for (changed, exit) in [
            (json!({}), Exit::Code(0)),
            (json!({"exitCode": 2}), Exit::Code(2)),
            (json!({"exitCode": null, "signal": "SIGKILL"}), Exit::Signal("SIGKILL".into())),
            (json!({"timedOut": true}), Exit::TimedOut),
            (json!({"jobId": "1"}), Exit::Background),
            (json!({"exitCode": null}), Exit::Unknown),
            (json!({"exitCode": "ok"}), Exit::Unknown),
            (json!({"stdout": "another shape"}), Exit::Unknown),
        ] {
            assert_eq!(command("x", changed.clone()).exit(), Some(&exit), "{changed}");
        }
    }
}
