//! Giving a run a process of its own. That reads a `Handover`, and answers with one line.

use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, anyhow};
use process_wrap::tokio::CommandWrap;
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
    let mut command = CommandWrap::with_new(program, |command| {
        command
            .arg(DETACHED_COMMAND)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
    });
    #[cfg(unix)]
    command.wrap(process_wrap::tokio::ProcessSession);
    #[cfg(windows)]
    {
        const DETACHED_IN_NEW_GROUP: u32 = 0x8 | 0x200;
        command.wrap(process_wrap::tokio::CreationFlags(DETACHED_IN_NEW_GROUP));
    }
    let mut child = command
        .spawn()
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
