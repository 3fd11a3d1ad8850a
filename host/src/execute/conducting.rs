//! A run that a plugin carries out by starting others.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::account::Account;
use super::agents::Agents;
use super::assistant::{Assistant, Wishes};
use super::guard::Guard;
use super::stop::Stop;
use super::trial::Trials;
use super::watch::Watch;
use crate::changes::ChangeStore;
use crate::config::{Config, SandboxMode, blocking};
use crate::history::{LiveRun, Text};
use crate::plugin::{Catalog, ChildRequest, Request, Services, Verdict};
use crate::run::{ChangedFiles, Delegation, ErrorCode, Facts, Memos, RunId};

/// Whoever starts the children.
pub trait Nursery: Send {
    fn serve(&mut self, request: ChildRequest) -> BoxFuture<'_, ()>;
    /// Ends those that are going. Returns all.
    fn close(&mut self) -> BoxFuture<'_, Vec<RunId>>;
}

struct Podium<'a> {
    assistant: Assistant<'a>,
    nursery: &'a mut dyn Nursery,
}

impl Services for Podium<'_> {
    fn serve<'a>(&'a mut self, plugin: &'a str, request: Request) -> BoxFuture<'a, ()> {
        match request {
            Request::Children(request) => self.nursery.serve(request),
            request => self.assistant.serve(plugin, request),
        }
    }
}

pub async fn run(
    config: &Arc<Config>,
    (agents, trials): (&Agents, &Arc<Trials>),
    catalog: &Catalog,
    live: &Arc<LiveRun>,
    mut job: Delegation,
    nursery: &mut dyn Nursery,
) -> Facts {
    // It has no turn in the workspace, so its own commands only read.
    let writes = std::mem::replace(&mut job.terms.mode, SandboxMode::ReadOnly).writes();
    let mut guard = match Guard::new(config.clone(), trials.clone(), &job, None, false).await {
        Ok(guard) => guard,
        Err(error) => return Facts::unstarted(error, writes),
    };
    let (stop, mut account, mut memos) = (
        Stop::new(live.clone(), job.timeout_ms),
        Account::new(live.clone(), false, Watch::default()),
        Memos::new(),
    );
    let assistant = Assistant {
        agents,
        live,
        stop: &stop,
        job: &job,
        account: &mut account,
        guard: &mut guard,
        memos: &mut memos,
        by_others: &[],
        wishes: Wishes::default(),
    };
    let mut podium = Podium { assistant, nursery };
    let pass_on_timeout = async {
        live.stop(stop.requested().await);
        std::future::pending().await
    };
    let concluded = tokio::select! {
        concluded = catalog.conduct(&job.terms.call, &mut podium) => concluded,
        never = pass_on_timeout => never,
    };
    let (failure, children) = (podium.assistant.wishes.failure, podium.nursery.close().await);
    guard.close().await;

    let mut facts = Facts {
        error: stop.reason().or(failure),
        children: children.len(),
        warnings: job.warnings,
        ..Facts::default()
    };
    match concluded {
        Ok(Verdict { answer, checks, .. }) => {
            live.put_text(Text::Answer, &answer.unwrap_or_default());
            facts.checks = checks.iter().map(|check| (check.name.clone(), check.passed)).collect();
            checks.into_iter().filter(|check| !check.passed).for_each(|check| {
                facts.fail(ErrorCode::of_check(&check.name).because(check.detail))
            });
        }
        Err(error) => facts.fail(ErrorCode::PluginFailed.because(error.to_string())),
    }
    if !writes {
        return Facts { changed_files: ChangedFiles::ReadOnly, ..facts };
    }
    let (store, id) = (ChangeStore::new(&config.dirs.data), live.id.clone());
    let children: Vec<_> = children.iter().map(RunId::to_string).collect();
    match blocking(move || store.combine(&children, id.as_str())).await {
        Ok(None) if !job.terms.track => facts.changed_files = ChangedFiles::Unknown,
        Ok(changes) => {
            let changes = changes.unwrap_or_default();
            live.spare_changed(&changes.files);
            facts.take_in(changes);
        }
        Err(error) => {
            facts.changed_files = ChangedFiles::Unknown;
            facts
                .warnings
                .push(format!("its children's changes have no joint diff or undo: {error:#}"));
        }
    }
    facts
}
