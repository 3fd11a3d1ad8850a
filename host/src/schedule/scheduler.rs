//! A run's life: queued, running, ended, stored.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use anyhow::ensure;
use futures::FutureExt;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::queue::{Place, Queue, Ticket};
use crate::config::{Config, Settings, now_ms};
use crate::history::{BRIEFLY, History, LiveRun, Record};
use crate::run::{ErrorCode, Facts, RunError, RunSpec, State, Work};

const PANICKED: &str = "a bug in dsh-mcp stopped it: please report the server's stderr.";

pub struct Scheduler {
    config: Arc<Config>,
    history: Arc<History>,
    queue: Arc<Queue>,
    /// What a shutdown waits for.
    pub tasks: TaskTracker,
    closing: CancellationToken,
}

impl Scheduler {
    pub fn new(config: &Arc<Config>, history: Arc<History>) -> Arc<Self> {
        let queue = Queue::new(config.settings.max_concurrency.get(), history.store.clone());
        Arc::new(Self {
            config: config.clone(),
            history,
            queue,
            tasks: TaskTracker::new(),
            closing: CancellationToken::new(),
        })
    }

    /// The numbers of running and of waiting runs.
    pub fn load(&self) -> (usize, usize) {
        self.queue.load()
    }

    pub(super) fn settings(&self) -> &Settings {
        &self.config.settings
    }

    pub fn is_closing(&self) -> bool {
        self.closing.is_cancelled()
    }

    /// Queues the run, unless it only waits for others, and does `work` when its turn has come.
    pub(crate) async fn start<F: Future<Output = Facts> + Send>(
        &self,
        spec: RunSpec,
        work: impl FnOnce(RunSpec, Arc<LiveRun>) -> F + Send + 'static,
    ) -> anyhow::Result<Record> {
        let _delays_shutdown = self.tasks.token();
        ensure!(!self.is_closing(), "the server is shutting down: call again when it is back");
        let join = || self.queue.join(spec.takes_turns().then_some(&spec.origin));
        let mut ticket = (!matches!(spec.work, Work::Conduct(_))).then(join).transpose()?;
        let run = self.history.open(&spec).await?;
        let (record, placed) = (self.history.record(&run.id), CancellationToken::new());
        let (history, closing, live, tell) =
            (self.history.clone(), self.closing.clone(), run.clone(), placed.clone());
        self.tasks.spawn(async move {
            let life = async {
                match take_turn(&live, ticket.as_mut(), tell).await {
                    Ok(()) => work(spec, live.clone()).await,
                    Err(reason) => Facts::unstarted(reason, spec.writes()),
                }
            };
            let interrupt = async {
                closing.cancelled().await;
                live.stop(RunError::interrupted());
                std::future::pending().await
            };
            let facts = tokio::select! {
                biased;
                never = interrupt => never,
                facts = AssertUnwindSafe(life).catch_unwind() => facts.unwrap_or_else(|_| Facts {
                    error: Some(ErrorCode::Interrupted.because(PANICKED)),
                    ..Facts::default()
                }),
            };
            if let Some(mut ticket) = ticket {
                ticket.release().await;
            }
            history.end(&live, facts).await;
            history.expire_old_runs().await;
        });
        placed.cancelled().await;
        // An id is handed out only once other processes can find it.
        run.saving.flush(BRIEFLY).await;
        Ok(record)
    }

    /// Interrupts every run, and returns when each has ended.
    pub async fn shutdown(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

/// `placed` is cancelled once the run's record shows where it stands.
async fn take_turn(
    live: &LiveRun,
    ticket: Option<&mut Ticket>,
    placed: CancellationToken,
) -> Result<(), RunError> {
    let _at_the_latest = placed.drop_guard_ref();
    let show = |place: Place| {
        live.set_activity(&place.activity());
        if place == Place::Running {
            live.edit(|header| {
                (header.state, header.started_ms) = (State::Running, Some(now_ms()))
            });
        }
        placed.cancel();
    };
    let Some(ticket) = ticket else {
        show(Place::Running);
        return Ok(());
    };
    tokio::select! {
        biased;
        reason = live.stopped() => Err(reason),
        () = ticket.wait(show) => Ok(()),
    }
}
