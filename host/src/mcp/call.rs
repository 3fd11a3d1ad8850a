//! One `tools/call`: its roots, its progress, and the questions that it puts to a person.

use std::convert::Infallible;
use std::time::Duration;

use axum::http::request::Parts;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, InputRequest, InputRequiredResult,
    ProgressNotificationParam,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::client::{self, Client};
use super::handler::Handler;
use super::replies::{approval_request, approves, form, result};
use super::server::Reach;
use super::tasks;
use crate::calls::{Caller, Reply};
use crate::report::{Content, Response};
use crate::run::ErrorCode;
use crate::tools;
use crate::workspace::Scope;

const ROOTS: &str = "roots";
const APPROVAL: &str = "approval";
/// Some clients give up on a call that sends no progress.
const HEARTBEAT: Duration = Duration::from_secs(10);

impl Handler {
    pub(super) async fn call(
        &self,
        request: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if let Some(problem) = &self.server.bad_settings {
            return Ok(result(refusal(problem)).into());
        }
        let client = Client::of(context);
        if let Some(answer) = input(&request, ROOTS).filter(|_| self.server.reach != Reach::Network)
        {
            self.adopt_project(self.roots.lock().await.insert(client::answered_roots(answer)))
                .await;
        } else if request.request_state.is_none() && self.lacks_roots(&client, &request).await {
            return Ok(input_required(ROOTS, client::roots_request(), None));
        }
        let caller = Caller {
            roots: self.known_roots(&context.peer).await,
            is_remote: self.server.reach == Reach::Network,
            patience: client.patience(),
            cancelled: context.ct.child_token(),
            cancels_run: self.server.reach == Reach::Stdio,
            dropped: context
                .extensions
                .get::<Parts>()
                .and_then(|parts| parts.extensions.get().cloned())
                .unwrap_or_default(),
            takes_tasks: client.has_tasks && leaves_waiting_to_us(&request),
            can_ask: client.has_forms,
            shell: self.shell(&client),
            ..Caller::default()
        };
        let end_with_server = async {
            self.server.closing.cancelled().await;
            caller.cancelled.cancel();
            std::future::pending::<Infallible>().await
        };
        tokio::select! {
            biased;
            response = self.converse(&request, context, &client, &caller) => response,
            never = send_progress(context, &caller) => match never {},
            never = end_with_server => match never {},
        }
    }

    /// Asking a stateless client costs it a second call, so it is asked only where roots can matter.
    async fn lacks_roots(&self, client: &Client, request: &CallToolRequestParams) -> bool {
        let names_cwd = request.arguments.as_ref().is_some_and(|given| given.contains_key("cwd"));
        client.is_stateless
            && client.has_roots
            && self.server.reach != Reach::Network
            && self.roots.lock().await.is_none()
            && (names_cwd
                || !Scope::find(&self.server.host.config, Vec::new()).await.is_set_by_variable())
    }

    async fn converse(
        &self,
        request: &CallToolRequestParams,
        context: &RequestContext<RoleServer>,
        client: &Client,
        caller: &Caller,
    ) -> Result<CallToolResponse, ErrorData> {
        let host = &self.server.host;
        let mut reply = match request.request_state.as_deref() {
            None => {
                let none = serde_json::Map::new();
                let reply = tools::call(
                    host,
                    &request.name,
                    request.arguments.as_ref().unwrap_or(&none),
                    caller,
                )
                .await;
                reply.map_err(|unknown| {
                    ErrorData::invalid_params(
                        host.config.secrets.mask(&unknown.to_string()).into_owned(),
                        None,
                    )
                })?
            }
            Some(state) => match state.strip_suffix(&binding(request)) {
                Some(id) => {
                    host.desk
                        .answer(id, input(request, APPROVAL).is_some_and(approves), caller)
                        .await
                }
                None => {
                    let message =
                        "that answer belongs to a call with other arguments: call again without it";
                    Reply::Done(refusal(message))
                }
            },
        };
        loop {
            let question = match reply {
                Reply::Done(Response { content: Content::Run(report), format })
                    if caller.takes_tasks && !report.run.state.is_final() =>
                {
                    return Ok(CallToolResponse::Task(tasks::create(&report.run, format)));
                }
                Reply::Done(response) => return Ok(result(response).into()),
                Reply::Ask(question) => question,
            };
            if client.is_stateless {
                let ask = approval_request(&question.message);
                return Ok(input_required(APPROVAL, ask, Some(question.id + &binding(request))));
            }
            let asking = context
                .peer
                .create_elicitation_with_timeout(form(&question.message), Some(question.limit));
            let answer = caller.cancelled.run_until_cancelled(asking).await;
            let approved = matches!(answer, Some(Ok(answer)) if approves(&json!(answer)));
            reply = host.desk.answer(&question.id, approved, caller).await;
        }
    }
}

/// A caller that says how to wait wants the run's id, or its end.
fn leaves_waiting_to_us(request: &CallToolRequestParams) -> bool {
    let says_how = |given: &serde_json::Map<_, Value>| {
        given.get("waitMs").is_some_and(|it| !it.is_null())
            || given.get("detach") == Some(&true.into())
    };
    !["dsh_result", "dsh_cancel"].contains(&&*request.name)
        && !request.arguments.as_ref().is_some_and(says_how)
}

fn refusal(message: &str) -> Response {
    Response::text(Content::Refused(ErrorCode::Refused.because(message)))
}

fn input_required(name: &str, request: InputRequest, state: Option<String>) -> CallToolResponse {
    InputRequiredResult::new(Some([(name.into(), request)].into()), state).into()
}

fn input<'a>(request: &'a CallToolRequestParams, name: &str) -> Option<&'a Value> {
    request.input_responses.as_ref()?.get(name)
}

/// Ties an answer to the call that raised the question.
fn binding(request: &CallToolRequestParams) -> String {
    let mut call = json!([request.name, request.arguments.clone().unwrap_or_default()]);
    call.sort_all_objects();
    format!(":{}", &blake3::hash(call.to_string().as_bytes()).to_hex()[..32])
}

async fn send_progress(context: &RequestContext<RoleServer>, caller: &Caller) -> Infallible {
    let Some(token) = context.meta.get_progress_token() else { std::future::pending().await };
    let mut activities = caller.progress.subscribe();
    activities.mark_changed();
    let mut count = 0.0;
    loop {
        let _ = timeout(HEARTBEAT, activities.changed()).await;
        let activity = activities.borrow_and_update().clone();
        if !activity.is_empty() {
            count += 1.0;
            let progress =
                ProgressNotificationParam::new(token.clone(), count).with_message(activity);
            let _ = context.peer.notify_progress(progress).await;
        }
    }
}
