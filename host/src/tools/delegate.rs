//! A plugin's tool: the host adds its own arguments, and starts a delegation.

use std::path::Path;

use anyhow::{Context, anyhow};
use schemars::JsonSchema;
use serde::Deserialize;

use super::arguments::Arguments;
use super::invocation::{Delivery, Invocation};
use super::listing::{Hints, Listing};
use super::params::{Param, to_json};
use crate::calls::Reply;
use crate::config::{EFFORTS, SandboxMode, Settings};
use crate::dsh::{Preset, SHELL};
use crate::plugin::{self, Access, Call, Plan, PluginError, Tool};
use crate::report::Format;
use crate::run::{Delegation, ErrorCode, Isolate, Memos, RunSpec, Terms, Work};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    /// Workspace. Default: the project.
    cwd: Option<String>,
    /// Stop the run after this long; 0: never.
    timeout_ms: Option<u64>,
    /// Stop the run at this many tokens.
    max_tokens: Option<u64>,
    /// Record changed files. Default: if it writes.
    track_changes: Option<bool>,
    /// Wait this long, then return the runId; 0: at once. Usually omit.
    wait_ms: Option<u64>,
    /// Such as deepseek-v4-pro. Default: DSH's.
    model: Option<String>,
    #[schemars(extend("enum" = EFFORTS))]
    effort: Option<String>,
    /// Work in a copy, beside other runs; then merge, or hold for dsh_apply.
    isolate: Option<Isolate>,
    /// Outlive this client; returns the runId at once.
    detach: Option<bool>,
    format: Option<Format>,
    /// full adds the user's MCP servers, subagents and workflows. Default: lite.
    preset: Option<Preset>,
}

pub fn listing(settings: &Settings, tool: &Tool) -> Listing {
    static OPTIONS: std::sync::LazyLock<Vec<Param>> =
        std::sync::LazyLock::new(Param::of::<Options>);
    let writes = tool.access == Access::Write;
    let has_presets = writes && settings.allow_full && settings.write_access.writes();
    let options = OPTIONS.iter().filter(|option| {
        (has_presets || option.name != "preset")
            && (writes || option.name != "isolate")
            && tool.parameters.iter().all(|own| own.name != option.name)
    });
    Listing {
        name: tool.name.clone(),
        description: format!("{} Commands run in {SHELL}.", tool.description.trim_end()),
        params: tool.parameters.iter().map(Param::from).chain(options.cloned()).collect(),
        hints: if writes { Hints::WRITES } else { Hints::READS }.open_world(),
        delegates: true,
    }
}

pub async fn call(name: &str, arguments: Arguments, call: Invocation) -> anyhow::Result<Reply> {
    let tool = call.catalog.tool(name).context("a listed tool is the host's or a plugin's")?;
    let (settings, fields) = (call.settings(), arguments.fields(&tool.parameters));
    let options: Options = arguments.without(&tool.parameters).without_empty().parse()?;
    let mode = match tool.access {
        Access::ReadOnly => SandboxMode::ReadOnly,
        Access::Write => settings.write_access,
    };
    let origin = call.scope.resolve(options.cwd.as_deref(), mode.writes()).await?;
    let request =
        Call { tool: name.into(), arguments: fields, cwd: origin.to_string_lossy().into() };
    let planned =
        async { Ok((call.catalog.render(&request).await?, call.catalog.plan(&request).await?)) };
    let (rendered, plan) = planned.await.map_err(|error: PluginError| {
        if error.is_refusal() {
            anyhow!("{error}")
        } else {
            ErrorCode::PluginFailed.because(error.to_string()).into()
        }
    })?;
    let (task, conducts) = (describe(&request), plan == Plan::Conduct);
    let isolate = options.isolate.or(if let Plan::Delegate(isolation) = plan {
        isolation.map(Isolate::from)
    } else {
        None
    });
    // Each child has the usual time limit.
    let timeout_ms = options.timeout_ms.or(conducts.then_some(0));
    let terms = Terms {
        call: request,
        processors: rendered.processors,
        mode,
        preset: options.preset.unwrap_or(Preset::Lite),
        model: options
            .model
            .or(rendered.model)
            .or_else(|| settings.model.clone().filter(|_| !conducts)),
        effort: options
            .effort
            .or(rendered.effort)
            .or_else(|| settings.effort.clone().filter(|_| !conducts)),
        isolate: None,
        track: options
            .track_changes
            .unwrap_or(mode.writes() && settings.track_changes != Some(false)),
        conversation: Terms::new_conversation(),
    };
    let mut job = delegation(
        &call,
        &origin,
        terms.isolated(isolate),
        Some(rendered.prompt),
        timeout_ms,
        options.max_tokens,
    );
    if tool.access == Access::Write && !mode.writes() {
        job.warnings.push("the run could not write, since write_access is read-only".into());
    }
    let spec = RunSpec {
        tool: name.into(),
        task,
        project: call.project(&origin),
        origin,
        session: None,
        parent: None,
        work: if conducts { Work::Conduct(job) } else { Work::Delegate(job) },
    };
    call.run(spec, Delivery::new(options.wait_ms, options.format, options.detach)).await
}

pub fn delegation(
    call: &Invocation,
    origin: &Path,
    terms: Terms,
    prompt: Option<String>,
    timeout_ms: Option<u64>,
    max_tokens: Option<u64>,
) -> Box<Delegation> {
    Box::new(Delegation {
        terms,
        prompt,
        carries: None,
        workdir: origin.into(),
        timeout_ms: timeout_ms.unwrap_or(call.settings().timeout_ms),
        max_tokens: max_tokens.unwrap_or(call.settings().max_tokens),
        memos: Memos::new(),
        untrusted_dirs: call.scope.workspaces(Some(origin)),
        can_ask: false,
        warnings: Vec::new(),
    })
}

/// The first argument, which is the task for most tools, then the others with their names.
fn describe(call: &Call) -> String {
    let lines = call.arguments.iter().enumerate().map(|(place, field)| match &field.value {
        plugin::Value::Text(text) if place == 0 => text.clone(),
        value => format!("{}: {}", field.name, to_json(value)),
    });
    lines.collect::<Vec<_>>().join("\n")
}
