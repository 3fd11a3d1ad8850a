//! The rules for what a guest returns.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, bail, ensure};

use super::bindings::{Field, Findings, Parameter, ParameterKind, Rendered, Tool, Value, Verdict};
use super::description::Description;
use super::limits::*;
use super::reserved::Reserved;
use crate::config::EFFORTS;
use crate::text::shortened;

/// The rule for the names of plugins and tools.
pub fn name(name: &str) -> anyhow::Result<()> {
    ensure!(
        is_word(name, MAX_NAME_CHARS, |c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-')),
        "a name is 1 to {MAX_NAME_CHARS} ASCII letters, digits, `_` and `-`. Rename it"
    );
    Ok(())
}

fn is_word(text: &str, limit: usize, allowed: fn(char) -> bool) -> bool {
    (1..=limit).contains(&text.len()) && text.chars().all(allowed)
}

fn quoted(name: &str) -> String {
    format!("{:?}", shortened(name, MAX_NAME_CHARS))
}

fn at_most(limit: usize, count: usize, what: &str) -> anyhow::Result<()> {
    ensure!(count <= limit, "{count} {what} pass the limit of {limit}");
    Ok(())
}

fn distinct<'a>(what: &str, mut names: impl Iterator<Item = &'a String>) -> anyhow::Result<()> {
    let mut seen = HashSet::new();
    match names.find(|name| !seen.insert(*name)) {
        Some(name) => bail!("two {what} are named {}. Rename one", quoted(name)),
        None => Ok(()),
    }
}

pub fn description(mut description: Description) -> anyhow::Result<Description> {
    let Description { manifest, tools, post_processor, locator } = &mut description;
    ensure!(
        !tools.is_empty() || *post_processor || locator.is_some(),
        "it offers no tool, post-processor or locator. Export one of them"
    );
    shorten(&mut manifest.description, MAX_NOTE_CHARS);
    shorten(&mut manifest.version, MAX_NAME_CHARS);
    let variables = locator.as_deref().unwrap_or_default();
    for (what, names) in [("settings", &manifest.settings[..]), ("variables", variables)] {
        at_most(MAX_PARAMETERS, names.len(), what)?;
        let longest = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
        at_most(MAX_NAME_CHARS, longest, &format!("characters in the name of one of its {what}"))?;
    }
    at_most(MAX_TOOLS, tools.len(), "tools")?;
    distinct("tools", tools.iter().map(|tool| &tool.name))?;
    for offered in tools {
        tool(offered).with_context(|| format!("tool {}", quoted(&offered.name)))?;
    }
    Ok(description)
}

fn tool(tool: &Tool) -> anyhow::Result<()> {
    name(&tool.name)?;
    ensure!(!Reserved::Tool.has(&tool.name), "that name is dsh-mcp's own. Rename it");
    ensure!(!tool.description.trim().is_empty(), "it has no description. Say when to use it");
    at_most(MAX_DESCRIPTION_CHARS, tool.description.chars().count(), "characters of description")?;
    at_most(MAX_PARAMETERS, tool.parameters.len(), "parameters")?;
    at_most(MAX_TOOL_BYTES, serde_json::to_vec(tool)?.len(), "bytes of schema")?;
    distinct("parameters", tool.parameters.iter().map(|parameter| &parameter.name))?;
    for declared in &tool.parameters {
        parameter(declared).with_context(|| format!("parameter {}", quoted(&declared.name)))?;
    }
    Ok(())
}

fn parameter(parameter: &Parameter) -> anyhow::Result<()> {
    let Parameter { name, kind, default, choices, .. } = parameter;
    ensure!(
        is_word(name, MAX_NAME_CHARS, |c| c.is_ascii_alphanumeric() || c == '_'),
        "a name is 1 to {MAX_NAME_CHARS} ASCII letters, digits and `_`. Rename it"
    );
    ensure!(!Reserved::Parameter.has(name), "dsh-mcp adds that parameter to every tool. Rename it");
    let item = if *kind == ParameterKind::Texts { ParameterKind::Text } else { *kind };
    ensure!(choices.iter().all(|choice| is_kind(choice, item)), "a choice is not of its type");
    let Some(default) = default else { return Ok(()) };
    ensure!(is_kind(default, *kind), "its default is not of its type");
    let offered = |value: &Value| choices.is_empty() || choices.contains(value);
    let chosen = match default {
        Value::Texts(items) => items.iter().all(|item| offered(&Value::Text(item.clone()))),
        value => offered(value),
    };
    ensure!(chosen, "its default is not among its choices");
    Ok(())
}

fn is_kind(value: &Value, kind: ParameterKind) -> bool {
    match value {
        Value::Text(_) => kind == ParameterKind::Text,
        Value::Integer(_) => matches!(kind, ParameterKind::Integer | ParameterKind::Number),
        Value::Number(number) => kind == ParameterKind::Number && number.is_finite(),
        Value::Boolean(_) => kind == ParameterKind::Boolean,
        Value::Texts(_) => kind == ParameterKind::Texts,
    }
}

/// Fields are stored as JSON, which cannot write every number.
pub fn storable(fields: &[Field]) -> anyhow::Result<()> {
    let is_odd = |field: &Field| matches!(field.value, Value::Number(n) if !n.is_finite());
    ensure!(!fields.iter().any(is_odd), "it is not a finite number");
    Ok(())
}

pub fn model(name: &str) -> anyhow::Result<()> {
    let is_plausible = is_word(name, MAX_NOTE_CHARS, |c| !c.is_control());
    ensure!(is_plausible, "{} is not a model's name", quoted(name));
    Ok(())
}

pub fn prompt(prompt: &str) -> anyhow::Result<()> {
    ensure!(!prompt.trim().is_empty(), "its prompt is empty");
    at_most(MAX_PROMPT_BYTES, prompt.len(), "bytes of prompt")
}

pub fn rendered(rendered: Rendered) -> anyhow::Result<Rendered> {
    prompt(&rendered.prompt)?;
    at_most(MAX_PROCESSORS, rendered.processors.len(), "post-processors")?;
    for processor in &rendered.processors {
        if let Some(plugin) = &processor.plugin {
            name(plugin).with_context(|| format!("post-processor {}", quoted(plugin)))?;
        }
        storable(&processor.options).context("a post-processor's option")?;
    }
    rendered.model.as_deref().map(model).transpose()?;
    if let Some(effort) = rendered.effort.as_deref().filter(|effort| !EFFORTS.contains(effort)) {
        bail!("its effort {} is not one of {}", quoted(effort), EFFORTS.join(", "));
    }
    Ok(rendered)
}

pub fn verdict(mut verdict: Verdict) -> anyhow::Result<Verdict> {
    verdict.follow_up.as_deref().map(prompt).transpose().context("follow-up")?;
    at_most(MAX_CHECKS, verdict.checks.len(), "checks")?;
    distinct("checks", verdict.checks.iter().map(|check| &check.name))?;
    for check in &mut verdict.checks {
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        ensure!(
            is_word(&check.name, MAX_CHECK_NAME_CHARS, allowed) && !check.name.starts_with('-'),
            "check {}: a name is 1 to {MAX_CHECK_NAME_CHARS} lower-case letters, digits and `-`",
            quoted(&check.name)
        );
        ensure!(
            !Reserved::Check.has(&check.name.replace('-', "")),
            "check {}: that name is dsh-mcp's own",
            quoted(&check.name)
        );
        shorten(&mut check.detail, MAX_MESSAGE_CHARS);
    }
    abridge(&mut verdict.notes, MAX_NOTES);
    abridge(&mut verdict.warnings, MAX_NOTES);
    Ok(verdict)
}

pub fn findings(mut findings: Findings) -> anyhow::Result<Findings> {
    findings.candidates.truncate(MAX_FINDINGS);
    for candidate in &mut findings.candidates {
        let program = &candidate.program;
        ensure!(Path::new(program).is_absolute(), "{} is not an absolute path", quoted(program));
        shorten(&mut candidate.origin, MAX_NOTE_CHARS);
    }
    abridge(&mut findings.tried, MAX_FINDINGS);
    Ok(findings)
}

fn shorten(text: &mut String, limit: usize) {
    *text = shortened(text, limit);
}

/// Too much to say is no reason to fail a run.
fn abridge(lines: &mut Vec<String>, limit: usize) {
    if lines.len() > limit {
        let left_out = lines.drain(limit - 1..).count();
        lines.push(format!("{left_out} more were left out (the limit is {limit})"));
    }
    lines.iter_mut().for_each(|line| shorten(line, MAX_NOTE_CHARS));
}
