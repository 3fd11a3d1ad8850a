//! The links between this program and a model, as `setup` and `doctor` check and show them.

use console::style;
use serde::Serialize;

use super::ui::{self, Progress};
use crate::config::Config;
use crate::dsh::key_source;
use crate::history::Store;
use crate::plugin::{PluginState, PluginStatus};
use crate::sandbox;
use crate::text::printable;
use crate::tools::Host;
use crate::workspace::Scope;

const NAME_WIDTH: usize = "claude-desktop".len();

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Ok,
    /// Delegation can work, but perhaps not as the user expects.
    Warning,
    Failed,
}

#[derive(Serialize)]
pub struct Check {
    pub name: String,
    pub status: Status,
    /// What was found and, unless all is well, what to do.
    pub detail: String,
}

impl Check {
    pub fn new(name: &str, status: Status, detail: impl ToString) -> Self {
        Self { name: name.into(), status, detail: detail.to_string() }
    }

    pub fn of(name: &str, result: Result<impl ToString, impl ToString>) -> Self {
        match result {
            Ok(detail) => Self::new(name, Status::Ok, detail),
            Err(problem) => Self::new(name, Status::Failed, problem),
        }
    }
}

pub fn count_failed(checks: &[Check]) -> usize {
    checks.iter().filter(|check| check.status == Status::Failed).count()
}

pub fn show(config: &Config, checks: &[Check]) -> anyhow::Result<()> {
    checks.iter().try_for_each(|Check { name, status, detail }| {
        let status = match status {
            Status::Ok => style("ok  ").green(),
            Status::Warning => style("warn").yellow(),
            Status::Failed => style("FAIL").red().bold(),
        };
        let detail = printable(&config.secrets.mask(detail.trim_end())).replace('\n', "\n        ");
        ui::say(format_args!("{status}  {:NAME_WIDTH$}  {detail}", style(name).bold()))
    })
}

/// Spends no token. It leaves DSH unpacked and every plugin compiled, so the next run is quick.
pub async fn installation(host: &Host) -> Vec<Check> {
    let progress = Progress::start();
    progress.set("Compiling plugins");
    host.plugins.warm().await;
    progress.set("Starting DSH");
    let dsh = host.executor.agents.find_dsh().await.map(|dsh| format!("{} at {dsh}", dsh.version));
    let mut checks = vec![Check::of("dsh", dsh.as_ref())];
    if dsh.is_ok() {
        let worker = host.executor.agents.check_worker().await;
        checks.push(Check::of("worker", worker.map(|()| "starts cleanly")));
    }
    let scope = Scope::find(&host.config, Vec::new()).await;
    let mut sandbox = sandbox::describe(&host.config, &scope.workspaces(None)).await;
    if sandbox.is_ok() && count_failed(&checks) == 0 {
        progress.set("Running a command in the sandbox");
        sandbox = host.executor.trials.for_doctor(&scope).await.and(sandbox);
    }
    checks.push(Check::of("sandbox", sandbox.map_err(|error| format!("{error:#}"))));
    let runs = host.history.in_store(Store::count).await.map_err(|error| format!("{error:#}"));
    let data = host.config.dirs.data.display();
    checks.push(Check::of("store", runs.map(|runs| format!("{data} (runs: {runs})"))));
    checks.extend(plugins(&host.plugins.catalog().statuses()));
    checks
}

pub fn key(config: &Config, if_missing: Status) -> Check {
    match key_source(config) {
        Some(source) => Check::new("key", Status::Ok, format_args!("from {source}")),
        None => Check::new(
            "key",
            if_missing,
            "missing: set DEEPSEEK_API_KEY, or store one with `dsh-mcp setup --store-key`",
        ),
    }
}

fn plugins(plugins: &[PluginStatus]) -> Vec<Check> {
    let ready = plugins.iter().filter(|plugin| plugin.state == PluginState::Ready);
    let ready: Vec<_> = ready.map(|plugin| plugin.name.as_str()).collect();
    let problems = plugins.iter().filter_map(|plugin| {
        let status = match plugin.state {
            PluginState::Failed => Status::Failed,
            PluginState::Ready | PluginState::Disabled if plugin.warnings.is_empty() => {
                return None;
            }
            _ => Status::Warning,
        };
        Some(Check::new("plugin", status, plugin))
    });
    let ready = (!ready.is_empty()).then(|| Check::new("plugins", Status::Ok, ready.join(", ")));
    ready.into_iter().chain(problems).collect()
}
