//! One call of a tool, and the steps that several tools share.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::host::Host;
use super::listing::Hints;
use crate::calls::{Caller, Reply, View, Wait};
use crate::config::{Confirm, Settings, Toolset, blocking};
use crate::dsh::Preset;
use crate::history::Record;
use crate::plugin::Catalog;
use crate::report::{Content, Format, Response};
use crate::run::{RunSpec, Work};
use crate::schedule::{self, Handover};
use crate::text::cut_at;
use crate::workspace::{Scope, existing_dir};

/// A task is prose and its access is stated, so its start is enough to decide on.
const SHOWN_TASK_BYTES: usize = 4000;
/// A quicker run is answered at once, which spares its caller a turn.
const BECOMES_A_TASK_MS: u64 = 30_000;

/// Implemented by the tool's arguments. Their doc comments are what a model reads.
pub trait HostTool: DeserializeOwned + JsonSchema + Send {
    const NAME: &str;
    const DESCRIPTION: &str;
    const HINTS: Hints;
    /// Models send an empty text for an argument that they mean to leave out.
    const EMPTY_IS_ABSENT: bool = true;

    fn is_offered(settings: &Settings) -> bool {
        settings.toolsets.contains(&Toolset::Delegate)
    }

    fn call(self, call: Invocation) -> impl Future<Output = anyhow::Result<Reply>> + Send;
}

/// How a caller gets a run's result.
#[derive(Default)]
pub struct Delivery {
    pub wait_ms: Option<u64>,
    pub format: Format,
    pub detach: bool,
}

impl Delivery {
    pub fn new(wait_ms: Option<u64>, format: Option<Format>, detach: Option<bool>) -> Self {
        Self { wait_ms, format: format.unwrap_or_default(), detach: detach == Some(true) }
    }
}

pub struct Invocation {
    pub host: Arc<Host>,
    pub caller: Caller,
    pub scope: Scope,
    /// The plugins as they were when the call came.
    pub catalog: Arc<Catalog>,
}

impl Invocation {
    pub fn settings(&self) -> &Settings {
        &self.host.config.settings
    }

    pub fn plain(&self, text: &str) -> Reply {
        Reply::Done(Response::text(Content::Plain(self.host.config.secrets.mask(text).into())))
    }

    /// When this call returns, though its run goes on.
    pub fn deadline(&self, wait_ms: Option<u64>) -> Option<Instant> {
        let configured = self.settings().wait_ms.filter(|_| !self.caller.must_finish);
        self.caller
            .deadline(wait_ms.or(configured).map(Duration::from_millis).or(self.caller.patience))
    }

    /// Waits for a run that this call did not start.
    pub async fn watch(
        &self,
        record: Record,
        until: Option<Instant>,
        view: View,
    ) -> anyhow::Result<Reply> {
        self.host.desk.wait(Wait { record, until, owns_run: false, view }, &self.caller).await
    }

    /// Does `act` once the person has agreed to `question`.
    pub fn confirm<F: Future<Output = anyhow::Result<Reply>> + Send>(
        self,
        question: &str,
        format: Format,
        act: impl FnOnce(Self) -> F + Send + 'static,
    ) -> anyhow::Result<Reply> {
        let (desk, asker) = (self.host.desk.clone(), self.caller.clone());
        desk.confirm(question, &asker, format, move |caller| act(Self { caller, ..self }))
    }

    /// As `confirm`, where the `confirm` setting asks for it, and otherwise at once.
    pub async fn guarded<F: Future<Output = anyhow::Result<Reply>> + Send>(
        self,
        writes: bool,
        question: &str,
        format: Format,
        act: impl FnOnce(Self) -> F + Send + 'static,
    ) -> anyhow::Result<Reply> {
        match self.settings().confirm {
            Confirm::Always => self.confirm(question, format, act),
            Confirm::Writes if writes => self.confirm(question, format, act),
            _ => act(self).await,
        }
    }

    /// Starts the run, after any confirmation, and waits for it.
    pub async fn run(
        self,
        mut spec: RunSpec,
        Delivery { wait_ms, format, detach }: Delivery,
    ) -> anyhow::Result<Reply> {
        if self.caller.is_remote {
            self.scope.resolve(spec.origin.to_str(), spec.writes()).await?;
        }
        let (writes, question) = (spec.writes(), question_about(&spec, detach));
        self.guarded(writes, &question, format, move |call| async move {
            let (host, view) = (&call.host, View::report(format));
            if detach {
                let id =
                    schedule::detach(&Handover { spec, project: host.plugins.project() }).await?;
                return call
                    .watch(host.history.record(&id), call.deadline(wait_ms.or(Some(0))), view)
                    .await;
            }
            let until_task = call
                .caller
                .takes_tasks
                .then(|| call.settings().wait_ms.unwrap_or(BECOMES_A_TASK_MS));
            let until = call.deadline(wait_ms.or(until_task));
            spec.job_mut().into_iter().for_each(|job| job.can_ask = call.caller.can_ask);
            let record =
                schedule::start(&host.scheduler, spec, host.executor.clone(), call.catalog.clone())
                    .await?;
            host.desk.wait(Wait { record, until, owns_run: true, view }, &call.caller).await
        })
        .await
    }

    /// What a run in `origin` is filed under.
    pub fn project(&self, origin: &std::path::Path) -> PathBuf {
        self.scope.project().unwrap_or(origin).into()
    }

    /// Where `bash` and `str_replace_editor` work.
    pub async fn minimal_dir(&self, writes: bool) -> anyhow::Result<PathBuf> {
        let config = &self.host.config;
        match config.env.path("DSH_CWD").map(|dir| config.dirs.expand(&dir)) {
            Some(dir) => blocking(move || existing_dir("DSH_CWD", &dir)).await,
            None => self.scope.resolve(None, writes).await,
        }
    }
}

/// What will run, where and with what access.
fn question_about(spec: &RunSpec, detach: bool) -> String {
    let (task, cwd) = (cut_at(&spec.task, SHOWN_TASK_BYTES), spec.origin.display());
    let Some(job) = spec.job() else {
        return format!(
            "Restore files in {cwd}, with write access? It uses no DeepSeek quota.\n\n{task}"
        );
    };
    if job.prompt.is_none() {
        return format!(
            "Change files in {cwd}, with write access? It uses no DeepSeek quota.\n\n{task}"
        );
    }
    let many = if matches!(spec.work, Work::Conduct(_)) { ", as many runs," } else { "" };
    let lasting = if detach { " It goes on after this window closes." } else { "" };
    let servers = match job.terms.preset {
        Preset::Lite => "",
        Preset::Full => ", and with your MCP servers, which the sandbox does not bind",
    };
    format!(
        "Run {}{many} on DSH in {cwd}, with {} access{servers}? It uses your DeepSeek \
         quota.{lasting}\n\n{task}",
        spec.tool,
        job.terms.mode.name()
    )
}
