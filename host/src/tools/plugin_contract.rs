//! The resources, for clients that have only tools.

use anyhow::bail;
use schemars::JsonSchema;
use serde::Deserialize;

use super::invocation::{HostTool, Invocation};
use super::listing::Hints;
use super::resources::Resource;
use super::status::Status;
use crate::calls::Reply;
use crate::config::{Settings, Toolset};
use crate::report::{Content, Response};

#[derive(Deserialize, JsonSchema)]
pub struct PluginContract {
    /// Default: plugin-contract.
    resource: Option<Resource>,
    /// Byte offset, from a `next` line.
    offset: Option<usize>,
}

impl HostTool for PluginContract {
    const NAME: &str = "dsh_plugin_contract";
    const DESCRIPTION: &str = "Read how to write a DSH or dsh-mcp plugin, or this DSH's design, \
                               config, paths, skills or status.";
    const HINTS: Hints = Hints::READS;

    fn is_offered(settings: &Settings) -> bool {
        settings.toolsets.contains(&Toolset::Introspection)
    }

    async fn call(self, call: Invocation) -> anyhow::Result<Reply> {
        let (resource, offset) =
            (self.resource.unwrap_or(Resource::PluginContract), self.offset.unwrap_or(0));
        if resource == Resource::Status {
            return Status {}.call(call).await;
        }
        let text = resource.read(&call.host, &call.scope).await?;
        if !text.is_char_boundary(offset) {
            bail!(
                "`offset` {offset} is not a place in {resource}, which has {} bytes: use 0",
                text.len()
            );
        }
        Ok(Reply::Done(Response::text(Content::Document {
            text,
            offset,
            resource: Some(resource.to_string()),
        })))
    }
}
