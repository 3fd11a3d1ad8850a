//! Clients run this on every prompt, so it starts no runtime and loads no plugin.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use serde::Deserialize;
use serde_json::json;

use super::ui;
use crate::config::Config;
use crate::history::{Store, announce_finished};
use crate::workspace::Scope;

#[derive(Default, Deserialize)]
struct Event {
    cwd: Option<PathBuf>,
    hook_event_name: Option<String>,
}

pub fn run(config: &std::sync::Arc<Config>) -> anyhow::Result<ExitCode> {
    let stdin = Some(std::io::stdin().lock()).filter(|stdin| !stdin.is_terminal());
    let event = stdin.and_then(|stdin| {
        Event::deserialize(&mut serde_json::Deserializer::from_reader(stdin)).ok()
    });
    let event = event.unwrap_or_default();
    let scope = Scope::new(config, event.cwd.as_slice());
    let runs = announce_finished(&Store::new(&config.dirs.data), &scope.project_folders())?;
    match (runs.join("\n"), event.hook_event_name.as_deref()) {
        (text, _) if text.is_empty() => {}
        (text, None) => ui::say(text)?,
        // These events take no context; the model reads only a reason to go on.
        (text, Some("Stop" | "SubagentStop")) => {
            ui::say(json!({"decision": "block", "reason": text}))?
        }
        (text, Some(name)) => {
            ui::say(
                json!({"hookSpecificOutput": {"hookEventName": name, "additionalContext": text}}),
            )?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
