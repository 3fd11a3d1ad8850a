//! From checked arguments to a job that is ready to be queued.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{anyhow, bail};
use serde::{Deserialize, Serialize};

use super::arguments::to_json;
use super::facts::ChangedFiles;
use super::{Arguments, Service};
use crate::config::{EFFORTS, SandboxMode};
use crate::dsh::Preset;
use crate::plugin::{self, Access, Call, Catalog, Processor, Tool};
use crate::workspace::{Scope, check_writable, existing_dir};

/// What a follow-up inherits. Stored as JSON.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Plan {
    pub call: Call,
    pub processors: Vec<Processor>,
    pub mode: SandboxMode,
    pub preset: Preset,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub track: bool,
}

impl Plan {
    /// What is known without a snapshot.
    pub fn untracked_changes(&self) -> ChangedFiles {
        if self.track || self.mode.writes() {
            ChangedFiles::Unknown
        } else {
            ChangedFiles::ReadOnly
        }
    }
}

pub struct Delegation {
    pub plan: Plan,
    pub prompt: String,
    pub timeout_ms: u64,
    pub resume: Option<String>,
    /// The plugins as they were when the call came.
    pub catalog: Arc<Catalog>,
    /// Where DSH must not be taken from.
    pub workspaces: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

pub enum Work {
    Delegate(Box<Delegation>),
    /// With the id of the run to undo.
    Undo(String),
}

pub struct Job {
    pub tool: String,
    /// What was asked, for people.
    pub task: String,
    pub cwd: PathBuf,
    pub project: PathBuf,
    pub work: Work,
}

impl Job {
    fn new(tool: &str, task: String, cwd: PathBuf, scope: &Scope, work: Work) -> Self {
        let project = scope.project().unwrap_or(&cwd).into();
        Self { tool: tool.into(), task, cwd, project, work }
    }

    pub fn delegation(&self) -> Option<&Delegation> {
        match &self.work {
            Work::Delegate(delegation) => Some(delegation),
            Work::Undo(_) => None,
        }
    }

    pub fn writes(&self) -> bool {
        self.delegation().is_none_or(|delegation| delegation.plan.mode.writes())
    }
}

impl Service {
    pub(super) async fn plan_delegation(
        &self,
        catalog: &Arc<Catalog>,
        tool: &Tool,
        arguments: &Arguments,
        scope: &Scope<'_>,
    ) -> anyhow::Result<Job> {
        let settings = &self.config.settings;
        let mode = match tool.access {
            Access::ReadOnly => SandboxMode::ReadOnly,
            Access::Write => settings.write_access,
        };
        let cwd = scope.resolve(arguments.text("cwd"), mode.writes())?;
        let call = Call {
            tool: tool.name.clone(),
            arguments: arguments.fields(&tool.parameters),
            cwd: cwd.to_string_lossy().into(),
        };
        let rendered = catalog.render(&call).await.map_err(|error| {
            if error.is_refusal() { anyhow!("{error}") } else { anyhow!("PLUGIN_FAILED: {error}") }
        })?;
        if let Some(effort) = rendered.effort.as_deref().filter(|effort| !EFFORTS.contains(effort))
        {
            bail!(
                "{} asks for effort {effort:?}: its plugin must use one of {EFFORTS:?}",
                tool.name
            );
        }
        let choose = |name, tools: Option<String>, users: &Option<String>| {
            arguments.text(name).map(str::to_owned).or(tools).or_else(|| users.clone())
        };
        let task = describe(&call);
        let plan = Plan {
            call,
            processors: rendered.processors,
            mode,
            preset: if arguments.text("preset") == Some("full") {
                Preset::Full
            } else {
                Preset::Lite
            },
            model: choose("model", rendered.model, &settings.model),
            effort: choose("effort", rendered.effort, &settings.effort),
            track: arguments
                .flag("trackChanges")
                .unwrap_or(mode.writes() && settings.track_changes != Some(false)),
        };
        let mut delegation =
            self.delegation(plan, rendered.prompt, arguments, scope, catalog.clone());
        if tool.access == Access::Write && !mode.writes() {
            delegation
                .warnings
                .push("the run could not write, since write_access is read-only".into());
        }
        Ok(Job::new(&tool.name, task, cwd, scope, Work::Delegate(delegation)))
    }

    pub(super) async fn plan_follow_up(
        &self,
        arguments: &Arguments,
        scope: &Scope<'_>,
    ) -> anyhow::Result<Job> {
        let record = self.finished_record(arguments.required_text("runId")).await?;
        let header = record.header().await?;
        let plan = record.exact_plan(&self.config.secrets).await?;
        let (Some((mut plan, unknown)), Some(session)) = (plan, header.session) else {
            bail!(
                "run {} had no conversation with DSH to continue: delegate the task afresh",
                header.id
            );
        };
        if let Some(name) = unknown.first() {
            bail!(
                "the check of run {} holds the value of {name}, which this server lacks: set it",
                header.id
            );
        }
        // DSH keeps a conversation's mode, whichever worker takes it up.
        let settings = &self.config.settings;
        if plan.mode > settings.write_access || plan.preset == Preset::Full && !settings.allow_full
        {
            bail!(
                "run {} had wider access than this server's write_access and allow_full permit: \
                 delegate the task afresh",
                header.id
            );
        }
        let cwd = self.earlier_workspace(&header.cwd, plan.mode.writes())?;
        // The stored plan is masked, its path included.
        plan.call.cwd = header.cwd;
        let task = arguments.required_text("task");
        let mut delegation =
            self.delegation(plan, task.into(), arguments, scope, self.plugins.catalog());
        delegation.resume = Some(session);
        Ok(Job::new("dsh_continue", task.into(), cwd, scope, Work::Delegate(delegation)))
    }

    pub(super) async fn plan_undo(&self, id: &str, scope: &Scope<'_>) -> anyhow::Result<Job> {
        let header = self.finished_record(id).await?.header().await?;
        self.check_snapshots(&header)?;
        if !self.config.settings.write_access.writes() {
            bail!("an undo writes, and write_access is read-only: change that setting first");
        }
        let cwd = self.earlier_workspace(&header.cwd, true)?;
        let task = format!("undo {}: {}", header.id, header.title);
        Ok(Job::new("dsh_undo", task, cwd, scope, Work::Undo(header.id)))
    }

    /// It was allowed when it was chosen, and a link put in its place since must not lead elsewhere.
    pub(super) fn earlier_workspace(&self, cwd: &str, writes: bool) -> anyhow::Result<PathBuf> {
        let dir = existing_dir("the run's workspace", Path::new(cwd))?;
        if dir != Path::new(cwd) {
            bail!("the run's workspace {cwd} now leads to {}: put it back first", dir.display());
        }
        if writes {
            check_writable(&self.config, &dir)?;
        }
        Ok(dir)
    }

    fn delegation(
        &self,
        plan: Plan,
        prompt: String,
        arguments: &Arguments,
        scope: &Scope,
        catalog: Arc<Catalog>,
    ) -> Box<Delegation> {
        Box::new(Delegation {
            workspaces: scope.workspaces(Some(Path::new(&plan.call.cwd))),
            timeout_ms: arguments.count("timeoutMs").unwrap_or(self.config.settings.timeout_ms),
            plan,
            prompt,
            resume: None,
            catalog,
            warnings: Vec::new(),
        })
    }
}

/// The first argument, which is the task for most tools, then the others with their names.
fn describe(call: &Call) -> String {
    let lines = call.arguments.iter().enumerate().map(|(place, field)| match &field.value {
        plugin::Value::Text(text) if place == 0 => text.clone(),
        value => format!("{}: {}", field.name, to_json(value)),
    });
    lines.collect::<Vec<_>>().join("\n")
}
