use std::path::PathBuf;

use anyhow::bail;
use schemars::JsonSchema;
use serde::Deserialize;

use super::invocation::{HostTool, Invocation};
use super::listing::Hints;
use crate::calls::Reply;
use crate::report::Format;
use crate::run::{RunId, RunSpec, Work};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Undo {
    run_id: RunId,
}

impl HostTool for Undo {
    const NAME: &str = "dsh_undo";
    const DESCRIPTION: &str =
        "Restore the files that a run changed, all or nothing. Refuses if any has changed since.";
    const HINTS: Hints = Hints::WRITES;

    async fn call(self, call: Invocation) -> anyhow::Result<Reply> {
        let header = call.host.history.record(&self.run_id).tracked().await?;
        if !call.settings().write_access.writes() {
            bail!("an undo writes, and write_access is read-only: change that setting first");
        }
        let (origin, task) =
            (PathBuf::from(header.cwd), format!("undo {}: {}", header.id, header.title));
        let spec = RunSpec {
            tool: Self::NAME.into(),
            task,
            project: call.project(&origin),
            origin,
            work: Work::Undo(header.id),
        };
        call.host.executor.check_workspace(&spec).await?;
        call.run(spec, None, Format::Text).await
    }
}
