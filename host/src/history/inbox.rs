use std::sync::Mutex;

use crate::config::lock;

/// Messages for a live run's agent. Once closed it takes none, so that none is lost as the run ends.
#[derive(Default)]
pub struct Inbox(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    messages: Vec<String>,
    is_closed: bool,
    /// The store's number of the last that came through it, and which it may still hold.
    last_number: i64,
}

impl Inbox {
    /// False if it is closed.
    pub fn put(&self, message: &str, number: Option<i64>) -> bool {
        let mut inbox = lock(&self.0);
        let is_known = number.is_some_and(|number| number <= inbox.last_number);
        if !is_known && !inbox.is_closed {
            inbox.messages.push(message.into());
            inbox.last_number = number.unwrap_or(inbox.last_number);
        }
        is_known || !inbox.is_closed
    }

    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.0).messages)
    }

    /// False, and it stays open, if it holds any.
    pub fn close_if_empty(&self) -> bool {
        let mut inbox = lock(&self.0);
        inbox.is_closed = inbox.messages.is_empty();
        inbox.is_closed
    }

    /// Returns the number of those that were never taken.
    pub fn close(&self) -> usize {
        let mut inbox = lock(&self.0);
        inbox.is_closed = true;
        inbox.messages.len()
    }
}
