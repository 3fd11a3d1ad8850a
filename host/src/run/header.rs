use super::id::RunId;
use crate::config::now_ms;
use crate::dsh::{Dollars, Tokens};

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Queued,
    Running,
    Completed,
    Failed,
    Timeout,
    Cancelled,
    Interrupted,
}

impl State {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

/// What listings show of a run. Times are Unix milliseconds.
#[derive(Debug, Clone, PartialEq)]
pub struct Header {
    pub id: RunId,
    pub tool: String,
    /// The start of its task.
    pub title: String,
    pub cwd: String,
    /// The default workspace of the client that asked for it.
    pub project: String,
    /// The run whose plugin started it, and which has its tokens too.
    pub parent: Option<RunId>,
    pub state: State,
    /// What it is doing, until it ends.
    pub activity: String,
    pub created_ms: i64,
    /// When it left the queue.
    pub started_ms: Option<i64>,
    pub updated_ms: i64,
    /// DSH's conversation; for an undo, that of the run that it undid.
    pub session: Option<String>,
    /// None until DSH is prompted, and in some records of 0.1.0.
    pub tokens: Option<Tokens>,
    /// The model requests that are not in `tokens`: they were cut off, or are under way.
    pub uncounted_requests: u32,
    /// Of `tokens`. None unless each model that was used has a price.
    pub cost: Option<Dollars>,
}

impl Header {
    /// Without the time in the queue.
    pub fn duration_ms(&self) -> i64 {
        let until = if self.state.is_final() { self.updated_ms } else { now_ms() };
        self.started_ms.map_or(0, |started| (until - started).max(0))
    }
}
