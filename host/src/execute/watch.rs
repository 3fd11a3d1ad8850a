//! Tells the tracker whose turn it is to write. The tracker has a thread of its own, so that its
//! look after a command goes on while the model thinks.

use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use tokio::sync::{mpsc, oneshot};

use crate::changes::{Author, Changes, Tracker};

/// The end of a pause that still lasts.
const FAR_OFF: Duration = Duration::from_secs(86_400);

type Job = Box<dyn FnOnce(&mut Option<Turns>) + Send>;

/// The default tracks nothing.
#[derive(Clone, Default)]
pub struct Watch {
    jobs: Option<mpsc::UnboundedSender<Job>>,
    pub is_in_copy: bool,
}

struct Turns {
    tracker: Tracker,
    /// The run's commands and jobs that are going.
    running: usize,
    /// When the last of them ended, and when the look after that did.
    ended: SystemTime,
    looked: SystemTime,
    /// A pause before the running commands that was too short for a look of its own.
    pause: Option<Range<SystemTime>>,
    failure: Option<anyhow::Error>,
}

impl Watch {
    pub fn new(tracker: Tracker) -> Self {
        let is_in_copy = tracker.is_in_copy();
        let (jobs, mut waiting) = mpsc::unbounded_channel::<Job>();
        let (ended, looked) = (SystemTime::UNIX_EPOCH, SystemTime::UNIX_EPOCH);
        let mut turns =
            Some(Turns { tracker, running: 0, ended, looked, pause: None, failure: None });
        tokio::task::spawn_blocking(move || {
            while let Some(job) = waiting.blocking_recv() {
                job(&mut turns);
                if let Some(turns) = turns.as_mut().filter(|_| waiting.is_empty()) {
                    turns.tracker.publish();
                }
            }
        });
        Self { jobs: Some(jobs), is_in_copy }
    }

    /// It is done whether or not the result is waited for.
    fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Option<Turns>) -> Option<T> + Send + 'static,
    ) -> impl Future<Output = Option<T>> {
        let (done, result) = oneshot::channel();
        if let Some(jobs) = &self.jobs {
            let _ = jobs.send(Box::new(move |turns| drop(done.send(job(turns)))));
        }
        async { result.await.ok().flatten() }
    }

    pub async fn before_command(&self) {
        let asked = SystemTime::now();
        self.ask(move |turns| turns.as_mut().map(|turns| turns.begin(asked))).await;
    }

    pub fn after_commands(&self, count: usize) {
        let ended = SystemTime::now();
        if count > 0 {
            drop(self.ask(move |turns| turns.as_mut().map(|turns| turns.end(count, ended))));
        }
    }

    pub async fn before_write(&self, path: PathBuf) {
        self.ask(move |turns| turns.as_mut().map(|turns| turns.see_file(&path, false))).await;
    }

    pub fn after_write(&self, path: PathBuf) {
        drop(self.ask(move |turns| turns.as_mut().map(|turns| turns.see_file(&path, true))));
    }

    pub async fn changes(&self) -> Option<anyhow::Result<Changes>> {
        self.ask(|turns| {
            let Turns { tracker, failure, running, .. } = turns.as_mut()?;
            let author = if *running > 0 { Author::RUN } else { Author::Others };
            let changes = failure.take().map_or_else(|| tracker.changes(author), Err);
            turns.take_if(|_| changes.is_err());
            Some(changes)
        })
        .await
    }

    pub async fn has_origin_moved(&self) -> bool {
        self.ask(|turns| Some(turns.as_ref()?.tracker.has_origin_moved())).await.unwrap_or(true)
    }

    /// Stores what `changes` last found.
    pub async fn finish(&self) -> Option<anyhow::Result<Changes>> {
        self.ask(|turns| Some(turns.take()?.tracker.finish())).await
    }
}

impl Turns {
    fn begin(&mut self, asked: SystemTime) {
        if self.running == 0 && asked < self.looked {
            self.pause = Some(self.ended..SystemTime::now());
        } else if self.running == 0 && !self.tracker.is_in_copy() {
            let seen = self.tracker.observe(Author::Others);
            self.note(seen);
        }
        self.running += 1;
    }

    fn end(&mut self, count: usize, ended: SystemTime) {
        self.running -= count;
        if self.running == 0 {
            let pauses =
                Vec::from_iter(self.pause.take().into_iter().chain([ended..ended + FAR_OFF]));
            let seen = self.tracker.observe(Author::Run(&pauses));
            self.note(seen);
            (self.ended, self.looked) = (ended, SystemTime::now());
        }
    }

    fn see_file(&mut self, path: &std::path::Path, is_written: bool) {
        let author = if is_written || self.running > 0 { Author::RUN } else { Author::Others };
        let seen = self.tracker.observe_file(path, author);
        self.note(seen);
    }

    /// After a look that failed, nothing tells whose a change is.
    fn note(&mut self, seen: anyhow::Result<()>) {
        self.failure = self.failure.take().or(seen.err());
    }
}
