//! Giving a run a process of its own. That reads a `Handover`, and answers with one line.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, anyhow};
use process_wrap::tokio::{ChildWrapper, CommandWrap};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::run::{RunId, RunSpec};

/// The hidden command that such a process is started with.
pub const DETACHED_COMMAND: &str = "detached-run";

#[derive(Serialize, Deserialize)]
pub struct Handover {
    pub spec: RunSpec,
    /// Whose plugins the server has.
    pub project: Option<PathBuf>,
}

/// The run's id once it is stored, or why it did not start.
pub type Receipt = Result<RunId, String>;

/// The spec goes through a pipe, since it may hold secrets.
pub async fn detach(handover: &Handover) -> anyhow::Result<RunId> {
    // After an upgrade in place, Linux still has this program.
    let program = Some(std::env::current_exe()?)
        .filter(|path| path.exists())
        .unwrap_or("/proc/self/exe".into());
    let mut child = spawn_apart(&program)
        .context("no process could be started for it: call again without `detach`")?;
    let (mut input, output) =
        child.stdin().take().zip(child.stdout().take()).context("it has no pipes")?;
    tokio::spawn(async move { drop(child.wait().await) });
    // If it ends before it has read all, its line says why.
    let _ = input.write_all(&serde_json::to_vec(handover)?).await;
    drop(input);
    let line = BufReader::new(output).lines().next_line().await?;
    let line = line.context("its process ended at once: `dsh-mcp doctor` finds out why")?;
    serde_json::from_str::<Receipt>(&line)?.map_err(|why| anyhow!(why))
}

fn command(program: &Path) -> CommandWrap {
    CommandWrap::with_new(program, |command| {
        command
            .arg(DETACHED_COMMAND)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
    })
}

#[cfg(unix)]
fn spawn_apart(program: &Path) -> std::io::Result<Box<dyn ChildWrapper>> {
    command(program).wrap(process_wrap::tokio::ProcessSession).spawn()
}

#[cfg(windows)]
fn spawn_apart(program: &Path) -> std::io::Result<Box<dyn ChildWrapper>> {
    use std::io::{stderr, stdin, stdout};
    use std::os::windows::io::AsRawHandle;

    use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
    use windows_sys::Win32::System::Threading::{
        CREATE_BREAKAWAY_FROM_JOB, CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW,
    };

    // It would hold our caller's pipes open, and the caller would wait for its end.
    for handle in [stdin().as_raw_handle(), stdout().as_raw_handle(), stderr().as_raw_handle()] {
        // SAFETY: it changes one flag of a handle that lasts as long as the process.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
    let spawn = |more: u32| {
        let flags = CREATE_NO_WINDOW | CREATE_NEW_PROCESS_GROUP | more;
        command(program).wrap(process_wrap::tokio::CreationFlags(flags)).spawn()
    };
    // A client's job object ends all that is in it. Not each lets a process leave.
    spawn(CREATE_BREAKAWAY_FROM_JOB).or_else(|_| spawn(0))
}
