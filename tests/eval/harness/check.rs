//! The hidden check. It is never a file: it reaches Python on standard input, after the agent has ended.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::jail::{Jail, Network};
use super::task::Task;

const TIME_LIMIT: Duration = Duration::from_secs(60);

pub struct Verdict {
    pub passed: bool,
    pub log: String,
}

pub async fn judge(task: &Task, jail: &Jail) -> anyhow::Result<Verdict> {
    let password = getrandom::u64()?.to_string();
    let mut python = jail.command(Network::Off, "python3");
    // Nothing that the agent left in its home or in __pycache__ is loaded.
    python.args(["-I", "-S", "-B", "-X", "pycache_prefix=/tmp/none"]);
    python.args(["-c", include_str!("check.py")]).stdin(Stdio::piped());
    let mut child = python.spawn().context("starting bwrap, from the package bubblewrap")?;
    let mut stdin = child.stdin.take().expect("it is piped");
    let given = json!({"check": task.check, "password": password}).to_string();
    // If Python does not start, its log says why.
    let feed = async move { drop(stdin.write_all(given.as_bytes()).await) };
    let ended = async { tokio::join!(feed, child.wait_with_output()).1 };
    let Ok(output) = tokio::time::timeout(TIME_LIMIT, ended).await else {
        return Ok(Verdict { passed: false, log: format!("It ran for over {TIME_LIMIT:?}.") });
    };
    let output = output?;
    Ok(Verdict {
        passed: String::from_utf8_lossy(&output.stdout).contains(&password),
        log: String::from_utf8_lossy(&output.stderr).into(),
    })
}

/// A broken task, Python or sandbox would otherwise look like an agent's failure.
pub async fn prove(task: &Task) -> anyhow::Result<()> {
    let fixed = judge(task, &Jail::new(&task.fixed()?)?).await?;
    ensure!(fixed.passed, "{} fails here even with its reference fix:\n{}", task.name, fixed.log);
    let untouched = judge(task, &Jail::new(&task.files)?).await?;
    ensure!(!untouched.passed, "{} passes untouched", task.name);
    Ok(())
}
