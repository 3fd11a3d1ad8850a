//! Whether a client, as it is configured now, would start this server and be able to use it.

use anyhow::bail;

use super::clients::{Client, on_path};
use super::registration::{self, Registration};
use super::settings_file::SettingsFile;
use crate::cli::checks::{Check, Status};
use crate::config::Config;
use crate::dsh::{KEY_VARIABLE, holds_key, key_source};

pub fn check_installed_clients(config: &Config) -> anyhow::Result<Vec<Check>> {
    let program = registration::program(config)?;
    let installed = Client::all().filter(|client| client.is_installed(config));
    let mut checks: Vec<_> = installed.map(|client| check(config, client, &program)).collect();
    if checks.is_empty() {
        let advice = "none was found: name one with `dsh-mcp setup --client NAME`";
        checks.push(Check::new("clients", Status::Warning, advice));
    }
    Ok(checks)
}

pub fn check(config: &Config, client: Client, program: &str) -> Check {
    let (status, detail) = examine(config, client, program)
        .unwrap_or_else(|error| (Status::Failed, format!("{error:#}")));
    Check::new(&client.name(), status, detail)
}

fn examine(config: &Config, client: Client, program: &str) -> anyhow::Result<(Status, String)> {
    let mut file = SettingsFile::open(&client.file(config))?;
    let path = file.path.display().to_string();
    let setup = format!("run `dsh-mcp setup --client {}`", client.name());
    let warn = |detail| Ok((Status::Warning, detail));
    let command = match registration::inspect(&file, client, program) {
        // A project's own file may register it, so these are no failures.
        Registration::Absent => return warn(format!("not registered in {path}: {setup}")),
        Registration::Foreign => {
            return warn(format!("`dsh` in {path} is another program: remove it, then {setup}"));
        }
        Registration::Ours { enabled: false, .. } => {
            return warn(format!("`dsh` is turned off in {path}: turn it on there"));
        }
        Registration::Ours { command, .. } => command,
    };
    if matches!(client, Client::ClaudeCode | Client::ClaudeDesktop)
        && let Err(error) = file.check_plain_json()
    {
        bail!("it reads only plain JSON, with no comment or trailing comma: fix {path} ({error})");
    }
    let Some(started) = on_path(config, &command) else {
        bail!("it starts {command}, which is not there: {setup}");
    };
    if dunce::canonicalize(&started)? != dunce::canonicalize(program)? {
        return warn(format!("it starts another copy, {}: {setup}", started.display()));
    }
    registration::complete(&mut file, client.place(), &client.entry(config, program))?;
    if !file.edits.is_empty() {
        return warn(format!("its entry is incomplete: {setup} to\n{}", file.edits.join("\n")));
    }

    // An editor can be started from a shell, and has a project. Claude Desktop has neither.
    let sets = |name| file.get(&format!("{}.env.{name}", client.place())).is_some();
    let mut gaps = Vec::new();
    if key_source(config).is_some() && !holds_key(config) && !sets(KEY_VARIABLE) {
        gaps.push("it will not see DEEPSEEK_API_KEY: run `dsh-mcp setup --store-key`");
    }
    let has_folder = sets("MCP_WORKSPACE_DIR") || sets("DSH_MCP_ALLOWED_ROOTS");
    if config.settings.allowed_roots.is_empty() && !has_folder {
        gaps.push("its runs can write nowhere: run `dsh-mcp setup --allow-root DIR`");
    }
    if client == Client::ClaudeDesktop && !gaps.is_empty() {
        return warn(format!("registered, but {}", gaps.join("\nand ")));
    }
    Ok((Status::Ok, format!("registered in {path}")))
}
