//! The children of one run. Few are let into the queue at a time, so that other callers get theirs in.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Context, ensure};
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use super::scheduler::Scheduler;
use crate::config::SandboxMode;
use crate::execute::{Executor, Meter, Nursery};
use crate::history::{LiveRun, Record, Text};
use crate::plugin::{Access, Catalog, Child, ChildRequest, Ended};
use crate::run::{
    ChangedFiles, Delegation, Isolate, MOST_CHILDREN, RunError, RunId, RunSpec, Terms, Work,
};
use crate::text::both_ends;

const ANSWER_BYTES: usize = 16_000;

pub struct Family {
    scheduler: Arc<Scheduler>,
    executor: Arc<Executor>,
    catalog: Arc<Catalog>,
    live: Arc<LiveRun>,
    meter: Arc<Meter>,
    /// The parent's, which each child's starts from.
    spec: RunSpec,
    job: Delegation,
    children: Vec<Record>,
    expected: usize,
    going: FuturesUnordered<BoxFuture<'static, Ended>>,
    /// Those that the plugin has not been told of.
    ended: VecDeque<Ended>,
}

/// Queues the run. It goes on whatever becomes of the caller.
pub async fn start(
    scheduler: &Arc<Scheduler>,
    spec: RunSpec,
    executor: Arc<Executor>,
    catalog: Arc<Catalog>,
) -> anyhow::Result<Record> {
    let shared = scheduler.clone();
    let work = |spec: RunSpec, live: Arc<LiveRun>| async move {
        let Work::Conduct(job) = spec.work.clone() else {
            return executor.execute(spec, &catalog, &live, None).await;
        };
        let (meter, (children, going, ended)) =
            (Arc::new(executor.meter(&live, &job, None)), Default::default());
        let mut family = Family {
            scheduler: shared,
            executor: executor.clone(),
            catalog: catalog.clone(),
            live: live.clone(),
            meter,
            spec,
            job: (*job).clone(),
            expected: 0,
            children,
            going,
            ended,
        };
        executor.conduct(*job, &catalog, &live, &mut family).await
    };
    scheduler.start(spec, work).await
}

impl Nursery for Family {
    fn serve(&mut self, request: ChildRequest) -> BoxFuture<'_, ()> {
        let told = |started: anyhow::Result<RunId>| {
            started.map(|id| id.to_string()).map_err(|error| format!("{error:#}"))
        };
        async move {
            match request {
                ChildRequest::Start(child, answer) => {
                    drop(answer.send(told(self.delegate(*child).await)))
                }
                ChildRequest::Apply(id, answer) => drop(answer.send(told(self.apply(&id).await))),
                ChildRequest::Expect(count, answer) => {
                    self.expected = count as usize;
                    let _ = answer.send(());
                }
                ChildRequest::Wait(answer) => {
                    if self.ended.is_empty() {
                        self.wait().await;
                    }
                    drop(answer.send(self.ended.pop_front()));
                }
                ChildRequest::Cancel(id, answer) => {
                    self.stop(|child| child.id.as_str() == id, &RunError::cancelled());
                    let _ = answer.send(());
                }
            }
        }
        .boxed()
    }

    fn close(&mut self) -> BoxFuture<'_, Vec<RunId>> {
        async move {
            self.stop(|_| true, &RunError::cancelled());
            while self.going.next().await.is_some() {}
            self.children.iter().map(|child| child.id.clone()).collect()
        }
        .boxed()
    }
}

impl Family {
    async fn delegate(
        &mut self,
        Child { title, rendered, access, isolate }: Child,
    ) -> anyhow::Result<RunId> {
        let parent = &self.job.terms;
        let is_declared =
            self.catalog.tool(&parent.call.tool).is_some_and(|tool| tool.access == Access::Write);
        ensure!(
            access == Access::ReadOnly || is_declared,
            "a read-only tool cannot start a run that writes"
        );
        let rendered = self.catalog.complete(&parent.call, rendered).await?;
        let mode = if access == Access::Write { parent.mode } else { SandboxMode::ReadOnly };
        let terms = Terms {
            processors: rendered.processors,
            mode,
            track: parent.track && mode.writes(),
            model: parent.model.clone().or(rendered.model).or(self
                .scheduler
                .settings()
                .model
                .clone()),
            effort: parent.effort.clone().or(rendered.effort).or(self
                .scheduler
                .settings()
                .effort
                .clone()),
            conversation: Terms::new_conversation(),
            ..parent.clone()
        };
        // A plugin that holds its children lands them itself, and `merge` would land them all.
        let isolate = isolate.map(Isolate::from);
        let terms = terms.isolated(if isolate == Some(Isolate::Hold) {
            isolate
        } else {
            parent.isolate.or(isolate)
        });
        self.begin(title, Delegation { terms, prompt: Some(rendered.prompt), ..self.job.clone() })
            .await
    }

    async fn apply(&mut self, id: &str) -> anyhow::Result<RunId> {
        ensure!(
            self.job.terms.isolate != Some(Isolate::Hold),
            "the caller asked to hold the changes"
        );
        let child = self
            .children
            .iter()
            .find(|child| child.id.as_str() == id)
            .context("that is no child of this run")?;
        let terms = child.terms_for_landing().await?;
        self.begin(
            format!("apply {id}"),
            Delegation { terms, prompt: None, carries: Some(child.id.clone()), ..self.job.clone() },
        )
        .await
    }

    async fn begin(&mut self, task: String, mut job: Delegation) -> anyhow::Result<RunId> {
        ensure!(self.children.len() < MOST_CHILDREN, "a run starts at most {MOST_CHILDREN} others");
        while self.going.len() >= self.scheduler.settings().max_concurrency.get() {
            self.wait().await;
        }
        self.live.stop_reason().map_or(Ok(()), Err)?;
        if job.prompt.is_some() {
            self.meter.check()?;
        }
        // Nobody waits for a child, so nobody could be asked.
        (job.timeout_ms, job.max_tokens, job.can_ask) =
            (self.scheduler.settings().timeout_ms, 0, false);
        let spec = RunSpec {
            task,
            parent: Some(self.live.id.clone()),
            work: Work::Delegate(Box::new(job)),
            ..self.spec.clone()
        };
        let (executor, catalog, meter) =
            (self.executor.clone(), self.catalog.clone(), self.meter.clone());
        let work =
            |spec, live| async move { executor.execute(spec, &catalog, &live, Some(meter)).await };
        let child = self.scheduler.start(spec, work).await?;
        self.going.push(end_of(child.clone()).boxed());
        self.children.push(child.clone());
        self.show_progress();
        Ok(child.id)
    }

    /// For one to end, if any is going.
    async fn wait(&mut self) {
        let ended = tokio::select! {
            biased;
            reason = self.live.stopped() => {
                self.stop(|_| true, &reason);
                self.going.next().await
            }
            ended = self.going.next() => ended,
        };
        if let Some(ended) = ended {
            // Its record is in the store, and 500 of them need not stay in memory.
            let child = self.children.iter_mut().find(|child| child.id.as_str() == ended.id);
            child.map(|child| child.live.take_if(|live| live.saving.problem().is_none()));
            self.ended.push_back(ended);
        }
        self.show_progress();
    }

    fn stop(&self, is_meant: impl Fn(&Record) -> bool, reason: &RunError) {
        let meant =
            self.children.iter().filter(|child| is_meant(child)).flat_map(|child| &child.live);
        meant.filter(|live| !live.is_done()).for_each(|live| live.stop(reason.clone()));
    }

    fn show_progress(&self) {
        let (ended, total) =
            (self.children.len() - self.going.len(), self.expected.max(self.children.len()));
        self.live.set_activity(&format!("{ended}/{total} runs have ended"));
    }
}

async fn end_of(child: Record) -> Ended {
    if let Some(live) = &child.live {
        let _ = live.watch().wait_for(|is_done| *is_done).await;
    }
    let read = async {
        anyhow::Ok((child.facts(&child.header().await?).await?, child.text(Text::Answer).await?))
    };
    let (facts, answer) = read
        .await
        .unwrap_or_else(|error| (crate::run::Facts::unstarted(error.into(), false), None));
    let changed =
        if let ChangedFiles::Listed(files) = &facts.changed_files { files.len() as u32 } else { 0 };
    Ended {
        id: child.id.to_string(),
        error: facts.error.map(|error| (error.code.to_string(), error.message)),
        answer: both_ends(&answer.unwrap_or_default(), ANSWER_BYTES),
        changed,
        applied: facts.applied.unwrap_or(true),
    }
}
