//! Finding DSH, and the workers that it runs in.

use std::path::PathBuf;
use std::sync::Arc;

use crate::config::{Config, blocking};
use crate::dsh::{Candidate, Code, Failure, Installation, Lease, Pool};
use crate::plugin::Plugins;
use crate::run::Delegation;
use crate::workspace::Scope;

pub struct Agents {
    config: Arc<Config>,
    plugins: Arc<Plugins>,
    pub pool: Pool,
    dsh: tokio::sync::Mutex<Option<Installation>>,
}

impl Agents {
    pub fn new(config: Arc<Config>, plugins: Arc<Plugins>) -> Self {
        Self { pool: Pool::new(config.clone()), config, plugins, dsh: Default::default() }
    }

    /// For no client in particular.
    pub async fn find_dsh(&self) -> Result<Installation, Failure> {
        self.find_dsh_outside(Scope::find(&self.config, Vec::new()).await.workspaces(None)).await
    }

    pub async fn find_dsh_outside(
        &self,
        workspaces: Vec<PathBuf>,
    ) -> Result<Installation, Failure> {
        let mut known = self.dsh.lock().await;
        let (last, untrusted) = (known.clone(), workspaces.clone());
        if let Some(dsh) = blocking(move || last.filter(|dsh| dsh.still_serves(&untrusted))).await {
            return Ok(dsh);
        }
        let findings = self.plugins.catalog().locate(&workspaces).await.map_err(|error| {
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
        let config = self.config.clone();
        let choose = move || {
            Installation::choose(&config, candidates.collect(), findings.tried, &workspaces)
        };
        Ok(known.insert(blocking(choose).await?).clone())
    }

    /// A worker that can run the job's commands.
    pub async fn ready(&self, job: &Delegation) -> Result<Arc<Lease>, Failure> {
        let dsh = self.find_dsh_outside(job.untrusted_dirs.clone()).await?;
        self.pool.ready(&dsh, job.terms.preset).await
    }

    /// Lets a server's first worker boot while its run takes a snapshot. The turn reports any failure.
    pub async fn boot_ahead(&self, job: &Delegation) {
        if self.pool.worker_count() == 0
            && let Ok(dsh) = self.find_dsh_outside(job.untrusted_dirs.clone()).await
        {
            self.pool.boot(&dsh, job.terms.preset).await;
        }
    }

    /// Boots a worker, without spending a token, and fails unless all its rows start.
    pub async fn check_worker(&self) -> Result<(), Failure> {
        match self.pool.warm(&self.find_dsh().await?).await? {
            None => Ok(()),
            Some(notice) => Err(Failure::broken_rows(&notice)),
        }
    }
}
