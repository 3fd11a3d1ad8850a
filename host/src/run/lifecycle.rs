//! A run's life: queued, running, ended, stored.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::bail;
use futures::FutureExt;

use super::delegation;
use super::facts::{ChangedFiles, Facts, RunError};
use super::live::Live;
use super::plan::{Job, Work};
use super::queue::{Place, Ticket};
use super::record::Record;
use super::{Service, blocking};
use crate::config::{lock, random_id};
use crate::dsh::Code;
use crate::store::{Header, Part, State, now_ms};

/// How soon other processes see a run's progress, and it sees their request to cancel.
pub const STORE_POLL: Duration = Duration::from_millis(100);
/// Finished runs that could not be stored stay readable in memory, up to this many.
const MAX_UNSTORED: usize = 32;
const LONGEST_SAVE_PAUSE: Duration = Duration::from_secs(30);

impl Service {
    /// Queues the job. It goes on whatever becomes of the caller.
    pub(super) async fn start_run(
        self: &Arc<Self>,
        job: Job,
        can_ask: bool,
    ) -> anyhow::Result<Record> {
        let session = job.delegation().and_then(|delegation| delegation.resume.clone());
        let elsewhere = match session.clone() {
            Some(session) => {
                self.in_store(move |store| store.unfinished_in(&session)).await.ok().flatten()
            }
            None => None,
        };
        let now = now_ms();
        let header = Header {
            id: random_id("r"),
            tool: job.tool.clone(),
            title: job.task.clone(),
            cwd: job.cwd.to_string_lossy().into(),
            project: job.project.to_string_lossy().into(),
            state: State::Queued,
            activity: String::new(),
            created_ms: now,
            started_ms: None,
            updated_ms: now,
            session,
            tokens: None,
        };
        let (live, ticket) = self.enter(header, &job, elsewhere)?;
        let record = self.record(&live.id);
        let (stored, is_stored) = tokio::sync::oneshot::channel();
        let service = self.clone();
        self.runs.spawn(async move {
            // An id is handed out only once other processes can find it.
            let _ = service.save(&live).await;
            let _ = stored.send(());
            let work = AssertUnwindSafe(service.work(&live, ticket, job, can_ask)).catch_unwind();
            let facts = tokio::select! {
                facts = work => facts.unwrap_or_else(|_| Facts {
                    error: Some(RunError::new("INTERRUPTED", "a bug in dsh-mcp stopped it: please report the server's stderr.")),
                    ..Facts::default()
                }),
                never = service.keep_stored(&live), if live.was_ever_saved() => match never {},
            };
            service.end(&live, facts).await;
        });
        let _ = is_stored.await;
        Ok(record)
    }

    fn enter(
        &self,
        header: Header,
        job: &Job,
        elsewhere: Option<Header>,
    ) -> anyhow::Result<(Arc<Live>, Ticket)> {
        let mut runs = lock(&self.live);
        if self.runs.is_closed() {
            bail!("the server is shutting down: call again when it is back");
        }
        let own = runs.iter().map(|live| live.header());
        // The store can lag behind a run of our own.
        let elsewhere = elsewhere.filter(|run| runs.iter().all(|live| live.id != run.id));
        let mut rivals = own.chain(elsewhere).filter(|run| !run.state.is_final());
        if let Some(rival) =
            rivals.find(|run| run.session.is_some() && run.session == header.session)
        {
            bail!(
                "run {} is still going in this conversation: wait for it with dsh_result",
                rival.id
            );
        }
        let ticket = self.queue.join(job.writes().then_some(&job.cwd))?;
        let live = Arc::new(Live::new(self.config.clone(), header));
        if let Some(delegation) = job.delegation() {
            live.put_plan(&delegation.plan);
        }
        live.spare(&job.cwd.to_string_lossy());
        show_place(&live, ticket.place());
        runs.push(live.clone());
        Ok((live, ticket))
    }

    async fn work(
        self: &Arc<Self>,
        live: &Arc<Live>,
        ticket: Ticket,
        job: Job,
        can_ask: bool,
    ) -> Facts {
        let obstacle = tokio::select! {
            biased;
            reason = live.stopped() => Some(reason),
            // The run that it waited for could write there.
            () = ticket.wait(|place| show_place(live, place)) => {
                let checked = self.earlier_workspace(&live.header().cwd, job.writes());
                checked.err().map(|error| Code::SpawnFailed.because(format!("{error:#}")).into())
            }
        };
        if obstacle.is_some() {
            let changed_files = if job.writes() {
                ChangedFiles::Listed(Vec::new())
            } else {
                ChangedFiles::ReadOnly
            };
            return Facts { error: obstacle, changed_files, ..Facts::default() };
        }
        match job.work {
            Work::Delegate(job) => delegation::run(self, live, *job, can_ask).await,
            Work::Undo(undone) => self.undo(live, undone).await,
        }
    }

    async fn undo(&self, live: &Live, undone: String) -> Facts {
        let answer =
            format!("Restored the files that {undone} changed. dsh_undo of this run redoes them.");
        let (tracker, id) = (self.tracker.clone(), live.id.clone());
        let mut facts = Facts::default();
        match blocking(move || tracker.undo(&undone, &id)).await {
            Ok(changes) => {
                live.put_text(Part::Answer, &answer);
                live.spare_changed(&changes.files);
                facts.changed_files = ChangedFiles::Listed(changes.files);
                (facts.alarms, facts.warnings) = (changes.alarms, changes.warnings);
            }
            Err(error) => facts.fail(RunError::new("UNDO_FAILED", format!("{error:#}"))),
        }
        facts
    }

    pub(super) async fn save(&self, live: &Arc<Live>) -> anyhow::Result<()> {
        let live = live.clone();
        self.in_store(move |store| live.save(store)).await
    }

    async fn keep_stored(&self, live: &Arc<Live>) -> std::convert::Infallible {
        loop {
            tokio::time::sleep(STORE_POLL).await;
            let run = live.clone();
            let polled =
                self.in_store(move |store| run.save(store).and(store.is_cancel_requested(&run.id)));
            if polled.await.unwrap_or(false) {
                live.stop(RunError::cancelled());
            }
        }
    }

    async fn end(self: &Arc<Self>, live: &Arc<Live>, mut facts: Facts) {
        live.put_json(Part::Facts, &facts);
        live.edit(|header| {
            header.state = facts.error.as_ref().map_or(State::Completed, RunError::state);
            header.activity.clear();
        });
        let saved = self.save(live).await;
        if let Err(error) = &saved {
            facts.warnings.insert(
                0,
                format!("this run is not stored, so only this server knows it: {error}"),
            );
            live.put_json(Part::Facts, &facts);
        }
        live.set_done();
        self.forget_finished();
        if saved.is_err() {
            tokio::spawn(self.clone().save_later(Arc::downgrade(live)));
        }
        self.expire_old_runs().await;
    }

    fn forget_finished(&self) {
        let mut runs = lock(&self.live);
        runs.retain(|run| !(run.is_done() && run.is_saved()));
        if runs.iter().filter(|run| run.is_done()).count() > MAX_UNSTORED
            && let Some(oldest) = runs.iter().position(|run| run.is_done())
        {
            runs.remove(oldest);
        }
    }

    /// Until then other processes see it as running, or not at all.
    async fn save_later(self: Arc<Self>, live: Weak<Live>) {
        let mut pause = STORE_POLL;
        loop {
            tokio::time::sleep(pause).await;
            let Some(live) = live.upgrade().filter(|_| !self.runs.is_closed()) else { return };
            if self.save(&live).await.is_ok() {
                return self.forget_finished();
            }
            pause = (pause * 2).min(LONGEST_SAVE_PAUSE);
        }
    }

    /// A last try for the finished runs that the store could not take.
    pub(super) async fn save_backlog(&self) {
        let backlog: Vec<_> = lock(&self.live)
            .iter()
            .filter(|run| run.is_done() && !run.is_saved())
            .cloned()
            .collect();
        for run in backlog {
            if self.save(&run).await.is_err() {
                break;
            }
        }
    }
}

fn show_place(live: &Live, place: Place) {
    if live.header().state != State::Queued {
        return;
    }
    live.set_activity(&place.activity());
    if place == Place::Running {
        live.edit(|header| (header.state, header.started_ms) = (State::Running, Some(now_ms())));
    }
}
