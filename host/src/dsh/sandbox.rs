//! Whether DSH's command sandbox can work here, asked without starting DSH.

use std::collections::BTreeSet;
use std::path::Path;

use super::failure::{Code, Failure};
use super::launch;
use crate::config::Config;

const REMEDY: &str = "on Linux, install bubblewrap (`apt install bubblewrap`) and \
    allow unprivileged user namespaces, or use a kernel with Landlock";

/// The backend's name, or the fix. Blocks.
pub fn check_sandbox(config: &Config) -> Result<String, String> {
    let works = |program: &str, arguments: &[&str]| {
        let command = launch::command(config, Path::new(program), &BTreeSet::new());
        launch::capture(command.map_err(|failure| failure.message)?.args(arguments))
    };
    if cfg!(windows) {
        return Ok("Windows restricted token (not probed)".into());
    }
    if cfg!(target_os = "macos") {
        let probe = works("sandbox-exec", &["-p", "(version 1)(allow default)", "true"]);
        return probe.map(|_| "Seatbelt".into()).map_err(|error| {
            format!("sandbox-exec fails ({error}): start dsh-mcp outside any other sandbox")
        });
    }
    // DSH probes with the `true` on PATH too, so without one it has no sandbox either.
    let arguments = ["--ro-bind", "/", "/", "--unshare-pid", "--proc", "/proc", "true"];
    let modules = std::fs::read_to_string("/sys/kernel/security/lsm").unwrap_or_default();
    match works("bwrap", &arguments) {
        Ok(_) => Ok("bubblewrap".into()),
        Err(_) if modules.contains("landlock") => Ok("Landlock".into()),
        Err(error) => Err(format!("DSH can run no command (bwrap: {error}): {REMEDY}")),
    }
}

pub fn unavailable() -> Failure {
    Code::SandboxUnavailable
        .because(format!("DSH could run no command, because it has no usable sandbox: {REMEDY}."))
}
