//! Keeps a live run stored, and brings it what other processes ask of it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::live::LiveRun;
use super::store::Store;
use crate::config::blocking;
use crate::run::RunError;

/// How soon other processes see a run's progress, and it sees their requests.
pub const POLL: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Until the run's end is stored, the run is dropped, or one try after `closing` has failed.
pub async fn keep(run: Weak<LiveRun>, store: Arc<Store>, closing: CancellationToken) {
    let mut pause = POLL;
    while let Some(live) = run.upgrade() {
        let (is_last_try, shared, store) = (closing.is_cancelled(), live.clone(), store.clone());
        live.saving.round(blocking(move || exchange(&shared, &store))).await;
        if is_last_try || live.saving.problem().is_none() {
            return;
        }
        tokio::select! {
            () = tokio::time::sleep(pause) => {}
            () = live.saving.is_wanted() => {}
            () = closing.cancelled() => {}
        }
        if live.is_done() {
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }
}

fn exchange(live: &LiveRun, store: &Store) -> anyhow::Result<bool> {
    if store.is_cancel_requested(&live.id).unwrap_or(false) {
        live.stop(RunError::cancelled());
    }
    for (number, message) in store.messages(&live.id).unwrap_or_default() {
        if live.inbox.put(&message, Some(number)) {
            store.remove_message(number)?;
        }
    }
    let Some(update) = live.take_unsaved() else { return Ok(false) };
    store.save(&update).inspect_err(|_| live.restore_unsaved(&update))?;
    Ok(update.header.state.is_final())
}
