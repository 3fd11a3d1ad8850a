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
use crate::changes::{ChangeStore, Changes};
use crate::config::{Config, blocking};
use crate::dsh::{Action, Happening, Session, SessionSpec, Speech};
use crate::history::{BRIEFLY, LiveRun, Text};
use crate::plugin::Catalog;
use crate::run::{Delegation, ErrorCode, Facts, Memos, RunError};

/// After the first, and besides those that the caller's messages ask for.
const MOST_REPAIR_TURNS: u32 = 3;
const GARBLED: &str = "Your last message holds a tool call written as text, which did not run. \
                       Make the call properly, finish the task, and then give your whole answer.";

pub struct Run<'a> {
    pub config: &'a Arc<Config>,
    agents: &'a Agents,
    catalog: &'a Catalog,
    pub live: &'a Arc<LiveRun>,
    pub job: Delegation,
    pub stop: Stop,
    pub account: Account,
    pub guard: Guard,
    meter: Meter,
    memos: Memos,
    pub speech: Speech,
    pub changes: Option<Changes>,
    pub facts: Facts,
}

impl<'a> Run<'a> {
    pub fn new(
        config: &'a Arc<Config>,
        agents: &'a Agents,
        catalog: &'a Catalog,
        live: &'a Arc<LiveRun>,
        mut job: Delegation,
        guard: Guard,
        meter: Meter,
    ) -> Self {
        if !job.memos.is_empty() {
            live.put_json(Text::Memos, &job.memos);
        }
        Self {
            stop: Stop::new(live.clone(), job.timeout_ms),
            account: Account::new(live.clone(), job.terms.mode.writes(), Watch::default()),
            memos: std::mem::take(&mut job.memos),
            speech: Speech::default(),
            changes: None,
            facts: Facts { warnings: job.warnings.clone(), ..Facts::default() },
            config,
            agents,
            catalog,
            live,
            job,
            guard,
            meter,
        }
    }

    pub async fn begin_tracking(&mut self) {
        let (store, id, workdir) = (
            ChangeStore::new(&self.config.dirs.data),
            self.live.id.clone(),
            self.job.workdir.clone(),
        );
        let begun = blocking(move || store.begin(id.as_str(), &workdir)).await;
        self.account.watch = self.tracked(begun).map(Watch::new).unwrap_or_default();
    }

    pub async fn prepare(&mut self, prompt: String, continues: bool) -> Result<String, RunError> {
        let (catalog, mut assistant) = (self.catalog, self.assistant());
        let prompt =
            prepare(catalog, &assistant.job.terms, prompt, continues, &mut assistant).await;
        let Wishes { model, failure, .. } = assistant.wishes;
        self.job.terms.model = model.or(self.job.terms.model.take());
        failure.map_or(prompt, Err)
    }

    pub async fn converse(&mut self, mut prompt: String, repairs: Option<u32>) -> Review {
        let mut repairs_left = repairs.unwrap_or(MOST_REPAIR_TURNS);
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

    pub async fn review(&mut self, repairs_left: u32) -> Review {
        if self.facts.error.is_none() && self.speech.is_garbled() {
            if repairs_left > 0 {
                return Review { follow_up: Some(GARBLED.into()), ..Review::default() };
            }
            self.facts.fail(ErrorCode::EmptyAnswer.because(
                "the agent kept writing tool calls as text, and gave no answer. Try dsh_continue \
                 with another `model`.",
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

    pub fn has_edited_in_last_turn(&self) -> bool {
        let mut steps = self
            .account
            .steps
            .iter()
            .filter(|step| step.turn == self.account.turn && step.plugin.is_none());
        steps.any(|step| step.action != Action::Look)
    }

    /// Ends the tracking.
    pub async fn store_changes(&mut self) {
        if let Some(stored) = self.account.watch.finish().await {
            self.changes = self.tracked(stored).or(self.changes.take());
        }
    }

    pub async fn look_for_changes(&mut self) {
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
                    Happening::Ask(ask) => supervisor.answer(*ask).await?,
                    Happening::End(ended) => return Ok(supervisor.judge(ended)?),
                }
            }
        };
        let ended = converse.await;
        session.close(speech, supervisor).await;
        account.settle();
        ended
    }
}
