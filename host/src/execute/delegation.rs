//! One delegation: pre-processors, a turn of DSH, post-processors, and another turn if they ask.

use std::sync::Arc;

use super::account::Account;
use super::agents::Agents;
use super::assistant::{Assistant, Wishes};
use super::calls::Calls;
use super::guard::Guard;
use super::meter::Meter;
use super::review::{Review, Turn, outcome, prepare, review};
use super::stop::Stop;
use super::supervisor::{Supervisor, check_present};
use super::watch::Watch;
use crate::changes::{ChangeStore, Changes, FileChange};
use crate::config::{Config, blocking};
use crate::dsh::{Happening, Session, SessionSpec, Speech, Step};
use crate::history::{BRIEFLY, LiveRun, Text};
use crate::plugin::Catalog;
use crate::run::{ChangedFiles, Commands, Delegation, ErrorCode, Facts, Memos, RunError};
use crate::text::one_line;

/// After the first, and besides those that the caller's messages ask for.
const MOST_REPAIR_TURNS: u32 = 3;
const LONGEST_SHOWN_DIFF: usize = 2000;
const GARBLED: &str = "Your last message holds a tool call written as text, which did not run. Make \
    the call properly, finish the task, and then give your whole answer.";

struct Run<'a> {
    config: &'a Arc<Config>,
    agents: &'a Agents,
    catalog: &'a Catalog,
    live: &'a Arc<LiveRun>,
    job: Delegation,
    stop: Stop,
    account: Account,
    guard: Guard,
    meter: Meter,
    memos: Memos,
    speech: Speech,
    changes: Option<Changes>,
    facts: Facts,
}

pub async fn run(
    config: &Arc<Config>,
    agents: &Agents,
    catalog: &Catalog,
    live: &Arc<LiveRun>,
    mut job: Delegation,
) -> Facts {
    let guard = match Guard::new(config.clone(), &job, live.header().session.is_some()).await {
        Ok(guard) => guard,
        Err(error) => return Facts::unstarted(error, job.terms.mode.writes()),
    };
    let mut run = Run {
        guard,
        config,
        agents,
        catalog,
        live,
        stop: Stop::new(live.clone(), job.timeout_ms),
        account: Account::new(live.clone(), job.terms.mode.writes(), Watch::default()),
        meter: Meter::new(live.clone(), config.settings.prices.clone(), job.max_tokens),
        memos: std::mem::take(&mut job.memos),
        speech: Speech::default(),
        changes: None,
        facts: Facts { warnings: job.warnings.clone(), ..Facts::default() },
        job,
    };
    run.begin_tracking().await;
    let review = match run.prepare().await {
        Ok(prompt) => run.converse(prompt).await,
        Err(error) => {
            run.facts.fail(error);
            run.look_for_changes().await;
            Review::default()
        }
    };
    run.conclude(review).await
}

impl Run<'_> {
    async fn begin_tracking(&mut self) {
        let (id, workdir, track) =
            (self.live.id.clone(), self.job.workdir.clone(), self.job.terms.track);
        let store = ChangeStore::new(&self.config.dirs.data);
        let (recovered, begun) = blocking(move || {
            (store.recover(&workdir), track.then(|| store.begin(id.as_str(), &workdir)))
        })
        .await;
        self.facts.warnings.extend(recovered);
        self.account.watch =
            begun.and_then(|begun| self.tracked(begun)).map(Watch::new).unwrap_or_default();
    }

    async fn prepare(&mut self) -> Result<String, RunError> {
        let (prompt, continues) =
            (std::mem::take(&mut self.job.prompt), self.live.header().session.is_some());
        if !self.memos.is_empty() {
            self.live.put_json(Text::Memos, &self.memos);
        }
        let (catalog, mut assistant) = (self.catalog, self.assistant());
        let prompt =
            prepare(catalog, &assistant.job.terms, prompt, continues, &mut assistant).await;
        let Wishes { model, failure, .. } = assistant.wishes;
        self.job.terms.model = model.or(self.job.terms.model.take());
        failure.map_or(prompt, Err)
    }

    async fn converse(&mut self, mut prompt: String) -> Review {
        let mut repairs_left = MOST_REPAIR_TURNS;
        loop {
            if let Err(error) = self.turn(&prompt).await {
                self.facts.fail(check_present(&self.job.workdir).await.err().unwrap_or(error));
            }
            self.look_for_changes().await;
            if self.account.turn == 0 {
                return Review::default();
            }
            let mut review = self.review(repairs_left).await;
            if self.facts.error.is_some() {
                return review;
            } else if let Some(follow_up) = review.follow_up.take() {
                (prompt, repairs_left) = (follow_up, repairs_left - 1);
            } else if self.live.inbox.close_if_empty() {
                return review;
            } else {
                prompt = self.live.inbox.take().join("\n\n");
            }
        }
    }

    async fn review(&mut self, repairs_left: u32) -> Review {
        if self.facts.error.is_none() && self.speech.is_garbled() {
            if repairs_left > 0 {
                return Review { follow_up: Some(GARBLED.into()), ..Review::default() };
            }
            self.facts.fail(ErrorCode::EmptyAnswer.because(
                "the agent kept writing tool calls as text, and gave no answer. Try dsh_continue with another `model`.",
            ));
        }
        if self.job.terms.processors.is_empty() {
            return Review::default();
        }
        let completed = self.facts.error.is_none();
        let turn = Turn {
            number: self.account.turn,
            completed,
            turns_left: if completed { repairs_left } else { 0 },
            answer: &self.speech.message,
            steps: &self.account.steps,
            changes: self.changes.as_ref().map(|changes| &*changes.files),
        };
        let outcome = outcome(&|text| self.live.mask(text), &self.job.terms.call, turn);
        let (catalog, mut assistant) = (self.catalog, self.assistant());
        let review = review(catalog, &assistant.job.terms, outcome, &mut assistant).await;
        let Wishes { model, ran_commands, failure } = assistant.wishes;
        failure.into_iter().for_each(|failure| self.facts.fail(failure));
        model.into_iter().for_each(|model| self.hand_to(model));
        if ran_commands {
            self.look_for_changes().await;
        }
        review
    }

    /// DSH's session remembers its model, and a run that continues this one must get the first back.
    fn hand_to(&mut self, model: String) {
        if self.job.terms.model.is_none() {
            self.job.terms.model.clone_from(&self.facts.model);
            self.live.put_terms(&self.job.terms);
        }
        self.job.terms.model = Some(model);
    }

    fn assistant(&mut self) -> Assistant<'_> {
        let Self { agents, live, stop, job, account, guard, memos, changes, .. } = self;
        let by_others = changes.as_ref().map_or(&[][..], |changes| &changes.by_others);
        Assistant {
            agents,
            live,
            stop,
            job,
            account,
            guard,
            memos,
            by_others,
            wishes: Wishes::default(),
        }
    }

    async fn look_for_changes(&mut self) {
        let Some(changes) = self.account.watch.changes().await else { return };
        self.changes = self.tracked(changes);
        for Changes { files, by_others, .. } in self.changes.iter() {
            self.live.spare_changed(files);
            self.live.spare_changed(by_others);
        }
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
        if let Some(notice) = session.broken_rows().filter(|_| self.account.turn == 0) {
            self.facts.warnings.push(format!(
                "DSH runs without some of its parts; fix its configuration:\n{notice}"
            ));
        }
        Ok(session)
    }

    async fn turn(&mut self, prompt: &str) -> Result<(), RunError> {
        let mut session = self.open(prompt.len()).await?;
        let Self { live, stop, job, account, guard, meter, speech, .. } = self;
        let mut supervisor =
            Supervisor::begin_turn(Calls::new(live, stop, job, account, guard), meter);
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
        session.close(speech, supervisor).await;
        account.settle();
        ended
    }

    async fn short_diff(&self) -> Option<String> {
        // Each changed line takes two characters at the least, and each file's heading twenty.
        let least_size = |file: &FileChange| match file.binary {
            true => LONGEST_SHOWN_DIFF as u64,
            false => 20 + 2 * (file.lines_added.unwrap_or(0) + file.lines_removed.unwrap_or(0)),
        };
        let size: u64 = self.changes.as_ref()?.files.iter().map(least_size).sum();
        (1..LONGEST_SHOWN_DIFF as u64).contains(&size).then_some(())?;
        let (config, id) = (self.config.clone(), self.live.id.clone());
        let store = ChangeStore::new(&config.dirs.data);
        let diff = blocking(move || store.diff(id.as_str(), &|text| config.secrets.mask(text)))
            .await
            .ok()?;
        (1..=LONGEST_SHOWN_DIFF).contains(&diff.chars().count()).then_some(diff)
    }

    async fn conclude(mut self, review: Review) -> Facts {
        if let Some(refusals) = self.guard.close().await {
            self.facts.warnings.extend(refusals.iter().map(ToString::to_string));
            self.look_for_changes().await;
        }
        if let Some(stored) = self.account.watch.finish().await {
            self.changes = self.tracked(stored).or(self.changes.take());
        }
        self.facts.diff = self.short_diff().await;
        let Self { live, job, account, speech, changes, mut facts, .. } = self;
        facts.changed_files = match changes {
            Some(changes) => {
                (facts.alarms, facts.changed_by_others) = (changes.alarms, changes.by_others);
                facts.warnings.extend(changes.warnings);
                ChangedFiles::Listed(changes.files)
            }
            None => job.terms.untracked_changes(),
        };
        facts.commands = (account.turn > 0).then(|| Commands::among(&account.steps));
        let named = |wanted: fn(&&Step) -> bool| {
            let name = |Step { tool, subject, refusals, .. }: &Step| {
                let why =
                    refusals.first().map(|why| format!(" ({})", one_line(&live.mask(why), 500)));
                format!("{tool}: {}{}", one_line(&live.mask(subject), 160), why.unwrap_or_default())
            };
            account.steps.iter().filter(wanted).map(name).collect()
        };
        (facts.denied, facts.unsandboxed) =
            (named(|step| step.denied), named(|step| step.unsandboxed));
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
