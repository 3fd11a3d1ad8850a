//! The one connection to a worker's companion. Its port closes before any session opens, so there
//! is nothing that a command could connect to.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};

use super::protocol::{Event, Fault, Order};
use crate::config::{lock, random_token};
use crate::dsh::surrogates::mend_surrogates;

const STOPPED: &str = "dsh-mcp has stopped this run";

/// Where one companion is expected.
pub struct Door {
    listener: TcpListener,
    token: String,
}

impl Door {
    pub fn open() -> io::Result<Self> {
        let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener: TcpListener::from_std(listener)?, token: random_token() })
    }

    /// For the worker's `DSH_MCP_COMPANION`.
    pub fn address(&self) -> io::Result<String> {
        Ok(format!("{}:{}", self.listener.local_addr()?.port(), self.token))
    }

    pub async fn admit(self) -> io::Result<TcpStream> {
        let expected = self.token + "\n";
        let hear = async |mut stream: TcpStream| {
            let mut given = vec![0; expected.len()];
            stream.read_exact(&mut given).await.ok()?;
            (blake3::hash(&given) == blake3::hash(expected.as_bytes())).then_some(stream)
        };
        let mut callers = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept() => callers.push(hear(accepted?.0)),
                Some(heard) = callers.next() => if let Some(stream) = heard {
                    return stream.set_nodelay(true).map(|()| stream);
                },
            }
        }
    }
}

pub struct Ask {
    /// The error says why the event cannot be read.
    pub event: Result<Event, String>,
    pub responder: Responder,
}

/// Dropping it refuses.
pub struct Responder {
    id: u64,
    outgoing: Option<mpsc::UnboundedSender<Value>>,
}

impl Responder {
    pub fn allow(self) {
        self.answer(json!({}));
    }

    pub fn answer(mut self, answer: impl Serialize) {
        self.send("answer", json!(answer));
    }

    /// The agent reads the reason.
    pub fn refuse(mut self, reason: &str) {
        self.send("error", reason.into());
    }

    fn send(&mut self, key: &str, value: Value) {
        if let Some(outgoing) = self.outgoing.take() {
            let mut message = json!({"id": self.id});
            message[key] = value;
            let _ = outgoing.send(message);
        }
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        self.send("error", STOPPED.into());
    }
}

#[derive(Debug)]
pub enum OrderError {
    Gone,
    Failed(Fault),
    Unreadable(serde_json::Error),
}

#[derive(Deserialize)]
struct Incoming {
    id: Option<u64>,
    session: Option<String>,
    #[serde(default)]
    event: Value,
    /// The id of the order that this answers.
    reply: Option<u64>,
    #[serde(default)]
    result: Value,
    failure: Option<Fault>,
}

type Awaited = oneshot::Sender<Result<Value, Fault>>;

pub struct Channel {
    outgoing: mpsc::UnboundedSender<Value>,
    sessions: Mutex<HashMap<String, mpsc::UnboundedSender<Ask>>>,
    /// None once the connection has ended.
    orders: Mutex<Option<HashMap<u64, Awaited>>>,
    last_order: AtomicU64,
}

impl Channel {
    /// The future carries its messages, and ends when the connection does.
    pub fn new(door: Door) -> (Arc<Self>, impl Future<Output = io::Result<()>>) {
        let (outgoing, mut to_write) = mpsc::unbounded_channel::<Value>();
        let (sessions, last_order) = Default::default();
        let orders = Mutex::new(Some(HashMap::new()));
        let channel = Arc::new(Self { outgoing, sessions, orders, last_order });
        let receiver = channel.clone();
        let carry = async move {
            let (input, mut output) = door.admit().await?.into_split();
            let write = async {
                while let Some(message) = to_write.recv().await {
                    output.write_all(format!("{message}\n").as_bytes()).await?;
                }
                Ok(())
            };
            let read = async {
                let mut lines = BufReader::with_capacity(1 << 16, input).lines();
                while let Some(line) = lines.next_line().await? {
                    receiver.receive(serde_json::from_str(&mend_surrogates(&line))?);
                }
                Ok(())
            };
            tokio::select! {
                ended = write => ended,
                ended = read => ended,
            }
        };
        (channel, carry)
    }

    fn receive(&self, message: Incoming) {
        if let Some(id) = message.id {
            let responder = Responder { id, outgoing: Some(self.outgoing.clone()) };
            let event = serde_json::from_value(message.event).map_err(|error| error.to_string());
            // An event of a session that nobody supervises is dropped, and so refused.
            if let Some(session) = lock(&self.sessions).get(&message.session.unwrap_or_default()) {
                let _ = session.send(Ask { event, responder });
            }
        } else if let Some(waiting) =
            message.reply.and_then(|id| lock(&self.orders).as_mut()?.remove(&id))
        {
            let _ = waiting.send(message.failure.map_or(Ok(message.result), Err));
        }
    }

    pub fn close(&self) {
        lock(&self.orders).take();
    }

    pub fn subscribe(&self, session: String) -> mpsc::UnboundedReceiver<Ask> {
        let (sender, asks) = mpsc::unbounded_channel();
        let mut sessions = lock(&self.sessions);
        sessions.retain(|_, sender| !sender.is_closed());
        sessions.insert(session, sender);
        asks
    }

    /// Sends it at once. Returns its id, and its reply to wait for.
    pub fn order<T: DeserializeOwned>(
        &self,
        order: &Order,
    ) -> (u64, impl Future<Output = Result<T, OrderError>> + use<T>) {
        let (id, (sender, reply)) =
            (self.last_order.fetch_add(1, Ordering::Relaxed) + 1, oneshot::channel());
        lock(&self.orders).as_mut().map(|orders| orders.insert(id, sender));
        let mut message = json!(order);
        message["id"] = id.into();
        let _ = self.outgoing.send(message);
        (id, async move {
            let result = reply.await.map_err(|_| OrderError::Gone)?.map_err(OrderError::Failed)?;
            serde_json::from_value(result).map_err(OrderError::Unreadable)
        })
    }
}
