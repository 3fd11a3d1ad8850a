//! Telling a client of a project's runs that it has not asked about. Every call blocks, and none
//! needs a runtime or makes a store.

use std::path::PathBuf;

use serde_json::Value;

use super::store::Store;
use crate::config::now_ms;
use crate::run::Header;

const MOST_ANNOUNCED: u32 = 20;
const MOST_PENDING: u32 = 5;
const NEWS_FOR_MS: i64 = 7 * 24 * 3600 * 1000;

fn name(Header { id, tool, title, .. }: &Header) -> String {
    format!("DSH run {id} ({tool}, {})", Value::from(&**title))
}

/// A line for each finished run that nobody has been told of.
pub fn announce_finished(store: &Store, project: &[PathBuf]) -> anyhow::Result<Vec<String>> {
    let runs = if store.path().exists() {
        store.take_uncollected(project, MOST_ANNOUNCED)?
    } else {
        Vec::new()
    };
    let line = |run: &Header| {
        format!(
            "{} has ended: {}. Collect it with dsh_result {{\"runId\":\"{}\"}}.",
            name(run),
            run.state,
            run.id
        )
    };
    Ok(runs.iter().map(line).collect())
}

/// A line for each of the newest live and uncollected runs, which stay uncollected.
pub fn describe_pending(store: &Store, project: &[PathBuf]) -> anyhow::Result<Vec<String>> {
    let runs = if store.path().exists() {
        store.pending(project, now_ms() - NEWS_FOR_MS, MOST_PENDING)?
    } else {
        Vec::new()
    };
    Ok(runs.iter().map(|run| format!("{}: {}", name(run), run.state)).collect())
}
