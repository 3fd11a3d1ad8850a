//! Why a run failed, or was not started. `docs/troubleshooting.md` explains each code.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::header::State;
use crate::dsh::{Code, Failure};

#[derive(
    Debug,
    Clone,
    PartialEq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::EnumIter,
)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
#[serde(into = "String", from = "String")]
pub enum ErrorCode {
    /// The call was wrong or not allowed, and nothing ran.
    Refused,
    DshNotFound,
    SpawnFailed,
    ChildExit,
    Auth,
    Quota,
    RateLimit,
    ModelError,
    Truncated,
    EmptyAnswer,
    SandboxUnavailable,
    WorkspaceGone,
    Loop,
    Budget,
    Conflict,
    Timeout,
    Cancelled,
    Interrupted,
    PluginFailed,
    UndoFailed,
    /// A plugin's check, as `NAME_FAILED`.
    #[strum(default)]
    Check(String),
}

impl ErrorCode {
    pub fn of_check(name: &str) -> Self {
        Self::Check(format!("{}_FAILED", name.to_uppercase().replace('-', "_")))
    }

    pub fn because(self, message: impl Into<String>) -> RunError {
        RunError { code: self, message: message.into() }
    }
}

impl From<ErrorCode> for String {
    fn from(code: ErrorCode) -> Self {
        code.to_string()
    }
}

impl From<String> for ErrorCode {
    fn from(name: String) -> Self {
        name.parse().unwrap_or(Self::Check(name))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct RunError {
    pub code: ErrorCode,
    /// What happened and what to do.
    pub message: String,
}

impl RunError {
    pub fn timeout(limit_ms: u64) -> Self {
        ErrorCode::Timeout.because(format!(
            "stopped after {limit_ms} ms. Go on with dsh_continue, or pass a larger timeoutMs."
        ))
    }

    pub fn cancelled() -> Self {
        ErrorCode::Cancelled
            .because("stopped on request. dsh_continue takes up a run that had begun.")
    }

    pub fn interrupted() -> Self {
        ErrorCode::Interrupted
            .because("its server stopped first. dsh_continue takes up a run that had begun.")
    }

    pub fn workspace_gone(workspace: &Path) -> Self {
        ErrorCode::WorkspaceGone.because(format!(
            "the run's workspace {} was deleted or moved. Put that folder back, then dsh_undo or \
             dsh_continue.",
            workspace.display()
        ))
    }

    /// The message, after its code if that says more.
    pub fn headed(&self) -> String {
        if self.code == ErrorCode::Refused {
            self.message.clone()
        } else {
            format!("{}: {self}", self.code)
        }
    }

    pub fn state(&self) -> State {
        match self.code {
            ErrorCode::Timeout => State::Timeout,
            ErrorCode::Cancelled => State::Cancelled,
            ErrorCode::Interrupted => State::Interrupted,
            _ => State::Failed,
        }
    }
}

impl From<Failure> for RunError {
    fn from(Failure { code, message }: Failure) -> Self {
        let code = match code {
            Code::DshNotFound => ErrorCode::DshNotFound,
            Code::SpawnFailed => ErrorCode::SpawnFailed,
            Code::ChildExit => ErrorCode::ChildExit,
            Code::Auth => ErrorCode::Auth,
            Code::Quota => ErrorCode::Quota,
            Code::RateLimit => ErrorCode::RateLimit,
            Code::ModelError => ErrorCode::ModelError,
            Code::Truncated => ErrorCode::Truncated,
            Code::EmptyAnswer => ErrorCode::EmptyAnswer,
            Code::SandboxUnavailable => ErrorCode::SandboxUnavailable,
        };
        code.because(message)
    }
}

/// A call's error, with the code of its cause if that has one.
impl From<anyhow::Error> for RunError {
    fn from(error: anyhow::Error) -> Self {
        let of_dsh = || error.downcast_ref::<Failure>().cloned().map(Self::from);
        let cause = error.downcast_ref::<Self>().cloned().or_else(of_dsh);
        cause.map_or(ErrorCode::Refused, |cause| cause.code).because(format!("{error:#}"))
    }
}
