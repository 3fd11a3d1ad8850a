use std::process::ExitCode;
use std::sync::Arc;

use anyhow::bail;
use serde_json::{Map, json};

use super::checks::{self, Check, Status};
use super::process::with_host;
use super::run::call;
use super::{setup, ui};
use crate::config::Config;
use crate::tools::Host;

const EXAMPLES: &str = "\
Examples:
  dsh-mcp doctor
  dsh-mcp doctor --live             Also prove the key, the network and the model
  dsh-mcp doctor --json | jq '.checks[] | select(.status != \"ok\")'";

const LIVE_TASK: &str = "This is a connection test. Use no tool, and answer with the word OK.";
const LIVE_LIMIT_MS: u64 = 120_000;

/// Check each link from your clients to DSH, and say how to fix a broken one
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Also run one real turn, which spends tokens
    #[arg(long)]
    live: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(
    args: Args,
    config: Arc<Config>,
    bad_settings: Option<anyhow::Error>,
) -> anyhow::Result<ExitCode> {
    let mut checks = vec![settings(&config, bad_settings)];
    with_host(config.clone(), async |host| {
        checks.extend(checks::installation(host).await);
        let turn = match args.live {
            true => Some(live_turn(host).await.map_err(|error| format!("{error:#}"))),
            false => None,
        };
        // DSH may be set to a provider that needs no DeepSeek key.
        let answers = matches!(turn, Some(Ok(_)));
        checks.push(checks::key(&config, if answers { Status::Warning } else { Status::Failed }));
        checks.extend(turn.map(|turn| Check::of("live", turn)));
        Ok(())
    })?;
    checks.extend(setup::check_installed_clients(&config)?);

    let failed = checks::count_failed(&checks);
    if args.json {
        let mut report = json!({"ok": failed == 0, "checks": checks});
        config.secrets.mask_json(&mut report);
        ui::json(&report)?;
    } else {
        checks::show(&config, &checks)?;
    }
    if failed > 0 {
        bail!("{failed} of {} checks failed", checks.len());
    }
    Ok(ExitCode::SUCCESS)
}

fn settings(config: &Config, problem: Option<anyhow::Error>) -> Check {
    let file = config.dirs.config_file();
    let found = match problem {
        Some(error) => Err(format!("{error:#}. The other checks use the default settings.")),
        None if file.exists() => Ok(file.display().to_string()),
        None => Ok(format!("no file is needed; it would be {}", file.display())),
    };
    Check::of("settings", found)
}

async fn live_turn(host: &Arc<Host>) -> anyhow::Result<String> {
    // In an empty folder, so that nothing of a project goes to the provider.
    let empty = tempfile::tempdir()?;
    let arguments = Map::from_iter([
        ("task".into(), LIVE_TASK.into()),
        ("cwd".into(), empty.path().to_string_lossy().into()),
        ("timeoutMs".into(), LIVE_LIMIT_MS.into()),
        ("format".into(), "json".into()),
    ]);
    let response = call(host, "dsh_investigate", arguments).await?.print();
    let report = response.json.unwrap_or_default();
    if response.is_error {
        let parts = ["code", "message"].map(|field| report["error"][field].as_str());
        bail!(parts.into_iter().flatten().collect::<Vec<_>>().join(": "));
    }
    Ok(format!("the model answered in {} ms", report["durationMs"]))
}
