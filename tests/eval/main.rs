//! Measures whether delegating helps. `scripts/eval` runs it, and `docs/eval.md` gives the method.

mod harness;

use std::io::{self, BufRead, IsTerminal};
use std::process::ExitCode;

use clap::Parser;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let options = harness::Options::parse();
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
        .collect();
    let mut stdin = io::stdin().lock();
    let keyboard = stdin.is_terminal().then_some(&mut stdin as &mut dyn BufRead);
    let interrupt = async { drop(tokio::signal::ctrl_c().await) };
    match harness::evaluate(options, variables, keyboard, &mut io::stdout(), interrupt).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
