//! The stored runs as a whole: expiring, purging and announcing them. Every call blocks.

use std::time::{Duration, SystemTime};

use anyhow::anyhow;

use super::store::{DiskFull, Store};
use crate::changes::ChangeStore;
use crate::config::{Config, now_ms};
use crate::sandbox;

const DAY_MS: i64 = 24 * 3_600_000;
pub const EXPIRY_INTERVAL_MS: i64 = 3_600_000;

/// Removes the runs that are older than `history_days`. If that fails, the next time will do.
pub fn expire(config: &Config, store: &Store) {
    // Never at once, or a run could go before its caller has collected it.
    let age = (i64::from(config.settings.history_days) * DAY_MS).max(EXPIRY_INTERVAL_MS);
    if let Err(error) = remove_runs(config, store, now_ms() - age) {
        tracing::debug!("old runs were not removed: {error:#}");
    }
}

/// Removes every finished run, and returns their number.
///
/// It is what people run on a full disk, so it does what needs no room before it gives up.
pub fn purge(config: &Config, store: &Store) -> anyhow::Result<usize> {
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
    sandbox::sweep(config, time);
    let mut unwanted = store.unknown(changes.idle_runs(time))?;
    unwanted.extend(ids.iter().map(ToString::to_string));
    if !unwanted.is_empty() {
        changes.forget(&unwanted)?;
    }
    if !ids.is_empty() {
        store.remove(&ids)?;
    }
    Ok(ids.len())
}
