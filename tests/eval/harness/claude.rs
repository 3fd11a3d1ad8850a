//! One conversation of the real Claude Code.

use std::collections::BTreeMap;
use std::io::Write;
use std::pin::pin;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::ChildStdin;
use tokio::time::Instant;

use super::jail::{Jail, Network};
use super::machine::Machine;
use super::options::Conditions;
use super::outcome::{Limit, Spend};

const PROGRAM: &str = "/programs/claude";
/// How long it has to report its tokens once it is told to stop.
const GRACE: Duration = Duration::from_secs(30);

pub struct Conversation<'a> {
    pub machine: &'a Machine,
    pub conditions: &'a Conditions,
    pub prompt: &'a str,
    /// The `mcpServers` of its configuration.
    pub servers: Value,
}

pub struct Ending {
    pub spend: Spend,
    pub stopped_by: Option<Limit>,
}

pub fn install(jail: &mut Jail, machine: &Machine) {
    jail.show(&machine.claude, PROGRAM);
    jail.set(machine.claude_variables());
    let off =
        ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY"];
    jail.set(off.map(|name| (name, "1")));
}

impl Conversation<'_> {
    /// An error is never the model's fault, so it must not count as a failed task.
    pub async fn hold(
        &self,
        jail: &Jail,
        transcript: &mut dyn Write,
        limit: impl Future<Output = anyhow::Result<Limit>>,
    ) -> anyhow::Result<Ending> {
        let mut command = jail.command(Network::On, PROGRAM);
        // Input as a stream lets it be interrupted and still report its tokens.
        command.args(["--print", "--verbose", "--input-format", "stream-json"]);
        command.args(["--output-format", "stream-json", "--model", &self.conditions.model]);
        command.args(["--max-budget-usd", &self.conditions.claude_cap.to_string()]);
        command.args(["--permission-mode", "dontAsk", "--disallowedTools", "WebFetch,WebSearch"]);
        command.args(["--allowedTools", "Bash,Read,Edit,Write,mcp__dsh", "--strict-mcp-config"]);
        command.args(["--mcp-config", &json!({"mcpServers": self.servers}).to_string()]);
        let mut child = command.stdin(Stdio::piped()).spawn().context("starting bwrap")?;
        let mut stdin = child.stdin.take();
        let mut lines = BufReader::new(child.stdout.take().expect("it is piped")).lines();
        let mut stderr = child.stderr.take().expect("it is piped");
        let complaints = tokio::spawn(async move {
            let mut text = String::new();
            drop(stderr.read_to_string(&mut text).await);
            text
        });

        let message = json!({"role": "user", "content": self.prompt});
        send(&mut stdin, json!({"type": "user", "message": message})).await;
        let (mut limit, mut stopped) = (pin!(limit), None);
        let (mut events, mut deadline) = (Events::default(), Instant::now());
        loop {
            tokio::select! {
                line = lines.next_line() => {
                    let Some(line) = line? else { break };
                    writeln!(transcript, "{}", self.machine.mask(&line))?;
                    events.take(serde_json::from_str(&line).unwrap_or_default())?;
                    if events.summary.is_some() {
                        stdin = None;
                    }
                }
                reached = &mut limit, if stopped.is_none() => {
                    if let Some(error) = &events.retrying {
                        bail!("Claude's endpoint kept failing: {error}");
                    }
                    (stopped, deadline) = (Some(reached?), Instant::now() + GRACE);
                    let request = json!({"subtype": "interrupt"});
                    let event = json!({"type": "control_request", "request_id": "stop", "request": request});
                    send(&mut stdin, event).await;
                }
                () = tokio::time::sleep_until(deadline), if stopped.is_some() => break,
            }
        }
        child.kill().await?;
        match events.summary {
            Some(summary) => summary.ending(stopped),
            None => bail!("Claude Code gave no result. {}", self.machine.mask(&complaints.await?)),
        }
    }
}

/// If it has ended already, its output says why.
async fn send(stdin: &mut Option<ChildStdin>, event: Value) {
    if let Some(stdin) = stdin {
        drop(stdin.write_all(format!("{event}\n").as_bytes()).await);
    }
}

#[derive(Default)]
struct Events {
    /// Why the latest request failed, until one is answered.
    retrying: Option<String>,
    summary: Option<Summary>,
}

impl Events {
    fn take(&mut self, event: Value) -> anyhow::Result<()> {
        match (event["type"].as_str(), event["subtype"].as_str()) {
            (Some("system"), Some("init")) => {
                for server in event["mcp_servers"].as_array().into_iter().flatten() {
                    ensure!(server["status"] == "connected", "dsh-mcp did not connect: {server}");
                }
            }
            (Some("system"), Some("api_retry")) => {
                // It would retry for minutes.
                ensure!(event["error_status"] != 401, "ANTHROPIC_API_KEY was rejected");
                self.retrying =
                    Some(format!("{}, status {}", event["error"], event["error_status"]));
            }
            (Some("assistant"), _) => self.retrying = None,
            (Some("result"), _) => self.summary = Some(serde_json::from_value(event)?),
            _ => {}
        }
        Ok(())
    }
}

#[derive(Deserialize)]
struct Summary {
    subtype: String,
    is_error: bool,
    result: Option<String>,
    #[serde(default)]
    errors: Vec<String>,
    /// Unlike `usage`, it has the subagents, and the request that passed the cap.
    #[serde(rename = "modelUsage")]
    models: BTreeMap<String, ModelUsage>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ModelUsage {
    input_tokens: u64,
    cache_creation_input_tokens: u64,
    cache_read_input_tokens: u64,
    output_tokens: u64,
    #[serde(rename = "costUSD")]
    dollars: f64,
}

impl Summary {
    fn ending(self, stopped: Option<Limit>) -> anyhow::Result<Ending> {
        let capped = (self.subtype == "error_max_budget_usd").then_some(Limit::ClaudeCap);
        let stopped_by = stopped.or(capped);
        ensure!(
            !self.is_error || stopped_by.is_some(),
            "Claude Code failed: {}",
            self.result.unwrap_or_else(|| self.errors.join("; "))
        );
        let spends = self.models.values().map(|usage| Spend {
            input: usage.input_tokens + usage.cache_creation_input_tokens,
            cached: usage.cache_read_input_tokens,
            output: usage.output_tokens,
            dollars: usage.dollars,
        });
        Ok(Ending { spend: spends.sum(), stopped_by })
    }
}
