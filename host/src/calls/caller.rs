use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::minimal::Shell;

/// A client's persistent shell, started by its first `bash` call.
pub type ShellSlot = Arc<OnceLock<Shell>>;

/// Who makes a call. The default waits to the end and can be asked nothing.
#[derive(Clone)]
pub struct Caller {
    pub roots: Vec<PathBuf>,
    /// It is on another machine, so an earlier run's id opens no further folder to it.
    pub is_remote: bool,
    /// A wait counts from here, since the client's own clock does.
    pub began: Instant,
    /// The longest that this client can be kept waiting.
    pub patience: Option<Duration>,
    /// Its process ends with the call, so the `wait_ms` setting must not cut the wait short.
    pub must_finish: bool,
    /// Ends the wait.
    pub cancelled: CancellationToken,
    /// Whether `cancelled` also ends a run that this call started.
    pub cancels_run: bool,
    /// Its connection has dropped. The wait goes on, since it may come back for the reply.
    pub dropped: CancellationToken,
    /// It can be given a long run as an MCP task.
    pub takes_tasks: bool,
    /// Whether a person can be shown a `Question`.
    pub can_ask: bool,
    /// Gets what the awaited run is doing.
    pub progress: watch::Sender<String>,
    pub shell: ShellSlot,
}

impl Default for Caller {
    fn default() -> Self {
        Self {
            roots: Vec::new(),
            is_remote: false,
            began: Instant::now(),
            patience: None,
            must_finish: false,
            cancelled: CancellationToken::new(),
            cancels_run: false,
            dropped: CancellationToken::new(),
            takes_tasks: false,
            can_ask: false,
            progress: watch::Sender::default(),
            shell: ShellSlot::default(),
        }
    }
}

impl Caller {
    pub fn deadline(&self, patience: Option<Duration>) -> Option<Instant> {
        self.began.checked_add(patience?)
    }

    /// How long a person can think before this client gives up on its call.
    pub(super) fn time_left(&self) -> Duration {
        self.patience
            .map_or(Duration::MAX, |patience| patience.saturating_sub(self.began.elapsed()))
    }
}
