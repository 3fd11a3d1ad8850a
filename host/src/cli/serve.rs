use std::io::IsTerminal;
use std::process::ExitCode;
use std::sync::Arc;

use super::process::{block_on, stop_requested};
use super::ui;
use crate::config::Config;
use crate::mcp::{http, stdio};
use crate::tools::Host;

/// Serve MCP, on standard input and output or over HTTP
#[derive(clap::Args, Default)]
#[command(after_help = "Example:\n  dsh-mcp serve --http 127.0.0.1:8765")]
pub struct Args {
    /// Serve Streamable HTTP at /mcp on HOST:PORT, or on a port of 127.0.0.1
    #[arg(long, value_name = "ADDR")]
    http: Option<String>,
    /// Allow an address that other machines can reach; needs `allowed_roots` too
    #[arg(long, requires = "http")]
    allow_remote: bool,
    /// A further name or address that clients call this machine by
    #[arg(long = "host", value_name = "NAME", requires = "http")]
    hosts: Vec<String>,
}

pub fn run(
    args: Args,
    config: Arc<Config>,
    bad_settings: Option<anyhow::Error>,
) -> anyhow::Result<ExitCode> {
    block_on(async {
        let stop = stop_requested()?;
        match (args.http, bad_settings) {
            (Some(_), Some(error)) => return Err(error),
            (Some(address), None) => {
                let endpoint =
                    http::Endpoint::bind(&config, &address, args.allow_remote, &args.hosts).await?;
                ui::remark(&endpoint.token_notice);
                if !endpoint.address.ip().is_loopback() {
                    ui::remark(format_args!(
                        "Clients must call it {}. --host adds a name.",
                        endpoint.hosts.join(" or ")
                    ));
                }
                ui::remark(format_args!("Listening on http://{}/mcp", endpoint.address));
                endpoint.serve(Host::start(config).await, stop).await;
            }
            (None, bad_settings) => {
                if std::io::stdin().is_terminal() {
                    ui::remark(
                        "Serving MCP on standard input. For the commands, press Ctrl-C and run \
                         `dsh-mcp --help`.",
                    );
                }
                let problem = bad_settings.map(|error| {
                    tracing::error!("{error:#}");
                    config.secrets.mask(&format!("{error:#}, then restart this server.")).into()
                });
                stdio::serve(Host::start(config).await, problem, stop).await;
            }
        }
        Ok(ExitCode::SUCCESS)
    })
}
