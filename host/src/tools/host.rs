use std::path::PathBuf;
use std::sync::Arc;

use crate::calls::Desk;
use crate::config::{Config, Toolset, blocking};
use crate::dsh::learn_secrets;
use crate::execute::Executor;
use crate::history::History;
use crate::plugin::Plugins;
use crate::schedule::Scheduler;
use crate::workspace::Scope;

/// The parts that the calls of one process share. Starting it starts no DSH and opens no store.
pub struct Host {
    pub config: Arc<Config>,
    pub plugins: Arc<Plugins>,
    pub history: Arc<History>,
    pub scheduler: Arc<Scheduler>,
    pub executor: Arc<Executor>,
    pub desk: Arc<Desk>,
}

impl Host {
    pub async fn start(config: Arc<Config>) -> Arc<Self> {
        let known = config.clone();
        let project = blocking(move || {
            learn_secrets(&known);
            Scope::new(&known, &[]).project().map(PathBuf::from)
        });
        let plugins = Plugins::start(config.clone(), project.await).await;
        let history = History::new(config.clone());
        let scheduler = Scheduler::new(&config, history.clone());
        let executor = Executor::new(config.clone(), plugins.clone());
        let desk = Desk::new(config.clone(), scheduler.clone());
        Arc::new(Self { config, plugins, history, scheduler, executor, desk })
    }

    /// Interrupts every run, stores what each had done, and returns when no DSH process is left.
    pub async fn shutdown(&self) {
        self.scheduler.shutdown().await;
        tokio::join!(self.executor.agents.pool.shutdown(), self.history.close());
    }

    /// Gets ready for a first delegation, if the user asked for that. What fails here fails again,
    /// and is reported, in that delegation.
    pub async fn prewarm(&self) {
        let (settings, agents) = (&self.config.settings, &self.executor.agents);
        if settings.prewarm && settings.toolsets.contains(&Toolset::Delegate) {
            let _ = tokio::join!(agents.check_worker(), self.plugins.warm());
        }
    }
}
