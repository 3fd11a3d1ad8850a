//! The process of a detached run.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;

use super::process::{stop_requested, with_host};
use super::ui;
use crate::config::Config;
use crate::history::{Record, Store};
use crate::schedule::{self, Handover, Receipt};
use crate::tools::Host;

const UNCOLLECTABLE: &str = "it was not detached, since nobody could collect it. Make the store \
                             writable, or call without `detach`";

pub fn run(config: Arc<Config>) -> anyhow::Result<ExitCode> {
    let handover = serde_json::from_reader(std::io::stdin().lock())?;
    with_host(config, async |host| {
        let stop = stop_requested()?;
        let started = start(host, handover).await;
        let receipt: Receipt =
            started.as_ref().map(|record| record.id.clone()).map_err(|error| format!("{error:#}"));
        // The run goes on even if whoever asked for it is gone already.
        let _ = ui::say(serde_json::to_string(&receipt)?);
        if let Some(live) = started?.live {
            let mut end = live.watch();
            tokio::select! {
                () = stop => {}
                _ = end.wait_for(|is_done| *is_done) => {}
            }
        }
        Ok(ExitCode::SUCCESS)
    })
}

async fn start(host: &Arc<Host>, Handover { spec, project }: Handover) -> anyhow::Result<Record> {
    host.history.in_store(Store::check_writable).await.context(UNCOLLECTABLE)?;
    host.plugins.set_project(project).await;
    let tool = spec.job().map(|job| job.terms.call.tool.as_str()).unwrap_or_default();
    host.plugins.settled_or(|catalog| catalog.tool(tool).is_some()).await;
    let record =
        schedule::start(&host.scheduler, spec, host.executor.clone(), host.plugins.catalog())
            .await?;
    let id = record.id.clone();
    host.history
        .in_store(move |store| store.header(&id)?.context("the store is busy"))
        .await
        .context(UNCOLLECTABLE)?;
    Ok(record)
}
