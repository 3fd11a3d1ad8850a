//! Accepting connections, and only so many: the runs need descriptors too.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::config::lock;

/// Connections that have shown the token. Half as many may be strangers, which have not.
pub const MOST_TRUSTED: usize = 256;
/// How long a stranger keeps its place when others wait for one, and when none does.
const STRANGER_GRACE: Duration = Duration::from_millis(100);
const STRANGER_LIMIT: Duration = Duration::from_secs(10);
/// Between two requests.
const IDLE_LIMIT: Duration = Duration::from_secs(120);

/// Each request has its connection as an extension.
pub struct Connection {
    accepted: Instant,
    places: Arc<Semaphore>,
    place: OnceLock<OwnedSemaphorePermit>,
    close: CancellationToken,
    /// Keeps the session of its latest request from being taken for abandoned.
    session: Mutex<Arc<()>>,
}

impl Connection {
    /// For one that has shown the token. False if there is no room for it.
    pub fn trust(&self) -> bool {
        let enter = || self.places.clone().try_acquire_owned().map(|place| self.place.set(place));
        !self.is_stranger() || enter().is_ok()
    }

    pub fn attend(&self, session: Arc<()>) {
        *lock(&self.session) = session;
    }

    fn is_stranger(&self) -> bool {
        self.place.get().is_none()
    }

    fn close_if_stranger(&self) {
        if self.is_stranger() {
            self.close.cancel();
        }
    }
}

/// Until `closing`, and then until the requests under way are answered.
pub async fn serve(listener: TcpListener, routes: Router, closing: CancellationToken) {
    let (most_trusted, tasks) = (most_trusted(), TaskTracker::new());
    let (places, mut strangers) = (Arc::new(Semaphore::new(most_trusted)), VecDeque::new());
    let accept = async {
        loop {
            make_room(&mut strangers, most_trusted / 2).await;
            let Ok((stream, _)) = listener.accept().await else {
                sleep(STRANGER_GRACE).await;
                continue;
            };
            let connection = Arc::new(Connection {
                accepted: Instant::now(),
                places: places.clone(),
                place: OnceLock::new(),
                close: CancellationToken::new(),
                session: Mutex::default(),
            });
            strangers.push_back(Arc::downgrade(&connection));
            tasks.spawn(converse(stream, connection, routes.clone(), closing.clone()));
        }
    };
    closing.run_until_cancelled(accept).await;
    tasks.close();
    tasks.wait().await;
}

fn most_trusted() -> usize {
    #[cfg(unix)]
    if let Some(descriptors) = rustix::process::getrlimit(rustix::process::Resource::Nofile).current
    {
        return (descriptors as usize / 4).clamp(2, MOST_TRUSTED);
    }
    MOST_TRUSTED
}

/// The oldest stranger goes, so that idle ones cannot lock a real client out.
async fn make_room(strangers: &mut VecDeque<Weak<Connection>>, most: usize) {
    strangers.retain(|stranger| stranger.upgrade().is_some_and(|it| it.is_stranger()));
    if strangers.len() >= most
        && let Some(oldest) = strangers.pop_front().and_then(|oldest| oldest.upgrade())
    {
        sleep_until(oldest.accepted + STRANGER_GRACE).await;
        oldest.close_if_stranger();
    }
}

async fn converse(
    stream: TcpStream,
    connection: Arc<Connection>,
    routes: Router,
    closing: CancellationToken,
) {
    // A reply is several small writes, and each would wait 40 ms for an acknowledgement.
    let _ = stream.set_nodelay(true);
    let service = TowerToHyperService::new(routes.layer(Extension(connection.clone())));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE_LIMIT);
    let mut serving = std::pin::pin!(http.serve_connection(TokioIo::new(stream), service));
    let expire = async {
        sleep(STRANGER_LIMIT).await;
        connection.close_if_stranger();
        std::future::pending().await
    };
    tokio::select! {
        _ = &mut serving => {}
        () = connection.close.cancelled() => {}
        () = expire => {}
        () = closing.cancelled() => {
            serving.as_mut().graceful_shutdown();
            let _ = serving.await;
        }
    }
}
