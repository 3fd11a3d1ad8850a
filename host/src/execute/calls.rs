//! The tool calls of a turn: whether each may run, what it may touch, and what the agent is shown.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;

use super::account::Account;
use super::guard::{Guard, told};
use super::repeats::{Repeats, signature};
use super::stop::Stop;
use crate::config::{SandboxMode, blocking};
use crate::dsh::{
    self, Action, Exit, Failure, Grant, Ran, Responder, Shown, Step, ToolCall, ToolResult,
};
use crate::history::{LiveRun, Permission};
use crate::run::{Delegation, RunError};
use crate::sandbox::Refusal;

/// Nobody can judge a longer command in a dialog, and a cut one could hide its point.
const LONGEST_ESCALATION: usize = 4000;
const SEARCHES: [&str; 2] = ["glob", "grep"];

pub struct Calls<'a> {
    pub live: &'a LiveRun,
    pub stop: &'a Stop,
    pub job: &'a Delegation,
    pub account: &'a mut Account,
    pub guard: &'a mut Guard,
    pub repeats: Repeats,
    /// The turn goes on, and ends normally, after a command found no sandbox.
    pub no_sandbox: Option<Failure>,
    going: HashMap<String, Going>,
}

struct Going {
    signature: String,
    began: Instant,
    /// Where its relative paths start.
    folder: PathBuf,
}

impl<'a> Calls<'a> {
    pub fn new(
        live: &'a LiveRun,
        stop: &'a Stop,
        job: &'a Delegation,
        account: &'a mut Account,
        guard: &'a mut Guard,
    ) -> Self {
        Self {
            live,
            stop,
            job,
            account,
            guard,
            repeats: Repeats::default(),
            no_sandbox: None,
            going: HashMap::new(),
        }
    }

    pub async fn permit(&mut self, call: &ToolCall, responder: Responder) -> Result<(), RunError> {
        if call.mode > self.job.terms.mode {
            return Err(Failure::unsupported("it widened a session's sandbox by itself").into());
        }
        let (index, folder) = self.begin(call);
        let wanted = SandboxMode::deserialize(&call.input["sandbox_permissions"]);
        let approved = wanted.is_ok_and(|wanted| wanted > call.mode);
        let step = &self.account.steps[index];
        if let Err(reason) = self.stop.guard(self.vet(call, step, &folder, approved)).await? {
            responder.refuse(&reason.to_string());
            self.end(&call.call, |step, position| {
                step.refuse([&reason]);
                step.fail(position, reason.to_string());
            });
            return Ok(());
        }
        let grant = match step.exit() {
            Some(_) if approved => self.guard.let_out(),
            Some(_) => {
                let grant = self.guard.launch(&step.subject, self.account).await?;
                self.guard.admit(self.job, &grant, self.live, self.stop).await?;
                grant
            }
            None if SEARCHES.contains(&&*call.tool) => {
                self.guard.before_search(self.account).await?
            }
            None => Grant { approved, ..Grant::default() },
        };
        self.account.steps[index].unsandboxed = approved;
        self.account.clear(&call.call).await;
        responder.answer(grant);
        Ok(())
    }

    /// The error is for the agent.
    async fn vet(
        &self,
        call: &ToolCall,
        step: &Step,
        folder: &Path,
        leaves: bool,
    ) -> anyhow::Result<()> {
        if step.exit().is_some() {
            self.guard.files.veil.check_command(&step.subject)?;
        } else if call.tool.starts_with("web_") {
            anyhow::ensure!(self.guard.has_network(), Refusal::Network);
        } else if SEARCHES.contains(&&*call.tool) {
            let (files, folder) = (self.guard.files.clone(), folder.to_owned());
            let path = call.input["path"].as_str().unwrap_or(".").to_owned();
            blocking(move || files.search(&folder, &path)).await?;
        }
        let refusal =
            match if leaves { self.escalate(step, folder).await } else { Permission::Given } {
                Permission::Given => return Ok(()),
                Permission::Withheld => {
                    "the user was asked, and did not allow this call to leave the sandbox"
                }
                Permission::NobodyAsked => {
                    "this call may not leave the sandbox, and nobody can be asked to allow it"
                }
            };
        anyhow::bail!("{refusal}. Work within the sandbox, or say what is needed")
    }

    async fn escalate(&self, Step { tool, subject, .. }: &Step, folder: &Path) -> Permission {
        let is_too_long = subject.len() + folder.as_os_str().len() > LONGEST_ESCALATION;
        if !self.job.can_ask
            || self.job.terms.isolate.is_some()
            || !self.job.terms.mode.writes()
            || is_too_long
        {
            return Permission::NobodyAsked;
        }
        let run = &self.live.id;
        let question = format!(
            "The DSH agent of run {run} asks to leave its sandbox for one `{tool}` call in \
             {folder:?}, which could then read and change any of your \
             files:\n\n{subject}\n\nAllow it?"
        );
        self.live.escalate(question).await
    }

    pub async fn open_path(&mut self, call: &str, paths: [PathBuf; 2], responder: Responder) {
        let (files, is_let_out) = (self.guard.files.clone(), self.is_let_out(call));
        match blocking(move || if is_let_out { Ok(paths[0].clone()) } else { files.open(paths) })
            .await
        {
            Ok(path) => responder.answer(json!({"path": path})),
            Err(refusal) => self.refuse(call, &refusal.to_string(), responder),
        }
    }

    pub async fn write(&mut self, call: &str, path: PathBuf, text: String, responder: Responder) {
        let (files, is_let_out, target) =
            (self.guard.files.clone(), self.is_let_out(call), path.clone());
        match blocking(move || files.write(&target, &text, is_let_out)).await {
            Ok(text) => {
                self.account.before_write(call, path).await;
                responder.answer(json!({"text": text}));
            }
            Err(refusal) => self.refuse(call, &refusal.to_string(), responder),
        }
    }

    fn is_let_out(&mut self, call: &str) -> bool {
        self.account.step(call).is_some_and(|step| step.unsandboxed)
    }

    fn refuse(&mut self, call: &str, reason: &str, responder: Responder) {
        self.account.step(call).into_iter().for_each(|step| step.refuse([reason]));
        responder.refuse(reason);
    }

    pub fn skip(&mut self, call: &ToolCall, reason: String) {
        self.begin(call);
        self.end(&call.call, |step, position| step.fail(position, reason));
    }

    pub async fn finish(&mut self, mut result: ToolResult) -> Shown {
        if let Some(fault) = result.failure.as_ref().filter(|fault| dsh::lacks_sandbox(fault)) {
            self.no_sandbox = Some(Failure::no_sandbox(&fault.message));
        }
        let (refusals, is_rewritten) = self.censor(&mut result).await;
        let live = self.live;
        let exit = self.end(&result.call, |step, position| {
            step.finish(position, &result, |text| live.mask(text));
            step.output += &told(&refusals);
            step.refuse(&refusals);
        });
        Shown { watch: exit == Some(Exit::Background), value: is_rewritten.then_some(result.value) }
    }

    /// Returns what was refused, and whether the result's value was changed for that.
    async fn censor(&mut self, result: &mut ToolResult) -> (Vec<Refusal>, bool) {
        let step = self.account.step(&result.call).filter(|step| !step.unsandboxed).cloned();
        let Some((step, Going { folder, .. })) = step.zip(self.going.get(&result.call)) else {
            return Default::default();
        };
        if SEARCHES.contains(&&*step.tool) {
            let (files, folder, mut value) =
                (self.guard.files.clone(), folder.clone(), result.value.take());
            let (refusal, value) =
                blocking(move || (files.filter(&folder, &mut value), value)).await;
            result.value = value;
            if refusal.is_some() {
                result.content.clear();
            }
            return (Vec::from_iter(refusal.clone()), refusal.is_some());
        }
        if step.exit().is_none() {
            return Default::default();
        }
        let ran = Ran::deserialize(&result.value).ok();
        let refusals =
            self.guard.after_command(&step.subject, folder, ran.as_ref(), self.account).await;
        let Some([_, stderr]) = ran.as_ref().map(Ran::streams).filter(|_| !refusals.is_empty())
        else {
            return (refusals, false);
        };
        result.value["stderr"]["text"] = format!("{stderr}{}", told(&refusals)).into();
        (refusals, true)
    }

    fn begin(&mut self, call: &ToolCall) -> (usize, PathBuf) {
        let workdir = &self.job.workdir;
        let index = self
            .account
            .begin(&call.call, |turn, position| Step::begin(turn, position, call, workdir));
        let folder = match &self.account.steps[index].action {
            Action::Command { workdir: Some(dir), .. } => workdir.join(dir),
            _ => call.folder.as_ref().unwrap_or(workdir).clone(),
        };
        let going = Going {
            signature: signature(&call.tool, &call.input),
            began: Instant::now(),
            folder: folder.clone(),
        };
        self.going.insert(call.call.clone(), going);
        (index, folder)
    }

    fn end(&mut self, call: &str, end: impl FnOnce(&mut Step, u32)) -> Option<Exit> {
        let (step, going) = self.account.end(call, end).zip(self.going.remove(call))?;
        self.repeats.note(&going.signature, &step.output, going.began.elapsed());
        step.exit().cloned()
    }
}
