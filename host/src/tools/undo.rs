use std::path::PathBuf;

use anyhow::bail;
use schemars::JsonSchema;
use serde::Deserialize;

use super::invocation::{Delivery, HostTool, Invocation};
use super::listing::Hints;
use crate::calls::Reply;
use crate::changes::Selection;
use crate::run::{RunId, RunSpec, Work};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Undo {
    run_id: RunId,
    /// Only these files or folders.
    paths: Option<Vec<String>>,
    /// All runs of its conversation.
    conversation: Option<bool>,
}

impl HostTool for Undo {
    const NAME: &str = "dsh_undo";
    const DESCRIPTION: &str = "Take back a run's changes, all or nothing. Others' edits stay; it \
                               refuses if they are to the same lines.";
    const HINTS: Hints = Hints::WRITES;

    async fn call(self, call: Invocation) -> anyhow::Result<Reply> {
        let (record, is_whole) =
            (call.host.history.record(&self.run_id), self.conversation == Some(true));
        let header = if is_whole { record.finished().await? } else { record.tracked().await? };
        let selection = Selection {
            paths: self.paths.unwrap_or_default(),
            ..record.selection(is_whole).await?
        };
        if !call.settings().write_access.writes() {
            bail!("an undo writes, and write_access is read-only: change that setting first");
        }
        let (origin, task) =
            (PathBuf::from(header.cwd), format!("undo {selection}: {}", header.title));
        let spec = RunSpec {
            tool: Self::NAME.into(),
            task,
            project: call.project(&origin),
            origin,
            session: header.session,
            parent: None,
            work: Work::Undo(selection),
        };
        call.host.executor.check_workspace(&spec).await?;
        call.run(spec, Delivery::default()).await
    }
}
