//! How far a live run and the store are in step. A run never waits long for the store.

use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout};

/// A store that works answers well within this.
pub const BRIEFLY: Duration = Duration::from_millis(300);
/// A process that has not looked for so long was suspended.
const STALE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Saving {
    rounds: watch::Sender<Rounds>,
    wanted: Notify,
}

#[derive(Default)]
struct Rounds {
    begun: u64,
    ended: u64,
    last_begun: Option<Instant>,
    failure: Option<String>,
    has_the_end: bool,
}

impl Saving {
    /// Waits for an exchange with the store that begins after this call.
    pub async fn flush(&self, patience: Duration) {
        let (mut rounds, begun) = (self.rounds.subscribe(), self.rounds.borrow().begun);
        self.wanted.notify_one();
        let _ =
            timeout(patience, rounds.wait_for(|rounds| rounds.ended > begun || rounds.has_the_end))
                .await;
    }

    /// After a suspension, learns of a cancel from elsewhere before the agent is let go on.
    pub async fn catch_up(&self) {
        if self.rounds.borrow().last_begun.is_some_and(|last| last.elapsed() > STALE) {
            self.flush(BRIEFLY).await;
        }
    }

    /// Why a run that has ended is not in the store.
    pub fn problem(&self) -> Option<String> {
        let rounds = self.rounds.borrow();
        (!rounds.has_the_end)
            .then(|| rounds.failure.clone().unwrap_or_else(|| "the run store is busy".into()))
    }

    pub(super) async fn is_wanted(&self) {
        self.wanted.notified().await;
    }

    /// `exchange` says whether it stored the run's end.
    pub(super) async fn round(&self, exchange: impl Future<Output = anyhow::Result<bool>>) {
        let began = Instant::now();
        self.rounds.send_modify(|rounds| rounds.begun += 1);
        let result = exchange.await;
        self.rounds.send_modify(|rounds| {
            (rounds.ended, rounds.last_begun) = (rounds.begun, Some(began));
            rounds.has_the_end = matches!(result, Ok(true));
            rounds.failure = result.err().map(|error| error.to_string());
        });
    }
}
