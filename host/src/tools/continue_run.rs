use std::path::PathBuf;

use anyhow::bail;
use schemars::JsonSchema;
use serde::Deserialize;

use super::delegate::delegation;
use super::invocation::{HostTool, Invocation};
use super::listing::Hints;
use crate::calls::Reply;
use crate::dsh::Preset;
use crate::report::Format;
use crate::run::{RunId, RunSpec, Work};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Continue {
    run_id: RunId,
    /// The next message.
    task: String,
    /// Wait this long, then return the runId; 0: at once. Usually omit.
    wait_ms: Option<u64>,
    /// Stop the run after this long; 0: never.
    timeout_ms: Option<u64>,
    format: Option<Format>,
}

impl HostTool for Continue {
    const NAME: &str = "dsh_continue";
    const DESCRIPTION: &str = "Continue a finished, failed or interrupted run. The agent remembers that \
        conversation and keeps its workspace and access.";
    const HINTS: Hints = Hints::WRITES.open_world();

    async fn call(self, call: Invocation) -> anyhow::Result<Reply> {
        let (id, record, settings) =
            (&self.run_id, call.host.history.record(&self.run_id), call.settings());
        let header = record.finished().await?;
        let (Some((terms, unknown)), Some(session)) = (record.terms().await?, header.session)
        else {
            bail!("run {id} had no conversation with DSH to continue: delegate the task afresh");
        };
        if let Some(name) = unknown.first() {
            bail!(
                "the check of run {id} holds the value of {name}, which this server lacks: set it"
            );
        }
        if terms.mode > settings.write_access
            || terms.preset == Preset::Full && !settings.allow_full
        {
            bail!(
                "run {id} had wider access than this server's write_access and allow_full permit: \
                delegate the task afresh"
            );
        }
        let origin = PathBuf::from(header.cwd);
        let mut job = delegation(&call, &origin, terms, self.task.clone(), self.timeout_ms);
        job.resume = Some(session);
        let spec = RunSpec {
            tool: Self::NAME.into(),
            task: self.task,
            project: call.project(&origin),
            origin,
            work: Work::Delegate(job),
        };
        call.host.executor.check_workspace(&spec).await?;
        call.run(spec, self.wait_ms, self.format.unwrap_or_default()).await
    }
}
