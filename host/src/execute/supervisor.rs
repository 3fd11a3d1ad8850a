//! The host inside the agent's loop: it answers what the companion asks.

use std::path::Path;

use serde_json::json;

use super::calls::Calls;
use super::meter::Meter;
use super::repeats::Repeats;
use crate::config::blocking;
use crate::dsh::{self, Ask, Event, Failure, Listener};
use crate::run::RunError;

/// Of one turn.
pub struct Supervisor<'a> {
    calls: Calls<'a>,
    meter: &'a Meter,
    /// Why the latest model request failed.
    failure: Option<Failure>,
    has_requested: bool,
}

impl<'a> Supervisor<'a> {
    pub fn begin_turn(calls: Calls<'a>, meter: &'a Meter) -> Self {
        calls.account.turn += 1;
        calls.live.edit(|header| _ = header.tokens.get_or_insert_default());
        calls.live.set_activity("thinking");
        Self { calls, meter, failure: None, has_requested: false }
    }

    /// What DSH's own word on the turn comes to. ACP gives every failure as prose.
    pub fn judge(&mut self, ended: Result<(), Failure>) -> Result<(), Failure> {
        match ended {
            Err(failure) if failure.code == dsh::Code::ModelError => {
                Err(self.failure.take().unwrap_or(failure))
            }
            Ok(()) if !self.has_requested => Err(Failure::unsupported("it asked its model unseen")),
            Ok(()) => self.calls.no_sandbox.take().map_or(Ok(()), Err),
            ended => ended,
        }
    }

    /// An error ends the run, and what was asked is refused.
    pub async fn answer(&mut self, Ask { event, responder }: Ask) -> Result<(), RunError> {
        let unreadable =
            |why| Failure::unsupported(&format!("it reports in another shape ({why})"));
        match event.map_err(unreadable)? {
            Event::Step => {
                let mut messages = self.calls.live.inbox.take();
                if !messages.is_empty() {
                    self.calls.repeats = Repeats::default();
                }
                messages.extend(self.calls.repeats.take_warning().map(str::to_owned));
                responder.answer(json!({"messages": messages}));
            }
            Event::Request { unseen } => {
                self.may_go_on().await?;
                self.has_requested = true;
                self.calls.repeats.allow_request()?;
                self.meter.allow_request()?;
                let files = self.calls.guard.files.clone();
                let masked = blocking(move || {
                    Vec::from_iter(unseen.into_iter().map(|part| files.veil.mask_part(part)))
                });
                responder.answer(json!({"masked": masked.await}));
            }
            Event::Call(call) => {
                self.may_go_on().await?;
                self.calls.permit(&call, responder).await?;
            }
            Event::Path { call, path, named } => {
                self.calls.open_path(&call.unwrap_or_default(), [path, named], responder).await
            }
            Event::Write { call, path, text } => {
                self.calls.write(&call.unwrap_or_default(), path, text, responder).await
            }
            Event::Edit(edit) => match blocking(move || dsh::edited(&edit)).await {
                Ok(text) => responder.answer(json!({"text": text})),
                Err(error) => responder.refuse(&format!("{error:#}")),
            },
            report => self.note(Ask { event: Ok(report), responder }).await,
        }
        Ok(())
    }

    /// Takes in what has already happened, and refuses all else.
    async fn note(&mut self, Ask { event, responder }: Ask) {
        match event {
            Ok(Event::Used(used)) => {
                self.failure = Failure::of_request(&used);
                self.meter.count(&used);
                responder.allow();
            }
            Ok(Event::Result(result)) => responder.answer(self.calls.finish(result).await),
            Ok(Event::Exited { call }) => self.calls.account.exited(&call),
            Ok(Event::Skipped { call, failure }) => self.calls.skip(&call, failure.message),
            _ => {}
        }
    }

    async fn may_go_on(&self) -> Result<(), RunError> {
        let Calls { live, stop, job, .. } = self.calls;
        live.saving.catch_up().await;
        stop.reason().map_or(Ok(()), Err)?;
        check_present(&job.workdir).await
    }
}

impl Listener for Supervisor<'_> {
    async fn hear(&mut self, ask: Ask) {
        self.note(ask).await;
    }
}

pub async fn check_present(workdir: &Path) -> Result<(), RunError> {
    let workdir = workdir.to_owned();
    blocking(
        move || if workdir.is_dir() { Ok(()) } else { Err(RunError::workspace_gone(&workdir)) },
    )
    .await
}
