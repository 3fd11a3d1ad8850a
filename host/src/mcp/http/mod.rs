//! Serving many clients over Streamable HTTP.

mod connections;
mod sessions;
mod token;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use axum::body::Body;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::IntoResponse;
use axum::routing::get;
use futures::StreamExt;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use self::connections::Connection;
use self::sessions::Sessions;
use self::token::Token;
use super::MAX_MESSAGE_BYTES;
use super::handler::Handler;
use super::server::{Reach, Server};
use crate::config::Config;
use crate::tools::Host;

/// For the reports of the runs that the shutdown interrupted.
const REPLY_GRACE: Duration = Duration::from_millis(300);

/// A socket that is bound, and not yet served.
pub struct Endpoint {
    listener: TcpListener,
    pub address: SocketAddr,
    /// The names that clients may call this machine by.
    pub hosts: Vec<String>,
    token: Token,
    /// Where the token comes from, or the token itself if it is new.
    pub token_notice: String,
}

impl Endpoint {
    /// `address` is `HOST:PORT`, or a port on loopback.
    pub async fn bind(
        config: &Config,
        address: &str,
        allow_remote: bool,
        names: &[String],
    ) -> anyhow::Result<Self> {
        let address = match address.trim_start_matches(':').parse::<u16>() {
            Ok(port) => format!("127.0.0.1:{port}"),
            Err(_) => address.into(),
        };
        let resolved =
            tokio::net::lookup_host(&address).await.ok().and_then(|mut found| found.next());
        let wanted = resolved.with_context(|| {
            format!("`{address}` is no address: give one such as 127.0.0.1:8765")
        })?;
        if !wanted.ip().is_loopback() && (!allow_remote || config.settings.allowed_roots.is_empty())
        {
            bail!(
                "{wanted} can be reached from other machines, with no encryption. That needs both \
                 --allow-remote and `allowed_roots` in {}. Otherwise use 127.0.0.1",
                config.dirs.config_file().display()
            );
        }
        let listener = TcpListener::bind(wanted).await;
        let listener =
            listener.with_context(|| format!("cannot listen on {wanted}; choose another port"))?;
        let address = listener.local_addr()?;
        let mut hosts = Vec::from(["localhost", "127.0.0.1", "::1"].map(String::from));
        let own = Some(address.ip()).filter(|ip| !ip.is_unspecified()).map(|ip| ip.to_string());
        hosts.extend(own.filter(|own| !hosts.contains(own)));
        hosts.extend_from_slice(names);
        let (token, token_notice) = Token::load(config)?;
        // The agent's file tools run as this user, and could read the token in /proc/PID/environ.
        #[cfg(target_os = "linux")]
        rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
        Ok(Self { listener, address, hosts, token, token_notice })
    }

    /// Until `stop` ends.
    pub async fn serve(self, host: Arc<Host>, stop: impl Future<Output = ()>) {
        let Self { listener, address, hosts, token, .. } = self;
        let reach = if address.ip().is_loopback() { Reach::Loopback } else { Reach::Network };
        let server = Server::start(host, reach, None);

        let origins = hosts.iter().map(|host| match host.contains(':') {
            true => format!("http://[{host}]:{}", address.port()),
            false => format!("http://{host}:{}", address.port()),
        });
        let settings = StreamableHttpServerConfig::default()
            .with_allowed_origins(origins)
            .with_allowed_hosts(hosts)
            .with_max_request_body_bytes(MAX_MESSAGE_BYTES);
        let sessions = Sessions::start();
        let shared = server.clone();
        let mcp = StreamableHttpService::new(
            move || Ok(Handler::new(shared.clone())),
            sessions.manager.clone(),
            settings,
        );
        let routes = axum::Router::new()
            .route_service("/mcp", mcp)
            .route_layer(from_fn(note_drop))
            .route_layer(from_fn_with_state(sessions, Sessions::note))
            .route_layer(from_fn(move |request, next| authorize(token, request, next)))
            .route("/healthz", get(async || "ok\n"));

        let serving = tokio::spawn(connections::serve(listener, routes, server.closing.clone()));
        stop.await;
        server.stop().await;
        let _ = timeout(REPLY_GRACE, serving).await;
    }
}

/// Gives a request a token that is cancelled when its reply's stream is dropped. In a session, rmcp
/// lets the handler go on unaware.
async fn note_drop(mut request: Request, next: Next) -> axum::response::Response {
    let dropped = CancellationToken::new();
    request.extensions_mut().insert(dropped.clone());
    let (guard, response) = (dropped.drop_guard(), next.run(request).await);
    if response.headers().get(header::CONTENT_TYPE).is_none_or(|it| it != "text/event-stream") {
        return response;
    }
    response.map(|body| Body::from_stream(body.into_data_stream().inspect(move |_| _ = &guard)))
}

async fn authorize(token: Token, request: Request, next: Next) -> axum::response::Response {
    let given = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    if given.is_some_and(|given| token.admits(given)) {
        if request.extensions().get::<Arc<Connection>>().is_some_and(|it| it.trust()) {
            return next.run(request).await;
        }
        let advice =
            "This server has as many connections as it takes. Close some, then try again.\n";
        return (StatusCode::SERVICE_UNAVAILABLE, [(header::CONNECTION, "close")], advice)
            .into_response();
    }
    let advice = "Send `Authorization: Bearer TOKEN`, with DSH_MCP_HTTP_TOKEN or the token that \
                  the server printed.\n";
    (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], advice).into_response()
}
