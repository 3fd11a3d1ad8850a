use std::sync::Arc;

use super::agents::Agents;
use super::conclusion::conclude;
use super::conducting::{self, Nursery};
use super::delegation::Run;
use super::guard::Guard;
use super::landing::Landing;
use super::meter::Meter;
use super::replica::WorkingCopy;
use super::review::Review;
use super::trial::Trials;
use super::watch::Watch;
use crate::changes::{ChangeStore, Selection};
use crate::config::{Config, blocking};
use crate::history::{LiveRun, Text};
use crate::plugin::{Catalog, Plugins};
use crate::run::{Delegation, ErrorCode, Facts, RunError, RunSpec, Work};
use crate::workspace::check_unmoved;

pub struct Executor {
    config: Arc<Config>,
    pub agents: Arc<Agents>,
    pub trials: Arc<Trials>,
}

impl Executor {
    pub fn new(config: Arc<Config>, plugins: Arc<Plugins>) -> Arc<Self> {
        let agents = Arc::new(Agents::new(config.clone(), plugins));
        let trials = Arc::new(Trials::new(config.clone(), agents.clone()));
        Arc::new(Self { config, agents, trials })
    }

    /// `catalog` is the plugins as they were when the run was asked for.
    pub async fn execute(
        &self,
        spec: RunSpec,
        catalog: &Catalog,
        live: &Arc<LiveRun>,
        parent: Option<Arc<Meter>>,
    ) -> Facts {
        let (writes, applied) =
            (spec.writes(), spec.job().and_then(|job| job.terms.isolate).map(|_| false));
        let done = match (self.check_workspace(&spec).await, spec.work) {
            (Err(error), _) => Err(error),
            (_, Work::Undo(undone)) => Ok(self.undo(live, undone).await),
            (_, Work::Delegate(job) | Work::Conduct(job)) => {
                self.delegate(*job, catalog, live, parent).await
            }
        };
        done.unwrap_or_else(|error| Facts { applied, ..Facts::unstarted(error, writes) })
    }

    pub async fn conduct(
        &self,
        job: Delegation,
        catalog: &Catalog,
        live: &Arc<LiveRun>,
        nursery: &mut dyn Nursery,
    ) -> Facts {
        conducting::run(&self.config, (&self.agents, &self.trials), catalog, live, job, nursery)
            .await
    }

    pub fn meter(
        &self,
        live: &Arc<LiveRun>,
        job: &Delegation,
        parent: Option<Arc<Meter>>,
    ) -> Meter {
        Meter::new(self.config.clone(), live.clone(), job.max_tokens, parent)
    }

    async fn delegate(
        &self,
        mut job: Delegation,
        catalog: &Catalog,
        live: &Arc<LiveRun>,
        parent: Option<Arc<Meter>>,
    ) -> Result<Facts, RunError> {
        let (config, prompt) = (&self.config, job.prompt.take());
        let (store, workdir) = (ChangeStore::new(&config.dirs.data), job.workdir.clone());
        job.warnings.extend(blocking(move || store.recover(&workdir)).await);
        if prompt.is_some() {
            tokio::select! {
                () = self.agents.boot_ahead(&job) => {}
                _ = live.stopped() => {}
            }
        }
        let copied = match job.terms.isolate {
            Some(_) => Some(WorkingCopy::make(config, &job, &live.id).await?),
            None => None,
        };
        let continues = live.header().session.is_some() || prompt.is_none();
        let guard = Guard::new(
            config.clone(),
            self.trials.clone(),
            &job,
            copied.as_ref().map(|(.., replica)| replica.clone()),
            continues,
        )
        .await?;
        let meter = self.meter(live, &job, parent);
        let mut run = Run::new(config, &self.agents, catalog, live, job, guard, meter);
        let copy = copied.map(|(copy, tracker, _)| {
            (run.account.watch, run.facts.applied) = (Watch::new(tracker), Some(false));
            copy
        });
        if copy.is_none() && run.job.terms.track {
            run.begin_tracking().await;
        }
        let review =
            match (run.prepare(prompt.clone().unwrap_or("…".into()), continues).await, &copy) {
                (Ok(prepared), None) => run.converse(prepared, None).await,
                (Ok(prepared), Some(copy)) => {
                    Landing::new(&mut run, copy).carry_out(prompt.map(|_| prepared)).await
                }
                (Err(error), _) => {
                    run.facts.fail(error);
                    run.look_for_changes().await;
                    Review::default()
                }
            };
        if let Some(copy) = &copy {
            let leftovers = copy.leftovers(run.guard.layers()).await;
            run.facts.notes.extend(leftovers);
        }
        Ok(conclude(run, review).await)
    }

    /// An earlier run could have replaced it, as could anyone while this one waited.
    pub async fn check_workspace(&self, spec: &RunSpec) -> Result<(), RunError> {
        let (config, origin, writes) = (self.config.clone(), spec.origin.clone(), spec.writes());
        blocking(move || match check_unmoved(&config, &origin, writes) {
            Ok(()) => Ok(()),
            Err(_) if !origin.exists() => Err(RunError::workspace_gone(&origin)),
            Err(error) => Err(ErrorCode::SpawnFailed.because(format!("{error:#}"))),
        })
        .await
    }

    async fn undo(&self, live: &LiveRun, undone: Selection) -> Facts {
        let answer =
            format!("Restored the files that {undone} changed. dsh_undo of this run redoes them.");
        let (store, id) = (ChangeStore::new(&self.config.dirs.data), live.id.clone());
        let mut facts = Facts::default();
        match blocking(move || store.undo(undone, id.as_str())).await {
            Ok(changes) => {
                live.put_text(Text::Answer, &answer);
                live.spare_changed(&changes.files);
                facts.take_in(changes);
            }
            Err(error) => facts.fail(ErrorCode::UndoFailed.because(format!("{error:#}"))),
        }
        facts
    }
}
