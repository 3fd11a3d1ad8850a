use anyhow::Context;
use schemars::JsonSchema;
use serde::Deserialize;

use super::invocation::{HostTool, Invocation};
use super::listing::Hints;
use crate::calls::Reply;
use crate::config::{Settings, Toolset};
use crate::minimal::{BASH_DESCRIPTION, Shell};
use crate::report::Format;

#[derive(Deserialize, JsonSchema)]
pub struct Bash {
    /// The command to run.
    command: String,
}

impl HostTool for Bash {
    const NAME: &str = "bash";
    const DESCRIPTION: &str = BASH_DESCRIPTION;
    const HINTS: Hints = Hints::WRITES.open_world();

    fn is_offered(settings: &Settings) -> bool {
        settings.toolsets.contains(&Toolset::Minimal)
    }

    async fn call(self, call: Invocation) -> anyhow::Result<Reply> {
        let (dir, command) = (call.minimal_dir(false).await?, self.command);
        let question = format!(
            "Run this command with no sandbox, in the shell that started in {}?\n\n{command}",
            dir.display()
        );
        call.guarded(true, &question, Format::Text, |call| async move {
            let shell = call.caller.shell.get_or_init(|| Shell::new(call.host.config.clone(), dir));
            let output = call.caller.cancelled.run_until_cancelled(shell.run(&command)).await;
            Ok(call.plain(&output.context("the command was cancelled")??))
        })
        .await
    }
}
