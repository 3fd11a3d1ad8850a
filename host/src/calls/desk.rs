//! Where calls wait: for a run, or for a person.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::time::{Instant, sleep, sleep_until};

use super::caller::Caller;
use super::questions::{CONFIRMATION_LIMIT, Question, Questions, Reply, Rest};
use super::viewer::{View, Viewer};
use crate::config::{Config, lock};
use crate::history::{BRIEFLY, ESCALATION_LIMIT, Escalation, POLL, Record};
use crate::report::{Content, Format, Response};
use crate::run::RunError;
use crate::schedule::Scheduler;
use crate::text::printable;

const TIME_TO_ANSWER: Duration = Duration::from_secs(30);

pub struct Wait {
    pub record: Record,
    /// None waits to the end.
    pub until: Option<Instant>,
    /// This call started the run.
    pub owns_run: bool,
    pub view: View,
}

pub struct Desk {
    config: Arc<Config>,
    scheduler: Arc<Scheduler>,
    questions: Mutex<Questions>,
    viewer: Viewer,
}

impl Desk {
    pub fn new(config: Arc<Config>, scheduler: Arc<Scheduler>) -> Arc<Self> {
        Arc::new(Self { config, scheduler, questions: Mutex::default(), viewer: Viewer::default() })
    }

    /// The one place where an error becomes a response.
    pub fn settle(&self, reply: anyhow::Result<Reply>, format: Format) -> Reply {
        reply.unwrap_or_else(|error| {
            let RunError { code, message } = error.into();
            let content = Content::Refused(code.because(self.config.secrets.mask(&message)));
            Reply::Done(Response { content, format })
        })
    }

    fn ask(&self, message: &str, limit: Duration, rest: Rest) -> anyhow::Result<Question> {
        let id = lock(&self.questions).add(rest)?;
        Ok(Question { id, message: printable(&self.config.secrets.mask(message)), limit })
    }

    /// Puts the question to the person if the client can, and otherwise leaves it to `dsh_confirm`.
    pub fn confirm<F: Future<Output = anyhow::Result<Reply>> + Send>(
        self: &Arc<Self>,
        message: &str,
        caller: &Caller,
        format: Format,
        act: impl FnOnce(Caller) -> F + Send + 'static,
    ) -> anyhow::Result<Reply> {
        let desk = self.clone();
        let rest = move |approved: bool, caller| {
            async move {
                if !approved {
                    return Reply::Done(Response { content: Content::Declined, format });
                }
                desk.settle(act(caller).await, format)
            }
            .boxed()
        };
        let question = self.ask(message, CONFIRMATION_LIMIT, Box::new(rest))?;
        if caller.can_ask {
            return Ok(Reply::Ask(question));
        }
        // The rest is the caller's own text, which may hold a secret that is new to us.
        let heading = question.message.lines().next().unwrap_or_default();
        tracing::warn!("request {} awaits confirmation: {heading}", question.id);
        let content = Content::Awaiting { id: question.id, question: question.message };
        Ok(Reply::Done(Response { content, format }))
    }

    /// Takes up the call that asked.
    pub async fn answer(&self, id: &str, approved: bool, caller: &Caller) -> Reply {
        let rest = lock(&self.questions).take(id);
        match rest {
            Ok(rest) => rest(approved, caller.clone()).await,
            Err(error) => self.settle(Err(error), Format::Text),
        }
    }

    pub async fn wait(self: &Arc<Self>, wait: Wait, caller: &Caller) -> anyhow::Result<Reply> {
        if let Some(escalation) = follow(&wait, caller).await? {
            let (desk, Escalation { question, answer }) = (self.clone(), escalation);
            let rest = move |approved, caller| {
                let _ = answer.send(approved);
                desk.wait_again(wait, caller)
            };
            let limit = ESCALATION_LIMIT.min(caller.time_left());
            return self.ask(&question, limit, Box::new(rest)).map(Reply::Ask);
        }
        let (content, has_ended) = self.viewer.show(&wait.record, wait.view).await?;
        // A client that cancelled or left reads no reply, so the hook still has this run to announce.
        let has_left = caller.cancelled.is_cancelled() || caller.dropped.is_cancelled();
        let response = Response { content, format: wait.view.format };
        if has_ended && !has_left && !self.scheduler.is_closing() {
            wait.record.mark_collected(response.print().text.chars().count()).await;
        }
        Ok(Reply::Done(response))
    }

    fn wait_again(self: Arc<Self>, wait: Wait, caller: Caller) -> BoxFuture<'static, Reply> {
        let format = wait.view.format;
        async move { self.settle(self.wait(wait, &caller).await, format) }.boxed()
    }
}

/// Until the run ends, the time is up, or the run has a question for this caller's person.
async fn follow(wait: &Wait, caller: &Caller) -> anyhow::Result<Option<Escalation>> {
    let live = wait.record.live.as_ref();
    let mut changes = live.map(|live| live.watch());
    let mut is_stopping = false;
    loop {
        let header = wait.record.header().await?;
        if live.map_or(header.state.is_final(), |live| live.is_done()) {
            return Ok(None);
        }
        if let Some(live) = live
            .filter(|live| caller.can_ask && live.stop_reason().is_none() && live.is_escalating())
        {
            // Otherwise the call that collects the run asks, with all of its time.
            return Ok((caller.time_left() >= TIME_TO_ANSWER)
                .then(|| live.take_escalation())
                .flatten());
        }
        let activity = header.activity;
        caller.progress.send_if_modified(|shown| {
            !activity.is_empty() && std::mem::replace(shown, activity.clone()) != activity
        });
        let changed = async {
            match &mut changes {
                Some(changes) => drop(changes.changed().await),
                None => sleep(POLL).await,
            }
        };
        // A run that has ended is only being stored.
        let grace = if header.state.is_final() { BRIEFLY } else { Duration::ZERO };
        let until = wait.until.map(|until| until + grace);
        if until.is_some_and(|until| until <= Instant::now()) {
            return Ok(None);
        }
        tokio::select! {
            () = changed => {}
            () = sleep_until(until.unwrap_or_else(Instant::now)), if until.is_some() => {}
            () = caller.cancelled.cancelled(), if !is_stopping => match live {
                Some(live) if wait.owns_run && caller.cancels_run => {
                    live.stop(RunError::cancelled());
                    is_stopping = true;
                }
                _ => return Ok(None),
            },
        }
    }
}
