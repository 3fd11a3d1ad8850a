//! The use of a worker, which keeps it from being retired as idle.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use super::companion::{Grant, Order, OrderError};
use super::failure::{Code, Failure};
use super::step::{Exit, Ran, lacks_sandbox};
use super::strict::strict;
use super::worker::Worker;
use crate::config::{SandboxMode, lock};
use crate::text::cut_at;

/// Not 0, which a shell can give without having run anything.
const TRIAL_CODE: i32 = 42;
/// On Windows a folder's first command waits for permissions to be set on every file.
const TRIAL_LIMIT: Duration = Duration::from_secs(1800);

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
                tokio::time::sleep(Duration::from_secs(1)).await;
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

    /// Fails unless a command really runs there.
    pub async fn try_command(
        &self,
        folder: &Path,
        mode: SandboxMode,
        grant: &Grant,
    ) -> Result<(), Failure> {
        let (command, limit) =
            (strict(&format!("exit {TRIAL_CODE}")), tokio::time::sleep(TRIAL_LIMIT));
        let cause = match self.run(&command, folder, mode, grant, limit).await {
            Ok(ran) if ran.exit() == Exit::Code(TRIAL_CODE) => return Ok(()),
            Ok(ran) => format!(
                "the shell did not run `exit {TRIAL_CODE}` ({}) {}",
                ran.exit(),
                cut_at(&ran.output(), 500)
            ),
            Err(failure) if failure.code == Code::SpawnFailed => failure.message,
            Err(failure) => return Err(failure),
        };
        Err(Failure::no_sandbox(cause.trim_end()))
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
