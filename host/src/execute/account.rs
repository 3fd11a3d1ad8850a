//! The steps of a run as they begin and end, and who must know of each.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use tokio::task::JoinHandle;

use super::watch::Watch;
use crate::dsh::{Exit, Step};
use crate::history::LiveRun;

pub struct Account {
    live: Arc<LiveRun>,
    /// Otherwise the sandbox rules out that a change is the run's.
    writes: bool,
    pub watch: Watch,
    pub turn: u32,
    pub steps: Vec<Step>,
    /// Counts the beginnings and ends of calls.
    events: u32,
    open: HashMap<String, usize>,
    /// The calls, ended or not, whose processes may be writing.
    running: HashSet<String>,
    writing: HashMap<String, PathBuf>,
}

impl Account {
    pub fn new(live: Arc<LiveRun>, writes: bool, watch: Watch) -> Self {
        let (steps, open, running, writing) = Default::default();
        Self { live, writes, watch, turn: 0, steps, events: 0, open, running, writing }
    }

    /// `step` is given the turn and its position.
    pub fn begin(&mut self, call: &str, step: impl FnOnce(u32, u32) -> Step) -> usize {
        self.events += 1;
        let index = self.steps.len();
        self.steps.push(step(self.turn, self.events));
        self.open.insert(call.into(), index);
        self.show(index);
        index
    }

    /// Before a call that has begun is let run.
    pub async fn clear(&mut self, call: &str) {
        // In a copy no author need be told, and a plugin's commands are followed by a look anyway.
        let is_in_copy = self.watch.is_in_copy;
        let needs_looks =
            |step: &mut Step| step.writes_anywhere() && !(is_in_copy && step.plugin.is_some());
        if self.writes && self.step(call).is_some_and(needs_looks) {
            self.running.insert(call.into());
            self.watch.before_command().await;
        }
    }

    pub async fn before_write(&mut self, call: &str, path: PathBuf) {
        self.writing.insert(call.into(), path.clone());
        self.watch.before_write(path).await;
    }

    /// Changes are the run's until `ended`.
    pub async fn while_running(
        &self,
        ended: impl Future<Output = ()> + Send + 'static,
    ) -> JoinHandle<()> {
        let watch = if self.writes { self.watch.clone() } else { Watch::default() };
        watch.before_command().await;
        tokio::spawn(async move {
            ended.await;
            watch.after_commands(1);
        })
    }

    pub fn is_quiet(&self) -> bool {
        self.running.is_empty()
    }

    /// Of a call that is going.
    pub fn step(&mut self, call: &str) -> Option<&mut Step> {
        self.steps.get_mut(*self.open.get(call)?)
    }

    pub fn end(&mut self, call: &str, end: impl FnOnce(&mut Step, u32)) -> Option<&Step> {
        let index = self.open.remove(call)?;
        self.events += 1;
        end(&mut self.steps[index], self.events);
        if let Some(path) = self.writing.remove(call).filter(|_| !self.steps[index].failed) {
            self.watch.after_write(path);
        }
        if self.steps[index].exit() != Some(&Exit::Background) {
            self.exited(call);
        }
        self.show(index);
        Some(&self.steps[index])
    }

    pub fn exited(&mut self, call: &str) {
        self.watch.after_commands(self.running.remove(call).into());
    }

    /// Once the session is closed, which ends all that it had going.
    pub fn settle(&mut self) {
        self.open.clear();
        self.writing.drain().for_each(|(_, path)| self.watch.after_write(path));
        self.watch.after_commands(std::mem::take(&mut self.running).len());
    }

    fn show(&self, index: usize) {
        self.live.put_step(index, &self.steps[index]);
        let latest = self.open.values().max().map(|&index| self.steps[index].activity());
        self.live.set_activity(latest.as_deref().unwrap_or("thinking"));
    }
}
