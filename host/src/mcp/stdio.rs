//! Serving one client on standard input and output. rmcp's own transport passes over a line that it
//! cannot read, which leaves its sender waiting; this one answers it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::channel::mpsc::{self, Sender, UnboundedReceiver, UnboundedSender};
use futures::{SinkExt, StreamExt};
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::io::stdio_pipes;
use rmcp::{ErrorData, ServiceExt};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::time::timeout;

use super::MAX_MESSAGE_BYTES;
use super::handler::Handler;
use super::server::{Reach, Server};
use crate::dsh::mend_surrogates;
use crate::tools::Host;

/// For the replies to what was asked just before the input ended, as from a shell's pipe.
const REPLY_GRACE: Duration = Duration::from_secs(5);
const SIGNAL_GRACE: Duration = Duration::from_millis(100);

/// Until the input ends or `stop` does.
pub async fn serve(host: Arc<Host>, bad_settings: Option<String>, stop: impl Future<Output = ()>) {
    let server = Server::start(host, Reach::Stdio, bad_settings);
    let (input, output) = stdio_pipes();
    let (outgoing, to_write) = mpsc::unbounded();
    let (read, incoming) = mpsc::channel(16);
    let writing = tokio::spawn(write_lines(output, to_write));
    let (handler, transport) = (Handler::new(server.clone()), (outgoing.clone(), incoming));
    tokio::spawn(async move {
        match handler.serve(transport).await {
            Ok(running) => drop(running.waiting().await),
            Err(error) => tracing::debug!("no session began: {error}"),
        }
    });
    let grace = tokio::select! {
        _ = read_lines(input, read, outgoing) => REPLY_GRACE,
        () = stop => SIGNAL_GRACE,
    };
    server.stop().await;
    let _ = timeout(grace, writing).await;
}

async fn write_lines(
    mut output: impl AsyncWrite + Unpin,
    mut messages: UnboundedReceiver<ServerJsonRpcMessage>,
) -> io::Result<()> {
    while let Some(message) = messages.next().await {
        let mut line = serde_json::to_vec(&message)?;
        line.push(b'\n');
        output.write_all(&line).await?;
        output.flush().await?;
    }
    Ok(())
}

async fn read_lines(
    input: impl AsyncRead + Unpin,
    mut messages: Sender<ClientJsonRpcMessage>,
    replies: UnboundedSender<ServerJsonRpcMessage>,
) -> anyhow::Result<()> {
    let mut input = BufReader::with_capacity(1 << 16, input);
    let (mut has_begun, mut is_skipping) = (false, false);
    loop {
        let mut line = Vec::new();
        if (&mut input).take(MAX_MESSAGE_BYTES as u64).read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        let is_cut = line.len() == MAX_MESSAGE_BYTES && !line.ends_with(b"\n");
        if std::mem::replace(&mut is_skipping, is_cut) || line.trim_ascii().is_empty() {
            continue;
        }
        let parsed = if is_cut { Err(Some(too_long(&line))) } else { parse(&line) };
        match parsed {
            Ok(message) => {
                has_begun |= matches!(message, ClientJsonRpcMessage::Request(_));
                // rmcp hangs up on a response that comes before any request.
                if has_begun {
                    messages.send(message).await?;
                }
            }
            Err(Some(reply)) => replies.unbounded_send(*reply)?,
            Err(None) => {}
        }
    }
}

type Refusal = Box<ServerJsonRpcMessage>;

/// The error is the reply, if the line is owed one.
fn parse(line: &[u8]) -> Result<ClientJsonRpcMessage, Option<Refusal>> {
    let unreadable = |error: &dyn std::fmt::Display| {
        let message =
            format!("this line is not JSON ({error}): send one JSON-RPC message a line, in UTF-8");
        Some(Box::new(ServerJsonRpcMessage::error(ErrorData::parse_error(message, None), None)))
    };
    let line = str::from_utf8(line).map_err(|error| unreadable(&error))?;
    let line = mend_surrogates(line.trim_start_matches('\u{feff}'));
    serde_json::from_str(&line).map_err(|_| {
        let json: Value = match serde_json::from_str(&line) {
            Ok(json) => json,
            Err(error) => return unreadable(&error),
        };
        let has = |key| json.get(key).is_some();
        let is_unanswered =
            has("result") || has("error") || json["method"].is_string() && !has("id");
        let message = "this is not a JSON-RPC request: send an object with \"jsonrpc\": \"2.0\", \
                       an `id`, a `method`, and that method's `params`";
        let id = serde_json::from_value(json["id"].clone()).ok();
        (!is_unanswered).then(|| {
            Box::new(ServerJsonRpcMessage::error(ErrorData::invalid_request(message, None), id))
        })
    })
}

fn too_long(start: &[u8]) -> Refusal {
    // Most clients put the id before the parameters.
    let id = memchr::memmem::find(&start[..200], b"\"id\":").and_then(|at| {
        let rest = start[at + 5..].split(|byte| *byte == b',').next()?;
        serde_json::from_slice(rest).ok()
    });
    let message = format!(
        "this message is over the limit of {} MB: put the material in a file and name that",
        MAX_MESSAGE_BYTES / 1_000_000
    );
    Box::new(ServerJsonRpcMessage::error(ErrorData::invalid_request(message, None), id))
}
