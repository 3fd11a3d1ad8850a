//! First in, first out, under `max_concurrency`. Runs that write to the same or nested workspaces
//! take turns, and one that must wait for its turn holds up no other.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::bail;
use tokio::sync::watch;

use crate::config::{blocking, lock};
use crate::history::{Claim, Store};

const MAX_WAITING: usize = 256;
/// Another process cannot tell us when it has finished.
const CLAIM_RETRY: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Place {
    Running,
    Waiting { position: usize, reason: Reason },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reason {
    NoSlot,
    Workspace,
    WorkspaceElsewhere,
}

impl Place {
    pub fn activity(self) -> String {
        let Self::Waiting { position, reason } = self else { return "starting".into() };
        let reason = match reason {
            Reason::NoSlot => "a free slot",
            Reason::Workspace => "another run that writes in this workspace",
            Reason::WorkspaceElsewhere => "another server's run that writes in this workspace",
        };
        format!("position {position} in the queue, waiting for {reason}")
    }
}

struct Entry {
    writes: Option<PathBuf>,
    place: watch::Sender<Place>,
    /// Another server has its workspace, so it takes no slot for now.
    is_deferred: bool,
}

pub struct Queue {
    slots: usize,
    store: Arc<Store>,
    entries: Mutex<Vec<Entry>>,
}

/// A place in the queue, then a slot, until dropped.
pub struct Ticket {
    queue: Arc<Queue>,
    place: watch::Sender<Place>,
    writes: Option<PathBuf>,
    /// Held while it runs; a place in line while it waits for another server.
    claim: Option<Claim>,
}

impl Queue {
    pub fn new(slots: usize, store: Arc<Store>) -> Arc<Self> {
        Arc::new(Self { slots, store, entries: Mutex::default() })
    }

    /// The numbers of running and of waiting runs.
    pub fn load(&self) -> (usize, usize) {
        let entries = lock(&self.entries);
        let running = entries.iter().filter(|entry| entry.is_running()).count();
        (running, entries.len() - running)
    }

    pub fn join(self: &Arc<Self>, writes: Option<&Path>) -> anyhow::Result<Ticket> {
        let place = watch::Sender::new(Place::Waiting { position: 0, reason: Reason::NoSlot });
        let mut entries = lock(&self.entries);
        let writes = writes.map(PathBuf::from);
        entries.push(Entry { writes: writes.clone(), place: place.clone(), is_deferred: false });
        if self.schedule(&mut entries) > MAX_WAITING {
            entries.pop();
            bail!(
                "the queue is full ({MAX_WAITING} runs wait): let some finish, or dsh_cancel some"
            );
        }
        Ok(Ticket { queue: self.clone(), place, writes, claim: None })
    }

    /// Starts what can start, and returns how many still wait.
    fn schedule(&self, entries: &mut [Entry]) -> usize {
        let running = || entries.iter().filter(|entry| entry.is_running());
        let mut free = self.slots.saturating_sub(running().count());
        // Waiting writers count too, or a stream of nested runs could starve one.
        let mut taken: Vec<PathBuf> = running().filter_map(|entry| entry.writes.clone()).collect();
        let mut position = 0;
        for entry in entries.iter_mut().filter(|entry| !entry.is_running()) {
            let overlaps = |dir: &PathBuf| {
                taken.iter().any(|other| other.starts_with(dir) || dir.starts_with(other))
            };
            let obstacle = match &entry.writes {
                Some(dir) if overlaps(dir) => Some(Reason::Workspace),
                _ if entry.is_deferred => Some(Reason::WorkspaceElsewhere),
                _ if free == 0 => Some(Reason::NoSlot),
                _ => None,
            };
            taken.extend(entry.writes.clone());
            let place = match obstacle {
                Some(reason) => {
                    position += 1;
                    Place::Waiting { position, reason }
                }
                None => {
                    free -= 1;
                    Place::Running
                }
            };
            entry.place.send_if_modified(|known| std::mem::replace(known, place) != place);
        }
        position
    }
}

impl Entry {
    fn is_running(&self) -> bool {
        *self.place.borrow() == Place::Running
    }
}

impl Ticket {
    #[cfg(test)]
    fn place(&self) -> Place {
        *self.place.borrow()
    }

    /// Tells each new place, and returns when the run may go.
    pub async fn wait(&mut self, tell: impl Fn(Place)) {
        let mut places = self.place.subscribe();
        loop {
            let place = *places.borrow_and_update();
            match place {
                Place::Running if self.claim().await => return tell(place),
                Place::Running => self.defer(true),
                Place::Waiting { reason: Reason::WorkspaceElsewhere, .. } => {
                    tell(place);
                    // Two servers that back off at the same moment must not do so for ever.
                    let jitter = Duration::from_millis(getrandom::u64().unwrap_or_default() % 20);
                    tokio::time::sleep(CLAIM_RETRY + jitter).await;
                    self.defer(false);
                }
                Place::Waiting { .. } => {
                    tell(place);
                    // It would hold up other servers while it waits for this one.
                    self.release().await;
                    let _ = places.changed().await;
                }
            }
        }
    }

    /// Whether no other server is writing in its workspace.
    async fn claim(&mut self) -> bool {
        let Some(dir) = self.writes.clone() else { return true };
        let (store, mut waiting) = (self.queue.store.clone(), self.claim.take());
        let is_free;
        (is_free, self.claim) = blocking(move || match store.claim(&dir, &mut waiting) {
            Ok(None) => (false, waiting),
            // An unusable data folder must not stop all work; the report will name it.
            claim => (true, claim.unwrap_or_default()),
        })
        .await;
        is_free
    }

    fn defer(&self, is_deferred: bool) {
        let mut entries = lock(&self.queue.entries);
        if let Some(entry) = entries.iter_mut().find(|entry| entry.place.same_channel(&self.place))
        {
            entry.is_deferred = is_deferred;
            entry.place.send_replace(Place::Waiting { position: 0, reason: Reason::NoSlot });
        }
        self.queue.schedule(&mut entries);
    }

    /// Lets other servers have the workspace.
    pub async fn release(&mut self) {
        if let Some(claim) = self.claim.take() {
            blocking(move || drop(claim)).await;
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut entries = lock(&self.queue.entries);
        entries.retain(|entry| !entry.place.same_channel(&self.place));
        self.queue.schedule(&mut entries);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queue(slots: usize) -> (tempfile::TempDir, Arc<Queue>) {
        let dir = tempfile::tempdir().unwrap();
        let queue = Queue::new(slots, Arc::new(Store::new(dir.path())));
        (dir, queue)
    }

    #[test]
    fn a_writer_that_waits_holds_up_no_other() {
        let (_dir, queue) = queue(3);
        let join = |dir: Option<&str>| queue.join(dir.map(Path::new)).unwrap();
        let [first, nested, other, reader, last] =
            [Some("/a"), Some("/a/b"), Some("/c"), None, None].map(join);
        assert_eq!(nested.place(), Place::Waiting { position: 1, reason: Reason::Workspace });
        assert_eq!([other.place(), reader.place()], [Place::Running; 2]);
        assert_eq!(last.place(), Place::Waiting { position: 2, reason: Reason::NoSlot });
        drop(first);
        assert_eq!(nested.place(), Place::Running);
        assert_eq!(last.place(), Place::Waiting { position: 1, reason: Reason::NoSlot });
    }

    #[test]
    fn a_full_queue_refuses() {
        let (_dir, queue) = queue(1);
        let _tickets: Vec<_> = (0..=MAX_WAITING).map(|_| queue.join(None).unwrap()).collect();
        assert!(queue.join(None).err().unwrap().to_string().contains("256"));
        assert_eq!(queue.load(), (1, MAX_WAITING));
    }
}
