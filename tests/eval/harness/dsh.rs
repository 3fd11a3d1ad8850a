//! DSH's side of a trial, as the commands of dsh-mcp tell it.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use dsh_mcp::run::{ErrorCode, RunError};
use regex::Regex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::jail::{Jail, Network};
use super::machine::Machine;
use super::options::Conditions;
use super::outcome::Spend;

const SERVER: &str = "/programs/dsh-mcp";
const DSH_FOLDER: &str = "/programs/dsh";
const POLL: Duration = Duration::from_secs(2);

pub fn install(jail: &mut Jail, machine: &Machine, conditions: &Conditions) {
    jail.show(&machine.dsh_mcp, SERVER);
    // DSH's helper programs lie beside it.
    jail.show(&machine.dsh.with_file_name(""), DSH_FOLDER);
    let dsh = Path::new(DSH_FOLDER).join(machine.dsh.file_name().unwrap_or_default());
    jail.set([("DSH_BIN", &*dsh.to_string_lossy()), ("DSH_TELEMETRY_DISABLED", "1")]);
    jail.set(conditions.dsh_model.as_deref().map(|model| ("DSH_MCP_MODEL", model)));
    jail.set(machine.dsh_variables());
}

pub fn as_mcp_servers() -> Value {
    json!({"dsh": {"command": SERVER}})
}

/// Asks the model once. That also fills the caches, as `setup` does for a user.
pub async fn try_out(jail: &Jail) -> anyhow::Result<()> {
    let report: Value = ask(jail, Network::On, &["doctor", "--live"]).await?;
    for check in report["checks"].as_array().into_iter().flatten() {
        let detail = check["detail"].as_str().unwrap_or_default();
        ensure!(check["status"] != "failed", "DSH does not work: {detail}");
    }
    Ok(())
}

#[derive(Default)]
pub struct Usage {
    pub runs: u64,
    pub spend: Spend,
    pub is_undercounted: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct UsageRow {
    runs: u64,
    #[serde(rename = "in")]
    input: u64,
    cached: u64,
    out: u64,
    cost: Option<f64>,
    uncounted_runs: u64,
    unpriced_runs: u64,
}

/// Live runs included.
pub async fn usage(jail: &Jail) -> anyhow::Result<Usage> {
    let rows: Vec<UsageRow> = ask(jail, Network::Off, &["runs", "usage"]).await?;
    let spends = rows.iter().map(|row| Spend {
        input: row.input,
        cached: row.cached,
        output: row.out,
        dollars: row.cost.unwrap_or_default(),
    });
    Ok(Usage {
        runs: rows.iter().map(|row| row.runs).sum(),
        spend: spends.sum(),
        is_undercounted: rows.iter().any(|row| row.uncounted_runs + row.unpriced_runs > 0),
    })
}

/// `max_tokens` would not do: it is for one run, and the caller can override it.
pub async fn has_spent(jail: &Jail, dollars: f64) -> anyhow::Result<()> {
    loop {
        tokio::time::sleep(POLL).await;
        if usage(jail).await?.spend.dollars >= dollars {
            return Ok(());
        }
    }
}

/// Claude would carry on alone after an outage, and the trial would measure that.
pub async fn ensure_no_outage(jail: &Jail) -> anyhow::Result<()> {
    let run_id = Regex::new(r"\br-[a-z0-9]{8}\b")?;
    let runs: Vec<Value> = ask(jail, Network::Off, &["runs", "--limit", "1000"]).await?;
    for run in runs {
        let id = run["runId"].as_str().context("a run has no id")?;
        let mut ids = BTreeSet::from([id.to_owned()]);
        // Only a batch's answer names its runs.
        if run["runs"] != 0 {
            let batch: Value = ask(jail, Network::Off, &["runs", "show", id]).await?;
            let answer = batch["answer"].as_str().unwrap_or_default();
            ids.extend(run_id.find_iter(answer).map(|found| found.as_str().to_owned()));
        }
        for id in ids {
            let report: Report = ask(jail, Network::Off, &["runs", "show", &id]).await?;
            if let Some(error) = report.error.filter(is_outage) {
                bail!("DSH failed: {}", error.headed());
            }
        }
    }
    Ok(())
}

#[derive(Deserialize)]
struct Report {
    error: Option<RunError>,
}

fn is_outage(error: &RunError) -> bool {
    use ErrorCode::*;
    matches!(
        error.code,
        Auth | Quota | RateLimit | ModelError | DshNotFound | SpawnFailed | SandboxUnavailable
    )
}

/// The exit status is no guide: the report of a failed run comes with 1.
async fn ask<T: DeserializeOwned>(
    jail: &Jail,
    network: Network,
    arguments: &[&str],
) -> anyhow::Result<T> {
    let output = jail.command(network, SERVER).args(arguments).arg("--json").output().await?;
    serde_json::from_slice(&output.stdout).with_context(|| {
        format!("dsh-mcp {}: {}", arguments.join(" "), String::from_utf8_lossy(&output.stderr))
    })
}
