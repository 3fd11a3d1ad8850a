//! The real Claude Code and Codex, offline. The test plays their model, one turn at a time.

use std::process::Stdio;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::model::{self, say, tool};
use super::{HANG, Report, World, required_path};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Brand {
    ClaudeCode,
    Codex,
}

impl Brand {
    /// As `setup --client` takes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
        }
    }

    fn command(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude",
            Self::Codex => "codex",
        }
    }

    /// With our tools allowed, and nothing reachable but `url`.
    fn start(self, world: &World, url: &str) -> Command {
        let temp = world.root.join("tmp");
        std::fs::create_dir_all(&temp).unwrap();
        let mut command = world.program(self.command());
        command.envs([("HTTP_PROXY", url), ("HTTPS_PROXY", url), ("NO_PROXY", "127.0.0.1")]);
        command.envs(["CLAUDE_CODE_TMPDIR", "XDG_RUNTIME_DIR"].map(|name| (name, &temp)));
        match self {
            Self::ClaudeCode => command.args(["--allowedTools", "mcp__dsh"]).envs([
                ("ANTHROPIC_BASE_URL", url),
                ("ANTHROPIC_API_KEY", "dummy"),
                ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
                ("DISABLE_AUTOUPDATER", "1"),
                ("DISABLE_TELEMETRY", "1"),
                ("ENABLE_TOOL_SEARCH", "false"),
            ]),
            Self::Codex => {
                let settings = [
                    "model_provider='mock'",
                    "model_providers.mock={name='mock',env_key='MOCK_KEY',wire_api='responses'}",
                    &format!("model_providers.mock.base_url='{url}/v1'"),
                    "check_for_update_on_startup=false",
                    "analytics.enabled=false",
                    "feedback.enabled=false",
                    "features={plugins=false,apps=false,daemon_auto_start=false}",
                    "mcp_servers.dsh.default_tools_approval_mode='approve'",
                ];
                command.env("MOCK_KEY", "dummy").args(settings.map(|line| format!("-c{line}")))
            }
        };
        command
    }
}

impl World {
    pub fn install_client(&mut self, brand: Brand) {
        self.narrow_path();
        for name in [brand.command(), "node"] {
            self.put_on_path(name, required_path("DSH_MCP_TEST_CLIENTS").join(name));
        }
    }

    /// Records what a user's approval of the hooks in Codex's review screen does.
    pub async fn trust_codex_hooks(&self) {
        let mut codex =
            Brand::Codex.start(self, &self.model.url).arg("app-server").spawn().unwrap();
        let hello = json!({"clientInfo": {"name": "test", "version": "1"}});
        let hello = json!({"id": 1, "method": "initialize", "params": hello});
        let list = json!({"id": 2, "method": "hooks/list", "params": {}});
        let stdin = codex.stdin.as_mut().unwrap();
        stdin.write_all(format!("{hello}\n{list}\n").as_bytes()).await.unwrap();
        let mut lines = BufReader::new(codex.stdout.as_mut().unwrap()).lines();
        let listed = loop {
            let line = tokio::time::timeout(HANG, lines.next_line()).await.unwrap().unwrap();
            let message: Value = serde_json::from_str(&line.unwrap()).unwrap();
            if message["id"] == 2 {
                break message;
            }
        };
        codex.wait().await.unwrap();
        let file = self.home.join(".codex/config.toml");
        let trust = items(&listed["result"]["data"][0]["hooks"]).map(|hook| {
            format!("[hooks.state.{}]\ntrusted_hash = {}\n", hook["key"], hook["currentHash"])
        });
        self.write(&file, self.read(&file) + &trust.collect::<String>());
    }
}

type Turn = (Value, oneshot::Sender<Value>);

pub struct RealClient {
    pub child: Child,
    /// The body of the client's latest request to its model.
    pub request: Value,
    brand: Brand,
    answer: Option<oneshot::Sender<Value>>,
    turns: mpsc::UnboundedReceiver<Turn>,
    log: std::path::PathBuf,
    _serving: AbortOnDropHandle<std::io::Result<()>>,
}

impl RealClient {
    /// Returns once the client waits for its model's first turn.
    pub async fn start(world: &World, brand: Brand) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (sender, turns) = mpsc::unbounded_channel();
        let routes = axum::Router::new().fallback(reply).layer(DefaultBodyLimit::disable());
        let serving = axum::serve(listener, routes.with_state(sender)).into_future();

        let log = world.root.join("client.log");
        let output = std::fs::File::create(&log).unwrap();
        let mut command = brand.start(world, &url);
        command.args([if brand == Brand::Codex { "exec" } else { "-p" }, "go"]);
        command.stdin(Stdio::null()).stdout(output.try_clone().unwrap()).stderr(output);
        let child = command.spawn().unwrap();
        let _serving = AbortOnDropHandle::new(tokio::spawn(serving));
        let mut client =
            Self { child, request: Value::Null, brand, answer: None, turns, log, _serving };
        client.next_turn().await;
        client
    }

    /// Has the model call a tool of ours, without waiting for the result.
    pub fn send(&mut self, name: &str, arguments: Value) {
        self.play(tool(&format!("mcp__dsh__{name}"), arguments));
    }

    /// The result, as the client shows it to its model.
    pub async fn call(&mut self, name: &str, arguments: Value) -> Report {
        self.send(name, arguments);
        self.next_turn().await;
        match self.brand {
            Brand::ClaudeCode => claude_result(&self.request),
            Brand::Codex => codex_result(&self.request),
        }
    }

    pub async fn finish(mut self) {
        self.play(say("All done."));
        let status = tokio::time::timeout(HANG, self.child.wait()).await.unwrap().unwrap();
        assert!(status.success(), "{}", self.log());
    }

    fn play(&mut self, step: Value) {
        self.answer.take().expect("the client waits for its model").send(step).unwrap();
    }

    async fn next_turn(&mut self) {
        let turn = tokio::select! {
            turn = self.turns.recv() => turn,
            _ = self.child.wait() => None,
            () = tokio::time::sleep(HANG) => None,
        };
        let (request, answer) =
            turn.unwrap_or_else(|| panic!("the client asked no more:\n{}", self.log()));
        (self.request, self.answer) = (request, Some(answer));
    }

    fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }
}

fn items(list: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn claude_result(request: &Value) -> Report {
    let mut blocks = items(&request["messages"]).flat_map(|message| items(&message["content"]));
    let result = blocks.rfind(|block| block["type"] == "tool_result").unwrap();
    let text = model::text(&result["content"]);
    Report { text, json: Value::Null, is_error: result["is_error"] == true }
}

/// The model's script printed the result as JSON, after Codex's own lines about the script.
fn codex_result(request: &Value) -> Report {
    let output = items(&request["input"]).rfind(|item| item["type"] == "custom_tool_call_output");
    let output = model::text(&output.unwrap()["output"]);
    let result = output.find('{').and_then(|at| serde_json::from_str::<Value>(&output[at..]).ok());
    let result = result.unwrap_or_else(|| panic!("this is no whole result:\n{output}"));
    let text = model::text(&result["content"]);
    Report { text, json: Value::Null, is_error: result["isError"] == true }
}

/// It is also the clients' proxy, and as that refuses everything.
async fn reply(
    State(turns): State<mpsc::UnboundedSender<Turn>>,
    uri: Uri,
    body: String,
) -> Response {
    let (stream, conversation): (fn(&Value, &str) -> String, _) = match uri.path() {
        "/v1/messages" => (model::messages, "messages"),
        "/v1/responses" => (responses, "input"),
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    let request: Value = serde_json::from_str(&body).unwrap();
    let call = format!("call_{}", items(&request[conversation]).count());
    let (answer, step) = oneshot::channel();
    drop(turns.send((request, answer)));
    let Ok(step) = step.await else { return StatusCode::BAD_REQUEST.into_response() };
    ([(header::CONTENT_TYPE, "text/event-stream")], stream(&step, &call)).into_response()
}

/// OpenAI's Responses format. Codex's default model calls tools from JavaScript.
fn responses(step: &Value, call: &str) -> String {
    let item = match step["tool"].as_str() {
        Some(name) => {
            // Without the first line, a call that is slow on a busy machine yields before its end.
            let input = format!(
                "// @exec: {{\"yield_time_ms\": {}}}\ntext(await tools.{name}({}))",
                HANG.as_millis(),
                step["input"]
            );
            json!({"type": "custom_tool_call", "call_id": call, "name": "exec", "input": input})
        }
        None => {
            let content = [json!({"type": "output_text", "text": step["text"]})];
            json!({"type": "message", "role": "assistant", "content": content})
        }
    };
    let events = [
        json!({"type": "response.created", "response": {"id": call}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": call}}),
    ];
    model::named_events(&events)
}
