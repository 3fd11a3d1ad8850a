use std::process::ExitCode;
use std::sync::Arc;

use anyhow::bail;
use console::style;
use serde_json::{Map, Value};

use super::process::{block_on, with_host};
use super::run::{call, find_run};
use super::{ask, ui, usage};
use crate::calls::{list_runs, whole_part};
use crate::changes::Author;
use crate::config::{Config, MASK};
use crate::history::{History, Record, Store, expire, purge};
use crate::report::{Content, Format, List, MASKED_DIFF, Part, Response, Row};
use crate::run::State;
use crate::text::{one_line, printable};
use crate::workspace::Scope;

const EXAMPLES: &str = "\
An ID is a run's id, the start of one, or `last` for this project's newest.

Examples:
  dsh-mcp runs show 7f3k --part commands
  dsh-mcp runs diff last > change.patch
  dsh-mcp runs usage --since 7d";

/// List, show, undo and cancel runs, those of every server
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    /// How many runs to list; 0 lists all
    #[arg(long, global = true, value_name = "N", default_value_t = 20)]
    limit: usize,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List recent runs, this project's first (the default)
    List,
    /// Print a run's report, following it if it is still going
    Show {
        /// Without it, a run that is going, or else the last
        id: Option<String>,
        /// Print this part, whole
        #[arg(long, value_enum, default_value_t)]
        part: Part,
    },
    /// Print a run's changes as a patch for `git apply`
    Diff {
        id: String,
        /// Those of all runs of its conversation
        #[arg(long)]
        conversation: bool,
    },
    /// Take back a run's changes, all or nothing, and keep those of others
    Undo {
        id: String,
        /// Only these files or folders, from the run's workspace
        paths: Vec<String>,
        /// Those of all runs of its conversation
        #[arg(long)]
        conversation: bool,
        /// Do not ask about a run whose server was killed
        #[arg(long, short)]
        yes: bool,
    },
    /// Steer a live run, or go on with the conversation of one that has ended
    Continue { id: String, task: String },
    /// Land the changes of an isolated run, all or nothing
    Apply { id: String },
    /// Stop a queued or running run
    Cancel { id: String },
    /// Total the tokens and their cost by day, project and model
    Usage {
        /// A span such as 7d or 12h, or a day such as 2026-12-31
        #[arg(long, value_name = "WHEN", value_parser = usage::since)]
        since: Option<i64>,
    },
    /// Remove every finished run, with its undo data
    Purge,
}

pub fn run(Args { command, json, limit }: Args, config: Arc<Config>) -> anyhow::Result<ExitCode> {
    let store = Store::new(&config.dirs.data);
    expire(&config, &store);
    let format = if json { Format::Json } else { Format::Text };
    let about = |id: String| Map::from_iter([("runId".into(), id.into())]);
    let find = |name: Option<&str>| find_run(&config, &store, name).map(|id| id.to_string());
    let mut command = command.unwrap_or(Command::List);
    if let Command::Diff { id, .. }
    | Command::Undo { id, .. }
    | Command::Continue { id, .. }
    | Command::Apply { id }
    | Command::Cancel { id } = &mut command
    {
        *id = find(Some(id))?;
    }
    match command {
        Command::List => {
            let (scope, limit) =
                (Scope::new(&config, &[]), if limit == 0 { usize::MAX } else { limit });
            list(&block_on(list_runs(&History::new(config), scope, 0, limit))?, json)?
        }
        Command::Usage { since } => usage::show(&store, since.unwrap_or(0), json)?,
        Command::Continue { id, task } => {
            let mut arguments = about(id);
            arguments.insert("task".into(), task.into());
            return report(config, "dsh_continue", arguments, format);
        }
        Command::Show { id, part: Part::Report } => {
            let arguments = about(find(id.as_deref())?);
            return report(config, "dsh_result", arguments, format);
        }
        Command::Show { id, part } => {
            let id = find(id.as_deref())?;
            let text = with_host(config, async |host| {
                if part != Part::Commands {
                    call(host, "dsh_result", about(id.clone())).await?;
                }
                whole_part(&host.history.record(&id.parse()?), part).await
            })?;
            show_part(&id, part, &text, json)?;
        }
        Command::Diff { id, conversation } => {
            let diff = with_host(config, async |host| {
                host.history.record(&id.parse()?).diff(conversation).await
            })?;
            show_part(&id, Part::Diff, &diff, json)?;
        }
        Command::Undo { id, paths, conversation, yes } => {
            return with_host(config, async |host| {
                adopt_changes(&host.history.record(&id.parse()?), yes).await?;
                let mut arguments = about(id);
                arguments.extend([
                    ("paths".into(), paths.into()),
                    ("conversation".into(), conversation.into()),
                ]);
                ui::respond(&Response { format, ..call(host, "dsh_undo", arguments).await? })
            });
        }
        Command::Apply { id } => return report(config, "dsh_apply", about(id), format),
        Command::Cancel { id } => {
            let response =
                with_host(config, async |host| call(host, "dsh_cancel", about(id)).await)?;
            let response = Response { format, ..response };
            // That the run did not complete is no failure of this command.
            let code = ui::respond(&response)?;
            return Ok(if matches!(response.content, Content::Refused(_)) {
                code
            } else {
                ExitCode::SUCCESS
            });
        }
        Command::Purge => {
            let logs = config.dirs.dsh_home.join("sessions");
            let count = purge(&config, &store)?;
            ui::say(format_args!(
                "Removed {count} runs. DSH keeps logs of its own, in {}.",
                logs.display()
            ))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn show_part(id: &str, part: Part, text: &str, json: bool) -> anyhow::Result<()> {
    if part == Part::Diff && text.contains(MASK) {
        ui::remark(format_args!("warning: {MASKED_DIFF}"));
    }
    match part {
        _ if json => ui::json(&serde_json::json!({"runId": id, part.to_string(): text})),
        Part::Diff => ui::diff(text),
        _ => ui::show(text.as_bytes()),
    }
}

fn report(
    config: Arc<Config>,
    tool: &str,
    arguments: Map<String, Value>,
    format: Format,
) -> anyhow::Result<ExitCode> {
    with_host(config, async |host| {
        ui::respond(&Response { format, ..call(host, tool, arguments).await? })
    })
}

fn list(List { rows, has_more, .. }: &List, json: bool) -> anyhow::Result<()> {
    if json {
        return ui::json(&Vec::from_iter(rows.iter().map(Row::json)));
    }
    if rows.is_empty() {
        ui::remark("No runs yet.");
        return Ok(());
    }
    let cells = |row: &Row| {
        let run = &row.run;
        let state = match run.state {
            State::Completed => style(run.state).green(),
            State::Queued | State::Running => style(run.state).cyan(),
            _ => style(run.state).red(),
        };
        let folder = std::path::Path::new(&run.cwd).file_name().unwrap_or_default();
        [
            run.id.to_string(),
            state.to_string(),
            row.age(),
            row.check().unwrap_or("-").into(),
            row.files().unwrap_or("-".into()),
            run.cost.map_or("-".into(), |cost| cost.to_string()),
            row.tool(),
            one_line(&folder.to_string_lossy(), 24),
            run.title.clone(),
        ]
    };
    ui::table(
        ["RUN", "STATE", "STARTED", "CHECK", "CHANGED", "COST", "TOOL", "IN", "TASK"],
        &Vec::from_iter(rows.iter().map(cells)),
    )?;
    if *has_more {
        ui::remark("There are more: --limit 0 lists all.");
    }
    Ok(())
}

/// A killed server took no final snapshot. Only a person can say that what differs now is the run's.
async fn adopt_changes(record: &Record, yes: bool) -> anyhow::Result<()> {
    let Some(mut tracker) = record.abandoned_tracker().await? else { return Ok(()) };
    let id = &record.id;
    let changes = tracker.changes(Author::RUN)?;
    ui::remark(format_args!(
        "The server of {id} was killed. Since that run began, by whoever's hand, {} files changed:",
        changes.files.len()
    ));
    let lines =
        changes.files.iter().map(ToString::to_string).chain(changes.alarms).chain(changes.warnings);
    lines.for_each(|line| ui::remark(format_args!("  {}", printable(&line))));
    if !yes && ask::yes_or_no("Put them all back as they were?")? != Some(true) {
        bail!("nothing was changed. Answer y, or pass --yes, to undo these");
    }
    tracker.finish().map(drop)
}
