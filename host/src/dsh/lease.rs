//! The use of a worker, which keeps it from being retired as idle.

use std::path::Path;
use std::sync::{Arc, Mutex};

use tokio::time::Instant;

use super::companion::{Grant, Order, OrderError};
use super::failure::{Code, Failure};
use super::step::{Ran, lacks_sandbox};
use super::worker::Worker;
use crate::config::{SandboxMode, lock};

/// All of a worker's users share one. When the last lets go, its idle time starts.
pub struct Lease {
    pub(super) worker: Arc<Worker>,
    pub(super) idle_since: Arc<Mutex<Instant>>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        *lock(&self.idle_since) = Instant::now();
    }
}

impl Lease {
    /// Runs a command in the sandbox with no model turn, until it ends or `stop` does.
    pub async fn run(
        &self,
        command: &str,
        folder: &Path,
        mode: SandboxMode,
        grant: &Grant,
        stop: impl Future<Output = ()>,
    ) -> Result<Ran, Failure> {
        let companion = self.worker.companion();
        let (run, reply) = companion.order(&Order::Run { command, folder, mode, grant });
        let abort = async {
            stop.await;
            drop(companion.order::<()>(&Order::Stop { run }));
            while !self.worker.is_frozen().await {
                tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            }
            self.worker.retire();
            Code::ChildExit.because("DSH stopped answering. Take the run up with dsh_continue.")
        };
        tokio::select! {
            reply = reply => match reply {
                Ok(ran) => Ok(ran),
                Err(error) => Err(self.explain(error).await),
            },
            failure = abort => Err(failure),
        }
    }

    pub(super) async fn explain(&self, error: OrderError) -> Failure {
        match error {
            OrderError::Gone => self.death().await,
            OrderError::Failed(fault) if lacks_sandbox(&fault) => {
                Failure::no_sandbox(&fault.message)
            }
            OrderError::Failed(fault) => {
                Code::SpawnFailed.because(format!("DSH failed: {}.", fault.message))
            }
            OrderError::Unreadable(error) => {
                Failure::unsupported(&format!("its reply has another shape ({error})"))
            }
        }
    }

    pub(super) async fn death(&self) -> Failure {
        self.worker.stop();
        Code::ChildExit.because(format!(
            "DSH died during the run, which was not repeated. Take it up with dsh_continue. {}",
            self.worker.ending().await
        ))
    }

    /// For a worker that did not close a session. It ends now if nobody else is using it.
    pub(super) async fn give_up(self: &Arc<Self>) {
        self.worker.retire();
        if Arc::strong_count(self) == 1 {
            self.worker.stop();
            self.worker.ending().await;
        }
    }
}
