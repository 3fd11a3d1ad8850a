use std::io::{IsTerminal, Read};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, bail};
use serde_json::{Map, Value};

use super::ask;
use super::process::{stop_requested, with_host};
use super::ui::{self, Progress};
use crate::calls::{Caller, Question, Reply};
use crate::config::Config;
use crate::history::Store;
use crate::report::Response;
use crate::run::RunId;
use crate::tools::{self, Host, Param};
use crate::workspace::Scope;

const EXAMPLES: &str = "\
Examples:
  dsh-mcp run \"Rename Cart.total to Cart.subtotal everywhere\"
  dsh-mcp run --tool dsh_fix --verify \"cargo test\" \"test_rounding fails\"
  dsh-mcp run --detach --tool dsh_batch --arg items=cart --arg items=mail \"Add types to {item}\"";

/// More than any argument may hold, so that the usual error names the limit.
const MAX_STDIN_BYTES: u64 = 2_000_000;

/// Delegate a task from the terminal, and wait for its report
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Any tool that the server lists
    #[arg(long, value_name = "NAME", default_value = "delegate_to_dsh")]
    tool: String,
    /// One of the tool's arguments; repeat a name to make a list
    #[arg(long = "arg", value_name = "K=V", value_parser = name_and_value)]
    arguments: Vec<(String, String)>,
    /// A shell command that must pass
    #[arg(long, value_name = "COMMAND")]
    verify: Option<String>,
    /// Work in a private copy, then merge the changes or hold them for `runs apply`
    #[arg(long, value_name = "MODE", value_parser = ["merge", "hold"])]
    isolate: Option<String>,
    /// Such as deepseek-v4-pro
    #[arg(long)]
    model: Option<String>,
    /// Give the run a process of its own, and return at once
    #[arg(long)]
    detach: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// The task, or the tool's first argument that is still missing; `-` reads standard input
    #[arg(allow_hyphen_values = true, value_parser = task)]
    task: Option<String>,
}

pub fn name_and_value(text: &str) -> anyhow::Result<(String, String)> {
    let (name, value) = text.split_once('=').context("write it as NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

/// A task may start with a dash, as a list does; a mistyped option must not become one.
fn task(text: &str) -> anyhow::Result<String> {
    if text.starts_with('-') && text != "-" && !text.contains(char::is_whitespace) {
        bail!("there is no such option");
    }
    Ok(text.into())
}

pub fn run(args: Args, config: Arc<Config>) -> anyhow::Result<ExitCode> {
    let mut task = args.task;
    if let Some(task) = task.as_mut().filter(|task| *task == "-") {
        task.clear();
        std::io::stdin()
            .take(MAX_STDIN_BYTES)
            .read_to_string(task)
            .context("the task must be UTF-8 text, of at most 1 MB")?;
    }
    with_host(config, async |host| {
        let (tool, _) = tools::find(host, &args.tool).await?;
        let mut given = typed_arguments(&tool.params, &args.arguments, task.as_deref())?;
        let flags = [("verify", args.verify), ("isolate", args.isolate), ("model", args.model)];
        given.extend(
            flags.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into()))),
        );
        given.extend(args.detach.then(|| ("detach".into(), true.into())));
        if let Some(Value::String(name)) = given.get_mut("runId") {
            *name = find_run(&host.config, &host.history.store, Some(name))?.to_string();
        }
        if args.json {
            given.insert("format".into(), "json".into());
        }
        if given.contains_key("waitMs")
            && tool.name != "dsh_result"
            && given.get("detach") != Some(&true.into())
        {
            bail!(
                "a run ends with the process that started it, so this command waits to the end: \
                 drop waitMs, or add --detach"
            );
        }
        ui::respond(&call(host, &tool.name, given).await?)
    })
}

/// From `last`, an id or the start of one. With no name, one that is going, or else the last.
pub fn find_run(config: &Arc<Config>, store: &Store, name: Option<&str>) -> anyhow::Result<RunId> {
    let Some(prefix) = name.filter(|name| *name != "last") else {
        let newest = store.newest(&Scope::new(config, &[]).project_folders(), name.is_none())?;
        return Ok(newest.context("this project has no runs yet. `dsh-mcp runs` lists all")?.id);
    };
    let id: RunId = prefix.parse()?;
    match &store.starting_with(id.as_str())?[..] {
        [] => Ok(id),
        [only] => Ok(only.id.clone()),
        several => {
            let ids = Vec::from_iter(several.iter().map(|run| run.id.as_str()));
            bail!(
                "`{id}` is the start of several runs, such as {}: type more of it",
                ids.join(", ")
            )
        }
    }
}

pub fn typed_arguments(
    params: &[Param],
    named: &[(String, String)],
    unnamed: Option<&str>,
) -> anyhow::Result<Map<String, Value>> {
    let mut given = Map::new();
    for (name, text) in named {
        Param::add_typed(params, &mut given, name, text);
    }
    if let Some(text) = unnamed {
        let open = params.iter().filter(|param| !given.contains_key(&param.name));
        let param = open
            .clone()
            .find(|param| param.name == "task")
            .or(open.clone().find(|param| param.required));
        let name =
            &param.context("this tool needs no further argument: name each with --arg")?.name;
        Param::add_typed(params, &mut given, name, text);
    }
    Ok(given)
}

/// Calls a tool as the person at the terminal, to the end. Ctrl-C cancels it.
pub async fn call(
    host: &Arc<Host>,
    tool: &str,
    given: Map<String, Value>,
) -> anyhow::Result<Response> {
    let caller =
        Caller { cancels_run: true, can_ask: true, must_finish: true, ..Caller::default() };
    let (stop, cancelled) = (stop_requested()?, caller.cancelled.clone());
    tokio::spawn(async move {
        stop.await;
        cancelled.cancel();
    });
    let mut reply = with_progress(&caller, tools::call(host, tool, &given, &caller)).await?;
    loop {
        let question = match reply {
            Reply::Done(response) => return Ok(response),
            Reply::Ask(question) => question,
        };
        let approved =
            caller.cancelled.run_until_cancelled(approves(&question)).await == Some(true);
        reply = with_progress(&caller, host.desk.answer(&question.id, approved, &caller)).await;
    }
}

async fn with_progress<T>(caller: &Caller, reply: impl Future<Output = T>) -> T {
    let (progress, mut activities) = (Progress::start(), caller.progress.subscribe());
    let mut reply = std::pin::pin!(reply);
    loop {
        tokio::select! {
            reply = &mut reply => return reply,
            _ = activities.changed() => progress.set(&activities.borrow_and_update()),
        }
    }
}

async fn approves(question: &Question) -> bool {
    ui::remark(&question.message);
    if !std::io::stdin().is_terminal() {
        ui::remark("Refused, since there is no terminal to ask on.");
        return false;
    }
    let answer = tokio::task::spawn_blocking(|| ask::yes_or_no("Allow?"));
    matches!(tokio::time::timeout(question.limit, answer).await, Ok(Ok(Ok(Some(true)))))
}
