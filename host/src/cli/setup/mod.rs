//! From nothing to a first delegation: a `plan` is made and shown, and only then carried out.

mod clients;
mod health;
mod hook;
mod json_file;
mod offers;
mod plan;
mod registration;
mod settings_file;
mod syntax;
#[cfg(test)]
mod tests;
mod toml_file;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::bail;
use console::style;

use self::clients::Client;
pub use self::health::check_installed_clients;
use self::plan::Plan;
use super::ask;
use super::checks::{self, Status};
use super::process::{block_on, stop_requested, with_host};
use super::ui::{self, Progress};
use crate::config::Config;
use crate::dsh;

const EXAMPLES: &str = "\
Examples:
  dsh-mcp setup                     Show what would change, ask, then do it
  dsh-mcp setup --yes --client claude-code --client codex --hook
  dsh-mcp setup --yes --client claude-desktop --store-key --allow-root ~/code
  dsh-mcp setup --remove";

/// Install DSH if it is missing, and register with your MCP clients as `dsh`
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Ask nothing
    #[arg(long, short)]
    yes: bool,
    /// Only this client, whether or not it is found; can be repeated
    #[arg(long = "client", value_name = "NAME", value_delimiter = ',')]
    clients: Vec<Client>,
    /// Show what would change, and stop
    #[arg(long)]
    dry_run: bool,
    /// Take the server and its hook out of the clients' files
    #[arg(long, conflicts_with_all = ["store_key", "roots"])]
    remove: bool,
    /// Also register `dsh-mcp hook`, which tells Claude Code and Codex of finished runs
    #[arg(long)]
    hook: bool,
    /// Store the API key in DSH's credentials: DEEPSEEK_API_KEY, or else a line of standard input
    #[arg(long)]
    store_key: bool,
    /// Add a folder to `allowed_roots`, where runs may write; can be repeated
    #[arg(long = "allow-root", value_name = "DIR")]
    roots: Vec<PathBuf>,
}

pub fn run(args: Args, config: Arc<Config>) -> anyhow::Result<ExitCode> {
    let plan = Plan::new(&args, &config)?;
    let mut tally = plan.show(&config)?;
    if tally.changes == 0 && tally.refusals == 0 {
        ui::say("Nothing needs to change.\n")?;
    }
    if args.dry_run {
        ui::say("This was a dry run: nothing was changed.")?;
        return tally.into_result();
    }
    if tally.changes > 0 {
        if !args.yes && ask::yes_or_no("Go ahead?")? != Some(true) {
            bail!("nothing was changed. Answer y, or pass --yes");
        }
        if plan.installs_dsh {
            install(&config)?;
        }
        tally = plan.write(&config)?;
        ui::say("")?;
    }
    if args.remove {
        return tally.into_result();
    }
    // The settings may have been edited just now.
    let config = Arc::new(Config::load(config.env.clone())?);
    let has_key = check(&config, &plan)?;
    let code = tally.into_result()?;
    say_what_comes_next(&plan, has_key).map(|()| code)
}

fn install(config: &Config) -> anyhow::Result<()> {
    block_on(async {
        let (stop, progress) = (stop_requested()?, Progress::start());
        tokio::select! {
            installed = dsh::install(config, |activity| progress.set(activity)) => installed,
            () = stop => bail!("interrupted: nothing was changed"),
        }
    })
}

/// Whether there is a key. Its absence is no failure here: it often comes later, in a variable.
fn check(config: &Arc<Config>, plan: &Plan) -> anyhow::Result<bool> {
    let mut checks = with_host(config.clone(), async |host| {
        let stop = stop_requested()?;
        tokio::select! {
            checks = checks::installation(host) => Ok(checks),
            () = stop => bail!("interrupted: run `dsh-mcp setup` again to finish"),
        }
    })?;
    let key = checks::key(config, Status::Warning);
    let has_key = key.status == Status::Ok;
    checks.push(key);
    checks.extend(plan.clients.iter().map(|&client| health::check(config, client, &plan.program)));
    checks::show(config, &checks)?;
    if checks::count_failed(&checks) > 0 {
        bail!("the set-up is not complete. Fix what failed, then run `dsh-mcp setup` again");
    }
    Ok(has_key)
}

fn say_what_comes_next(plan: &Plan, has_key: bool) -> anyhow::Result<()> {
    let state = if has_key { "Ready." } else { "Ready, but for the key." };
    let titles: Vec<_> = plan.clients.iter().map(|client| client.title()).collect();
    let next = if titles.is_empty() {
        format!(
            "No client was found: name one with --client, or give yours the command {}",
            plan.program
        )
    } else {
        format!(
            "Restart {}, then try: \"Use dsh_investigate to explain this project.\"",
            titles.join(", ")
        )
    };
    ui::say(format_args!("\n{} {next}", style(state).bold()))?;
    if plan.adds_hook && plan.clients.contains(&Client::Codex) {
        ui::say("Codex skips the hook until you trust it in /hooks.")?;
    }
    Ok(())
}
