//! What ends a run early: a request, or its time limit.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::config::lock;
use crate::history::LiveRun;
use crate::run::RunError;

#[derive(Clone)]
pub struct Stop {
    live: Arc<LiveRun>,
    /// It moves by the time that is spent `off_the_clock`.
    deadline: Arc<Mutex<Option<Instant>>>,
    timeout_ms: u64,
}

impl Stop {
    /// The time counts from now.
    pub fn new(live: Arc<LiveRun>, timeout_ms: u64) -> Self {
        let limit = Some(timeout_ms).filter(|ms| *ms > 0).map(Duration::from_millis);
        Self {
            live,
            deadline: Arc::new(limit.and_then(|limit| Instant::now().checked_add(limit)).into()),
            timeout_ms,
        }
    }

    /// By the clock and not by a timer, which is late after a suspension.
    pub fn reason(&self) -> Option<RunError> {
        let is_late = lock(&self.deadline).is_some_and(|deadline| deadline <= Instant::now());
        self.live.stop_reason().or_else(|| is_late.then(|| RunError::timeout(self.timeout_ms)))
    }

    pub fn limit(&self) -> Option<Duration> {
        (self.timeout_ms > 0).then(|| Duration::from_millis(self.timeout_ms))
    }

    pub async fn requested(&self) -> RunError {
        let deadline = *lock(&self.deadline);
        tokio::select! {
            reason = self.live.stopped() => reason,
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                RunError::timeout(self.timeout_ms)
            }
        }
    }

    /// As `guard`, for work whose time is not the run's.
    pub async fn off_the_clock<T>(&self, work: impl Future<Output = T>) -> Result<T, RunError> {
        let began = Instant::now();
        let value = tokio::select! {
            reason = self.live.stopped() => Err(reason),
            value = work => Ok(value),
        };
        lock(&self.deadline).iter_mut().for_each(|deadline| *deadline += began.elapsed());
        value
    }

    /// `work`, unless the run is stopped first.
    pub async fn guard<T>(&self, work: impl Future<Output = T>) -> Result<T, RunError> {
        tokio::select! {
            biased;
            reason = self.requested() => Err(reason),
            value = work => Ok(value),
        }
    }
}
