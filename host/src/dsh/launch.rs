//! How any DSH process is started: where, and with which variables.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Duration;

use tokio::process::Command;

use super::{Code, Failure};
use crate::config::{Config, create_private_dir, is_credential};

/// The first start of DeepSeek's wheel unpacks it, which is slow on a busy machine.
pub const START_LIMIT: Duration = Duration::from_secs(120);

/// DSH reads `.env` where it is launched, and refuses to boot on some entries: ours has none.
pub fn neutral_dir(config: &Config) -> PathBuf {
    config.dirs.cache.join("launch")
}

/// `named` are the variables that DSH's configuration refers to, which makes them DSH's. Blocks.
pub fn command(
    config: &Config,
    program: &Path,
    named: &BTreeSet<String>,
) -> Result<Command, Failure> {
    let passed = config.env.iter().filter(|(name, value)| {
        let name = name.to_string_lossy();
        config.settings.pass_env.iter().any(|passed| *passed == name)
            || !name.starts_with("DSH_MCP_")
                && (name.starts_with("DEEPSEEK_")
                    || name.starts_with("DSH_")
                    || named.contains(&*name)
                    || !is_credential(&name, &value.to_string_lossy()))
    });
    let dir = neutral_dir(config);
    create_private_dir(&dir).map_err(|error| {
        Code::SpawnFailed.because(format!(
            "cannot create {}: {error}. Set DSH_MCP_HOME to a folder that you can write to.",
            dir.display()
        ))
    })?;
    let mut command = Command::new(program);
    command
        .env_clear()
        .envs(passed)
        .env("DSH_HOME", &config.dirs.dsh_home)
        .current_dir(dir)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    Ok(command)
}

/// Runs a short command to a successful end. The error is what went wrong, without a remedy. Blocks,
/// on a thread of the runtime's blocking pool.
pub fn capture(command: &mut Command) -> Result<Output, String> {
    let output = async { tokio::time::timeout(START_LIMIT, command.output()).await };
    match tokio::runtime::Handle::current().block_on(output) {
        Ok(Ok(output)) if output.status.success() => Ok(output),
        Ok(Ok(output)) => Err(format!(
            "{}: {}",
            output.status,
            without_stack(&String::from_utf8_lossy(&output.stderr))
        )),
        Ok(Err(error)) => Err(error.to_string()),
        Err(_) => Err(format!("no answer in {} s", START_LIMIT.as_secs())),
    }
}

/// Node's messages without their stack frames.
pub fn without_stack(stderr: &str) -> String {
    let lines =
        stderr.lines().filter(|line| !line.starts_with("    at ") && !line.trim().is_empty());
    lines.collect::<Vec<_>>().join("\n")
}
