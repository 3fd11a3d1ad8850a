//! One delegation: snapshot, a turn of DSH, snapshot, post-processors, and another turn if they ask.

use std::sync::Arc;

use super::agents::Agents;
use super::review::{Review, Turn, review};
use super::stop::Stop;
use super::supervisor::{Supervisor, check_present};
use crate::changes::{ChangeStore, Changes, Tracker};
use crate::config::{Config, blocking};
use crate::dsh::{Happening, Session, SessionSpec, Speech, Step};
use crate::history::{BRIEFLY, LiveRun, Text};
use crate::plugin::Catalog;
use crate::run::{ChangedFiles, Commands, Delegation, Facts, RunError};
use crate::text::one_line;

const MAX_TURNS: u32 = 4;

struct Run<'a> {
    agents: &'a Agents,
    live: &'a Arc<LiveRun>,
    job: Delegation,
    stop: Stop,
    supervisor: Supervisor,
    speech: Speech,
    tracker: Option<Tracker>,
    changes: Option<Changes>,
    facts: Facts,
}

pub async fn run(
    config: &Config,
    agents: &Agents,
    catalog: &Catalog,
    live: &Arc<LiveRun>,
    mut job: Delegation,
) -> Facts {
    let stop = Stop::new(live.clone(), job.timeout_ms);
    let mut prompt = std::mem::take(&mut job.prompt);
    let mut run = Run {
        agents,
        live,
        supervisor: Supervisor::new(live.clone(), stop.clone(), &job),
        stop,
        speech: Speech::default(),
        tracker: None,
        changes: None,
        facts: Facts { warnings: job.warnings.clone(), ..Facts::default() },
        job,
    };
    run.prepare(ChangeStore::new(&config.dirs.data)).await;
    let last_review = loop {
        if let Err(error) = run.turn(&prompt).await {
            run.facts.fail(check_present(&run.job.workdir).await.err().unwrap_or(error));
        }
        run.look_for_changes().await;
        let (number, completed) = (run.supervisor.turn, run.facts.error.is_none());
        if number == 0 {
            break Review::default();
        }
        let turn = Turn {
            number,
            completed,
            turns_left: if completed { MAX_TURNS - number } else { 0 },
            answer: &run.speech.message,
            steps: &run.supervisor.steps,
            changes: run.changes.as_ref().map(|changes| &*changes.files),
        };
        let mut review = review(catalog, live, &run.job.terms, turn).await;
        match review.follow_up.take() {
            Some(follow_up) => prompt = follow_up,
            None => break review,
        }
    };
    run.conclude(last_review).await
}

impl Run<'_> {
    async fn prepare(&mut self, store: ChangeStore) {
        let (id, workdir, track) =
            (self.live.id.clone(), self.job.workdir.clone(), self.job.terms.track);
        let (recovered, begun) = blocking(move || {
            (store.recover(&workdir), track.then(|| store.begin(id.as_str(), &workdir)))
        })
        .await;
        self.facts.warnings.extend(recovered);
        self.tracker = begun.and_then(|begun| self.tracked(begun));
    }

    async fn look_for_changes(&mut self) {
        let Some(mut tracker) = self.tracker.take() else { return };
        let (tracker, changes) = blocking(move || {
            let changes = tracker.changes();
            (tracker, changes)
        })
        .await;
        self.changes = self.tracked(changes);
        self.changes.iter().for_each(|changes| self.live.spare_changed(&changes.files));
        self.tracker = self.changes.as_ref().and(Some(tracker));
    }

    /// A failure to track never fails the run.
    fn tracked<T>(&mut self, result: anyhow::Result<T>) -> Option<T> {
        let warn = |error| {
            format!("changes could not be recorded, so there is no diff or undo: {error:#}")
        };
        result.map_err(|error| self.facts.warnings.push(warn(error))).ok()
    }

    async fn open(&mut self, prompt_bytes: usize) -> Result<Session, RunError> {
        let Delegation { terms, workdir, untrusted_dirs, .. } = &self.job;
        let spec = SessionSpec {
            cwd: workdir.clone(),
            mode: terms.mode,
            preset: terms.preset,
            model: terms.model.clone(),
            effort: terms.effort.clone(),
            resume: self.live.header().session,
        };
        let open = async {
            let dsh = self.agents.find_dsh_outside(untrusted_dirs.clone()).await?;
            self.agents.pool.open(&dsh, &spec, prompt_bytes).await
        };
        let session = self.stop.guard(open).await??;
        self.facts.model = session.model();
        if let Some(notice) = session.broken_rows().filter(|_| self.supervisor.turn == 0) {
            self.facts.warnings.push(format!(
                "DSH runs without some of its parts; fix its configuration:\n{notice}"
            ));
        }
        Ok(session)
    }

    async fn turn(&mut self, prompt: &str) -> Result<(), RunError> {
        let mut session = self.open(prompt.len()).await?;
        let Self { live, stop, supervisor, speech, .. } = self;
        supervisor.begin_turn();
        live.edit(|header| header.session = Some(session.id()));
        session.prompt(prompt, speech);
        // Before any request is allowed, so that a run whose server is killed can be continued.
        live.saving.flush(BRIEFLY).await;
        let converse = async {
            loop {
                match stop.guard(session.next(speech)).await? {
                    Happening::Ask(ask) => supervisor.answer(ask).await?,
                    Happening::End(ended) => return Ok(supervisor.judge(ended)?),
                }
            }
        };
        let ended = converse.await;
        session.close(speech, |ask| supervisor.note(ask)).await;
        ended
    }

    async fn conclude(mut self, review: Review) -> Facts {
        if let Some(tracker) = self.tracker.take() {
            let stored = blocking(move || tracker.finish()).await;
            self.changes = self.tracked(stored).or(self.changes.take());
        }
        let Self { live, job, supervisor, speech, changes, mut facts, .. } = self;
        facts.changed_files = match changes {
            Some(changes) => {
                facts.alarms = changes.alarms;
                facts.warnings.extend(changes.warnings);
                ChangedFiles::Listed(changes.files)
            }
            None => job.terms.untracked_changes(),
        };
        if supervisor.turn > 0 {
            let exits = || supervisor.steps.iter().filter_map(Step::exit);
            let failed = exits().filter(|exit| exit.is_failure()).count();
            facts.commands = Some(Commands { total: exits().count(), failed });
        }
        for Step { tool, subject, .. } in supervisor.steps.iter().filter(|step| step.denied) {
            facts.denied.push(format!("{tool}: {}", one_line(&live.mask(subject), 160)));
        }
        live.put_text(Text::Reasoning, &speech.reasoning);
        live.put_text(Text::Answer, review.answer.as_ref().unwrap_or(&speech.message));
        if review.answer.is_some() {
            live.put_text(Text::OriginalAnswer, &speech.message);
        }
        facts.error = facts.error.or(review.error);
        facts.checks = review.checks;
        facts.notes = review.notes;
        facts.warnings.extend(review.warnings);
        facts
    }
}
