use std::process::ExitCode;
use std::sync::Arc;

use anyhow::bail;
use console::style;
use serde_json::Map;

use super::process::with_host;
use super::run::call;
use super::{ask, ui};
use crate::calls::whole_part;
use crate::changes::Author;
use crate::config::{Config, MASK};
use crate::dsh::Tokens;
use crate::history::expire;
use crate::history::{Record, Store, purge};
use crate::report::Content;
use crate::report::{MASKED_DIFF, Part, summary_json};
use crate::run::{Header, State};
use crate::text::{one_line, printable};

const EXAMPLES: &str = "\
Examples:
  dsh-mcp runs show r-7f3k2m9q --part commands
  dsh-mcp runs diff r-7f3k2m9q > change.patch
  dsh-mcp runs usage --json";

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
    limit: u32,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List recent runs, newest first (the default)
    List,
    /// Print a run's report, following it if it is still going
    Show {
        id: String,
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
    /// Land the changes of an isolated run, all or nothing
    Apply { id: String },
    /// Stop a queued or running run
    Cancel { id: String },
    /// Total the tokens by day and project
    Usage,
    /// Remove every finished run, with its undo data
    Purge,
}

pub fn run(Args { command, json, limit }: Args, config: Arc<Config>) -> anyhow::Result<ExitCode> {
    let store = Store::new(&config.dirs.data);
    expire(&config, &store);
    let about = |id: String| Map::from_iter([("runId".into(), id.into())]);
    match command.unwrap_or(Command::List) {
        Command::List => list(&store.recent(if limit == 0 { u32::MAX } else { limit })?, json)?,
        Command::Usage => usage(&store, json)?,
        Command::Show { id, part: Part::Report } => {
            let mut arguments = about(id);
            arguments.extend(json.then(|| ("format".into(), "json".into())));
            return with_host(config, async |host| {
                ui::respond(&call(host, "dsh_result", arguments).await?)
            });
        }
        Command::Show { id, part } => {
            let text = with_host(config, async |host| {
                if part != Part::Commands {
                    call(host, "dsh_result", about(id.clone())).await?;
                }
                whole_part(&host.history.record(&id.parse()?), part).await
            })?;
            if json {
                ui::json(&serde_json::json!({"runId": id, part.to_string(): text}))?
            } else {
                ui::show(text.as_bytes())?
            }
        }
        Command::Diff { id, conversation } => {
            let diff = with_host(config, async |host| {
                host.history.record(&id.parse()?).diff(conversation).await
            })?;
            if diff.contains(MASK) {
                ui::remark(format_args!("warning: {MASKED_DIFF}"));
            }
            ui::show(diff.as_bytes())?;
        }
        Command::Undo { id, paths, conversation, yes } => {
            return with_host(config, async |host| {
                adopt_changes(&host.history.record(&id.parse()?), yes).await?;
                let mut arguments = about(id);
                arguments.extend([
                    ("paths".into(), paths.into()),
                    ("conversation".into(), conversation.into()),
                ]);
                ui::respond(&call(host, "dsh_undo", arguments).await?)
            });
        }
        Command::Apply { id } => {
            return with_host(config, async |host| {
                ui::respond(&call(host, "dsh_apply", about(id)).await?)
            });
        }
        Command::Cancel { id } => {
            let response =
                with_host(config, async |host| call(host, "dsh_cancel", about(id)).await)?;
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

fn list(runs: &[Header], json: bool) -> anyhow::Result<()> {
    if json {
        return ui::json(&runs.iter().map(summary_json).collect::<Vec<_>>());
    }
    if runs.is_empty() {
        ui::remark("No runs yet.");
        return Ok(());
    }
    let zone = jiff::tz::TimeZone::system();
    let row = |run: &Header| {
        let state = match run.state {
            State::Completed => style(run.state).green(),
            State::Queued | State::Running => style(run.state).cyan(),
            _ => style(run.state).red(),
        };
        let created = jiff::Timestamp::from_millisecond(run.created_ms).unwrap_or_default();
        let folder = std::path::Path::new(&run.cwd).file_name().unwrap_or_default();
        [
            run.id.to_string(),
            state.to_string(),
            created.to_zoned_datetime(zone.clone()).strftime("%Y-%m-%d %H:%M").to_string(),
            format!("{:.1}s", run.duration_ms() as f64 / 1000.0),
            run.tool.clone(),
            one_line(&folder.to_string_lossy(), 24),
            run.title.clone(),
        ]
    };
    ui::table(
        ["RUN", "STATE", "STARTED", "TOOK", "TOOL", "IN", "TASK"],
        &runs.iter().map(row).collect::<Vec<_>>(),
    )
}

fn usage(store: &Store, json: bool) -> anyhow::Result<()> {
    let days = store.usage()?;
    if json {
        return ui::json(&days);
    }
    if let count @ 1.. = days.iter().map(|day| day.uncounted_runs).sum::<i64>() {
        ui::remark(format_args!(
            "+ marks sums that are too low: {count} of the runs used tokens that the provider never counted out."
        ));
    }
    let rows = days.into_iter().map(|used| {
        let Tokens { input, cached, output } = used.tokens;
        let more = if used.uncounted_runs > 0 { "+" } else { "" };
        let [input, cached, output] = [input, cached, output].map(|count| format!("{count}{more}"));
        [used.day, used.runs.to_string(), input, cached, output, one_line(&used.project, 500)]
    });
    ui::table(["DAY", "RUNS", "IN", "CACHED", "OUT", "PROJECT"], &rows.collect::<Vec<_>>())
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
