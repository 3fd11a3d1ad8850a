//! One task in one arm, from an empty home to the verdict.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use serde_json::json;
use tokio::process::Command;
use tokio::time::sleep;

use super::claude::{self, Conversation};
use super::jail::Jail;
use super::machine::Machine;
use super::options::Conditions;
use super::outcome::{Arm, Limit, Outcome};
use super::task::{Files, Task};
use super::{check, dsh};

const GREETING: &str = "This is a connection test. Use no tool, and answer with the word OK.";
const GREETING_LIMIT: Duration = Duration::from_secs(120);

pub struct Bench<'a> {
    machine: &'a Machine,
    conditions: &'a Conditions,
    /// Its caches hold the unpacked DSH and the compiled plugins, which no trial should wait for.
    warm: Jail,
}

impl<'a> Bench<'a> {
    /// Fails early if either model cannot be reached.
    pub async fn prepare(machine: &'a Machine, conditions: &'a Conditions) -> anyhow::Result<Self> {
        let mut jail = Jail::new(&Files::new())?;
        claude::install(&mut jail, machine);
        jail.set([("CLAUDE_CODE_MAX_RETRIES", "2")]);
        let greeting = Conversation { machine, conditions, prompt: GREETING, servers: json!({}) };
        let silence = async {
            sleep(GREETING_LIMIT).await;
            bail!("Claude's endpoint did not answer in {GREETING_LIMIT:?}")
        };
        greeting.hold(&jail, &mut io::sink(), silence).await?;

        let mut warm = Jail::new(&Files::new())?;
        dsh::install(&mut warm, machine, conditions);
        dsh::try_out(&warm).await?;
        Ok(Self { machine, conditions, warm })
    }

    /// The transcript and the check's output go to the folder `logs`.
    pub async fn run(&self, task: &Task, arm: Arm, logs: &Path) -> anyhow::Result<Outcome> {
        let Self { machine, conditions, .. } = *self;
        let jail = self.furnish(task, arm).await?;
        fs::create_dir_all(logs)?;
        let mut transcript = File::create(logs.join("transcript.jsonl"))?;
        let prompt =
            format!("{}\n{}", task.prompt, conditions.append.as_deref().unwrap_or_default());
        let servers = if arm == Arm::With { dsh::as_mcp_servers() } else { json!({}) };
        let conversation = Conversation { machine, conditions, prompt: prompt.trim(), servers };
        let limit = async {
            tokio::select! {
                () = sleep(conditions.time_limit()) => Ok(Limit::Time),
                spent = dsh::has_spent(&jail, conditions.dsh_cap), if arm == Arm::With => {
                    spent.map(|()| Limit::DshCap)
                }
            }
        };

        let start = Instant::now();
        let ending = conversation.hold(&jail, &mut transcript, limit).await?;
        let seconds = start.elapsed().as_secs_f64();

        let mut usage = dsh::Usage::default();
        if arm == Arm::With {
            dsh::ensure_no_outage(&jail).await?;
            usage = dsh::usage(&jail).await?;
        }
        let verdict = check::judge(task, &jail).await?;
        fs::write(logs.join("check.txt"), machine.mask(&verdict.log))?;
        Ok(Outcome {
            task: task.name.clone(),
            arm,
            passed: verdict.passed,
            seconds,
            stopped_by: ending.stopped_by,
            claude: ending.spend,
            dsh: usage.spend,
            dsh_runs: usage.runs,
            is_undercounted: usage.is_undercounted || ending.stopped_by == Some(Limit::Time),
        })
    }

    async fn furnish(&self, task: &Task, arm: Arm) -> anyhow::Result<Jail> {
        let mut jail = Jail::new(&task.files)?;
        jail.commit().await?;
        claude::install(&mut jail, self.machine);
        if arm == Arm::With {
            dsh::install(&mut jail, self.machine, self.conditions);
            let mut copy = Command::new("cp");
            copy.arg("-a").args([self.warm.home().join(".cache"), jail.home()]).kill_on_drop(true);
            ensure!(
                copy.status().await.context("starting cp")?.success(),
                "copying the caches failed"
            );
        }
        Ok(jail)
    }
}
