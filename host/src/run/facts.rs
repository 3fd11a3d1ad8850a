//! What the host knows about a finished run. Stored as JSON: add fields, never rename them.

use serde::{Deserialize, Serialize};

use crate::changes::FileChange;
use crate::dsh::Failure;
use crate::store::State;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Facts {
    pub error: Option<RunError>,
    pub model: Option<String>,
    pub changed_files: ChangedFiles,
    /// None unless DSH was prompted.
    pub commands: Option<Commands>,
    pub denied: Vec<String>,
    pub checks: Vec<(String, bool)>,
    /// The warnings of what may be lost for good.
    pub alarms: Vec<String>,
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ChangedFiles {
    #[default]
    Unknown,
    ReadOnly,
    Listed(Vec<FileChange>),
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Commands {
    pub total: usize,
    pub failed: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunError {
    pub code: String,
    /// What happened and what to do.
    pub message: String,
}

impl RunError {
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into() }
    }

    pub fn timeout(limit_ms: u64) -> Self {
        let message = format!(
            "stopped after {limit_ms} ms. Go on with dsh_continue, or pass a larger timeoutMs."
        );
        Self::new("TIMEOUT", message)
    }

    pub fn cancelled() -> Self {
        Self::new("CANCELLED", "stopped on request. dsh_continue takes up a run that had begun.")
    }

    pub fn interrupted() -> Self {
        Self::new(
            "INTERRUPTED",
            "its server stopped first. dsh_continue takes up a run that had begun.",
        )
    }

    pub fn state(&self) -> State {
        match self.code.as_str() {
            "TIMEOUT" => State::Timeout,
            "CANCELLED" => State::Cancelled,
            "INTERRUPTED" => State::Interrupted,
            _ => State::Failed,
        }
    }
}

impl From<Failure> for RunError {
    fn from(failure: Failure) -> Self {
        Self::new(failure.code.name(), failure.message)
    }
}

impl Facts {
    /// The first failure stands.
    pub fn fail(&mut self, error: impl Into<RunError>) {
        self.error.get_or_insert(error.into());
    }
}
