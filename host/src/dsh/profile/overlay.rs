//! The last patches of a worker: its preset, a sandbox that the user's rows cannot widen, and the
//! companion.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::composition::{Composition, Row};
use super::yaml::{self, js};
use crate::config::{Config, SandboxMode, write_atomically};
use crate::dsh::{Code, Failure, Installation, companion, launch};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Preset {
    // Instructions, skills, shell, files and web.
    Lite,
    // Also the user's MCP servers and plugins, subagents and workflows.
    Full,
}

const LITE_TOOLS: &[&str] = &[
    "tool-bash",
    "tool-call-timeout-policy",
    "tool-fs",
    "tool-fs-search",
    "tool-pwsh",
    "tool-skill",
    "tool-web",
];
/// Beginnings of the names of DSH's packages that `lite` leaves out.
const NOT_LITE: &[&str] = &[
    "command-goal",
    "experimental-",
    "goal",
    "mcp-client",
    "plan-mode",
    "plugin-manager/tools",
    "ptc-runtime",
    "schedule",
    "tool-",
    "workflow",
];
/// These would write, run or approve past the sandbox.
const UNCONFINED: &[&str] = &["bash-local", "experimental-auto-review", "fs-local", "pwsh-local"];

const COMMAND_TIMEOUT_MS: u64 = 600_000;

pub(in crate::dsh) struct Overlay {
    rows: Vec<Value>,
    /// The variables that the remaining rows read.
    pub variables: BTreeSet<String>,
}

impl Overlay {
    /// Only what keeps a boot from changing the user's files.
    pub fn minimal(composition: &Composition, dsh: &Installation) -> Self {
        let mut rows = Vec::new();
        // From 0.2 on, this row renames the user's settings.yaml and imports it into this profile
        // alone. Before, it is what reads that file.
        if (dsh.version.major, dsh.version.minor) >= (0, 2) {
            rows.push(json!({"id": "settings", "disabled": true}));
        }
        let variables = composition.rows.iter().flat_map(|row| row.variables.clone()).collect();
        Self { rows, variables }
    }

    pub fn new(
        composition: &Composition,
        dsh: &Installation,
        preset: Preset,
        pinned_model: Option<&str>,
    ) -> Result<Self, Failure> {
        let rows = Self::minimal(composition, dsh).rows;
        let mut overlay = Self { rows, variables: BTreeSet::new() };
        for row in &composition.rows {
            if keeps(row, preset) {
                overlay.variables.extend(row.variables.clone());
            } else {
                overlay.disable(row)?;
            }
        }
        if pinned_model.is_some() || !composition.customised.contains("acp") {
            overlay.choose_model(pinned_model);
        }
        if preset == Preset::Lite {
            overlay.keep_commands_in_view(composition);
        } else if (dsh.version.major, dsh.version.minor) < (0, 2) {
            // 0.1 would end the turn, and we the session, while a subagent is still working.
            let config = json!({"provider": "spawn", "toolName": "subagent", "enableRunInBackground": false});
            overlay.configure_default(composition, "tool-subagent", config);
        }
        overlay.start_read_only();
        // It uploads the session's log with each request, past the masking of secrets.
        overlay.rows.push(json!({"id": "session-log-deepseek", "disabled": true}));
        let root = js("process.env.DSH_MCP_SCRATCH");
        overlay.configure_default(
            composition,
            "spill-local",
            json!({"root": root, "cleanupPeriodDays": 0}),
        );
        Ok(overlay)
    }

    fn disable(&mut self, row: &Row) -> Result<(), Failure> {
        let Some(id) = &row.id else {
            return Err(Code::SpawnFailed.because(format!(
                "DSH's configuration inserts {} without an `id`, so it cannot be turned off for \
                 this run, and it is not bound by the sandbox. Give that row an `id` in your \
                 cordis.patch.yml.",
                row.package
            )));
        };
        self.rows.push(json!({"id": id, "disabled": true}));
        Ok(())
    }

    /// A row's `config` is replaced whole, so one that the user set is left alone.
    fn configure_default(&mut self, composition: &Composition, id: &str, config: Value) {
        if !composition.customised.contains(id) {
            self.rows.push(json!({"id": id, "config": config}));
        }
    }

    /// The `acp` profile pins a model of its own and would ignore the user's default.
    fn choose_model(&mut self, pinned: Option<&str>) {
        let default = |field| js(&format!("ctx.agentDefaultModel.currentSelection().{field}"));
        self.rows.push(json!({
            "id": "acp",
            "inject": ["acpAppStartup", "agentDefaultModel"],
            "config": {
                "provider": default("provider"),
                "model": pinned.map_or_else(|| default("model"), Value::from),
            },
        }));
    }

    /// A command in the background, or inside a program of tool calls, shows no exit code.
    fn keep_commands_in_view(&mut self, composition: &Composition) {
        self.rows.push(json!({"id": "tools", "config": {}}));
        for shell in ["bash", "pwsh"] {
            let config = json!({"enableRunInBackground": false});
            self.rows.push(json!({"id": format!("tool-{shell}"), "config": config}));
            let config = json!({"timeoutMs": COMMAND_TIMEOUT_MS});
            self.configure_default(composition, &format!("{shell}-sandbox"), config);
        }
    }

    /// `DSH_PERMISSION_MODE` alone loses to the user's configuration, and a read-only worker writes.
    fn start_read_only(&mut self) {
        let mode = SandboxMode::ReadOnly.name();
        let policy = json!({"mode": mode, "workspaceRoot": js("process.cwd()")});
        let presets = json!({"presets": {mode: {"sandbox": mode, "approval": "ask"}}});
        self.rows.extend([
            json!({"id": "sandbox-policy", "disabled": false, "config": policy}),
            json!({"id": "approval", "disabled": false, "config": {"policy": "ask"}}),
            json!({"id": "permission", "disabled": false, "config": presets}),
        ]);
        let shell = if cfg!(windows) { "pwsh-sandbox" } else { "bash-sandbox" };
        let confining = ["sandbox", "fs-sandbox", shell];
        self.rows.extend(confining.map(|id| json!({"id": id, "disabled": false})));
    }

    /// Returns the patches, in order. Blocks.
    pub fn write(&self, config: &Config) -> Result<[PathBuf; 2], Failure> {
        let plugin = write_once(config, "companion", "mjs", companion::SOURCE)?;
        let insert = json!({"insert": [{"id": "dsh-mcp-companion", "name": plugin}]});
        let rows = if self.rows.is_empty() { "[]".into() } else { yaml::write_rows(&self.rows) };
        Ok([
            write_once(config, "overlay", "yml", &rows)?,
            write_once(config, "companion", "yml", &yaml::write_rows(&[insert]))?,
        ])
    }
}

/// Named by its content, so that other servers do not overwrite it.
fn write_once(
    config: &Config,
    stem: &str,
    extension: &str,
    text: &str,
) -> Result<PathBuf, Failure> {
    let name = format!("{stem}-{}.{extension}", &blake3::hash(text.as_bytes()).to_hex()[..16]);
    let path = launch::neutral_dir(config).join(name);
    if std::fs::read_to_string(&path).ok().as_deref() != Some(text) {
        write_atomically(&path, text.as_bytes()).map_err(|error| {
            Code::SpawnFailed.because(format!("cannot write {}: {error}", path.display()))
        })?;
    }
    Ok(path)
}

fn keeps(row: &Row, preset: Preset) -> bool {
    let Some(name) = row.package.strip_prefix("@deepseek-ai/dsh-") else {
        // Anybody's plugin, or an included file, may bring tools that ignore the sandbox. Model
        // adapters stay, since no run could work without the user's.
        let is_framework =
            row.package.starts_with("@deepseek-ai/") && !row.package.contains("include");
        let is_adapter = row.package.split(['/', '-', '.']).any(|word| word == "llm");
        return preset == Preset::Full || is_framework || is_adapter;
    };
    if UNCONFINED.contains(&name) {
        return false;
    }
    preset == Preset::Full
        || LITE_TOOLS.contains(&name)
        || !NOT_LITE.iter().any(|start| name.starts_with(start))
}
