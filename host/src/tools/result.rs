use anyhow::{bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::invocation::{HostTool, Invocation};
use super::listing::Hints;
use crate::calls::{Reply, View, list_runs};
use crate::report::{Content, Format, Part, Response};
use crate::run::RunId;

const LISTED_RUNS: usize = 20;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GetResult {
    run_id: Option<RunId>,
    /// Default: report. commands: every tool call, with output.
    part: Option<Part>,
    /// From a `next` line; negative: from the end.
    offset: Option<isize>,
    /// The diff of all runs of its conversation.
    conversation: Option<bool>,
    /// Wait this long, then return the runId; 0: at once. Usually omit.
    wait_ms: Option<u64>,
    format: Option<Format>,
}

impl HostTool for GetResult {
    const NAME: &str = "dsh_result";
    const DESCRIPTION: &str = "Wait for a run and get its report, or page one of its parts. \
                               Without runId, lists recent runs.";
    const HINTS: Hints = Hints::READS;

    async fn call(self, call: Invocation) -> anyhow::Result<Reply> {
        let history = &call.host.history;
        history.expire_old_runs().await;
        let (part, offset, format) = (
            self.part.unwrap_or_default(),
            self.offset.unwrap_or(0),
            self.format.unwrap_or_default(),
        );
        let Some(id) = self.run_id else {
            if part != Part::Report {
                bail!(
                    "`runId` is missing: name the run whose {part} you want, or omit `part` to \
                     list runs"
                );
            }
            let content = Content::Runs(
                list_runs(history, call.scope, offset.max(0).unsigned_abs(), LISTED_RUNS).await?,
            );
            return Ok(Reply::Done(Response { content, format }));
        };
        // A report is never paged: what goes on past it is its answer.
        let part = if part == Part::Report && offset != 0 { Part::Answer } else { part };
        let view =
            View { part, offset, format, whole_conversation: self.conversation == Some(true) };
        ensure!(
            !view.whole_conversation || part == Part::Diff,
            "`conversation` is for `part: \"diff\"`: add that"
        );
        call.watch(history.record(&id), call.deadline(self.wait_ms), view).await
    }
}
