//! What the host knows about a finished run. Stored as JSON: add fields, never rename them.

use serde::{Deserialize, Serialize};

use super::error::RunError;
use crate::changes::{Changes, FileChange};
use crate::dsh::{Exit, Step};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Facts {
    pub error: Option<RunError>,
    pub model: Option<String>,
    pub changed_files: ChangedFiles,
    pub changed_by_others: Vec<FileChange>,
    /// For an isolated run, whether its changes are in the workspace.
    pub applied: Option<bool>,
    /// The number of runs that it started.
    pub children: usize,
    /// If it is short.
    pub diff: Option<String>,
    /// None unless DSH was prompted.
    pub commands: Option<Commands>,
    pub denied: Vec<String>,
    /// The calls that a person let out of the sandbox.
    pub unsandboxed: Vec<String>,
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

impl Commands {
    /// The agent's, and not those that plugins ran.
    pub fn among(steps: &[Step]) -> Self {
        let agents = || steps.iter().filter(|step| step.plugin.is_none() && step.exit().is_some());
        let has_failed =
            |step: &&Step| step.finished.is_some() && step.exit().is_some_and(Exit::is_failure);
        Self { total: agents().count(), failed: agents().filter(has_failed).count() }
    }
}

impl Facts {
    pub fn unstarted(error: RunError, writes: bool) -> Self {
        let changed_files =
            if writes { ChangedFiles::Listed(Vec::new()) } else { ChangedFiles::ReadOnly };
        Self { error: Some(error), changed_files, ..Self::default() }
    }

    pub fn take_in(&mut self, Changes { files, by_others, alarms, warnings, .. }: Changes) {
        (self.changed_files, self.changed_by_others) = (ChangedFiles::Listed(files), by_others);
        self.alarms = alarms;
        self.warnings.extend(warnings);
    }

    /// The first failure stands.
    pub fn fail(&mut self, error: impl Into<RunError>) {
        self.error.get_or_insert(error.into());
    }
}
