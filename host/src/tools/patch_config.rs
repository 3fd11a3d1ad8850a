use schemars::JsonSchema;
use serde::Deserialize;

use super::invocation::{HostTool, Invocation};
use super::listing::Hints;
use crate::calls::Reply;
use crate::config::{Settings, Toolset, blocking};
use crate::dsh::HomePatch;
use crate::report::{Content, Format, Response};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PatchConfig {
    /// A YAML list of rows. A row's `config` is replaced whole.
    patch: String,
    /// Only validate it and show the difference.
    #[schemars(extend("default" = true))]
    dry_run: Option<bool>,
}

impl HostTool for PatchConfig {
    const NAME: &str = "dsh_patch_config";
    const DESCRIPTION: &str = "Add rows to DSH's home-level patch, which affects every DSH \
                               profile. For the default model: `- {id: agent-default-model, \
                               config: {provider: deepseek-official, model: deepseek-v4-pro}}`. \
                               Writing needs the user's confirmation.";
    const HINTS: Hints = Hints::WRITES;

    fn is_offered(settings: &Settings) -> bool {
        settings.toolsets.contains(&Toolset::Introspection)
    }

    async fn call(self, call: Invocation) -> anyhow::Result<Reply> {
        let (agents, config) = (&call.host.executor.agents, call.host.config.clone());
        let dsh = agents.find_dsh_outside(call.scope.workspaces(None)).await?;
        // DSH creates its profile on first use, which two processes must not do at once.
        agents.pool.composition(&dsh).await?;
        let (patch, dsh) = blocking(move || {
            HomePatch::prepare(&config, &dsh, &self.patch).map(|patch| (patch, dsh))
        })
        .await?;
        let HomePatch { file, text, difference } = &patch;
        if self.dry_run != Some(false) {
            let text = format!(
                "This was a dry run: DSH accepts the patch, and nothing was \
                 written.\n\n{difference}"
            );
            let text = call.host.config.secrets.mask(&text).into();
            return Ok(Reply::Done(Response::text(Content::Document {
                text,
                offset: 0,
                resource: None,
            })));
        }
        let file = file.display().to_string();
        let question = format!(
            "Appending these rows to {file} affects every DSH profile, and a patch can run code \
             outside any sandbox:\n\n{text}\n{difference}"
        );
        call.confirm(&question, Format::Text, |call| async move {
            // Among the runs, so that neither the caller nor a shutdown skips a rollback.
            let pool = call.host.executor.agents.pool.clone();
            let backup = call
                .host
                .scheduler
                .tasks
                .spawn_blocking(move || patch.apply(&pool, &dsh))
                .await??;
            let backup = backup
                .map(|path| format!(" The earlier file is {}.", path.display()))
                .unwrap_or_default();
            Ok(call.plain(&format!(
                "Patched {file}; DSH boots cleanly, and the next run uses it.{backup}"
            )))
        })
    }
}
