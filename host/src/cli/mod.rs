//! The command line: one file a command.

mod ask;
mod checks;
mod detached;
mod doctor;
mod hook;
mod logging;
mod plugin;
mod process;
mod run;
mod runs;
mod serve;
mod setup;
mod ui;
mod usage;
mod wording;

use std::io::ErrorKind;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{CommandFactory, Parser, Subcommand};

use crate::config::{Config, Environment};

const EXAMPLES: &str = "\
Examples:
  dsh-mcp setup                     Install DSH and register with your MCP clients
  dsh-mcp doctor                    Find out why something does not work
  dsh-mcp run --tool dsh_investigate \"Where is the price rounded?\"
  dsh-mcp runs                      List recent runs
  dsh-mcp runs undo last            Take back what a run changed

With no command, it serves MCP on standard input and output.";

/// Lets coding agents hand tasks to a local DeepSeek Harness agent (DSH), over MCP.
#[derive(Parser)]
#[command(name = "dsh-mcp", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    Setup(setup::Args),
    Doctor(doctor::Args),
    Serve(serve::Args),
    Run(run::Args),
    Runs(runs::Args),
    Plugin(plugin::Args),
    /// Announce this project's finished runs, as a Claude Code or Codex hook
    Hook,
    #[command(name = crate::schedule::DETACHED_COMMAND, hide = true)]
    Detached,
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  dsh-mcp completions bash > \
                            ~/.local/share/bash-completion/completions/dsh-mcp")]
    Completions {
        shell: clap_complete::Shell,
    },
}

pub fn main() -> ExitCode {
    if let Some(code) = crate::sandbox::helper() {
        return code;
    }
    let command = parse().command.unwrap_or(Command::Serve(serve::Args::default()));
    let env = Environment::of_process();
    let (config, bad_settings) = match Config::load(env.clone()) {
        Ok(config) => (config, None),
        Err(error) => match Config::without_settings(env) {
            Ok(config) => (config, Some(error)),
            Err(error) => return ui::fail(&format!("{error:#}")),
        },
    };
    let config = Arc::new(config);
    logging::start(config.clone());
    match execute(command, config.clone(), bad_settings) {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => ui::fail(&config.secrets.mask(&format!("{error:#}"))),
    }
}

/// A task may start with a dash, so clap takes a wrong flag for the task and blames the next word.
fn parse() -> Cli {
    use clap::error::ErrorKind::{UnknownArgument, ValueValidation};
    let words = Vec::from_iter(std::env::args_os());
    Cli::try_parse_from(&words).unwrap_or_else(|error| {
        let mut earlier =
            (1..words.len()).filter_map(|end| Cli::try_parse_from(&words[..end]).err());
        let first =
            earlier.find(|it| error.kind() == UnknownArgument && it.kind() == ValueValidation);
        first.unwrap_or(error).exit()
    })
}

/// With `bad_settings`, `config` holds the defaults.
fn execute(
    command: Command,
    config: Arc<Config>,
    bad_settings: Option<anyhow::Error>,
) -> anyhow::Result<ExitCode> {
    match (command, bad_settings) {
        (Command::Serve(args), bad_settings) => serve::run(args, config, bad_settings),
        (Command::Doctor(args), bad_settings) => doctor::run(args, config, bad_settings),
        (Command::Hook, _) => hook::run(&config),
        (Command::Completions { shell }, _) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "dsh-mcp", &mut script);
            ui::write(&script).map(|()| ExitCode::SUCCESS)
        }
        (_, Some(error)) => Err(error),
        (Command::Setup(args), None) => setup::run(args, config),
        (Command::Run(args), None) => run::run(args, config),
        (Command::Detached, None) => detached::run(config),
        (Command::Runs(args), None) => runs::run(args, config),
        (Command::Plugin(args), None) => plugin::run(args, config),
    }
}

/// As under `| head`.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_line_is_consistent() {
        Cli::command().debug_assert();
    }
}
