//! Loading a plugin file, and showing a person what it offers and asks for.

use std::path::Path;

use anyhow::anyhow;
use serde_json::{Value, json};

use crate::cli::ui::{self, Progress};
use crate::plugin::{Access, Description, Format, Origin, Parameter, Preview, Tool};
use crate::text::{one_line, printable};
use crate::tools::{Host, Param};

const MAX_TEXT_CHARS: usize = 4_000;

/// An error starts with `shown`, the name by which the person knows the file.
pub async fn load(
    host: &Host,
    path: &Path,
    shown: &Path,
    origin: Origin,
) -> anyhow::Result<Preview> {
    let progress = Progress::start();
    // A large component takes many seconds to compile.
    if Format::of(path) == Some(Format::Component) {
        progress.set(&format!("loading {}", line(&shown.to_string_lossy())));
    }
    host.plugins.preview(path, origin).await.map_err(|error| {
        // A pack's mistake starts with `FILE:LINE` already.
        let (message, file) = (format!("{error:#}"), path.file_name().unwrap_or_default());
        match message.strip_prefix(&format!("{}:", file.display())) {
            Some(rest) => anyhow!("{}:{rest}", shown.display()),
            None => anyhow!("{}: {message}", shown.display()),
        }
    })
}

pub fn show(plugin: &Preview) -> anyhow::Result<()> {
    let Description { manifest, tools, post_processor, locator } = &*plugin.description;
    let title = line(&format!("{} {}", plugin.name(), manifest.version));
    let mut lines = vec![format!("{title}: {}", line(&manifest.description))];
    lines.extend(tools.iter().flat_map(tool_lines));
    if *post_processor {
        lines.push(
            "  post-processor: sees results, reads the workspace, and may ask for more turns"
                .into(),
        );
    }
    if *post_processor || !tools.is_empty() {
        lines.push("  it can run commands in a run's sandbox, and start further runs".into());
    }
    if let Some(variables) = locator {
        let variables = if variables.is_empty() { "none".into() } else { variables.join(", ") };
        lines.push(format!("  locator: names a program to run (variables: {})", line(&variables)));
    }
    if !manifest.settings.is_empty() {
        lines.push(format!("  settings: {}", line(&manifest.settings.join(", "))));
    }
    lines.extend(plugin.warnings.iter().map(|warning| format!("  warning: {}", line(warning))));
    ui::say(lines.join("\n"))
}

/// A plugin's own words cannot start a line, so they cannot pass for ours.
fn line(text: &str) -> String {
    one_line(&printable(text), MAX_TEXT_CHARS)
}

fn tool_lines(tool: &Tool) -> Vec<String> {
    let title = format!("  tool {} ({}): {}", tool.name, access(tool), line(&tool.description));
    [title].into_iter().chain(tool.parameters.iter().map(parameter_line)).collect()
}

fn parameter_line(parameter: &Parameter) -> String {
    let param = Param::from(parameter);
    let schema = Param::schema(std::slice::from_ref(&param));
    let kind = schema["properties"][&param.name]["type"].as_str().unwrap_or_default();
    let mut traits = vec![kind.to_owned()];
    traits.extend(param.required.then(|| "required".into()));
    traits.extend(param.default.map(|default| format!("default {default}")));
    traits.extend((!param.choices.is_empty()).then(|| format!("one of {}", json!(param.choices))));
    let colon = if param.description.is_empty() { "" } else { ":" };
    let text = format!("{} ({}){colon} {}", param.name, traits.join(", "), param.description);
    format!("    {}", line(&text))
}

fn access(tool: &Tool) -> &'static str {
    match tool.access {
        Access::ReadOnly => "read-only",
        Access::Write => "write",
    }
}

pub fn params(tool: &Tool) -> Vec<Param> {
    tool.parameters.iter().map(Param::from).collect()
}

pub fn json(plugin: &Preview) -> Value {
    let Description { manifest, tools, post_processor, locator } = &*plugin.description;
    let tool = |tool: &Tool| {
        json!({
            "name": tool.name,
            "description": tool.description,
            "access": access(tool),
            "inputSchema": Param::schema(&params(tool)),
        })
    };
    json!({
        "name": plugin.name(),
        "version": manifest.version,
        "description": manifest.description,
        "hash": plugin.hash(),
        "tools": tools.iter().map(tool).collect::<Vec<_>>(),
        "postProcessor": post_processor,
        "locator": locator.is_some(),
        "settings": manifest.settings,
        "warnings": plugin.warnings,
    })
}
