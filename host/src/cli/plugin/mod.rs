//! `dsh-mcp plugin`: one file a job.

mod add;
mod build;
mod check;
mod describe;
mod list;
mod new;
mod remove;
mod repository;
mod trust;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::bail;

use super::ask;
use super::process::with_host;
use crate::config::Config;

const EXAMPLES: &str = "\
Examples:
  dsh-mcp plugin new todos                 Write a template pack, todos.toml
  dsh-mcp plugin check todos.toml src/     Show the prompt for a call, without running it
  dsh-mcp plugin add todos.toml            Offer its tools to your MCP clients
  dsh-mcp plugin trust                     Load this project's .dsh-mcp/plugins/";

/// Write, try, install and trust plugins
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    New(new::Args),
    Build(build::Args),
    Check(check::Args),
    Add(add::Args),
    Update(add::UpdateArgs),
    List(list::Args),
    Remove(remove::Args),
    Trust(trust::Args),
    Allow(trust::AllowArgs),
}

pub fn run(args: Args, config: Arc<Config>) -> anyhow::Result<ExitCode> {
    with_host(config, async |host| {
        match args.command.unwrap_or(Command::List(list::Args::default())) {
            Command::New(args) => new::run(args, host).await,
            Command::Build(args) => build::run(args, host).await,
            Command::Check(args) => check::run(args, host).await,
            Command::Add(args) => add::run(args, host).await,
            Command::Update(args) => add::update(args, host).await,
            Command::List(args) => list::run(args, host).await,
            Command::Remove(args) => remove::run(args, host),
            Command::Trust(args) => trust::run(args, host).await,
            Command::Allow(args) => trust::allow(args, host).await,
        }
    })?;
    Ok(ExitCode::SUCCESS)
}

/// Fails unless the person agrees, now or beforehand with `--yes`.
fn confirm(question: &str, yes: bool) -> anyhow::Result<()> {
    match if yes { Some(true) } else { ask::yes_or_no(question)? } {
        Some(true) => Ok(()),
        Some(false) => bail!("declined, so nothing was changed"),
        None => bail!("there was no answer, so nothing was changed. In a script, pass --yes"),
    }
}
