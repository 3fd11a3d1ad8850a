//! One resident DSH process, with its two connections: ACP and the companion's. It ends when its
//! last owner drops it.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    InitializeRequest, RequestPermissionOutcome, RequestPermissionRequest,
    RequestPermissionResponse, SessionId, SessionNotification, SessionUpdate,
};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{
    Agent, Client, ConnectTo, Lines, on_receive_notification, on_receive_request,
};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::companion::{Channel, Door, Order};
use super::failure::{Code, Failure};
use super::launch;
use super::process::Process;
use super::scratch::Scratch;
use super::surrogates::mend_surrogates;
use crate::config::{Config, blocking, lock};

const STDERR_TAIL_BYTES: usize = 1500;
/// A worker that works answers its companion's channel in a millisecond.
const ANSWER_LIMIT: Duration = Duration::from_secs(4);

#[derive(Clone)]
enum Phase {
    Booting,
    Ready(Box<ConnectionTo<Agent>>),
    /// With its exit status.
    Ended(String),
}

struct Shared {
    phase: watch::Sender<Phase>,
    sessions: Mutex<HashMap<SessionId, mpsc::UnboundedSender<SessionUpdate>>>,
    companion: Arc<Channel>,
    stderr: Mutex<Stderr>,
    stop: CancellationToken,
    is_checked: AtomicBool,
    is_retired: AtomicBool,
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
    /// The process boots in the background, as one of `tasks`. Blocks.
    pub fn spawn(
        config: &Config,
        mut command: Command,
        tasks: &TaskTracker,
    ) -> Result<Self, Failure> {
        let mut start = || {
            let (door, scratch) = (Door::open()?, Scratch::create(config)?);
            command
                .env("DSH_MCP_COMPANION", door.address()?)
                .env("DSH_MCP_SCRATCH", scratch.path());
            io::Result::Ok((door, scratch))
        };
        let started = start().and_then(|(door, scratch)| {
            Ok((door, Process::start(command, scratch.path())?, scratch))
        });
        let (door, process, scratch) = started.map_err(|error| {
            Code::SpawnFailed.because(format!("DSH did not start: {error}. Run `dsh-mcp doctor`."))
        })?;
        let (companion, carry) = Channel::new(door);
        let shared = Arc::new(Shared {
            phase: watch::Sender::new(Phase::Booting),
            sessions: Mutex::default(),
            companion,
            stderr: Mutex::default(),
            stop: CancellationToken::new(),
            is_checked: false.into(),
            is_retired: false.into(),
        });
        tasks.spawn(supervise(process, carry, scratch, shared.clone()));
        Ok(Self(shared))
    }

    pub fn stop(&self) {
        self.0.stop.cancel();
    }

    /// It gets no further session, and those that it has go on.
    pub fn retire(&self) {
        self.0.is_retired.store(true, Ordering::Relaxed);
    }

    pub fn is_usable(&self) -> bool {
        !self.0.stop.is_cancelled() && !self.0.is_retired.load(Ordering::Relaxed)
    }

    pub fn companion(&self) -> &Channel {
        &self.0.companion
    }

    pub fn is_checked(&self) -> bool {
        self.0.is_checked.load(Ordering::Relaxed)
    }

    /// Whether it worked once, and no longer answers.
    pub async fn is_frozen(&self) -> bool {
        self.is_checked() && self.missing_hooks().await.is_none()
    }

    async fn missing_hooks(&self) -> Option<Vec<String>> {
        timeout(ANSWER_LIMIT, self.companion().order(&Order::Check).1).await.ok()?.ok()
    }

    /// Stops a worker that would not put everything to the host. Its rows must have started.
    pub async fn check_companion(&self) -> Result<(), Failure> {
        if self.is_checked() {
            return Ok(());
        }
        let problem = match self.missing_hooks().await.as_deref() {
            Some([]) => {
                self.0.is_checked.store(true, Ordering::Relaxed);
                return Ok(());
            }
            Some(missing) => format!("it lacks {}", missing.join(", ")),
            None => "it did not load dsh-mcp's companion plugin".into(),
        };
        self.stop();
        Err(match self.broken_rows() {
            // The companion waits for the rows that it works through.
            Some(rows) if rows.contains("waiting for service") => Failure::broken_rows(&rows),
            rows => {
                let Failure { code, message } = Failure::unsupported(&problem);
                code.because(format!("{message}\n{}", rows.unwrap_or_default()).trim_end())
            }
        })
    }

    pub fn broken_rows(&self) -> Option<String> {
        lock(&self.0.stderr).broken_rows.clone()
    }

    pub async fn connection(&self) -> Result<ConnectionTo<Agent>, Failure> {
        match self.phase(|phase| !matches!(phase, Phase::Booting)).await {
            Phase::Ready(connection) => Ok(*connection),
            _ => Err(self.boot_failure().await),
        }
    }

    pub async fn boot_failure(&self) -> Failure {
        Code::SpawnFailed.because(format!(
            "DSH did not boot. Check its configuration with `dsh-mcp doctor`. {}",
            self.ending().await
        ))
    }

    /// Waits for the process to be gone, and says how it went.
    pub async fn ending(&self) -> String {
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

    pub fn subscribe(&self, session: SessionId) -> mpsc::UnboundedReceiver<SessionUpdate> {
        let (sender, updates) = mpsc::unbounded_channel();
        let mut sessions = lock(&self.0.sessions);
        sessions.retain(|_, sender| !sender.is_closed());
        sessions.insert(session, sender);
        updates
    }
}

async fn supervise(
    mut process: Process,
    companion: impl Future<Output = io::Result<()>>,
    scratch: Scratch,
    shared: Arc<Shared>,
) {
    let (stdin, stdout, stderr) = process.pipes();
    let stderr = tokio::spawn(read_stderr(stderr, shared.clone()));
    tokio::select! {
        result = converse(stdin, stdout, &shared) => tracing::debug!(?result, "ACP ended"),
        result = companion => tracing::debug!(?result, "the companion's channel ended"),
        () = shared.stop.cancelled() => {}
        // A process that it started could keep its stdout open.
        _ = process.exited() => {}
    }
    shared.stop.cancel();
    shared.companion.close();
    let status = process.end().await;
    let _ = timeout(Duration::from_millis(200), stderr).await;
    blocking(move || scratch.remove()).await;
    shared.phase.send_replace(Phase::Ended(status));
}

async fn converse(
    stdin: ChildStdin,
    stdout: ChildStdout,
    shared: &Arc<Shared>,
) -> agent_client_protocol::Result<()> {
    let on_update = async |notification: SessionNotification, _| {
        if let Some(session) = lock(&shared.sessions).get(&notification.session_id) {
            let _ = session.send(notification.update);
        }
        Ok(())
    };
    // The companion answers these before they get here.
    let on_permission = async |_: RequestPermissionRequest, responder: Responder<_>, _| {
        responder.respond(RequestPermissionResponse::new(RequestPermissionOutcome::Cancelled))
    };
    Client
        .v1()
        .on_receive_notification(on_update, on_receive_notification!())
        .on_receive_request(on_permission, on_receive_request!())
        .connect_with(transport(stdin, stdout), async |connection: ConnectionTo<Agent>| {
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

fn transport(stdin: ChildStdin, stdout: ChildStdout) -> impl ConnectTo<Client> {
    let outgoing = futures::sink::unfold(stdin, |mut stdin, line: String| async move {
        stdin.write_all((line + "\n").as_bytes()).await.map(|()| stdin)
    });
    let lines = BufReader::with_capacity(1 << 16, stdout).split(b'\n');
    let incoming = futures::stream::try_unfold(lines, |mut lines| async move {
        let line = lines.next_segment().await?;
        let line = line.map(|line| mend_surrogates(&String::from_utf8_lossy(&line)).into_owned());
        io::Result::Ok(line.map(|line| (line, lines)))
    });
    Lines::new(Box::pin(outgoing), Box::pin(incoming))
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
