//! A model endpoint on loopback that plays a script. The script travels in the task, so one
//! endpoint serves any number of conversations: the Nth reply after it is its Nth step.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use futures::StreamExt;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

const MARK: &str = "SCRIPT=";

/// A step may hold `text` (with `$RESULT` for the last tool result, and `repeat`), `thought`,
/// `tool` with `input`, `stop` for a stop reason, `status`, `gate`, `sleepMs`, `tokensIn`, and
/// `stalls` to fall silent before the reply's end.
pub fn script(steps: impl IntoIterator<Item = Value>) -> String {
    format!("{MARK}{}", Value::from_iter(steps))
}

pub fn say(text: &str) -> Value {
    json!({"text": text})
}

pub fn tool(name: &str, input: Value) -> Value {
    json!({"tool": name, "input": input})
}

pub fn bash(command: &str) -> Value {
    tool("bash", json!({"command": command, "description": "Run a command"}))
}

pub fn pwsh(command: &str) -> Value {
    tool("pwsh", json!({"command": command, "description": "Run a command"}))
}

pub fn read(path: &str) -> Value {
    tool("read", json!({"file_path": path}))
}

pub fn write(path: &str, content: &str) -> Value {
    tool("write", json!({"file_path": path, "content": content}))
}

pub fn http_error(status: u16) -> Value {
    json!({"status": status})
}

/// Holds `step` back until `Model::open(name)`.
pub fn gate(name: &str, mut step: Value) -> Value {
    step["gate"] = name.into();
    step
}

#[derive(Default)]
struct Shared {
    requests: Mutex<Vec<Value>>,
    reached: watch::Sender<HashSet<String>>,
    opened: watch::Sender<HashSet<String>>,
    calls: AtomicU64,
    keeps_nothing: AtomicBool,
}

pub struct Model {
    pub url: String,
    shared: Arc<Shared>,
    _serving: AbortOnDropHandle<std::io::Result<()>>,
}

impl Model {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let shared = Arc::<Shared>::default();
        let routes = axum::Router::new().fallback(reply).layer(DefaultBodyLimit::disable());
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let serving = axum::serve(listener, routes.with_state(shared.clone())).into_future();
        Self { url, shared, _serving: AbortOnDropHandle::new(tokio::spawn(serving)) }
    }

    /// The bodies so far, each with the `apiKey` that it came with.
    pub fn requests(&self) -> Vec<Value> {
        self.shared.requests.lock().unwrap().clone()
    }

    pub fn take_requests(&self) -> Vec<Value> {
        std::mem::take(&mut self.shared.requests.lock().unwrap())
    }

    /// Those of a long run would take gigabytes.
    pub fn keep_no_requests(&self) {
        self.shared.keeps_nothing.store(true, Ordering::Relaxed);
    }

    pub fn last_request(&self) -> Value {
        self.requests().pop().expect("the model was asked")
    }

    /// All that the model was last shown, its tools aside.
    pub fn last_prompt(&self) -> String {
        let request = self.last_request();
        let messages =
            request["messages"].as_array().unwrap().iter().map(|message| text(&message["content"]));
        messages.chain([text(&request["system"])]).collect::<Vec<_>>().join("\n")
    }

    pub fn last_tools(&self) -> Vec<String> {
        let request = self.last_request();
        let name = |tool: &Value| {
            tool.get("function").unwrap_or(tool)["name"].as_str().unwrap().to_owned()
        };
        request["tools"].as_array().unwrap().iter().map(name).collect()
    }

    pub fn has_reached(&self, gate: &str) -> bool {
        self.shared.reached.borrow().contains(gate)
    }

    pub async fn reached(&self, gate: &str) {
        super::eventually(&format!("the agent reached {gate}"), async || self.has_reached(gate))
            .await;
    }

    pub fn open(&self, gate: &str) {
        self.shared.opened.send_modify(|gates| _ = gates.insert(gate.into()));
    }
}

async fn reply(
    State(shared): State<Arc<Shared>>,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Response {
    let Ok(mut request) = serde_json::from_str::<Value>(&dsh_mcp::dsh::mend_surrogates(&body))
    else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let step = next_step(&request);
    let key = headers.get("x-api-key").or(headers.get(header::AUTHORIZATION));
    request["apiKey"] = key.map(|key| key.to_str().unwrap().trim_start_matches("Bearer ")).into();
    if !shared.keeps_nothing.load(Ordering::Relaxed) {
        shared.requests.lock().unwrap().push(request);
    }

    if let Some(gate) = step["gate"].as_str() {
        shared.reached.send_modify(|gates| _ = gates.insert(gate.into()));
        shared.opened.subscribe().wait_for(|gates| gates.contains(gate)).await.unwrap();
    }
    if let Some(ms) = step["sleepMs"].as_u64() {
        tokio::time::sleep(Duration::from_millis(ms)).await;
    }
    if let Some(status) = step["status"].as_u64() {
        let body =
            json!({"error": {"message": step["text"].as_str().unwrap_or("scripted failure")}});
        let status = StatusCode::from_u16(status as u16).unwrap();
        return (status, [(header::CONTENT_TYPE, "application/json")], body.to_string())
            .into_response();
    }
    let call = format!("call_{}", shared.calls.fetch_add(1, Ordering::Relaxed));
    let stream =
        if uri.path().ends_with("/messages") { messages(&step, &call) } else { chat(&step, &call) };
    let body = if step["stalls"] == true {
        let start: String = stream
            .split_inclusive("\n\n")
            .take_while(|event| !event.contains("_reason\":\"") && !event.contains("_stop"))
            .collect();
        Body::from_stream(
            futures::stream::iter([Ok::<_, Infallible>(start)]).chain(futures::stream::pending()),
        )
    } else {
        Body::from(stream)
    };
    ([(header::CONTENT_TYPE, "text/event-stream")], body).into_response()
}

pub(super) fn text(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => blocks.iter().map(text).collect(),
        Value::Object(block) => {
            block.get("text").or(block.get("content")).map(text).unwrap_or_default()
        }
        _ => String::new(),
    }
}

/// A message's own words, and the tool results that it carries.
fn split(message: &Value) -> (String, String) {
    match (&message["content"], message["role"].as_str()) {
        (content, Some("tool")) => (String::new(), text(content)),
        (Value::Array(blocks), Some("user")) => {
            let of = |kind: &str| {
                blocks.iter().filter(|block| block["type"] == kind).map(text).collect()
            };
            (of("text"), of("tool_result"))
        }
        (content, Some("user")) => (text(content), String::new()),
        _ => Default::default(),
    }
}

fn next_step(request: &Value) -> Value {
    // Without tools, DSH is asking for a title.
    let messages = request["messages"].as_array().filter(|_| request.get("tools").is_some());
    let (mut played, mut result) = (0, String::new());
    for message in messages.into_iter().flatten().rev() {
        played += usize::from(message["role"] == "assistant");
        let (words, results) = split(message);
        if result.is_empty() {
            result = results;
        }
        let Some(steps) = last_script(&words) else { continue };
        let mut step = steps.get(played).cloned().unwrap_or_else(|| say("The script has ended."));
        if let Some(text) = step["text"].as_str() {
            let times = step["repeat"].as_u64().unwrap_or(1) as usize;
            step["text"] = text.replace("$RESULT", &result).repeat(times).into();
        }
        return step;
    }
    say("There is no script.")
}

/// A script may hold another, for a subagent, and that one is not this conversation's.
fn last_script(mut words: &str) -> Option<Vec<Value>> {
    let mut last = None;
    while let Some((_, rest)) = words.split_once(MARK) {
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Vec<Value>>();
        last = values.next().and_then(Result::ok).or(last);
        words = &rest[values.byte_offset()..];
    }
    last
}

fn tokens_in(step: &Value) -> u64 {
    step["tokensIn"].as_u64().unwrap_or(100)
}

/// Anthropic's Messages format, which DSH 0.2 speaks.
pub(super) fn messages(step: &Value, call: &str) -> String {
    let usage =
        json!({"input_tokens": tokens_in(step), "cache_read_input_tokens": 50, "output_tokens": 0});
    let message = json!({"id": call, "type": "message", "role": "assistant", "model": "scripted", "content": [], "usage": usage});
    let blocks = [
        (
            "thought",
            json!({"type": "thinking", "thinking": ""}),
            json!({"type": "thinking_delta", "thinking": step["thought"]}),
        ),
        (
            "text",
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": step["text"]}),
        ),
        (
            "tool",
            json!({"type": "tool_use", "id": call, "name": step["tool"], "input": {}}),
            json!({"type": "input_json_delta", "partial_json": step["input"].to_string()}),
        ),
    ];
    let mut events = vec![json!({"type": "message_start", "message": message})];
    for (index, (_, block, delta)) in
        blocks.into_iter().filter(|(key, ..)| step.get(key).is_some()).enumerate()
    {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let stop = step["stop"].as_str().unwrap_or(if step.get("tool").is_some() {
        "tool_use"
    } else {
        "end_turn"
    });
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 7}}));
    events.push(json!({"type": "message_stop"}));
    named_events(&events)
}

pub(super) fn named_events(events: &[Value]) -> String {
    events
        .iter()
        .map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()))
        .collect()
}

/// Chat completions, which DSH 0.1 speaks.
fn chat(step: &Value, call: &str) -> String {
    let mut delta =
        json!({"role": "assistant", "content": step["text"], "reasoning_content": step["thought"]});
    let mut stop = if step["stop"] == "max_tokens" { "length" } else { "stop" };
    if let Some(name) = step.get("tool") {
        let function = json!({"name": name, "arguments": step["input"].to_string()});
        delta["tool_calls"] =
            json!([{"index": 0, "id": call, "type": "function", "function": function}]);
        stop = "tool_calls";
    }
    let usage = json!({"prompt_tokens": tokens_in(step) + 50, "prompt_cache_hit_tokens": 50, "completion_tokens": 7});
    let first = json!({"choices": [{"index": 0, "delta": delta}]});
    let last =
        json!({"choices": [{"index": 0, "delta": {}, "finish_reason": stop}], "usage": usage});
    format!("data: {first}\n\ndata: {last}\n\ndata: [DONE]\n\n")
}
