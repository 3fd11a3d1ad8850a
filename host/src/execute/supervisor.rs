//! The host inside the agent's loop: it answers what the companion asks, and keeps the account.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;

use super::stop::Stop;
use crate::config::{SandboxMode, blocking};
use crate::dsh::{
    self, Action, Ask, Event, Failure, Grant, Responder, Shown, Step, ToolCall, ToolResult, Used,
};
use crate::history::{LiveRun, Permission};
use crate::run::{Delegation, RunError};

/// Nobody can judge a longer command in a dialog, and a cut one could hide its point.
const LONGEST_ESCALATION: usize = 4000;

pub struct Supervisor {
    live: Arc<LiveRun>,
    stop: Stop,
    workdir: PathBuf,
    mode: SandboxMode,
    can_ask: bool,
    pub turn: u32,
    pub steps: Vec<Step>,
    open_calls: HashMap<String, usize>,
    /// Counts the beginnings and ends of calls.
    events: u32,
    /// Why this turn's latest model request failed.
    failure: Option<Failure>,
    has_requested: bool,
    lacked_sandbox: bool,
}

impl Supervisor {
    pub fn new(live: Arc<LiveRun>, stop: Stop, job: &Delegation) -> Self {
        Self {
            live,
            stop,
            workdir: job.workdir.clone(),
            mode: job.terms.mode,
            can_ask: job.can_ask,
            turn: 0,
            steps: Vec::new(),
            open_calls: HashMap::new(),
            events: 0,
            failure: None,
            has_requested: false,
            lacked_sandbox: false,
        }
    }

    pub fn begin_turn(&mut self) {
        (self.turn, self.failure, self.has_requested) = (self.turn + 1, None, false);
        self.open_calls.clear();
        self.live.edit(|header| _ = header.tokens.get_or_insert_default());
        self.live.set_activity("thinking");
    }

    /// What DSH's own word on the turn comes to. ACP gives every failure as prose.
    pub fn judge(&mut self, ended: Result<(), Failure>) -> Result<(), Failure> {
        match ended {
            Err(failure) if failure.code == dsh::Code::ModelError => {
                Err(self.failure.take().unwrap_or(failure))
            }
            Ok(()) if !self.has_requested => Err(Failure::unsupported("it asked its model unseen")),
            Ok(()) if self.lacked_sandbox => Err(dsh::sandbox_unavailable()),
            ended => ended,
        }
    }

    /// An error ends the run, and what was asked is refused.
    pub async fn answer(&mut self, Ask { event, responder }: Ask) -> Result<(), RunError> {
        let unreadable =
            |why| Failure::unsupported(&format!("it reports in another shape ({why})"));
        match event.map_err(unreadable)? {
            Event::Step => responder.answer(json!({"messages": []})),
            Event::Request => {
                self.may_go_on().await?;
                self.has_requested = true;
                self.live.edit(|header| header.uncounted_requests += 1);
                responder.allow();
            }
            Event::Call(call) => {
                self.may_go_on().await?;
                self.permit(&call, responder).await?;
            }
            Event::Edit(edit) => match blocking(move || dsh::edited(&edit)).await {
                Ok(text) => responder.answer(json!({"text": text})),
                Err(error) => responder.refuse(&format!("{error:#}")),
            },
            report => self.note(Ask { event: Ok(report), responder }),
        }
        Ok(())
    }

    /// Takes in what has already happened, and refuses all else.
    pub fn note(&mut self, Ask { event, responder }: Ask) {
        match event {
            Ok(Event::Used(used)) => {
                self.count(&used);
                responder.allow();
            }
            Ok(Event::Result(result)) => {
                self.finish(&result);
                responder.answer(Shown::default());
            }
            Ok(Event::Skipped { call, failure }) => {
                self.begin(&call);
                self.end(&call.call, |step, position| step.fail(position, failure.message));
            }
            _ => {}
        }
    }

    async fn may_go_on(&self) -> Result<(), RunError> {
        self.live.saving.catch_up().await;
        self.stop.reason().map_or(Ok(()), Err)?;
        check_present(&self.workdir).await
    }

    fn count(&mut self, used: &Used) {
        self.failure = Failure::of_request(used);
        // The provider bills no request that it refused, or that never reached it.
        let was_refused = !used.answered
            && used.failure.as_ref().is_some_and(|it| it.code != "ABORTED" && it.code != "TIMEOUT");
        self.live.edit(|header| {
            *header.tokens.get_or_insert_default() += used.usage.unwrap_or_default();
            if used.usage.is_some() || was_refused {
                header.uncounted_requests = header.uncounted_requests.saturating_sub(1);
            }
        });
    }

    async fn permit(&mut self, call: &ToolCall, responder: Responder) -> Result<(), RunError> {
        if call.mode > self.mode {
            return Err(Failure::unsupported("it widened a session's sandbox by itself").into());
        }
        let index = self.begin(call);
        let wanted =
            serde_json::from_value::<SandboxMode>(call.input["sandbox_permissions"].clone());
        let escalates = wanted.is_ok_and(|wanted| wanted > call.mode);
        let refusal = match self.stop.guard(self.escalate(&self.steps[index], escalates)).await? {
            Permission::Given => {
                responder.answer(Grant { approved: escalates });
                return Ok(());
            }
            Permission::Withheld => {
                "the user was asked, and did not allow this call to leave the sandbox"
            }
            Permission::NobodyAsked => {
                "this call may not leave the sandbox, and nobody can be asked to allow it"
            }
        };
        let refusal = format!("{refusal}. Work within the sandbox, or say what is needed");
        responder.refuse(&refusal);
        self.end(&call.call, |step, position| {
            step.denied = true;
            step.fail(position, refusal);
        });
        Ok(())
    }

    async fn escalate(&self, step: &Step, escalates: bool) -> Permission {
        let (Step { tool, subject, action, .. }, run) = (step, &self.live.id);
        let dir = match action {
            Action::Command { workdir: Some(dir), .. } => self.workdir.join(dir),
            _ => self.workdir.clone(),
        };
        if !escalates {
            return Permission::Given;
        }
        if !self.can_ask
            || !self.mode.writes()
            || subject.len() + dir.as_os_str().len() > LONGEST_ESCALATION
        {
            return Permission::NobodyAsked;
        }
        self.live.escalate(format!(
            "The DSH agent of run {run} asks to leave its sandbox for one `{tool}` call in {dir:?}, \
             which could then change any of your files:\n\n{subject}\n\nAllow it?"
        )).await
    }

    fn begin(&mut self, call: &ToolCall) -> usize {
        self.events += 1;
        let index = self.steps.len();
        self.steps.push(Step::begin(self.turn, self.events, call, &self.workdir));
        self.open_calls.insert(call.call.clone(), index);
        self.show(index);
        index
    }

    fn finish(&mut self, result: &ToolResult) {
        self.lacked_sandbox |= result.failure.as_ref().is_some_and(dsh::lacks_sandbox);
        let live = self.live.clone();
        self.end(&result.call, |step, position| {
            step.finish(position, result, |text| live.mask(text))
        });
    }

    fn end(&mut self, call: &str, end: impl FnOnce(&mut Step, u32)) {
        if let Some(index) = self.open_calls.remove(call) {
            self.events += 1;
            end(&mut self.steps[index], self.events);
            self.show(index);
        }
    }

    fn show(&self, index: usize) {
        self.live.put_step(index, &self.steps[index]);
        let latest = self.open_calls.values().max().map(|&index| self.steps[index].activity());
        self.live.set_activity(latest.as_deref().unwrap_or("thinking"));
    }
}

pub async fn check_present(workdir: &Path) -> Result<(), RunError> {
    let workdir = workdir.to_owned();
    blocking(
        move || if workdir.is_dir() { Ok(()) } else { Err(RunError::workspace_gone(&workdir)) },
    )
    .await
}
