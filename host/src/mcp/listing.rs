//! What a client is told about this server.

use rmcp::model::{self, MetaObject, Tool, ToolAnnotations};
use serde_json::Map;
use strum::VariantArray;

use crate::config::{Settings, Toolset};
use crate::tools::{Listing, Param, Resource};

pub const RESOURCE_PREFIX: &str = "dsh://self/";

/// Codex reads only the first line, to about 250 characters.
const INSTRUCTIONS: &str = "\
Delegate to DSH, a local agent on a cheap model, when a self-contained task needs many file reads, \
edits or commands: dsh_investigate (questions), dsh_fix (bugs), dsh_execute (builds, tests), \
delegate_to_dsh (other changes).
DSH cannot see this conversation, so give it the goal, known paths and how to tell that it is done. \
Do a one-file look or a one-line edit yourself.
Lines that start with [mcp] are facts that the server saw; the rest is the agent's own account. \
An unfinished run goes on: collect it with the call on its `next` line.";

pub fn instructions(settings: &Settings) -> Option<&'static str> {
    settings.toolsets.contains(&Toolset::Delegate).then_some(INSTRUCTIONS)
}

pub fn tool(listing: &Listing) -> Tool {
    let mut annotations = ToolAnnotations::new()
        .read_only(listing.hints.read_only)
        .open_world(listing.hints.open_world);
    if !listing.hints.read_only {
        annotations = annotations.destructive(listing.hints.destructive);
    }
    let schema = Param::schema(&listing.params);
    let tool = Tool::new(listing.name.clone(), listing.description.clone(), schema)
        .with_annotations(annotations);
    let flag = match &*listing.name {
        // Claude Code would show only its name until the model searched for it.
        _ if listing.delegates => "anthropic/alwaysLoad",
        "dsh_confirm" => "anthropic/requiresUserInteraction",
        _ => return tool,
    };
    tool.with_meta(MetaObject(Map::from_iter([(flag.into(), true.into())])))
}

pub fn resources() -> Vec<model::Resource> {
    let resource = |name: &Resource| {
        model::Resource::new(format!("{RESOURCE_PREFIX}{name}"), name.to_string())
            .with_description(name.description())
            .with_mime_type("text/plain")
    };
    Resource::VARIANTS.iter().map(resource).collect()
}
