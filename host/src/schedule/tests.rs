//! The life cycle on a paused clock, with a real store and work that only takes time.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::Scheduler;
use crate::config::Config;
use crate::history::{History, LiveRun, Record};
use crate::run::{ErrorCode, Facts, RunSpec, State, Work};

pub const MINUTE: Duration = Duration::from_secs(60);

pub struct Server {
    pub config: Arc<Config>,
    pub history: Arc<History>,
    pub scheduler: Arc<Scheduler>,
}

impl Server {
    pub fn new(home: &tempfile::TempDir) -> Self {
        let env =
            [("DSH_MCP_HOME", home.path().as_os_str()), ("DSH_MCP_MAX_CONCURRENCY", "2".as_ref())];
        let config = Arc::new(Config::load(env.into_iter().collect()).unwrap());
        let history = History::new(config.clone());
        Self { scheduler: Scheduler::new(&config, history.clone()), history, config }
    }

    pub async fn start<F: Future<Output = Facts> + Send>(
        &self,
        origin: &str,
        work: impl FnOnce(Arc<LiveRun>) -> F + Send + 'static,
    ) -> anyhow::Result<Record> {
        let (tool, task, project) = Default::default();
        let spec = RunSpec {
            tool,
            task,
            origin: origin.into(),
            project,
            session: None,
            parent: None,
            work: Work::Undo("r-1".into()),
        };
        self.scheduler.start(spec, |_, live| work(live)).await
    }

    /// A run that writes in `origin` for so long, unless it is stopped.
    pub async fn run(&self, origin: &str, time: Duration) -> Record {
        let work = move |live: Arc<LiveRun>| async move {
            let error = tokio::time::timeout(time, live.stopped()).await.ok();
            Facts { error, ..Facts::default() }
        };
        self.start(origin, work).await.unwrap()
    }
}

async fn states<const N: usize>(server: &Server, runs: [&Record; N]) -> Vec<State> {
    let headers =
        runs.map(async |run| server.history.record(&run.id).header().await.unwrap().state);
    futures::future::join_all(headers).await
}

#[tokio::test(start_paused = true)]
async fn writers_take_turns_across_servers_and_one_that_waits_takes_no_slot() {
    use State::*;
    let home = tempfile::tempdir().unwrap();
    let (one, two) = (Server::new(&home), Server::new(&home));
    let first = one.run("/a", MINUTE / 6).await;
    let nested = two.run("/a/b", MINUTE / 6).await;
    let (other, another) = (two.run("/c", MINUTE / 12).await, two.run("/d", MINUTE / 12).await);
    let all = [&first, &nested, &other, &another];
    assert_eq!(states(&one, all).await, [Running, Queued, Running, Running]);
    sleep(MINUTE / 4).await;
    assert_eq!(states(&one, all).await, [Completed, Running, Completed, Completed]);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_from_elsewhere_a_panic_and_a_shutdown_each_leave_a_stored_end() {
    let home = tempfile::tempdir().unwrap();
    let (owner, other) = (Server::new(&home), Server::new(&home));
    let cancelled = owner.run("/a", MINUTE).await;
    let (running, queued) = (owner.run("/a", MINUTE).await, owner.run("/a", MINUTE).await);
    let broken = owner.start("/b", async |_| panic!("on purpose")).await.unwrap();
    other.history.record(&cancelled.id).cancel().await.unwrap();
    sleep(Duration::from_secs(1)).await;
    owner.scheduler.shutdown().await;
    assert!(owner.start("/c", async |_| Facts::default()).await.is_err());
    for (run, code, has_started) in [
        (cancelled, ErrorCode::Cancelled, true),
        (running, ErrorCode::Interrupted, true),
        (queued, ErrorCode::Interrupted, false),
        (broken, ErrorCode::Interrupted, true),
    ] {
        let stored = other.history.record(&run.id);
        let header = stored.finished().await.unwrap();
        let error = stored.facts(&header).await.unwrap().error.unwrap();
        assert_eq!((error.code, header.started_ms.is_some()), (code, has_started));
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_whose_first_save_failed_is_stored_and_can_be_cancelled_once_the_store_works() {
    let home = tempfile::tempdir().unwrap();
    let (owner, other) = (Server::new(&home), Server::new(&home));
    std::fs::create_dir_all(owner.history.store.path()).unwrap();
    let run = owner.run("/a", MINUTE).await;
    std::fs::remove_dir(owner.history.store.path()).unwrap();
    sleep(Duration::from_secs(1)).await;
    assert_eq!(states(&other, [&run]).await, [State::Running]);
    other.history.record(&run.id).cancel().await.unwrap();
    sleep(Duration::from_secs(1)).await;
    assert_eq!(states(&other, [&run]).await, [State::Cancelled]);
}
