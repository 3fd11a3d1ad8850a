//! What the companion and the host say to each other, a JSON value a line. The companion waits for
//! the answer to each event, and a refusal keeps that thing from happening.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::SandboxMode;
use crate::dsh::tokens::Tokens;
use crate::sandbox::Launch;

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Event {
    /// The agent is about to put its next request together. The answer is `{messages}` to add.
    Step,
    /// A model request is about to be sent, for any purpose, by the agent or a subagent. The
    /// answer is `{masked}`: for each part that no request has had yet, null or what to send instead.
    Request {
        unseen: Vec<Value>,
    },
    Used(Used),
    /// The answer is a `Grant`.
    Call(ToolCall),
    /// The answer is a `Shown`.
    Result(ToolResult),
    /// DSH itself refused a call before it came to the host.
    Skipped {
        #[serde(flatten)]
        call: ToolCall,
        failure: Fault,
    },
    /// A real path is about to be used, which was `named` before its links were followed. The answer
    /// is `{path}`, the one to use.
    Path {
        call: Option<String>,
        path: PathBuf,
        named: PathBuf,
    },
    /// A file is about to be written, with no check by DSH. The answer is `{text}`, or null for the same.
    Write {
        call: Option<String>,
        path: PathBuf,
        text: String,
    },
    /// The answer is `{text}`, the file's new content.
    Edit(Edit),
    /// The processes of a call that was watched have ended.
    Exited {
        call: String,
    },
}

/// A model request has ended.
#[derive(Debug, Deserialize)]
pub struct Used {
    pub model: String,
    pub usage: Option<Tokens>,
    /// Some of a reply came.
    pub answered: bool,
    pub failure: Option<Fault>,
    /// What went wrong with a connection meanwhile.
    pub fault: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Fault {
    #[serde(default)]
    pub code: Value,
    pub message: String,
    pub status: Option<u16>,
}

#[derive(Debug, Deserialize)]
pub struct ToolCall {
    pub call: String,
    pub tool: String,
    #[serde(default)]
    pub input: Value,
    /// What DSH would confine it to.
    pub mode: SandboxMode,
    /// Where its relative paths start, if the agent can move that.
    pub folder: Option<PathBuf>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Grant {
    /// It may leave the sandbox, as it asked to.
    pub approved: bool,
    /// What stands before a program that DSH would start with no sandbox.
    pub wrapper: Vec<String>,
    #[serde(flatten)]
    pub launch: Launch,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolResult {
    pub call: String,
    /// The blocks that the model would be shown.
    pub content: Vec<Value>,
    /// What they were rendered from.
    #[serde(default)]
    pub value: Value,
    pub failure: Option<Fault>,
    /// What a command that failed or was stopped had printed.
    pub so_far: Option<Printed>,
}

#[derive(Debug, Default, Deserialize)]
pub struct Printed {
    pub stdout: Stream,
    pub stderr: Stream,
}

#[derive(Debug, Default, Deserialize)]
pub struct Stream {
    pub text: String,
}

/// By default the model is shown the result as it is.
#[derive(Debug, Default, Serialize)]
pub struct Shown {
    pub value: Option<Value>,
    /// Asks for `Exited`.
    pub watch: bool,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Edit {
    pub path: PathBuf,
    pub old_string: String,
    pub new_string: String,
    pub replace_all: bool,
}

#[derive(Debug, Serialize)]
#[serde(tag = "order", rename_all = "camelCase")]
pub enum Order<'a> {
    /// The reply lists the parts of DSH that are not as the companion expects.
    Check,
    /// The reply is the mode that the session then has.
    Mode {
        session: &'a str,
        mode: SandboxMode,
    },
    /// The reply is DSH's result of a command.
    Run {
        command: &'a str,
        folder: &'a Path,
        mode: SandboxMode,
        grant: &'a Grant,
    },
    Stop {
        run: u64,
    },
}
