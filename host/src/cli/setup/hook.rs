//! `dsh-mcp hook` in a client's hook file. Claude Code and Codex share the format.

use std::path::Path;

use serde_json::{Value, json};

use super::clients::Client;
use super::registration::is_ours;
use super::settings_file::SettingsFile;

/// The moments at which a model can be told something: as a turn starts, and in the middle of one.
const EVENTS: [&str; 2] = ["UserPromptSubmit", "PostToolUse"];

/// Points the hooks that are there at `program`, and adds the missing ones if `add` is set.
pub fn register(
    path: &Path,
    client: Client,
    program: &str,
    add: bool,
) -> anyhow::Result<SettingsFile> {
    let mut file = SettingsFile::open(path)?;
    let handler = match client {
        Client::Codex => json!({"type": "command", "command": format!("{} hook", quote(program)?)}),
        // With `args`, Claude Code uses no shell.
        _ => json!({"type": "command", "command": program, "args": ["hook"]}),
    };
    for event in EVENTS.map(|event| format!("hooks.{event}")) {
        match find(&file, &event, program) {
            Some((place, found)) if found.get("args") == handler.get("args") => {
                file.set(&format!("{place}.command"), &handler["command"])?;
            }
            None if add => file.add(&event, &json!({"hooks": [handler]}))?,
            _ => {}
        }
    }
    Ok(file)
}

pub fn unregister(path: &Path, program: &str) -> anyhow::Result<SettingsFile> {
    let mut file = SettingsFile::open(path)?;
    for event in EVENTS.map(|event| format!("hooks.{event}")) {
        while let Some((handler, _)) = find(&file, &event, program) {
            // What the handler would leave empty goes with it: its group, then its event.
            let holds_one = |place: &str| file.get(place).is_some_and(|list| list.get(1).is_none());
            let siblings = parent(&handler);
            let place = match (holds_one(siblings), holds_one(&event)) {
                (false, _) => &handler,
                (true, false) => parent(siblings),
                (true, true) => &event,
            };
            file.remove(place)?;
        }
    }
    Ok(file)
}

fn parent(place: &str) -> &str {
    place.rsplit_once('.').map_or("", |(parent, _)| parent)
}

/// The place and the value of our first handler for the event.
fn find(file: &SettingsFile, event: &str, program: &str) -> Option<(String, Value)> {
    let runs_our_hook = |handler: &Value| {
        let command = handler["command"].as_str().unwrap_or_default();
        let words = shlex::split(command.trim_start_matches("& ")).unwrap_or_default();
        (handler["args"] == json!(["hook"]) && is_ours(command, program))
            || matches!(&words[..], [first, second] if is_ours(first, program) && second == "hook")
    };
    file.get(event)?.as_array()?.iter().enumerate().find_map(|(number, group)| {
        let handlers = group["hooks"].as_array()?;
        let at = handlers.iter().position(runs_our_hook)?;
        Some((format!("{event}.{number}.hooks.{at}"), handlers[at].clone()))
    })
}

/// Codex runs a hook through the user's shell, which on Windows is PowerShell.
fn quote(program: &str) -> anyhow::Result<String> {
    if cfg!(windows) {
        Ok(format!("& '{}'", program.replace('\'', "''")))
    } else {
        Ok(shlex::try_quote(program)?.into())
    }
}
