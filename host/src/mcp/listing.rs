//! What a client is told about this server.

use rmcp::model::{self, MetaObject, Prompt, PromptArgument, Tool, ToolAnnotations};
use serde_json::{Map, Value};
use strum::VariantArray;

use crate::config::{Settings, Toolset};
use crate::tools::{Listing, Param, Resource};

pub const RESOURCE_PREFIX: &str = "dsh://self/";

/// Codex reads only the first line, to about 250 characters.
const INSTRUCTIONS: &str = "\
Delegate to DSH, a local agent on a cheap model, when a self-contained task needs many file reads, \
                            edits or commands: dsh_investigate (questions), dsh_fix (bugs), \
                            dsh_execute (builds, tests), delegate_to_dsh (other changes).
DSH cannot see this conversation, so give it the goal, known paths and how to tell that it is \
                            done. Do a one-file look or a one-line edit yourself.
Lines that start with [mcp] are facts that the server saw; the rest is the agent's own account. An \
                            unfinished run goes on: collect it with the call on its `next` line.";

/// `pending` has a line for each live or uncollected run of the project.
pub fn instructions(settings: &Settings, pending: &[String]) -> Option<String> {
    settings.toolsets.contains(&Toolset::Delegate).then(|| match pending {
        [] => INSTRUCTIONS.into(),
        runs => format!(
            "Uncollected runs: see dsh_result. {INSTRUCTIONS}\nEarlier conversations in this \
             project left these live or uncollected. Tell the user, and get one with dsh_result \
             if it is wanted:\n{}",
            runs.join("\n")
        ),
    })
}

/// Claude Code gives each word of a slash command to the next argument, so there is only one.
pub fn prompt(listing: &Listing) -> Prompt {
    let request = PromptArgument::new(first_argument(listing))
        .with_description("What DSH should do.")
        .with_required(false);
    let summary = listing.description.split_inclusive(". ").next().unwrap_or_default().trim();
    Prompt::new(&listing.name, Some(summary), Some(vec![request]))
}

fn first_argument(listing: &Listing) -> &str {
    listing.params.iter().find(|param| param.required).map_or("task", |param| &param.name)
}

pub fn prompt_text(listing: &Listing, arguments: &Map<String, Value>) -> String {
    format!(
        "Call the dsh server's tool `{}` now, rather than doing the work yourself, and tell me \
         the result. My request is all that I typed after the command, or else what we were just \
         discussing. DSH cannot see this conversation, so add what it needs to \
         know.\n\nArguments, which may hold only my first word: {}",
        listing.name,
        Value::from(arguments.clone())
    )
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
