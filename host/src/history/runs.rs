use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::bail;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::expiry::{EXPIRY_INTERVAL_MS, expire};
use super::keeper;
use super::live::LiveRun;
use super::record::Record;
use super::saving::BRIEFLY;
use super::store::{LOCK_PATIENCE, Store, Text};
use crate::changes::ChangeStore;
use crate::config::{Config, blocking, lock, now_ms};
use crate::run::{Facts, Header, RunError, RunId, RunSpec, State, Work};
use crate::sandbox::learn_workspace_secrets;

/// Finished runs that could not be stored stay readable in memory, up to this many.
const MAX_UNSTORED: usize = 32;

/// Opens no store until one is needed.
pub struct History {
    config: Arc<Config>,
    pub store: Arc<Store>,
    /// Oldest first.
    live: Arc<Mutex<Vec<Arc<LiveRun>>>>,
    keepers: TaskTracker,
    closing: CancellationToken,
    last_expiry_ms: AtomicI64,
}

impl History {
    pub fn new(config: Arc<Config>) -> Arc<Self> {
        let store = Arc::new(Store::new(&config.dirs.data));
        let (live, keepers, closing, last_expiry_ms) = Default::default();
        Arc::new(Self { config, store, live, keepers, closing, last_expiry_ms })
    }

    pub async fn in_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> anyhow::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        let store = self.store.clone();
        blocking(move || work(&store)).await
    }

    pub fn record(&self, id: &RunId) -> Record {
        let live = lock(&self.live).iter().find(|live| live.id == *id).cloned();
        let (store, changes) = (self.store.clone(), ChangeStore::new(&self.config.dirs.data));
        Record { id: id.clone(), live, config: self.config.clone(), store, changes }
    }

    /// The runs of this run's conversation, oldest first, with every undo of them.
    pub async fn conversation(&self, run: &Header) -> anyhow::Result<Vec<Header>> {
        let Some(session) = run.session.clone() else { return Ok(vec![run.clone()]) };
        self.in_store(move |store| store.conversation(&session)).await
    }

    /// Begins the record of a queued run. A conversation has one run at a time.
    pub async fn open(&self, spec: &RunSpec) -> anyhow::Result<Arc<LiveRun>> {
        // Its task or its check may hold one. A child's come from its parent's.
        if spec.parent.is_none() {
            let (config, workspace) = (self.config.clone(), spec.origin.clone());
            blocking(move || learn_workspace_secrets(&config, &workspace)).await;
        }
        let session = spec.session.clone();
        // An undo only waits for its turn in the workspace.
        let elsewhere = match session.clone().filter(|_| spec.job().is_some()) {
            Some(session) => {
                self.in_store(move |store| store.unfinished_in(&session)).await.ok().flatten()
            }
            None => None,
        };
        let mut runs = lock(&self.live);
        // The store can lag behind a run of our own.
        let elsewhere = elsewhere.filter(|run| runs.iter().all(|live| live.id != run.id));
        let mut rivals = runs.iter().map(|live| live.header()).chain(elsewhere);
        let is_rival = |run: &Header| !run.state.is_final() && run.session == session;
        if let Some(rival) =
            rivals.find(is_rival).filter(|_| session.is_some() && spec.job().is_some())
        {
            bail!(
                "run {} is still going in this conversation: wait for it with dsh_result, or \
                 steer it with dsh_continue",
                rival.id
            );
        }
        let now = now_ms();
        let live = Arc::new(LiveRun::new(
            self.config.clone(),
            Header {
                id: RunId::random(),
                tool: spec.tool.clone(),
                title: spec.task.clone(),
                cwd: spec.origin.to_string_lossy().into(),
                project: spec.project.to_string_lossy().into(),
                parent: spec.parent.clone(),
                state: State::Queued,
                activity: String::new(),
                created_ms: now,
                started_ms: None,
                updated_ms: now,
                session,
                tokens: None,
                uncounted_requests: 0,
                cost: None,
            },
        ));
        if let Work::Delegate(delegation) = &spec.work {
            live.put_terms(&delegation.terms);
        }
        runs.push(live.clone());
        let keep = keeper::keep(Arc::downgrade(&live), self.store.clone(), self.closing.clone());
        let (id, runs) = (live.id.clone(), self.live.clone());
        self.keepers.spawn(async move {
            keep.await;
            lock(&runs).retain(|run| run.id != id || run.saving.problem().is_some());
        });
        Ok(live)
    }

    /// Returns when the end is stored, or that has failed or takes too long.
    pub async fn end(&self, live: &LiveRun, mut facts: Facts) {
        if let count @ 1.. = live.inbox.close() {
            facts.warnings.push(format!(
                "it ended before {count} of your messages reached the agent: send them again with \
                 dsh_continue"
            ));
        }
        live.put_json(Text::Facts, &facts);
        live.edit(|header| {
            header.state = facts.error.as_ref().map_or(State::Completed, RunError::state);
            header.activity.clear();
        });
        live.saving.flush(LOCK_PATIENCE + BRIEFLY).await;
        live.set_done();
        let mut runs = lock(&self.live);
        let is_unstored = |run: &Arc<LiveRun>| run.is_done() && run.saving.problem().is_some();
        if runs.iter().filter(|run| is_unstored(run)).count() > MAX_UNSTORED
            && let Some(oldest) = runs.iter().position(is_unstored)
        {
            runs.remove(oldest);
        }
    }

    /// Cheap to call often.
    pub async fn expire_old_runs(&self) {
        let now = now_ms();
        let is_due = |last| (now - last >= EXPIRY_INTERVAL_MS).then_some(now);
        if self.last_expiry_ms.try_update(Ordering::Relaxed, Ordering::Relaxed, is_due).is_ok() {
            let (config, store) = (self.config.clone(), self.store.clone());
            blocking(move || expire(&config, &store)).await;
        }
    }

    /// A last try for the runs that the store could not take. All must have ended.
    pub async fn close(&self) {
        self.closing.cancel();
        self.keepers.close();
        if timeout(LOCK_PATIENCE + BRIEFLY, self.keepers.wait()).await.is_ok() {
            let store = self.store.clone();
            blocking(move || store.close()).await;
        }
    }
}
