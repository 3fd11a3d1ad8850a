use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use super::describe;
use crate::cli::run::find_run;
use crate::cli::run::{name_and_value, typed_arguments};
use crate::cli::ui;
use crate::execute::{Rehearsal, replay};
use crate::plugin::{
    Access, Call, Check, Child, Origin, Preview, Processor, Rendered, Tool, Verdict,
};
use crate::run::Isolate;
use crate::text::printable;
use crate::tools::{Arguments, Host};
use crate::workspace::Scope;

const EXAMPLES: &str = "\
Examples:
  dsh-mcp plugin check todos.toml                       What it offers, or its first mistake
  dsh-mcp plugin check todos.toml --arg paths=src       The prompt for that call
  dsh-mcp plugin check todos.wasm --replay r-7f3k2m9q   Its verdict on a stored run";

/// Validate a plugin file and try it, without starting DSH or spending a token
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A .toml pack or a .wasm component
    file: PathBuf,
    /// Render a call of this tool; may be left out if there is only one
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// One of the tool's arguments; repeat a name to make a list
    #[arg(long = "arg", value_name = "K=V", value_parser = name_and_value)]
    arguments: Vec<(String, String)>,
    /// The task, or the tool's first argument that is still missing
    task: Option<String>,
    /// Render a stored run's call again, and put its result through the post-processor
    #[arg(long, value_name = "RUN_ID", conflicts_with_all = ["tool", "arguments", "task"])]
    replay: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args, host: &Host) -> anyhow::Result<()> {
    let plugin = describe::load(host, &args.file, &args.file, Origin::User).await?;
    let (mut rendered, mut verdict, mut rehearsal) = (None, None, None);
    if let Some(id) = &args.replay {
        let (config, name) = (host.config.clone(), id.clone());
        let id = host.history.in_store(move |store| find_run(&config, store, Some(&name))).await?;
        let (outcome, mut stored) = replay(&host.history.record(&id), plugin.name()).await?;
        let tool = &outcome.call.tool;
        if plugin.description.tools.iter().any(|offered| offered.name == *tool) {
            rendered = Some(plugin.render(&outcome.call).await?);
        }
        if plugin.description.post_processor {
            verdict = Some(plugin.process(&outcome, &mut stored).await?);
        }
        ensure!(
            rendered.is_some() || verdict.is_some(),
            "run {id} called {tool}, and this plugin has neither that tool nor a post-processor. \
             Name a run of one of its tools"
        );
    } else if args.tool.is_some() || args.task.is_some() || !args.arguments.is_empty() {
        let (call, mut stage) = (call(&args, &plugin, host).await?, Rehearsal::default());
        rendered = Some(plugin.render(&call).await?);
        rehearsal = plugin.conduct(&call, &mut stage).await?.map(|_| stage);
    }

    if args.json {
        let mut all = describe::json(&plugin);
        all["rendered"] = rendered.map(rendered_json).into();
        all["verdict"] = verdict.map(verdict_json).into();
        all["starts"] =
            rehearsal.map(|it| Vec::from_iter(it.children.into_iter().map(child_json))).into();
        return ui::json(&all);
    }
    if rendered.is_none() && verdict.is_none() {
        return describe::show(&plugin);
    }
    for warning in &plugin.warnings {
        ui::remark(format_args!("warning: {}", printable(warning)));
    }
    rendered.map_or(Ok(()), show_rendered)?;
    rehearsal.map_or(Ok(()), show_rehearsal)?;
    verdict.map_or(Ok(()), show_verdict)
}

async fn call(args: &Args, plugin: &Preview, host: &Host) -> anyhow::Result<Call> {
    let tool = chosen_tool(&plugin.description.tools, args.tool.as_deref())?;
    let params = describe::params(tool);
    let given = typed_arguments(&params, &args.arguments, args.task.as_deref())?;
    let arguments = Arguments::check(&tool.name, &params, &given)?.fields(&tool.parameters);
    let cwd = Scope::find(&host.config, Vec::new()).await.resolve(None, false).await?;
    Ok(Call { tool: tool.name.clone(), arguments, cwd: cwd.to_string_lossy().into() })
}

fn chosen_tool<'a>(tools: &'a [Tool], name: Option<&str>) -> anyhow::Result<&'a Tool> {
    ensure!(!tools.is_empty(), "it has no tool to call. Try its post-processor with --replay");
    let chosen = match (name, tools) {
        (None, [only]) => Some(only),
        _ => tools.iter().find(|tool| Some(&*tool.name) == name),
    };
    let names: Vec<_> = tools.iter().map(|tool| &*tool.name).collect();
    chosen.with_context(|| format!("--tool must name one of its tools: {}", names.join(", ")))
}

fn rendered_json(Rendered { prompt, processors, model, effort }: Rendered) -> Value {
    let processor = |it: Processor| json!({"plugin": it.plugin, "required": it.required});
    let processors: Vec<_> = processors.into_iter().map(processor).collect();
    json!({"prompt": prompt, "model": model, "effort": effort, "postProcessors": processors})
}

fn child_json(Child { title, rendered, access, isolate }: Child) -> Value {
    json!({"title": title, "writes": access == Access::Write, "isolate": isolate.map(Isolate::from), "rendered": rendered_json(rendered)})
}

fn show_rehearsal(Rehearsal { commands, children, .. }: Rehearsal) -> anyhow::Result<()> {
    section("commands", commands)?;
    for (number, Child { title, rendered, access, isolate }) in (1..).zip(children) {
        let how = match (access, isolate.map(Isolate::from)) {
            (Access::ReadOnly, _) => "read-only",
            (_, None) => "writes",
            (_, Some(Isolate::Merge)) => "isolated, then merged",
            (_, Some(Isolate::Hold)) => "isolated, then held",
        };
        ui::say(format_args!("\nrun {number} ({how}): {}", printable(&title)))?;
        show_rendered(rendered)?;
    }
    Ok(())
}

fn verdict_json(Verdict { answer, notes, warnings, checks, follow_up }: Verdict) -> Value {
    json!({
        "answer": answer,
        "checks": checks,
        "notes": notes,
        "warnings": warnings,
        "followUp": follow_up,
    })
}

fn show_rendered(Rendered { prompt, processors, model, effort }: Rendered) -> anyhow::Result<()> {
    let processor = |Processor { plugin, required, .. }| {
        plugin.unwrap_or_default() + if required { " (required)" } else { "" }
    };
    section("prompt", [prompt])?;
    section("model", model)?;
    section("effort", effort)?;
    section("post-processors", processors.into_iter().map(processor))
}

fn show_verdict(verdict: Verdict) -> anyhow::Result<()> {
    let Verdict { answer, notes, warnings, checks, follow_up } = verdict;
    let check = |Check { name, passed, detail }| match passed {
        true => format!("{name}: passed"),
        false => format!("{name}: failed: {detail}"),
    };
    section("answer", [answer.unwrap_or("(unchanged)".into())])?;
    section("checks", checks.into_iter().map(check))?;
    section("notes", notes)?;
    section("warnings", warnings)?;
    section("follow-up", follow_up)
}

/// Left out if there is no text.
fn section(title: &str, texts: impl IntoIterator<Item = String>) -> anyhow::Result<()> {
    let text = printable(&Vec::from_iter(texts).join("\n"));
    if text.is_empty() {
        return Ok(());
    }
    ui::say(format_args!("{title}:\n  {}", text.replace('\n', "\n  ")))
}
