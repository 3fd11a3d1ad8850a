use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::listing;
use super::tasks::Tasks;
use crate::calls::ShellSlot;
use crate::config::lock;
use crate::history::describe_pending;
use crate::tools::Host;
use crate::workspace::Scope;

const NEWS_PATIENCE: Duration = Duration::from_millis(300);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reach {
    Stdio,
    Loopback,
    /// Its clients' roots name folders on other machines, and must not widen `allowed_roots`.
    Network,
}

/// What all the connections of one process share.
pub struct Server {
    pub host: Arc<Host>,
    pub reach: Reach,
    /// Why the settings could not be read. Every call says so, since few people see a server's stderr.
    pub bad_settings: Option<String>,
    /// Ends the calls that are still waiting once the runs have ended.
    pub closing: CancellationToken,
    pub(super) tasks: Tasks,
    /// Stateless HTTP has no session, so a client is known by its name.
    pub(super) named_shells: Mutex<HashMap<String, ShellSlot>>,
}

impl Server {
    pub fn start(host: Arc<Host>, reach: Reach, bad_settings: Option<String>) -> Arc<Self> {
        host.plugins.watch();
        let warming = host.clone();
        tokio::spawn(async move { warming.prewarm().await });
        let (closing, tasks, named_shells) = Default::default();
        Arc::new(Self { host, reach, bad_settings, closing, tasks, named_shells })
    }

    /// A store that is locked or damaged holds up no start.
    pub(super) async fn instructions(&self) -> Option<String> {
        let config = self.host.config.clone();
        let pending = self.host.history.in_store(move |store| {
            describe_pending(store, &Scope::new(&config, &[]).project_folders())
        });
        let pending = tokio::time::timeout(NEWS_PATIENCE, pending).await.ok().and_then(Result::ok);
        listing::instructions(&self.host.config.settings, &pending.unwrap_or_default())
    }

    pub async fn stop(&self) {
        self.host.shutdown().await;
        self.closing.cancel();
        lock(&self.named_shells).clear();
    }
}
