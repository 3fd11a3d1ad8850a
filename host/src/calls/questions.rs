//! What waits for a person's approval. Each question is answered once, and expires.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, bail};
use futures::future::BoxFuture;
use tokio::time::Instant;

use super::caller::Caller;
use crate::config::random_id;
use crate::report::Response;
use crate::text::one_line;

pub const CONFIRMATION_LIMIT: Duration = Duration::from_secs(600);
pub const MAX_OPEN: usize = 256;

pub enum Reply {
    Done(Response),
    /// The call goes on with `Desk::answer`. Only for a caller that `can_ask`.
    Ask(Question),
}

#[derive(Debug, Clone)]
pub struct Question {
    pub id: String,
    pub message: String,
    /// No answer in this time is a refusal.
    pub limit: Duration,
}

/// The rest of a call, given the answer and whoever brought it. It holds the request itself, so
/// what runs is exactly what was shown.
pub type Rest = Box<dyn FnOnce(bool, Caller) -> BoxFuture<'static, Reply> + Send>;

#[derive(Default)]
pub struct Questions(HashMap<String, (Instant, Rest)>);

impl Questions {
    pub fn add(&mut self, rest: Rest) -> anyhow::Result<String> {
        self.expire();
        if self.0.len() >= MAX_OPEN {
            bail!(
                "{MAX_OPEN} requests already wait for confirmation: answer them, or let them \
                 expire"
            );
        }
        let id = random_id("q");
        self.0.insert(id.clone(), (Instant::now(), rest));
        Ok(id)
    }

    pub fn take(&mut self, id: &str) -> anyhow::Result<Rest> {
        self.expire();
        self.0.remove(id).map(|(_, rest)| rest).with_context(|| {
            format!(
                "unknown requestId `{}`: it was already answered, or expired after 10 minutes. \
                 Call the tool again.",
                one_line(id, 40)
            )
        })
    }

    /// An escalation's run refuses by itself sooner; its caller may still come back for the result.
    fn expire(&mut self) {
        self.0.retain(|_, (asked, _)| asked.elapsed() < CONFIRMATION_LIMIT);
    }
}
