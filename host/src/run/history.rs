//! The stored runs as a whole: expiring, purging and announcing them.

use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use anyhow::{anyhow, bail};

use super::{Service, blocking};
use crate::changes::{ChangeStore, Tracker};
use crate::config::Config;
use crate::store::{DiskFull, Header, State, Store, now_ms};

const DAY_MS: i64 = 24 * 3_600_000;
const EXPIRY_INTERVAL_MS: i64 = 3_600_000;
/// The rest are announced by the next call, so that one cannot flood a model's context.
const MAX_ANNOUNCED: u32 = 20;

impl Service {
    /// Cheap to call often.
    pub async fn expire_old_runs(&self) {
        let now = now_ms();
        let is_due = |last| (now - last >= EXPIRY_INTERVAL_MS).then_some(now);
        if self.last_expiry_ms.fetch_update(Ordering::Relaxed, Ordering::Relaxed, is_due).is_ok() {
            let (config, store) = (self.config.clone(), self.store.clone());
            blocking(move || expire(&config, &store)).await;
        }
    }

    /// Removes every finished run, and returns their number.
    pub async fn purge(&self) -> anyhow::Result<usize> {
        let config = self.config.clone();
        self.in_store(move |store| purge(&config, store)).await
    }

    pub(super) fn check_snapshots(&self, run: &Header) -> anyhow::Result<()> {
        let id = &run.id;
        match (self.tracker.is_finished(id), run.state) {
            (true, _) => Ok(()),
            (false, State::Interrupted) => bail!(
                "run {id} has no final snapshot, because its server was killed, so its changes cannot \
                 be told from later ones. In a terminal, `dsh-mcp runs undo {id}` shows what differs \
                 now and asks."
            ),
            (false, _) => bail!(
                "run {id} has no recorded changes: it was read-only, had trackChanges off, never \
                 started, or says in its report why not"
            ),
        }
    }

    /// The patch of a finished run, byte for byte but for known secrets.
    pub async fn diff(&self, id: &str) -> anyhow::Result<String> {
        let header = self.finished_record(id).await?.header().await?;
        self.check_snapshots(&header)?;
        let (tracker, config) = (self.tracker.clone(), self.config.clone());
        blocking(move || tracker.diff(&header.id, &|text| config.secrets.mask(text))).await
    }

    /// For a run whose server was killed between its snapshots. Finishing it makes it undoable.
    pub async fn abandoned_tracking(&self, id: &str) -> anyhow::Result<Option<Tracker>> {
        let header = self.finished_record(id).await?.header().await?;
        let is_abandoned =
            header.state == State::Interrupted && !self.tracker.is_finished(&header.id);
        is_abandoned.then(|| self.tracker.resume(&header.id)).transpose()
    }
}

/// Removes the runs that are older than `history_days`. If that fails, the next time will do.
pub fn expire(config: &Config, store: &Store) {
    // Never at once, or a run could go before its caller has collected it.
    let age = (i64::from(config.settings.history_days) * DAY_MS).max(EXPIRY_INTERVAL_MS);
    if let Err(error) = remove_runs(config, store, now_ms() - age) {
        tracing::debug!("old runs were not removed: {error:#}");
    }
}

/// It is what people run on a full disk, so it does what needs no room before it gives up.
fn purge(config: &Config, store: &Store) -> anyhow::Result<usize> {
    let (changes, mut count) = (ChangeStore::new(&config.dirs.data), 0);
    let mut attempt = || {
        count += remove_runs(config, store, now_ms())?;
        store.compact()
    };
    let is_full =
        |result: &anyhow::Result<()>| result.as_ref().is_err_and(|error| error.is::<DiskFull>());
    let mut result = attempt();
    if is_full(&result) {
        changes.forget(&changes.idle_runs(SystemTime::now()))?;
        result = attempt();
    }
    if !is_full(&result) {
        return result.map(|()| count);
    }
    let rest = store.start_afresh().map_err(|error| {
        anyhow!(
            "the disk is too full to change {} while it is in use ({error}). Stop the dsh-mcp \
             servers or free a few megabytes elsewhere, then try again",
            store.path().display()
        )
    });
    Ok(count + rest?)
}

fn remove_runs(config: &Config, store: &Store, ended_by_ms: i64) -> anyhow::Result<usize> {
    let (changes, ids) = (ChangeStore::new(&config.dirs.data), store.ended_by(ended_by_ms)?);
    let time = SystemTime::UNIX_EPOCH + Duration::from_millis(ended_by_ms.max(0).unsigned_abs());
    let unwanted = [&ids[..], &store.unknown(changes.idle_runs(time))?].concat();
    if !unwanted.is_empty() {
        changes.forget(&unwanted)?;
    }
    if !ids.is_empty() {
        store.remove(&ids)?;
    }
    Ok(ids.len())
}

/// A line for each finished run of the project that nobody has been told of. Needs no `Service`,
/// since clients run it on every prompt.
pub fn announce_finished(config: &Config, project: &Path) -> anyhow::Result<Vec<String>> {
    let store = Store::new(&config.dirs.data);
    if !store.path().exists() {
        return Ok(Vec::new());
    }
    let runs = store.take_uncollected(&project.to_string_lossy(), MAX_ANNOUNCED)?;
    let line = |Header { id, tool, title, state, .. }| {
        let (title, state) = (serde_json::Value::from(title), State::name(state));
        format!(
            "DSH run {id} ({tool}, {title}) has ended: {state}. Collect it with dsh_result {{\"runId\":\"{id}\"}}."
        )
    };
    Ok(runs.into_iter().map(line).collect())
}
