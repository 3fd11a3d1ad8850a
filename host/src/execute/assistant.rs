//! What a run does for the plugins that prepare and check it.

use std::future::pending;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::account::Account;
use super::agents::Agents;
use super::guard::{Guard, told};
use super::stop::Stop;
use crate::changes::{self, FileChange};
use crate::config::blocking;
use crate::dsh::{self, Exit, Step};
use crate::history::{LiveRun, Text};
use crate::plugin::{Ending, Ran, Request, Services};
use crate::run::{Delegation, Memos, RunError};
use crate::text::both_ends;

/// Of each command's output, a plugin gets this much.
pub const OUTPUT_BYTES: usize = 32_000;
/// What the agent's own commands may take.
const USUAL_COMMAND_TIME: Duration = Duration::from_secs(600);
const CALL: &str = "plugin";

pub struct Assistant<'a> {
    pub agents: &'a Agents,
    pub live: &'a LiveRun,
    pub stop: &'a Stop,
    pub job: &'a Delegation,
    pub account: &'a mut Account,
    pub guard: &'a mut Guard,
    pub memos: &'a mut Memos,
    pub by_others: &'a [FileChange],
    pub wishes: Wishes,
}

/// What came of the plugins' requests that the run must heed.
#[derive(Default)]
pub struct Wishes {
    pub model: Option<String>,
    pub ran_commands: bool,
    /// DSH failed, or the run was stopped, during one of them.
    pub failure: Option<RunError>,
}

impl Services for Assistant<'_> {
    fn workspace(&self) -> Option<std::path::PathBuf> {
        Some(self.guard.root())
    }

    fn serve<'a>(&'a mut self, plugin: &'a str, request: Request) -> BoxFuture<'a, ()> {
        async move {
            match request {
                Request::Command(line, answer) => {
                    drop(answer.send(self.command(plugin, &line).await))
                }
                Request::Digests(glob, answer) => {
                    drop(answer.send(digests(&self.guard.root(), glob).await))
                }
                Request::ChangedByOthers(answer) => drop(answer.send(paths(self.by_others))),
                Request::Recall(answer) => {
                    drop(answer.send(self.memos.get(plugin).cloned().unwrap_or_default()))
                }
                Request::Remember(fields, answer) => {
                    self.memos.insert(plugin.into(), fields);
                    self.live.put_json(Text::Memos, self.memos);
                    let _ = answer.send(());
                }
                Request::Children(_) => {}
                Request::ChooseModel(model, answer) => {
                    self.wishes.model = Some(model);
                    let _ = answer.send(());
                }
            }
        }
        .boxed()
    }
}

impl Assistant<'_> {
    async fn command(&mut self, plugin: &str, line: &str) -> Result<Ran, String> {
        if self.stop.reason().is_some() {
            return Err("the run was stopped first".into());
        }
        self.wishes.ran_commands = true;
        let index = self
            .account
            .begin(CALL, |turn, position| Step::of_plugin(turn, position, plugin, line));
        let ran = self.run(line).await;
        let refusals = self
            .guard
            .after_command(line, &self.job.workdir, ran.as_ref().ok(), self.account)
            .await;
        self.account.end(CALL, |step, position| {
            match &ran {
                Ok(ran) => step.finish_as(position, ran),
                Err(error) => step.fail(position, error.to_string()),
            }
            step.output += &told(&refusals);
            step.refuse(refusals);
        });
        self.wishes.failure = self.wishes.failure.take().or(self.stop.reason()).or(ran.err());
        as_seen(&self.account.steps[index], &|text| self.live.mask(text))
    }

    async fn run(&mut self, line: &str) -> Result<dsh::Ran, RunError> {
        let Delegation { terms, workdir, .. } = self.job;
        let lease = self.stop.guard(self.agents.ready(self.job)).await??;
        let grant = self.guard.launch(line, self.account).await?;
        self.guard.admit(self.job, &grant, self.live, self.stop).await?;
        self.account.clear(CALL).await;
        // A check that hangs must leave the agent the time to find out why.
        let limit = match self.account.turn {
            0 if self.job.carries.is_none() => {
                Some(self.stop.limit().map_or(USUAL_COMMAND_TIME, |limit| limit / 4))
            }
            _ => self.stop.limit().map(|limit| USUAL_COMMAND_TIME.max(limit / 2)),
        };
        let is_late = AtomicBool::new(false);
        let too_long = async {
            match limit {
                Some(limit) => tokio::time::sleep(limit).await,
                None => pending().await,
            }
            is_late.store(true, Ordering::Relaxed);
        };
        let stop = async {
            tokio::select! {
                _ = self.stop.requested() => {}
                () = too_long => {}
            }
        };
        let mut ran = lease.run(&dsh::strict(line), workdir, terms.mode, &grant, stop).await?;
        ran.require_proof();
        if is_late.into_inner() || self.stop.reason().is_some() {
            ran.note_timeout();
        }
        Ok(ran)
    }
}

/// A command that a plugin ran, masked before it is cut.
pub fn as_seen(step: &Step, mask: &dyn Fn(&str) -> String) -> Result<Ran, String> {
    let output = both_ends(&mask(&step.output), OUTPUT_BYTES);
    let ending = match step.exit() {
        _ if step.failed => return Err(output),
        Some(Exit::Code(code)) => Ending::Code(*code),
        Some(Exit::Signal(signal)) => Ending::Signal(signal.clone()),
        Some(Exit::TimedOut) => Ending::TimedOut,
        _ => Ending::Unknown,
    };
    Ok(Ran { ending, output })
}

pub async fn digests(
    root: &std::path::Path,
    glob: String,
) -> Result<Vec<(String, String)>, String> {
    let root = root.to_owned();
    blocking(move || changes::digests(&root, &glob)).await.map_err(|error| format!("{error:#}"))
}

pub fn paths(files: &[FileChange]) -> Vec<String> {
    files.iter().map(|file| file.path.clone()).collect()
}
