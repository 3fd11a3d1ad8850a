//! Ending the sessions that clients have left without a word. Each holds about 100 KB.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method};
use axum::middleware::Next;
use axum::response::Response;
use rmcp::transport::streamable_http_server::SessionManager;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use tokio::time::Instant;

use super::connections::{Connection, MOST_TRUSTED};
use crate::config::lock;

/// As many as connections, so that one more always finds one that no connection attends.
const MOST_SESSIONS: usize = MOST_TRUSTED;
/// A session holds its client's shell, and people pause for longer than rmcp's five minutes.
const IDLE_LIMIT: Duration = Duration::from_secs(8 * 3600);
/// For one that got no further than its handshake.
const UNUSED_LIMIT: Duration = Duration::from_secs(300);
const HANDSHAKE_REQUESTS: u32 = 2;

struct Session {
    last_request: Instant,
    requests: u32,
    /// Each connection whose latest request was in this session shares it.
    attendance: Arc<()>,
}

impl Session {
    fn is_used(&self) -> bool {
        self.requests > HANDSHAKE_REQUESTS
    }

    fn is_attended(&self) -> bool {
        Arc::strong_count(&self.attendance) > 1
    }
}

pub struct Sessions {
    pub manager: Arc<LocalSessionManager>,
    known: Mutex<HashMap<Arc<str>, Session>>,
}

impl Sessions {
    pub fn start() -> Arc<Self> {
        let mut manager = LocalSessionManager::default();
        manager.session_config.keep_alive = Some(IDLE_LIMIT);
        let sessions = Arc::new(Self { manager: manager.into(), known: Mutex::default() });
        let watched = Arc::downgrade(&sessions);
        tokio::spawn(async move {
            while let Some(sessions) = watched.upgrade() {
                sessions.end_abandoned().await;
                drop(sessions);
                tokio::time::sleep(UNUSED_LIMIT / 5).await;
            }
        });
        sessions
    }

    /// A middleware that notes which session each request is in.
    pub async fn note(
        State(sessions): State<Arc<Self>>,
        Extension(connection): Extension<Arc<Connection>>,
        request: Request,
        next: Next,
    ) -> Response {
        let id = |headers: &HeaderMap| {
            Some(Arc::<str>::from(headers.get("mcp-session-id")?.to_str().ok()?))
        };
        let Some(named) = id(request.headers()) else {
            let response = next.run(request).await;
            if let Some(new) = id(response.headers()) {
                let session = Session {
                    last_request: Instant::now(),
                    requests: 1,
                    attendance: Arc::default(),
                };
                connection.attend(session.attendance.clone());
                lock(&sessions.known).insert(new, session);
                sessions.end_abandoned().await;
            }
            return response;
        };
        if request.method() == Method::DELETE {
            lock(&sessions.known).remove(&named);
        } else if let Some(session) = lock(&sessions.known).get_mut(&named) {
            (session.last_request, session.requests) =
                (Instant::now(), session.requests.saturating_add(1));
            connection.attend(session.attendance.clone());
        }
        next.run(request).await
    }

    async fn end_abandoned(&self) {
        while let Some(id) = self.take_abandoned() {
            let _ = self.manager.close_session(&id).await;
        }
    }

    /// Unused ones go first, then those that were used longest ago.
    fn take_abandoned(&self) -> Option<Arc<str>> {
        let mut known = lock(&self.known);
        let unwanted = known.iter().filter(|(_, session)| {
            let limit = if session.is_used() { IDLE_LIMIT } else { UNUSED_LIMIT };
            !session.is_attended()
                && (known.len() > MOST_SESSIONS || session.last_request.elapsed() > limit)
        });
        let (id, _) =
            unwanted.min_by_key(|(_, session)| (session.is_used(), session.last_request))?;
        let id = id.clone();
        known.remove(&id);
        Some(id)
    }
}
