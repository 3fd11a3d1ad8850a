//! The host inside the agent's loop: it answers what the companion asks.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use tokio::time::Instant;

use super::account::Account;
use super::meter::Meter;
use super::repeats::{Repeats, signature};
use super::stop::Stop;
use crate::config::{SandboxMode, blocking};
use crate::dsh::{
    self, Action, Ask, Event, Exit, Failure, Grant, Responder, Shown, Step, ToolCall, ToolResult,
};
use crate::history::{LiveRun, Permission};
use crate::run::{Delegation, RunError};

/// Nobody can judge a longer command in a dialog, and a cut one could hide its point.
const LONGEST_ESCALATION: usize = 4000;

/// Of one turn.
pub struct Supervisor<'a> {
    live: &'a Arc<LiveRun>,
    stop: &'a Stop,
    job: &'a Delegation,
    account: &'a mut Account,
    meter: &'a mut Meter,
    repeats: Repeats,
    /// The signature of each call that is going, and when it began.
    calls: HashMap<String, (String, Instant)>,
    /// Why the latest model request failed.
    failure: Option<Failure>,
    has_requested: bool,
    lacked_sandbox: bool,
}

impl<'a> Supervisor<'a> {
    pub fn begin_turn(
        live: &'a Arc<LiveRun>,
        stop: &'a Stop,
        job: &'a Delegation,
        account: &'a mut Account,
        meter: &'a mut Meter,
    ) -> Self {
        account.turn += 1;
        live.edit(|header| _ = header.tokens.get_or_insert_default());
        live.set_activity("thinking");
        let (repeats, calls, failure, has_requested, lacked_sandbox) = Default::default();
        Self {
            live,
            stop,
            job,
            account,
            meter,
            repeats,
            calls,
            failure,
            has_requested,
            lacked_sandbox,
        }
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
            Event::Step => {
                let mut messages = self.live.inbox.take();
                if !messages.is_empty() {
                    self.repeats = Repeats::default();
                }
                messages.extend(self.repeats.take_warning().map(str::to_owned));
                responder.answer(json!({"messages": messages}));
            }
            Event::Request => {
                self.may_go_on().await?;
                self.has_requested = true;
                self.repeats.allow_request()?;
                self.meter.allow_request()?;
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
                self.failure = Failure::of_request(&used);
                self.meter.count(&used);
                responder.allow();
            }
            Ok(Event::Result(result)) => responder.answer(self.finish(&result)),
            Ok(Event::Exited { call }) => self.account.exited(&call),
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
        check_present(&self.job.workdir).await
    }

    async fn permit(&mut self, call: &ToolCall, responder: Responder) -> Result<(), RunError> {
        if call.mode > self.job.terms.mode {
            return Err(Failure::unsupported("it widened a session's sandbox by itself").into());
        }
        let index = self.begin(call);
        let wanted =
            serde_json::from_value::<SandboxMode>(call.input["sandbox_permissions"].clone());
        let escalates = wanted.is_ok_and(|wanted| wanted > call.mode);
        let refusal =
            match self.stop.guard(self.escalate(&self.account.steps[index], escalates)).await? {
                Permission::Given => {
                    self.account.steps[index].unsandboxed = escalates;
                    let folder = call.folder.as_ref().unwrap_or(&self.job.workdir);
                    self.account.clear(&call.call, PathBuf::from(folder)).await;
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
            Action::Command { workdir: Some(dir), .. } => self.job.workdir.join(dir),
            _ => self.job.workdir.clone(),
        };
        if !escalates {
            return Permission::Given;
        }
        if !self.job.can_ask
            || !self.job.terms.mode.writes()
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
        self.calls.insert(call.call.clone(), (signature(&call.tool, &call.input), Instant::now()));
        self.account.begin(&call.call, |turn, position| {
            Step::begin(turn, position, call, &self.job.workdir)
        })
    }

    fn finish(&mut self, result: &ToolResult) -> Shown {
        self.lacked_sandbox |= result.failure.as_ref().is_some_and(dsh::lacks_sandbox);
        let live = self.live;
        let exit = self.end(&result.call, |step, position| {
            step.finish(position, result, |text| live.mask(text))
        });
        Shown { watch: exit == Some(Exit::Background), ..Shown::default() }
    }

    fn end(&mut self, call: &str, end: impl FnOnce(&mut Step, u32)) -> Option<Exit> {
        let (step, (signature, began)) =
            self.account.end(call, end).zip(self.calls.remove(call))?;
        self.repeats.note(&signature, &step.output, began.elapsed());
        step.exit().cloned()
    }
}

pub async fn check_present(workdir: &Path) -> Result<(), RunError> {
    let workdir = workdir.to_owned();
    blocking(
        move || if workdir.is_dir() { Ok(()) } else { Err(RunError::workspace_gone(&workdir)) },
    )
    .await
}
