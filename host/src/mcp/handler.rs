//! One client's connection, or over stateless HTTP one request.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CancelTaskParams, DiscoverResult,
    GetPromptRequestParams, GetPromptResponse, GetPromptResult, GetTaskParams, GetTaskResult,
    Implementation, InitializeRequestParams, InitializeResult, ListPromptsResult,
    ListResourcesResult, ListToolsResult, PaginatedRequestParams, PromptMessage,
    ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult, ResourceContents, Role,
    ServerCapabilities, ServerConfig, SubscriptionFilter, UpdateTaskParams,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, Peer, RoleServer, ServerHandler};
use tokio_util::sync::CancellationToken;

use super::client::{self, Client};
use super::listing::{self, RESOURCE_PREFIX};
use super::server::{Reach, Server};
use super::tasks;
use crate::calls::{Caller, ShellSlot};
use crate::config::lock;
use crate::tools::{self, Listing, Resource};
use crate::workspace::Scope;

pub struct Handler {
    pub(super) server: Arc<Server>,
    /// None until the client has been asked.
    pub(super) roots: tokio::sync::Mutex<Option<Vec<PathBuf>>>,
    shell: ShellSlot,
    listed: Mutex<Option<Vec<Listing>>>,
    gone: CancellationToken,
}

impl Drop for Handler {
    fn drop(&mut self) {
        self.gone.cancel();
    }
}

impl Handler {
    pub fn new(server: Arc<Server>) -> Self {
        let gone = server.closing.child_token();
        let (roots, shell, listed) = Default::default();
        Self { server, roots, shell, listed, gone }
    }

    pub(super) fn shell(&self, client: &Client) -> ShellSlot {
        if self.server.reach == Reach::Stdio || !client.is_stateless {
            return self.shell.clone();
        }
        let mut shells = lock(&self.server.named_shells);
        shells.retain(|_, slot| slot.get().is_some() || Arc::strong_count(slot) > 1);
        shells.entry(client.name.clone()).or_default().clone()
    }

    /// Asks a client that takes requests, until it has answered.
    pub(super) async fn known_roots(&self, peer: &Peer<RoleServer>) -> Vec<PathBuf> {
        let mut known = self.roots.lock().await;
        let can_ask = peer.peer_info().is_some_and(|info| {
            info.capabilities.roots.is_some() && info.protocol_version.has_initialize()
        });
        if known.is_none()
            && can_ask
            && self.server.reach != Reach::Network
            && let Some(roots) = client::request_roots(peer).await
        {
            self.adopt_project(known.insert(roots)).await;
        }
        known.clone().unwrap_or_default()
    }

    /// Over HTTP the clients share one catalog, so none of them decides whose plugins are in it.
    pub(super) async fn adopt_project(&self, roots: &[PathBuf]) {
        if self.server.reach == Reach::Stdio {
            let host = &self.server.host;
            let project =
                Scope::find(&host.config, roots.into()).await.project().map(PathBuf::from);
            host.plugins.set_project(project).await;
        }
    }

    /// Calls `notify` whenever the tools differ from what the client was last told.
    fn follow_tools<F: Future<Output = ()>, N: Fn() -> F>(
        &self,
        notify: N,
    ) -> impl Future<Output = Option<()>> + use<F, N> {
        let host = self.server.host.clone();
        let mut catalogs = host.plugins.subscribe();
        let mut told = lock(&self.listed).clone().unwrap_or_else(|| tools::list(&host));
        self.gone.clone().run_until_cancelled_owned(async move {
            loop {
                let tools = tools::list(&host);
                if tools != told {
                    told = tools;
                    notify().await;
                }
                let Ok(()) = catalogs.changed().await else { return };
            }
        })
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_tools()
            .enable_tool_list_changed()
            .enable_prompts()
            .enable_prompts_list_changed()
            .enable_tasks()
            .enable_resources();
        ServerConfig::new(capabilities.build())
            .with_server_info(Implementation::new("dsh-mcp", env!("CARGO_PKG_VERSION")))
    }

    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<InitializeResult, ErrorData> {
        context.peer.set_peer_info(request.clone());
        let mut info = self.negotiate_initialize(&request)?;
        info.instructions = self.server.instructions().await;
        Ok(info)
    }

    async fn discover(&self, _: RequestContext<RoleServer>) -> Result<DiscoverResult, ErrorData> {
        let mut info = self.get_info();
        info.instructions = self.server.instructions().await;
        Ok(DiscoverResult::from_server_info(self.supported_protocol_versions().into_owned(), info))
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let peer = context.peer.clone();
        tokio::spawn(self.follow_tools(move || {
            let peer = peer.clone();
            async move {
                drop((
                    peer.notify_tool_list_changed().await,
                    peer.notify_prompt_list_changed().await,
                ))
            }
        }));
        // Over HTTP a request reaches the client only on the stream of one of its own.
        if self.server.reach == Reach::Stdio {
            self.known_roots(&context.peer).await;
        }
    }

    async fn on_roots_list_changed(&self, context: NotificationContext<RoleServer>) {
        self.roots.lock().await.take();
        if self.server.reach == Reach::Stdio {
            self.known_roots(&context.peer).await;
        }
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().prompts_list_changed().build())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let notify = || async {
            drop((
                context.sink().notify_tool_list_changed().await,
                context.sink().notify_prompt_list_changed().await,
            ))
        };
        context.request_context().ct.run_until_cancelled(self.follow_tools(notify)).await;
        Ok(())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = tools::list(&self.server.host);
        let result = ListToolsResult::with_all_items(tools.iter().map(listing::tool).collect());
        *lock(&self.listed) = Some(tools);
        Ok(result)
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        self.call(request, &context).await
    }

    async fn get_task(
        &self,
        request: GetTaskParams,
        context: RequestContext<RoleServer>,
    ) -> Result<GetTaskResult, ErrorData> {
        let caller = Caller {
            can_ask: Client::of(&context).has_forms,
            cancelled: context.ct,
            ..Caller::default()
        };
        self.server
            .tasks
            .get(&self.server.host, &request.task_id, &caller)
            .await
            .map(GetTaskResult::new)
    }

    async fn update_task(
        &self,
        request: UpdateTaskParams,
        _: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        self.server
            .tasks
            .update(&self.server.host, &request.task_id, &request.input_responses)
            .await
    }

    async fn cancel_task(
        &self,
        request: CancelTaskParams,
        _: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        tasks::cancel(&self.server.host, &request.task_id).await
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListPromptsResult, ErrorData> {
        let tools = tools::list(&self.server.host);
        Ok(ListPromptsResult::with_all_items(
            tools.iter().filter(|tool| tool.delegates).map(listing::prompt).collect(),
        ))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<GetPromptResponse, ErrorData> {
        let tool = tools::find(&self.server.host, &request.name)
            .await
            .ok()
            .filter(|(tool, _)| tool.delegates);
        let (tool, _) = tool.ok_or_else(|| {
            ErrorData::invalid_params(
                "unknown prompt: each delegation tool has one of its name",
                None,
            )
        })?;
        let text = listing::prompt_text(&tool, &request.arguments.unwrap_or_default());
        Ok(GetPromptResult::new(vec![PromptMessage::new_text(Role::User, text)]).into())
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourcesResult, ErrorData> {
        Ok(ListResourcesResult::with_all_items(listing::resources()))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let resource = request.uri.strip_prefix(RESOURCE_PREFIX).and_then(|name| name.parse().ok());
        let resource: Resource = resource.ok_or_else(|| {
            let names =
                Vec::from_iter(listing::resources().into_iter().map(|resource| resource.name));
            let message = format!("unknown resource. {RESOURCE_PREFIX} has: {}", names.join(", "));
            ErrorData::resource_not_found(message, None)
        })?;
        if let Some(problem) = &self.server.bad_settings {
            return Err(ErrorData::internal_error(problem.clone(), None));
        }
        let host = &self.server.host;
        let scope = Scope::find(&host.config, self.known_roots(&context.peer).await).await;
        let text = resource.read(host, &scope).await.map_err(|error| {
            ErrorData::internal_error(
                host.config.secrets.mask(&format!("{error:#}")).into_owned(),
                None,
            )
        })?;
        Ok(ReadResourceResult::new(vec![ResourceContents::text(text, &request.uri)]).into())
    }
}
