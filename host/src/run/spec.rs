//! All that a run needs, exactly as it will be run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::facts::ChangedFiles;
use crate::changes::Selection;
use crate::config::{SandboxMode, random_id};
use crate::dsh::Preset;
use crate::plugin::{Call, Field, Processor};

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
    pub work: Work,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Work {
    Delegate(Box<Delegation>),
    Undo(Selection),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Delegation {
    pub terms: Terms,
    pub prompt: String,
    /// The folder that the agent works in.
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
    /// Names the folders that its runs share.
    #[serde(default = "Terms::new_conversation")]
    pub conversation: String,
}

impl Terms {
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
    pub fn delegation(&self) -> Option<&Delegation> {
        match &self.work {
            Work::Delegate(delegation) => Some(delegation),
            Work::Undo(_) => None,
        }
    }

    pub fn delegation_mut(&mut self) -> Option<&mut Delegation> {
        match &mut self.work {
            Work::Delegate(delegation) => Some(delegation),
            Work::Undo(_) => None,
        }
    }

    pub fn writes(&self) -> bool {
        self.delegation().is_none_or(|delegation| delegation.terms.mode.writes())
    }
}
