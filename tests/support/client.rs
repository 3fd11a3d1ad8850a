//! An MCP client, on rmcp, of a server that it starts.

#![expect(deprecated, reason = "roots are deprecated from 2026-07-28, and clients still send them")]

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use rmcp::model::*;
use rmcp::service::{
    ClientLifecycleMode, ClientServiceExt, NotificationContext, PeerRequestOptions, RequestContext,
    RequestHandle, RunningService,
};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use rmcp::{ClientHandler, RoleClient, ServiceError};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;

use super::{HANG, Report, World, eventually, script};

pub const TOKEN: &str = "token-for-tests-0123";

#[derive(Clone, Default)]
pub struct Options {
    /// `claude-code` if none, which waits to the end.
    pub name: Option<&'static str>,
    /// Speaks 2026-07-28, not the older handshake.
    pub stateless: bool,
    pub roots: Vec<PathBuf>,
    /// How the person answers an elicitation; none declares no such capability.
    pub approves: Option<bool>,
    pub takes_tasks: bool,
}

#[derive(Default)]
pub struct Observer {
    options: Options,
    pub progress: Mutex<Vec<String>>,
    pub questions: Mutex<Vec<String>>,
    pub list_changes: AtomicUsize,
}

impl ClientHandler for Observer {
    fn get_info(&self) -> ClientConfig {
        let mut capabilities = match self.options.takes_tasks {
            true => ClientCapabilities::builder().enable_tasks().build(),
            false => ClientCapabilities::default(),
        };
        capabilities.roots = (!self.options.roots.is_empty()).then(Default::default);
        capabilities.elicitation = self.options.approves.map(|_| Default::default());
        let name = Implementation::new(self.options.name.unwrap_or("claude-code"), "0");
        ClientConfig::new(capabilities, name)
    }

    async fn list_roots(
        &self,
        _: RequestContext<RoleClient>,
    ) -> Result<ListRootsResult, ErrorData> {
        let root = |dir| Root::new(url::Url::from_file_path(dir).unwrap());
        Ok(ListRootsResult::new(self.options.roots.iter().map(root).collect()))
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        self.questions.lock().unwrap().push(json!(request)["message"].as_str().unwrap().into());
        Ok(match self.options.approves {
            Some(true) => {
                ElicitResult::new(ElicitationAction::Accept).with_content(json!({"approve": true}))
            }
            _ => ElicitResult::new(ElicitationAction::Decline),
        })
    }

    async fn on_progress(
        &self,
        progress: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        self.progress.lock().unwrap().extend(progress.message);
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.list_changes.fetch_add(1, Ordering::Relaxed);
    }
}

/// A server's process, which is killed when this is dropped.
pub struct Server {
    pub child: Child,
    pub id: u32,
    stderr: Arc<Mutex<String>>,
}

impl Server {
    fn start(world: &World, arguments: &[&str]) -> Self {
        world.hand_over();
        let mut child = world.command(arguments).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let stderr = Arc::<Mutex<String>>::default();
        let log = stderr.clone();
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                log.lock().unwrap().push_str(&(line + "\n"));
            }
        });
        Self { id: child.id().unwrap(), child, stderr }
    }

    pub fn stderr(&self) -> String {
        self.stderr.lock().unwrap().clone()
    }

    pub async fn exit_code(&mut self) -> Option<i32> {
        tokio::time::timeout(HANG, self.child.wait())
            .await
            .expect("the server ends")
            .unwrap()
            .code()
    }
}

pub struct HttpServer {
    pub server: Server,
    /// Such as `127.0.0.1:8765`.
    pub address: String,
}

impl HttpServer {
    /// With `TOKEN`.
    pub async fn connect(&self, options: Options) -> Client {
        let config =
            StreamableHttpClientTransportConfig::with_uri(format!("http://{}/mcp", self.address));
        Client::connect(
            StreamableHttpClientTransport::from_config(config.auth_header(TOKEN)),
            options,
            None,
        )
        .await
    }
}

impl World {
    /// Over stdio.
    pub async fn serve(&self) -> Client {
        self.serve_as(Options::default()).await
    }

    pub async fn serve_as(&self, options: Options) -> Client {
        let mut server = Server::start(self, &[]);
        let pipes = (server.child.stdout.take().unwrap(), server.child.stdin.take().unwrap());
        Client::connect(pipes, options, Some(server)).await
    }

    /// On a free port of loopback.
    pub async fn serve_http(&self) -> HttpServer {
        let server = Server::start(self, &["serve", "--http", "127.0.0.1:0"]);
        eventually("the server listened", async || server.stderr().contains("/mcp\n")).await;
        let address =
            server.stderr().split("http://").nth(1).unwrap().split('/').next().unwrap().into();
        HttpServer { server, address }
    }
}

pub struct Client {
    pub mcp: RunningService<RoleClient, Observer>,
    server: Option<Server>,
}

impl Client {
    async fn connect<E: std::error::Error + Send + Sync + 'static, A>(
        transport: impl IntoTransport<RoleClient, E, A>,
        options: Options,
        server: Option<Server>,
    ) -> Self {
        let lifecycle = match options.stateless {
            true => ClientLifecycleMode::Discover {
                preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            },
            false => ClientLifecycleMode::Initialize,
        };
        let mcp = Observer { options, ..Observer::default() }
            .serve_with_lifecycle(transport, lifecycle)
            .await;
        let stderr = || server.as_ref().map(Server::stderr).unwrap_or_default();
        Self { mcp: mcp.unwrap_or_else(|error| panic!("{error}\n{}", stderr())), server }
    }

    /// Of a stdio client.
    pub fn server(&self) -> &Server {
        self.server.as_ref().unwrap()
    }

    pub fn seen(&self) -> &Observer {
        self.mcp.service()
    }

    pub fn request(tool: &str, arguments: Value) -> CallToolRequestParams {
        CallToolRequestParams::new(tool.to_owned())
            .with_arguments(serde_json::from_value(arguments).unwrap())
    }

    async fn call_without_limit(
        &self,
        tool: &str,
        arguments: Value,
    ) -> Result<Report, ServiceError> {
        let result = self.mcp.call_tool(Self::request(tool, arguments)).await?;
        Ok(Report {
            text: result.content.iter().map(|block| &*block.as_text().unwrap().text).collect(),
            json: result.structured_content.unwrap_or_default(),
            is_error: result.is_error == Some(true),
        })
    }

    pub async fn call_patiently(&self, tool: &str, arguments: Value) -> Report {
        self.call_without_limit(tool, arguments).await.unwrap()
    }

    pub async fn try_call(&self, tool: &str, arguments: Value) -> Result<Report, ServiceError> {
        let result = tokio::time::timeout(HANG, self.call_without_limit(tool, arguments)).await;
        result.unwrap_or_else(|_| panic!("{tool} hangs"))
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Report {
        self.try_call(tool, arguments).await.unwrap()
    }

    /// The message of the protocol's error for a tool that is not there.
    pub async fn call_unknown(&self, tool: &str, arguments: Value) -> String {
        match self.try_call(tool, arguments).await {
            Err(ServiceError::McpError(error)) if error.code.0 == -32602 => error.message.into(),
            other => panic!("{tool} is known: {other:?}"),
        }
    }

    /// Calls a delegation tool with a task that makes the model play `steps`.
    pub async fn play(&self, tool: &str, steps: impl IntoIterator<Item = Value>) -> Report {
        self.call(tool, json!({"task": script(steps)})).await
    }

    /// As `play`, and returns the run's id at once.
    pub async fn begin(&self, tool: &str, steps: impl IntoIterator<Item = Value>) -> String {
        self.call(tool, json!({"task": script(steps), "waitMs": 0})).await.ok().id().into()
    }

    pub async fn result(&self, id: &str) -> Report {
        self.call("dsh_result", json!({"runId": id})).await
    }

    /// Every page of a part, joined.
    pub async fn part(&self, id: &str, part: &str) -> String {
        let (mut whole, mut offset) = (String::new(), json!(0));
        while !offset.is_null() {
            let page = self
                .call(
                    "dsh_result",
                    json!({"runId": id, "part": part, "offset": offset, "format": "json"}),
                )
                .await;
            whole.push_str(page.ok().json[part].as_str().unwrap());
            offset = page.json["nextOffset"].clone();
        }
        whole
    }

    /// A call that can be cancelled.
    pub async fn send(&self, tool: &str, arguments: Value) -> RequestHandle<RoleClient> {
        let request = ClientRequest::CallToolRequest(Request::new(Self::request(tool, arguments)));
        self.mcp.send_cancellable_request(request, PeerRequestOptions::no_options()).await.unwrap()
    }

    pub async fn tools(&self) -> Vec<Value> {
        self.mcp.list_all_tools().await.unwrap().iter().map(|tool| json!(tool)).collect()
    }

    pub async fn tool_names(&self) -> Vec<String> {
        self.tools().await.iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
    }

    /// The text of `dsh://self/NAME`.
    pub async fn resource(&self, name: &str) -> String {
        let read = self
            .mcp
            .read_resource(ReadResourceRequestParams::new(format!("dsh://self/{name}")))
            .await;
        json!(read.unwrap())["contents"][0]["text"].as_str().unwrap().into()
    }

    /// Closes the connection, and for stdio waits until the server has ended well.
    pub async fn close(self) {
        self.mcp.cancel().await.unwrap();
        if let Some(mut server) = self.server {
            assert_eq!(server.exit_code().await, Some(0), "{}", server.stderr());
        }
    }

    /// SIGKILL, of a stdio server.
    pub async fn kill(self) {
        self.server.unwrap().child.kill().await.unwrap();
    }
}
