//! The two answers to a request that awaits confirmation.

use schemars::JsonSchema;
use serde::Deserialize;

use super::invocation::{HostTool, Invocation};
use super::listing::Hints;
use crate::calls::Reply;
use crate::config::{self, Settings, Toolset};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Confirm {
    request_id: String,
    approve: bool,
}

impl HostTool for Confirm {
    const NAME: &str = "dsh_confirm";
    const DESCRIPTION: &str = "Answer a request that is awaiting-confirmation. Approve only after \
                               the user has seen it and agreed.";
    const HINTS: Hints = Hints::WRITES.open_world();

    fn is_offered(settings: &Settings) -> bool {
        settings.toolsets.contains(&Toolset::Introspection)
            || settings.confirm != config::Confirm::Never
    }

    async fn call(self, call: Invocation) -> anyhow::Result<Reply> {
        Ok(call.host.desk.answer(&self.request_id, self.approve, &call.caller).await)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Deny {
    request_id: String,
}

impl HostTool for Deny {
    const NAME: &str = "dsh_deny";
    const DESCRIPTION: &str = "Refuse a request that is awaiting-confirmation.";
    const HINTS: Hints = Hints::ACTS;

    fn is_offered(settings: &Settings) -> bool {
        Confirm::is_offered(settings)
    }

    async fn call(self, call: Invocation) -> anyhow::Result<Reply> {
        Confirm { request_id: self.request_id, approve: false }.call(call).await
    }
}
