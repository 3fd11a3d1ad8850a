//! One turn of one conversation, from opening its ACP session to closing it.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    CancelNotification, CloseSessionRequest, NewSessionRequest, PromptRequest,
    ResumeSessionRequest, SessionConfigKind, SessionConfigOption, SessionId, SessionUpdate,
    SetSessionConfigOptionRequest, StopReason,
};
use agent_client_protocol::{Agent, Error, ErrorCode};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep, timeout};

use super::companion::{Ask, Order};
use super::failure::{Code, Failure};
use super::launch;
use super::lease::Lease;
use super::profile::Preset;
use super::speech::Speech;
use crate::config::SandboxMode;

/// Closing takes milliseconds, or the few seconds that a command has to obey its signal.
const CLOSE_LIMIT: Duration = Duration::from_secs(10);
/// A killed server's worker holds its sessions until it has noticed.
const RESUME_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone)]
pub struct SessionSpec {
    pub cwd: PathBuf,
    pub mode: SandboxMode,
    pub preset: Preset,
    pub model: Option<String>,
    pub effort: Option<String>,
    /// The conversation to take up.
    pub resume: Option<String>,
}

pub enum Happening {
    /// The agent waits until this is answered.
    Ask(Box<Ask>),
    /// DSH has ended the turn. A background job can still wake the agent until the session closes.
    End(Result<(), Failure>),
}

pub trait Listener {
    fn hear(&mut self, ask: Ask) -> impl Future<Output = ()> + Send;
}

/// It refuses all.
impl Listener for () {
    async fn hear(&mut self, _: Ask) {}
}

pub struct Session {
    lease: Arc<Lease>,
    connection: ConnectionTo<Agent>,
    id: SessionId,
    updates: UnboundedReceiver<SessionUpdate>,
    asks: UnboundedReceiver<Ask>,
    options: Vec<SessionConfigOption>,
    /// While a turn is under way.
    response: Option<BoxFuture<'static, Result<StopReason, Error>>>,
    closed: bool,
}

impl Session {
    pub(super) async fn open(lease: Arc<Lease>, spec: &SessionSpec) -> Result<Self, Failure> {
        let worker = &lease.worker;
        let connection = worker.connection().await?;
        let opened = timeout(launch::START_LIMIT, open_or_resume(&connection, spec)).await;
        let (id, options) = match opened {
            Ok(Ok(opened)) => opened,
            Ok(Err(error)) if !is_disconnect(&connection, &error) => {
                // A companion that fails to start can take DSH's own parts with it.
                worker.check_companion().await?;
                let (what, remedy) = match spec.resume {
                    Some(_) => ("take up the conversation", "Delegate the task afresh"),
                    None => ("open a session", "Run `dsh-mcp doctor`"),
                };
                let message = format!("DSH could not {what}: {}. {remedy}.", prose(&error));
                return Err(Code::SpawnFailed.because(message));
            }
            _ => {
                worker.stop();
                return Err(worker.boot_failure().await);
            }
        };
        let (updates, asks) =
            (worker.subscribe(id.clone()), worker.companion().subscribe(id.to_string()));
        let session =
            Self { lease, connection, id, updates, asks, options, response: None, closed: false };
        let worker = &session.lease.worker;
        worker.check_companion().await?;
        // A worker's sessions start read-only, and a resumed one has the mode that it had.
        let order = Order::Mode { session: &session.id(), mode: spec.mode };
        match worker.companion().order::<SandboxMode>(&order).1.await {
            Ok(mode) if mode == spec.mode => Ok(session),
            Ok(_) => Err(Failure::unsupported("a session's sandbox mode cannot be set")),
            Err(error) => Err(session.lease.explain(error).await),
        }
    }

    pub fn id(&self) -> String {
        self.id.to_string()
    }

    pub fn broken_rows(&self) -> Option<String> {
        self.lease.worker.broken_rows()
    }

    fn option(&self, id: &str) -> Option<&str> {
        match &self.options.iter().find(|option| &*option.id.0 == id)?.kind {
            SessionConfigKind::Select(select) => Some(&select.current_value.0),
            _ => None,
        }
    }

    /// The provider and the model.
    fn route(&self) -> Option<(String, String)> {
        serde_json::from_str(self.option("model")?).ok()
    }

    pub fn model(&self) -> Option<String> {
        self.route().map(|(_, model)| model)
    }

    pub(super) async fn set_model(&mut self, model: &str) -> Result<(), Failure> {
        let (provider, _) = self.route().unwrap_or_default();
        self.set_option("model", &serde_json::json!([provider, model]).to_string()).await
    }

    pub(super) async fn set_option(&mut self, id: &str, value: &str) -> Result<(), Failure> {
        if self.option(id) != Some(value) {
            let request = SetSessionConfigOptionRequest::new(self.id.clone(), id.to_owned(), value);
            match self.connection.send_request(request).block_task().await {
                Ok(response) => self.options = response.config_options,
                Err(error) => return Err(failure(&self.lease, &self.connection, error).await),
            }
        }
        Ok(())
    }

    pub fn prompt(&mut self, prompt: &str, speech: &mut Speech) {
        speech.begin_turn();
        let request = PromptRequest::new(self.id.clone(), vec![prompt.to_owned().into()]);
        let response = self.connection.send_request(request).block_task();
        self.response = Some(response.map(|response| Ok(response?.stop_reason)).boxed());
    }

    /// After `prompt`, and until it gives `End`.
    pub async fn next(&mut self, speech: &mut Speech) -> Happening {
        let response = loop {
            let response = self.response.as_mut().expect("a turn is under way");
            tokio::select! {
                biased;
                // Before the response, which follows the updates on the wire.
                Some(update) = self.updates.recv() => speech.hear(update),
                Some(ask) = self.asks.recv() => return Happening::Ask(Box::new(ask)),
                response = response => break response,
            }
        };
        self.response = None;
        Happening::End(match response {
            Ok(StopReason::EndTurn) if speech.has_answer() => Ok(()),
            Ok(StopReason::EndTurn) => Err(Code::EmptyAnswer
                .because("the agent stopped without an answer. Ask for one with dsh_continue.")),
            Ok(StopReason::MaxTokens) => Err(Code::Truncated.because(
                "the answer was cut at the model's output limit. Ask for the rest with \
                 dsh_continue.",
            )),
            Ok(reason) => Err(Code::ModelError.because(format!("DSH ended the turn: {reason:?}"))),
            Err(error) => Err(failure(&self.lease, &self.connection, error).await),
        })
    }

    /// The agent has stopped for good on return: only this ends its jobs and goals. What the
    /// companion reports meanwhile goes to `listener`.
    pub async fn close(mut self, speech: &mut Speech, mut listener: impl Listener) {
        self.closed = true;
        if self.response.is_some() {
            let _ = self.connection.send_notification(CancelNotification::new(self.id.clone()));
        }
        let request = self.connection.send_request(CloseSessionRequest::new(self.id.clone()));
        let mut closing = pin!(timeout(CLOSE_LIMIT, request.block_task()));
        let is_closed = loop {
            tokio::select! {
                biased;
                Some(update) = self.updates.recv() => speech.hear(update),
                Some(ask) = self.asks.recv() => listener.hear(ask).await,
                closed = &mut closing => break matches!(closed, Ok(Ok(_))),
            }
        };
        if !is_closed {
            // From here on the companion's every ask for it is refused, so the others can stay.
            self.lease.give_up().await;
        }
    }

    pub(super) async fn close_unused(self) {
        self.close(&mut Speech::default(), ()).await;
    }
}

async fn failure(lease: &Lease, connection: &ConnectionTo<Agent>, error: Error) -> Failure {
    if is_disconnect(connection, &error) {
        return lease.death().await;
    }
    Code::ModelError.because(format!("DSH failed: {}.", prose(&error).trim_end_matches('.')))
}

/// A run that is stopped before its turn must not leave the session held.
impl Drop for Session {
    fn drop(&mut self) {
        if !self.closed {
            let request = self.connection.send_request(CloseSessionRequest::new(self.id.clone()));
            tokio::spawn(request.block_task());
        }
    }
}

async fn open_or_resume(
    connection: &ConnectionTo<Agent>,
    spec: &SessionSpec,
) -> Result<(SessionId, Vec<SessionConfigOption>), Error> {
    let Some(id) = spec.resume.clone().map(SessionId::new) else {
        let opened =
            connection.send_request(NewSessionRequest::new(&spec.cwd)).block_task().await?;
        return Ok((opened.session_id, opened.config_options.unwrap_or_default()));
    };
    let mut deadline = None;
    loop {
        let request = ResumeSessionRequest::new(id.clone(), &spec.cwd);
        match connection.send_request(request).block_task().await {
            Ok(resumed) => return Ok((id, resumed.config_options.unwrap_or_default())),
            Err(error) => {
                let deadline = *deadline.get_or_insert_with(|| Instant::now() + RESUME_PATIENCE);
                if Instant::now() > deadline || is_disconnect(connection, &error) {
                    return Err(error);
                }
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

fn is_disconnect(connection: &ConnectionTo<Agent>, error: &Error) -> bool {
    connection.is_incoming_closed()
        || connection.termination().is_some()
        || agent_client_protocol::is_connection_terminated(error)
}

fn prose(error: &Error) -> String {
    let message = error.message.trim_start_matches("Internal error: turn failed: ");
    match &error.data {
        Some(data) if error.code == ErrorCode::INTERNAL_ERROR => format!("{message} {data}"),
        _ => message.to_owned(),
    }
}
