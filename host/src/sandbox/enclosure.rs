//! A run's commands: where they run, with what variables, and what they must leave as it was.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use serde::Serialize;

use super::caches;
use super::cell::{Backend, Cell};
use super::folders::Slot;
use super::policy::{Policy, Site};
use super::refusal::Refusal;
use super::secret_files::{learn, sealed_among};
use super::sentinel::Sentinel;
use super::variables::{self, Variables};
use crate::config::{Config, SandboxMode, blocking, create_private_dir, real_path};

/// How DSH is to start a command.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Launch {
    /// What stands before it, in place of DSH's own sandbox.
    pub runner: Option<Vec<String>>,
    pub env: Variables,
}

/// Nothing starts until the first command.
pub struct Enclosure {
    config: Arc<Config>,
    pub policy: Arc<Policy>,
    /// Where an agent may have left a program.
    untrusted: Vec<PathBuf>,
    open: Option<Open>,
    sentinel: Option<Sentinel>,
}

struct Open {
    cell: Cell,
    launch: Launch,
    has_mounts: bool,
    _packages: Option<Slot>,
}

impl Enclosure {
    pub fn new(config: Arc<Config>, policy: Policy, untrusted: Vec<PathBuf>) -> Self {
        Self { config, policy: Arc::new(policy), untrusted, open: None, sentinel: None }
    }

    /// For a command that a person has let out.
    pub fn launch_outside(&self) -> Launch {
        Launch { runner: None, env: variables::for_commands(&self.config, false) }
    }

    /// `is_quiet` says that the run has no process going.
    pub async fn launch(&mut self, command: &str, is_quiet: bool) -> anyhow::Result<Launch> {
        if self.open.as_mut().is_some_and(|open| open.cell.has_ended()) {
            self.open = None;
        }
        if self.open.is_none() && self.policy.is_enforced() {
            self.open = Some(self.open().await?);
        }
        let (config, has_mounts) = (self.config.clone(), self.has_mounts());
        let named = command.split(|c: char| c.is_whitespace() || "'\";|&<>()=".contains(c));
        let named: Vec<_> = named.filter(|word| word.contains(".env")).map(PathBuf::from).collect();
        let (policy, sentinel) = (self.policy.clone(), self.sentinel.take());
        self.sentinel = blocking(move || {
            let named: Vec<_> = named
                .iter()
                .map(|path| policy.site.workspace.join(config.dirs.expand(path)))
                .collect();
            // Any of them may have been edited since.
            sealed_among(&named)
                .iter()
                .chain(&policy.sealed)
                .for_each(|file| _ = learn(&config.secrets, file));
            let (is_new, mut sentinel) = (
                sentinel.is_none(),
                sentinel.unwrap_or_else(|| Sentinel::new(&policy, has_mounts)),
            );
            if is_quiet || is_new {
                sentinel.take_note(&policy);
            }
            policy.is_enforced().then_some(sentinel)
        })
        .await;
        Ok(self.open.as_ref().map_or_else(|| self.launch_outside(), |open| open.launch.clone()))
    }

    async fn open(&self) -> anyhow::Result<Open> {
        let backend = Backend::find(&self.config, &self.untrusted).await?;
        let (config, policy, chosen) = (self.config.clone(), self.policy.clone(), backend.clone());
        let (mut env, overlays, packages) = blocking(move || {
            create_private_dir(&policy.scratch)?;
            let mut env = variables::for_commands(&config, true);
            if !policy.site.mode.writes() || cfg!(windows) {
                if cfg!(target_os = "linux") {
                    env.insert("TMPDIR".into(), policy.scratch.to_string_lossy().into());
                    caches::arrange_for_reading(&config, &policy.scratch, &mut env);
                }
                return Ok((env, Vec::new(), None));
            }
            let slot = Slot::for_packages(&config, &policy.project)?;
            let can_overlay = |cache: &std::path::Path| {
                let is_apart =
                    |other: &PathBuf| !other.starts_with(cache) && !cache.starts_with(other);
                chosen.has_overlays()
                    && is_apart(&slot.path)
                    && is_apart(&policy.site.workspace)
                    && policy.may_write(cache).is_err()
                    && policy.may_see(cache).is_ok()
            };
            let overlays =
                caches::arrange(&config, &slot.path.join("caches"), can_overlay, &mut env)?;
            create_private_dir(&slot.path.join("caches"))?;
            std::io::Result::Ok((env, overlays, Some(slot)))
        })
        .await
        .with_context(|| format!("cannot write in {}", self.config.dirs.cache.display()))?;
        let writable = packages.as_ref().map(|slot| slot.path.join("caches"));
        let (cell, runner) =
            Cell::start(&backend, &self.config, &self.policy, (overlays, writable), &mut env)
                .await?;
        Ok(Open {
            cell,
            launch: Launch { runner, env },
            has_mounts: backend.has_mounts(),
            _packages: packages,
        })
    }

    pub fn has_mounts(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.has_mounts)
    }

    /// After a command.
    pub async fn put_back(&mut self) -> Vec<Refusal> {
        let (policy, Some(sentinel)) = (self.policy.clone(), self.sentinel.take()) else {
            return Vec::new();
        };
        let (refusals, sentinel) = blocking(move || (sentinel.put_back(&policy), sentinel)).await;
        self.sentinel = Some(sentinel);
        refusals
    }

    /// If commands have left processes going, what waits for their end.
    pub async fn background(&self) -> Option<impl Future<Output = ()> + use<>> {
        self.open.as_ref()?.cell.background().await
    }

    /// Ends every process.
    pub async fn close(&mut self) {
        if let Some(Open { cell, _packages, .. }) = self.open.take() {
            cell.close(_packages).await;
        }
    }
}

/// Runs a command in the sandbox, and says what that enforces here.
pub async fn check(config: Arc<Config>, untrusted: Vec<PathBuf>) -> anyhow::Result<String> {
    let backend = Backend::find(&config, &untrusted).await?;
    let site = Site {
        workspace: real_path(&std::env::temp_dir()),
        mode: SandboxMode::ReadOnly,
        conversation: "check".into(),
    };
    let known = config.clone();
    let policy = blocking(move || Policy::new(&known, site)).await?;
    let mut enclosure = Enclosure::new(config.clone(), policy, untrusted);
    let Launch { runner, env } = enclosure.launch("", true).await?;
    if let Some([program, arguments @ ..]) = runner.as_deref() {
        let mut command = tokio::process::Command::new(program);
        let ran = command
            .args(arguments)
            .args(["/bin/sh", "-c", ":"])
            .env_clear()
            .envs(env)
            .current_dir("/")
            .output()
            .await?;
        anyhow::ensure!(
            ran.status.success(),
            "no command can run: {}",
            String::from_utf8_lossy(&ran.stderr)
        );
    }
    enclosure.close().await;
    Ok(backend.describe())
}
