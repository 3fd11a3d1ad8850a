//! Installs DeepSeek's own wheel, a single executable that needs no Node.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, bail, ensure};
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::Command;

use crate::config::{Config, create_private_dir};

/// The version, with the SHA-256 of its wheel for each platform.
const REQUIREMENT: &str = include_str!("wheel.txt");

/// Each installer, with the ways to start it. Both get a try, since a mirror is often set for one.
const INSTALLERS: [&[&[&str]]; 2] = [
    &[&["uv", "pip"]],
    &[
        &["python3", "-m", "pip"],
        &["python", "-m", "pip"],
        &["py", "-m", "pip"],
        &["pip3"],
        &["pip"],
    ],
];

/// How the installers' lines about their progress begin.
const STEPS: [&str; 3] = ["Download", "Using cached", "Installing"];

/// Such as `deepseek-harness-runtime-bin==0.2.1rc2`.
pub fn pinned_wheel() -> &'static str {
    REQUIREMENT.split_whitespace().next().unwrap_or_default()
}

/// The copy appears whole or not at all.
pub async fn install(config: &Config, progress: impl Fn(&str)) -> anyhow::Result<()> {
    let data = &config.dirs.data;
    let stage = create_private_dir(data).and_then(|()| tempfile::tempdir_in(data));
    let stage = stage.with_context(|| format!("cannot write to {}", data.display()))?;
    std::fs::write(stage.path().join("wheel.txt"), REQUIREMENT)?;

    let mut failures = Vec::new();
    for ways in INSTALLERS {
        let Some(installer) = first_that_starts(ways, stage.path()).await else { continue };
        let name = installer.join(" ");
        progress(&format!("Fetching DSH with `{name}`"));
        if let Err(error) = fetch(installer, stage.path(), &progress).await {
            failures.push(format!("`{name}` said: {error:#}"));
            continue;
        }
        let target = config.dirs.dsh_install();
        if target.exists() {
            std::fs::rename(&target, stage.path().join("replaced"))?;
        }
        return Ok(std::fs::rename(stage.path().join("dsh"), target)?);
    }
    if failures.is_empty() {
        bail!("installing DSH needs uv, or Python with pip: install one and try again");
    }
    bail!(
        "DSH could not be installed. {}\nFix that, or install DSH yourself and set DSH_BIN",
        failures.join("\n")
    )
}

fn command(installer: &[&str], stage: &Path) -> Command {
    let mut command = Command::new(installer[0]);
    // `python -m` imports from its directory, so that must not be the user's project.
    command.args(&installer[1..]).arg("install").current_dir(stage).kill_on_drop(true);
    // With either of these in the user's configuration, pip refuses `--target`.
    command.env("PIP_USER", "0").env("PIP_REQUIRE_VIRTUALENV", "0");
    // The wheel asks for Python 3.10, though its executable needs none.
    command.env("PIP_IGNORE_REQUIRES_PYTHON", "1");
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// A Python may have no pip, and on Windows it may be only a link to the Store.
async fn first_that_starts<'a>(ways: &[&'a [&'a str]], stage: &Path) -> Option<&'a [&'a str]> {
    for way in ways {
        let help = command(way, stage).arg("--help").output().await;
        if help.is_ok_and(|help| help.status.success()) {
            return Some(way);
        }
    }
    None
}

async fn fetch(installer: &[&str], stage: &Path, progress: &impl Fn(&str)) -> anyhow::Result<()> {
    let mut child = command(installer, stage)
        .args(["--no-deps", "--require-hashes", "--only-binary", ":all:"])
        .args(["--target", "dsh", "-r", "wheel.txt"])
        .spawn()?;
    let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).context("no pipes")?;
    let (_, said) = tokio::try_join!(follow(stdout, progress), follow(stderr, progress))?;
    ensure!(child.wait().await?.success(), "{}", said.trim());
    Ok(())
}

/// Reports the steps as they come, and returns the whole text.
async fn follow(
    output: impl AsyncRead + Unpin,
    progress: &impl Fn(&str),
) -> anyhow::Result<String> {
    let (mut lines, mut text) = (BufReader::new(output).split(b'\n'), String::new());
    while let Some(line) = lines.next_segment().await? {
        let line = String::from_utf8_lossy(&line);
        if STEPS.iter().any(|step| line.trim().starts_with(step)) {
            progress(line.trim());
        }
        text.extend([&line, "\n"]);
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    #[test]
    fn our_own_wheel_depends_on_the_same_one() {
        assert!(
            include_str!("../../../pyproject.toml")
                .contains(&format!("[\"{}\"]", super::pinned_wheel()))
        );
    }
}
