//! A run's cell: one confined `keeper` process, whose children are all the run's commands. So they
//! share its sockets and processes, and end with it. DSH starts each through the `runner`.

mod backend;
mod bubblewrap;
mod host;
mod keeper;
mod landlock;
mod runner;
mod wire;

use std::process::ExitCode;

pub use backend::Backend;
pub use host::Cell;

/// Does the work of the keeper or the runner, if this process was started as one.
pub fn helper() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    let ended = match arguments.next()?.to_str()? {
        wire::KEEPER => keeper::keep().map(|()| 0),
        wire::RUNNER => runner::run(arguments.collect()),
        _ => return None,
    };
    Some(ExitCode::from(ended.unwrap_or_else(|error| {
        eprintln!("dsh-mcp-sandbox: {error:#}");
        wire::FAILURE
    })))
}
