use std::path::PathBuf;

use anyhow::ensure;
use schemars::JsonSchema;
use serde::Deserialize;

use super::delegate::delegation;
use super::invocation::{Delivery, HostTool, Invocation};
use super::listing::Hints;
use crate::calls::Reply;
use crate::run::{RunId, RunSpec, State, Work};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Apply {
    run_id: RunId,
}

impl HostTool for Apply {
    const NAME: &str = "dsh_apply";
    const DESCRIPTION: &str = "Land the changes of an isolated run, all or nothing.";
    const HINTS: Hints = Hints::WRITES;

    async fn call(self, call: Invocation) -> anyhow::Result<Reply> {
        ensure!(
            call.settings().write_access.writes(),
            "landing writes, and write_access is read-only: change that setting first"
        );
        let record = call.host.history.record(&self.run_id);
        let (terms, header) = (record.terms_for_landing().await?, record.header().await?);
        let origin = PathBuf::from(header.cwd);
        let mut job = delegation(&call, &origin, terms, None, None, None);
        if header.state != State::Completed {
            job.warnings.push(format!(
                "run {} had not completed, so its changes land unchecked",
                header.id
            ));
        }
        let task = format!("apply {}: {}", header.id, header.title);
        job.carries = Some(header.id);
        let spec = RunSpec {
            tool: Self::NAME.into(),
            task,
            project: call.project(&origin),
            origin,
            session: None,
            parent: None,
            work: Work::Delegate(job),
        };
        call.host.executor.check_workspace(&spec).await?;
        call.run(spec, Delivery::default()).await
    }
}
