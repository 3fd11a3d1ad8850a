use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::invocation::{HostTool, Invocation};
use super::listing::Hints;
use crate::calls::{Reply, View};
use crate::history::STOPPING;
use crate::report::{Content, Response};
use crate::run::RunId;

/// A server that is awake has seen the request by then.
const TIME_TO_HEAR: Duration = Duration::from_secs(2);
/// Longer than DSH is given to close a session.
const TIME_TO_STOP: Duration = Duration::from_secs(30);
const UNHEARD: &str = "its server is not answering, and may be suspended. The agent can start \
                       nothing meanwhile, and the run is cancelled when that server goes on or \
                       ends.";

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cancel {
    run_id: RunId,
}

impl HostTool for Cancel {
    const NAME: &str = "dsh_cancel";
    const DESCRIPTION: &str = "Stop a queued or running run, and report what it had changed.";
    const HINTS: Hints = Hints::ACTS;

    async fn call(self, call: Invocation) -> anyhow::Result<Reply> {
        let record = call.host.history.record(&self.run_id);
        if !record.header().await?.state.is_final() {
            record.cancel().await?;
        }
        let wait =
            |limit| call.watch(record.clone(), call.caller.deadline(Some(limit)), View::default());
        let mut reply = wait(TIME_TO_HEAR).await?;
        if let Reply::Done(Response { content: Content::Run(report), .. }) = &mut reply
            && !report.run.state.is_final()
        {
            if report.run.activity == STOPPING {
                return wait(TIME_TO_STOP).await;
            }
            report.facts.notes.push(UNHEARD.into());
        }
        Ok(reply)
    }
}
