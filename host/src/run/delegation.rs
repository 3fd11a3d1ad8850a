//! One delegation: snapshot, DSH, snapshot, post-processors, and another turn if they ask for one.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::time::{Instant, sleep_until, timeout};

use super::facts::{ChangedFiles, Commands, Facts, RunError};
use super::live::Live;
use super::outcome::{Review, review};
use super::plan::Delegation;
use super::questions::ESCALATION_LIMIT;
use super::report::one_line;
use super::{Service, blocking};
use crate::changes::{Changes, Tracker};
use crate::dsh::{self, Action, Failure, Listener, SessionSpec, Step, Transcript};
use crate::store::{Part, now_ms};

const MAX_FOLLOW_UPS: u32 = 3;
/// Nobody can judge a longer command in a dialog, and a cut one could hide its point.
const LONGEST_ESCALATION: usize = 4000;

struct Run<'a> {
    service: &'a Service,
    live: &'a Arc<Live>,
    job: Delegation,
    can_ask: bool,
    began_ms: i64,
    deadline: Option<Instant>,
    transcript: Transcript,
    tracking: Option<Tracker>,
    changes: Option<Changes>,
    facts: Facts,
}

pub async fn run(service: &Service, live: &Arc<Live>, job: Delegation, can_ask: bool) -> Facts {
    let limit = Some(job.timeout_ms).filter(|ms| *ms > 0).map(Duration::from_millis);
    let mut run = Run {
        service,
        live,
        can_ask: can_ask && job.plan.mode.writes(),
        began_ms: now_ms(),
        deadline: limit.and_then(|limit| Instant::now().checked_add(limit)),
        transcript: Transcript::default(),
        tracking: None,
        changes: None,
        facts: Facts { warnings: job.warnings.clone(), ..Facts::default() },
        job,
    };
    run.begin_tracking().await;
    let mut prompt = std::mem::take(&mut run.job.prompt);
    let last_review = loop {
        let turn = run.turn(&prompt).await;
        run.account(turn).await;
        run.look_for_changes().await;
        if run.transcript.turn == 0 {
            break Review::default();
        }
        let completed = run.facts.error.is_none();
        let turns_left = if completed { MAX_FOLLOW_UPS + 1 - run.transcript.turn } else { 0 };
        let changes = run.changes.as_ref().map(|changes| &*changes.files);
        let mut review =
            review(live, &run.job, &run.transcript, changes, completed, turns_left).await;
        match review.follow_up.take() {
            Some(follow_up) => prompt = follow_up,
            None => break review,
        }
    };
    run.conclude(last_review).await
}

impl Run<'_> {
    async fn begin_tracking(&mut self) {
        let (store, cwd) = (self.service.tracker.clone(), self.job.plan.call.cwd.clone());
        self.facts.warnings.extend(blocking(move || store.recover(cwd.as_ref())).await);
        if self.job.plan.track {
            let (tracker, id) = (self.service.tracker.clone(), self.live.id.clone());
            let cwd = self.job.plan.call.cwd.clone();
            let begun = blocking(move || tracker.begin(&id, cwd.as_ref())).await;
            self.tracking = self.tracked(begun);
        }
    }

    async fn look_for_changes(&mut self) {
        let Some(mut tracking) = self.tracking.take() else { return };
        let (tracking, changes) = blocking(move || {
            let changes = tracking.changes();
            (tracking, changes)
        })
        .await;
        self.changes = self.tracked(changes);
        self.changes.iter().for_each(|changes| self.live.spare_changed(&changes.files));
        self.tracking = self.changes.as_ref().and(Some(tracking));
    }

    /// A failure to track never fails the run.
    fn tracked<T>(&mut self, result: anyhow::Result<T>) -> Option<T> {
        let warn = |error| {
            format!("changes could not be recorded, so there is no diff or undo: {error:#}")
        };
        result.map_err(|error| self.facts.warnings.push(warn(error))).ok()
    }

    /// `Ok(Some(reason))` if it was stopped.
    async fn turn(&mut self, prompt: &str) -> Result<Option<RunError>, Failure> {
        let (service, live, plan) = (self.service, self.live, &self.job.plan);
        let (deadline, timeout_ms) = (self.deadline, self.job.timeout_ms);
        let stop = async || {
            tokio::select! {
                reason = live.stopped() => reason,
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                    RunError::timeout(timeout_ms)
                }
            }
        };
        let spec = SessionSpec {
            cwd: plan.call.cwd.clone().into(),
            mode: plan.mode,
            preset: plan.preset,
            model: plan.model.clone(),
            effort: plan.effort.clone(),
            resume: live.header().session,
        };
        let open = async {
            let dsh = service.find_dsh_outside(&self.job.workspaces).await?;
            service.pool.open(&dsh, &spec, prompt.len()).await
        };
        let session = tokio::select! {
            biased;
            reason = stop() => return Ok(Some(reason)),
            session = open => session?,
        };
        self.facts.model = session.model();
        if let Some(notice) = session.broken_rows().filter(|_| self.transcript.turn == 0) {
            self.facts.warnings.push(format!(
                "DSH runs without some of its parts; fix its configuration:\n{notice}"
            ));
        }
        live.set_activity("thinking");
        live.edit(|header| header.session = Some(session.id()));
        if live.was_ever_saved() {
            // Before the prompt, so that a run whose server is killed can be continued.
            let _ = service.save(live).await;
        }

        let on_step = |transcript: &Transcript, index: usize| {
            live.put_step(index, &transcript.steps[index]);
            live.set_activity(&transcript.activity());
        };
        let can_ask = self.can_ask;
        let decide = |step: &Step| {
            let question = escalation_question(&live.id, &plan.call.cwd, step);
            let asked = question.filter(|_| can_ask).map(|question| live.escalate(question));
            async move {
                let Some(answer) = asked else { return false };
                matches!(timeout(ESCALATION_LIMIT, answer).await, Ok(Ok(true)))
            }
            .boxed()
        };
        let listener = Listener { on_step: &on_step, decide: &decide };
        session.turn(prompt, &mut self.transcript, &listener, stop()).await
    }

    /// Tokens so far, and how the turn ended; only DSH's log tells why a model failed.
    async fn account(&mut self, turn: Result<Option<RunError>, Failure>) {
        let mut logged_code = None;
        if let Some(session) = self.live.header().session.filter(|_| self.transcript.turn > 0) {
            let (dsh_home, since) = (self.service.config.dirs.dsh_home.clone(), self.began_ms);
            let usage = blocking(move || dsh::read_usage(&dsh_home, &session, since)).await;
            let tokens = usage.as_ref().map(|usage| usage.tokens);
            let tokens = tokens.map(|used| [used.input, used.cached, used.output].map(i64::from));
            self.live.edit(|header| header.tokens = tokens);
            logged_code = usage.and_then(|usage| usage.error_code);
        }
        match turn {
            Ok(None) => {}
            Ok(Some(reason)) => self.facts.fail(reason),
            Err(failure) => self.facts.fail(failure.explained(logged_code.as_deref())),
        }
    }

    async fn conclude(mut self, review: Review) -> Facts {
        if let Some(tracking) = self.tracking.take() {
            let stored = blocking(move || tracking.finish()).await;
            self.changes = self.tracked(stored).or(self.changes.take());
        }
        let Self { live, job, transcript, changes, mut facts, .. } = self;
        facts.changed_files = match changes {
            Some(changes) => {
                facts.alarms = changes.alarms;
                facts.warnings.extend(changes.warnings);
                ChangedFiles::Listed(changes.files)
            }
            None => job.plan.untracked_changes(),
        };
        if transcript.turn > 0 {
            let exits = || transcript.steps.iter().filter_map(Step::exit);
            let failed = exits().filter(|exit| exit.is_failure()).count();
            facts.commands = Some(Commands { total: exits().count(), failed });
        }
        for (index, step) in transcript.steps.iter().enumerate().filter(|(_, step)| step.denied) {
            let subject = one_line(&live.mask(&step.subject), 160);
            facts.denied.push(format!("{}: {subject}", step.tool));
            live.put_step(index, step);
        }
        live.put_text(Part::Reasoning, &transcript.reasoning);
        live.put_text(Part::Answer, review.answer.as_ref().unwrap_or(&transcript.message));
        if review.answer.is_some() {
            live.put_text(Part::OriginalAnswer, &transcript.message);
        }
        facts.error = facts.error.or(review.error);
        facts.checks = review.checks;
        facts.notes = review.notes;
        facts.warnings.extend(review.warnings);
        facts
    }
}

fn escalation_question(run: &str, cwd: &str, step: &Step) -> Option<String> {
    let dir = match &step.action {
        Action::Command { workdir: Some(dir), .. } => Path::new(cwd).join(dir),
        _ => cwd.into(),
    };
    let Step { tool, subject, .. } = step;
    (subject.len() + dir.as_os_str().len() <= LONGEST_ESCALATION).then(|| {
        format!(
            "The DSH agent of run {run} asks to leave its sandbox for one `{tool}` call in {dir:?}, \
             which could then change any of your files:\n\n{subject}\n\nAllow it?"
        )
    })
}
