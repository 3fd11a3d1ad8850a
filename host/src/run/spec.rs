//! All that a run needs, exactly as it will be run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::facts::ChangedFiles;
use super::id::RunId;
use crate::changes::Selection;
use crate::config::{SandboxMode, random_id};
use crate::dsh::Preset;
use crate::plugin::{Call, Field, Isolation, Processor};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunSpec {
    pub tool: String,
    /// What was asked, for people.
    pub task: String,
    /// The folder that it belongs to, and where it takes its turn.
    pub origin: PathBuf,
    /// The default workspace of the client that asked for it.
    pub project: PathBuf,
    /// The conversation with DSH that it continues, or whose changes it undoes.
    pub session: Option<String>,
    /// The run whose plugin started it.
    pub parent: Option<RunId>,
    pub work: Work,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Work {
    Delegate(Box<Delegation>),
    /// A plugin starts runs, on these terms at the widest.
    Conduct(Box<Delegation>),
    Undo(Selection),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Delegation {
    pub terms: Terms,
    /// None for a run that only lands what it `carries`.
    pub prompt: Option<String>,
    /// The isolated run whose changes it starts with.
    pub carries: Option<RunId>,
    /// The workspace, as the agent knows it. An isolated run has its copy there.
    pub workdir: PathBuf,
    /// 0 is no limit.
    pub timeout_ms: u64,
    /// In, cached and out together; 0 is no limit.
    pub max_tokens: u64,
    pub memos: Memos,
    /// Where an agent may have left a program, so that DSH must not be taken from there.
    pub untrusted_dirs: Vec<PathBuf>,
    /// A person can be asked to let a call leave the sandbox.
    pub can_ask: bool,
    pub warnings: Vec<String>,
}

/// Of one run: 500 items, and some to spare for landing those that were held.
pub const MOST_CHILDREN: usize = 600;

/// What each plugin has asked to have remembered in a conversation.
pub type Memos = BTreeMap<String, Vec<Field>>;

/// What a run that continues this one inherits. Stored as JSON: add fields, never rename them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Terms {
    pub call: Call,
    pub processors: Vec<Processor>,
    pub mode: SandboxMode,
    pub preset: Preset,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub track: bool,
    #[serde(default)]
    pub isolate: Option<Isolate>,
    /// Names the folders that its runs share.
    #[serde(default = "Terms::new_conversation")]
    pub conversation: String,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Serialize, Deserialize, schemars::JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Isolate {
    Merge,
    Hold,
}

impl From<Isolation> for Isolate {
    fn from(isolation: Isolation) -> Self {
        if isolation == Isolation::Merge { Self::Merge } else { Self::Hold }
    }
}

impl Terms {
    /// An isolated run is tracked, and stays in the sandbox that makes its copy private.
    pub fn isolated(mut self, isolate: Option<Isolate>) -> Self {
        self.isolate = isolate.filter(|_| self.mode.writes());
        if self.isolate.is_some() {
            (self.track, self.mode) = (true, SandboxMode::WorkspaceWrite);
        }
        self
    }

    pub fn new_conversation() -> String {
        random_id("c")
    }

    /// What is known without a snapshot.
    pub fn untracked_changes(&self) -> ChangedFiles {
        if self.track || self.mode.writes() {
            ChangedFiles::Unknown
        } else {
            ChangedFiles::ReadOnly
        }
    }
}

impl RunSpec {
    pub fn job(&self) -> Option<&Delegation> {
        match &self.work {
            Work::Delegate(job) | Work::Conduct(job) => Some(job),
            Work::Undo(_) => None,
        }
    }

    pub fn job_mut(&mut self) -> Option<&mut Delegation> {
        match &mut self.work {
            Work::Delegate(job) | Work::Conduct(job) => Some(job),
            Work::Undo(_) => None,
        }
    }

    pub fn writes(&self) -> bool {
        self.job().is_none_or(|job| job.terms.mode.writes())
    }

    /// Whether it writes in the workspace itself as it goes, and so must have that to itself.
    pub fn takes_turns(&self) -> bool {
        self.writes() && self.job().is_none_or(|job| job.terms.isolate.is_none())
    }
}
