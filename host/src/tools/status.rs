use schemars::JsonSchema;
use serde::Deserialize;

use super::host::Host;
use super::invocation::{HostTool, Invocation};
use super::listing::Hints;
use crate::calls::Reply;
use crate::config::blocking;
use crate::dsh::{Failure, key_source};
use crate::report::{Content, Response};
use crate::run::RunError;
use crate::sandbox;
use crate::workspace::Scope;

#[derive(Deserialize, JsonSchema)]
pub struct Status {}

impl HostTool for Status {
    const NAME: &str = "dsh_status";
    const DESCRIPTION: &str =
        "Show DSH's version, model, key, sandbox, workspace, limits and plugins.";
    const HINTS: Hints = Hints::READS;

    async fn call(self, call: Invocation) -> anyhow::Result<Reply> {
        Ok(Reply::Done(status(&call.host, &call.scope).await))
    }
}

/// Starts no agent and needs no key. What is wrong is a line, not an error.
pub async fn status(host: &Host, scope: &Scope) -> Response {
    let (config, settings, agents) =
        (host.config.clone(), &host.config.settings, &host.executor.agents);
    let dsh = async {
        let dsh = agents.find_dsh_outside(scope.workspaces(None)).await?;
        Ok::<_, Failure>((agents.pool.composition(&dsh).await, dsh))
    };
    let workspaces = scope.workspaces(None);
    let sandbox = sandbox::describe(&host.config, &workspaces);
    let (dsh, sandbox, key) = tokio::join!(dsh, sandbox, blocking(move || key_source(&config)));

    let (mut facts, mask) = (Vec::new(), |text: &str| host.config.secrets.mask(text).into_owned());
    let mut line = |name, text: &str| facts.push((name, mask(text)));
    line("server", concat!("dsh-mcp ", env!("CARGO_PKG_VERSION")));
    let mut model = settings.model.clone();
    match dsh {
        Ok((composition, dsh)) => {
            line("dsh", &dsh.to_string());
            line("version", &dsh.version.to_string());
            match composition {
                Ok(composition) => model = model.or_else(|| composition.model.clone()),
                Err(failure) => line("warning", &failure.message),
            }
        }
        Err(failure) => line("dsh", &RunError::from(failure).headed()),
    }
    line("model", model.as_deref().unwrap_or("unknown"));
    line(
        "key",
        &key.map_or_else(
            || "missing: set DEEPSEEK_API_KEY, or run `dsh-mcp setup`".into(),
            |source| format!("present ({source})"),
        ),
    );
    line("sandbox", &sandbox.unwrap_or_else(|problem| format!("unavailable: {problem:#}")));
    line("writeAccess", settings.write_access.name());
    line(
        "workspace",
        &scope.project().map_or_else(
            || "none: pass `cwd`; runs write only inside allowed_roots".into(),
            |dir| dir.display().to_string(),
        ),
    );
    if !settings.allowed_roots.is_empty() {
        line("allowedRoots", &format!("{:?}", settings.allowed_roots));
    }
    line(
        "limits",
        &format!(
            "timeout {} ms, {} runs at once, history {} days",
            settings.timeout_ms, settings.max_concurrency, settings.history_days
        ),
    );
    let (running, queued) = host.scheduler.load();
    line(
        "load",
        &format!("{running} running, {queued} queued, {} workers", agents.pool.worker_count()),
    );
    if let Err(error) = host.history.in_store(|store| store.count()).await {
        line("warning", &error.to_string());
    }

    let plugins =
        host.plugins.catalog().statuses().iter().map(|plugin| mask(&plugin.to_string())).collect();
    Response::text(Content::Status { facts, plugins })
}
