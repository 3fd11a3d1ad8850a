//! One resident DSH process. It ends when its last owner drops it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    InitializeRequest, RequestPermissionOutcome, RequestPermissionRequest,
    RequestPermissionResponse, SessionId, SessionNotification, SessionUpdate,
};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{Agent, Client, on_receive_notification, on_receive_request};
use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::wire;
use crate::config::lock;
use crate::dsh::{Code, Failure, launch};

/// After its stdin closes, DSH needs about 0.3 s to end its commands and itself.
const EXIT_GRACE: Duration = Duration::from_secs(3);
const STDERR_TAIL_BYTES: usize = 1500;
#[cfg(windows)]
const CREATE_NO_WINDOW: u32 = 0x0800_0000;

pub(super) enum Event {
    Update(Box<SessionUpdate>),
    Permission(Box<(RequestPermissionRequest, Responder<RequestPermissionResponse>)>),
}

#[derive(Clone)]
enum Phase {
    Booting,
    Ready(Box<ConnectionTo<Agent>>),
    /// With its exit status.
    Ended(String),
}

struct Shared {
    phase: watch::Sender<Phase>,
    sessions: Mutex<HashMap<SessionId, mpsc::UnboundedSender<Event>>>,
    stderr: Mutex<Stderr>,
    stop: CancellationToken,
}

#[derive(Default)]
struct Stderr {
    tail: String,
    /// From DSH's notice on: a worker with a broken row boots, without the affected tools.
    broken_rows: Option<String>,
}

pub struct Worker(Arc<Shared>);

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Worker {
    /// Returns at once; the process boots in the background, as one of `tasks`.
    pub fn spawn(mut command: Command, tasks: &TaskTracker) -> Result<Self, Failure> {
        command.stdin(std::process::Stdio::piped());
        let mut command = CommandWrap::from(command);
        // In a group of its own, a terminal's Ctrl-C reaches only us, and we stop it in order.
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessGroup::leader());
        // With a console of its own, the same goes for closing ours.
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::CreationFlags(CREATE_NO_WINDOW));
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::KillOnDrop).wrap(process_wrap::tokio::JobObject);
        let child = command.spawn().map_err(|error| {
            Code::SpawnFailed.because(format!("DSH did not start: {error}. Run `dsh-mcp doctor`."))
        })?;
        tracing::debug!(pid = child.id(), "worker started");
        let shared = Arc::new(Shared {
            phase: watch::Sender::new(Phase::Booting),
            sessions: Mutex::default(),
            stderr: Mutex::default(),
            stop: CancellationToken::new(),
        });
        tasks.spawn(supervise(child, shared.clone()));
        Ok(Self(shared))
    }

    pub fn stop(&self) {
        self.0.stop.cancel();
    }

    pub fn is_usable(&self) -> bool {
        !self.0.stop.is_cancelled()
    }

    pub fn broken_rows(&self) -> Option<String> {
        lock(&self.0.stderr).broken_rows.clone()
    }

    pub(super) async fn connection(&self) -> Result<ConnectionTo<Agent>, Failure> {
        match self.phase(|phase| !matches!(phase, Phase::Booting)).await {
            Phase::Ready(connection) => Ok(*connection),
            _ => Err(self.boot_failure().await),
        }
    }

    pub(super) async fn boot_failure(&self) -> Failure {
        Code::SpawnFailed.because(format!(
            "DSH did not boot. Check its configuration with `dsh-mcp doctor`. {}",
            self.ending().await
        ))
    }

    /// Waits for the process to be gone, and says how it went.
    pub(super) async fn ending(&self) -> String {
        let Phase::Ended(status) = self.phase(|phase| matches!(phase, Phase::Ended(_))).await
        else {
            unreachable!("that is the phase waited for")
        };
        match lock(&self.0.stderr).tail.trim_end() {
            "" => format!("It ended ({status}) with nothing on stderr."),
            tail => format!("It ended ({status}), and its stderr ends:\n{tail}"),
        }
    }

    async fn phase(&self, wanted: fn(&Phase) -> bool) -> Phase {
        let mut phases = self.0.phase.subscribe();
        phases.wait_for(wanted).await.expect("self holds the sender").clone()
    }

    pub(super) fn subscribe(&self, session: SessionId) -> mpsc::UnboundedReceiver<Event> {
        let (sender, events) = mpsc::unbounded_channel();
        let mut sessions = lock(&self.0.sessions);
        sessions.retain(|_, sender| !sender.is_closed());
        sessions.insert(session, sender);
        events
    }
}

async fn supervise(mut child: Box<dyn ChildWrapper>, shared: Arc<Shared>) {
    let pipes = (child.stdin().take(), child.stdout().take(), child.stderr().take());
    let (Some(stdin), Some(stdout), Some(stderr)) = pipes else { unreachable!("all are piped") };
    let stderr = tokio::spawn(read_stderr(stderr, shared.clone()));
    tokio::select! {
        result = converse(stdin, stdout, &shared) => tracing::debug!(?result, "ACP ended"),
        () = shared.stop.cancelled() => {}
        // A process that it started could keep its stdout open.
        _ = child.inner_mut().wait() => {}
    }
    shared.stop.cancel();
    // Killed first, it would leave its commands running; its stdin is closed by now.
    let exited = timeout(EXIT_GRACE, child.inner_mut().wait()).await;
    let _ = child.start_kill();
    let status = match exited {
        Ok(Ok(status)) => status.to_string(),
        _ => {
            let _ = child.inner_mut().wait().await;
            "killed after it stopped answering".into()
        }
    };
    let _ = timeout(Duration::from_millis(200), stderr).await;
    shared.phase.send_replace(Phase::Ended(status));
}

async fn converse(
    stdin: ChildStdin,
    stdout: ChildStdout,
    shared: &Arc<Shared>,
) -> agent_client_protocol::Result<()> {
    let route = |session: &SessionId| lock(&shared.sessions).get(session).cloned();
    let on_update = async |notification: SessionNotification, _| {
        if let Some(session) = route(&notification.session_id) {
            let _ = session.send(Event::Update(Box::new(notification.update)));
        }
        Ok(())
    };
    let on_permission = async |request: RequestPermissionRequest, responder: Responder<_>, _| {
        match route(&request.session_id).filter(|session| !session.is_closed()) {
            Some(session) => drop(session.send(Event::Permission(Box::new((request, responder))))),
            None => {
                responder
                    .respond(RequestPermissionResponse::new(RequestPermissionOutcome::Cancelled))?;
            }
        }
        Ok(())
    };
    Client
        .v1()
        .on_receive_notification(on_update, on_receive_notification!())
        .on_receive_request(on_permission, on_receive_request!())
        .connect_with(wire::transport(stdin, stdout), async |connection: ConnectionTo<Agent>| {
            let hello = connection.send_request(InitializeRequest::new(ProtocolVersion::V1));
            if let Ok(answer) = timeout(launch::START_LIMIT, hello.block_task()).await {
                answer?;
                shared.phase.send_replace(Phase::Ready(Box::new(connection.clone())));
                connection.incoming_closed().await;
            }
            Ok(())
        })
        .await
}

async fn read_stderr(stderr: ChildStderr, shared: Arc<Shared>) {
    let mut lines = BufReader::new(stderr).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        let mut line = launch::without_stack(&String::from_utf8_lossy(&line));
        if line.is_empty() {
            continue;
        }
        tracing::debug!("DSH: {line}");
        // DSH prints a rejected row's whole configuration, tokens included.
        line.truncate(line.find(" but got {").unwrap_or(line.len()));
        line.push('\n');
        let Stderr { tail, broken_rows } = &mut *lock(&shared.stderr);
        if line.contains("did not activate") {
            *broken_rows = Some(String::new());
        }
        if let Some(notice) = broken_rows.as_mut().filter(|text| text.len() < STDERR_TAIL_BYTES) {
            notice.push_str(&line);
        }
        // Whole lines go, so that a secret is never cut where masking would miss it.
        while tail.len() > STDERR_TAIL_BYTES {
            tail.drain(..=tail.find('\n').expect("every line ends in one"));
        }
        tail.push_str(&line);
    }
}
