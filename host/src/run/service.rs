use std::path::PathBuf;
use std::sync::atomic::AtomicI64;
use std::sync::{Arc, Mutex};

use tokio_util::task::TaskTracker;

use super::blocking;
use super::facts::RunError;
use super::live::Live;
use super::questions::Questions;
use super::queue::Queue;
use super::tools::Paged;
use crate::changes::ChangeStore;
use crate::config::{Config, SandboxMode, Toolset, lock};
use crate::dsh::{Candidate, Code, Failure, Installation, Pool, learn_secrets};
use crate::plugin::Plugins;
use crate::store::Store;
use crate::workspace::Scope;

/// Everything that the calls of one process share. Starting it starts no DSH and opens no store.
pub struct Service {
    pub config: Arc<Config>,
    pub plugins: Arc<Plugins>,
    pub(super) pool: Pool,
    pub(super) store: Arc<Store>,
    pub(super) tracker: Arc<ChangeStore>,
    pub(super) queue: Arc<Queue>,
    /// Oldest first.
    pub(super) live: Mutex<Vec<Arc<Live>>>,
    pub(super) runs: TaskTracker,
    pub(super) questions: Mutex<Questions>,
    pub(super) paged: Mutex<Option<Paged>>,
    pub(super) last_expiry_ms: AtomicI64,
    dsh: tokio::sync::Mutex<Option<Installation>>,
}

impl Service {
    pub async fn start(config: Arc<Config>) -> Arc<Self> {
        learn_secrets(&config);
        let project = Scope::new(&config, &[]).project().map(PathBuf::from);
        let store = Arc::new(Store::new(&config.dirs.data));
        Arc::new(Self {
            plugins: Plugins::start(config.clone(), project).await,
            pool: Pool::new(config.clone()),
            tracker: Arc::new(ChangeStore::new(&config.dirs.data)),
            queue: Queue::new(config.settings.max_concurrency.get(), store.clone()),
            store,
            config,
            live: Mutex::default(),
            runs: TaskTracker::new(),
            questions: Mutex::default(),
            paged: Mutex::default(),
            last_expiry_ms: AtomicI64::new(0),
            dsh: tokio::sync::Mutex::default(),
        })
    }

    /// Interrupts every run, stores what each had done, and returns when no DSH process is left.
    pub async fn shutdown(&self) {
        {
            let runs = lock(&self.live);
            self.runs.close();
            runs.iter().for_each(|run| run.stop(RunError::interrupted()));
        }
        self.runs.wait().await;
        tokio::join!(self.pool.shutdown(), self.save_backlog());
        self.store.close();
    }

    pub async fn in_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> anyhow::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        let store = self.store.clone();
        blocking(move || work(&store)).await
    }

    pub async fn find_dsh(&self) -> Result<Installation, Failure> {
        self.find_dsh_outside(&Scope::new(&self.config, &[]).workspaces(None)).await
    }

    pub(super) async fn find_dsh_outside(
        &self,
        workspaces: &[PathBuf],
    ) -> Result<Installation, Failure> {
        let mut known = self.dsh.lock().await;
        if let Some(dsh) = known.as_ref().filter(|dsh| dsh.still_serves(workspaces)) {
            return Ok(dsh.clone());
        }
        let findings = self.plugins.catalog().locate(workspaces).await.map_err(|error| {
            Code::DshNotFound.because(if error.is_refusal() {
                error.message().into()
            } else {
                error.to_string()
            })
        })?;
        let candidates = findings.candidates.into_iter().map(|found| Candidate {
            program: found.program.into(),
            arguments: found.arguments,
            is_node: found.is_node,
            origin: found.origin,
            explicit: found.explicit,
        });
        let dsh =
            Installation::choose(&self.config, candidates.collect(), findings.tried, workspaces)
                .await?;
        Ok(known.insert(dsh).clone())
    }

    /// Boots a worker, without spending a token, and fails unless all its rows start.
    pub async fn check_worker(&self) -> Result<(), Failure> {
        match self.pool.warm(&self.find_dsh().await?, SandboxMode::ReadOnly).await? {
            None => Ok(()),
            Some(notice) => Err(Code::SpawnFailed
                .because(format!("fix these rows of DSH's configuration:\n{notice}"))),
        }
    }

    /// Gets ready for a first delegation of either kind, if the user asked for that. What fails
    /// here fails again, and is reported, in that delegation.
    pub async fn prewarm(&self) {
        let settings = &self.config.settings;
        if settings.prewarm
            && settings.toolsets.contains(&Toolset::Delegate)
            && let Ok(dsh) = self.find_dsh().await
        {
            let (reader, writer) = (SandboxMode::ReadOnly, settings.write_access);
            let _ = tokio::join!(
                self.pool.warm(&dsh, reader),
                self.pool.warm(&dsh, writer),
                self.plugins.warm()
            );
        }
    }
}
