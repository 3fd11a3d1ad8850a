//! A run's commands: where they run, with what variables, and what they must leave as it was.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::Context;
use serde::Serialize;

use super::caches::Overlay;
use super::cell::{Backend, Cell};
use super::folders::Slot;
use super::furnishings::Furnishings;
use super::policy::Policy;
use super::refusal::Refusal;
use super::secret_files::{learn, sealed_among};
use super::sentinel::Sentinel;
use super::site::Site;
use super::variables::{self, Variables};
use crate::changes::Sharing;
use crate::config::{Config, blocking, lock};

/// How DSH is to start a command.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Launch {
    /// What stands before it, in place of DSH's own sandbox.
    pub runner: Option<Vec<String>>,
    pub env: Variables,
    /// Where no mount can do it, the second path takes the place of the first in the command.
    pub moved: Option<[PathBuf; 2]>,
}

/// Nothing starts until the first command.
pub struct Enclosure {
    config: Arc<Config>,
    pub policy: Arc<Policy>,
    /// Where an agent may have left a program.
    untrusted: Vec<PathBuf>,
    open: Option<Open>,
    /// Each shared folder of a copy, with where the run's writes to it are.
    pub layers: Arc<Mutex<Vec<Overlay>>>,
    sentinel: Option<Sentinel>,
}

struct Open {
    cell: Cell,
    launch: Launch,
    has_mounts: bool,
    slots: Vec<Slot>,
}

impl Enclosure {
    pub fn new(config: Arc<Config>, policy: Policy, untrusted: Vec<PathBuf>) -> Self {
        Self {
            config,
            policy: Arc::new(policy),
            untrusted,
            open: None,
            layers: Arc::default(),
            sentinel: None,
        }
    }

    /// For a command that a person has let out.
    pub fn launch_outside(&self) -> Launch {
        Launch { env: variables::for_commands(&self.config, &[]), ..Launch::default() }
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
        let (config, policy, has_overlays) =
            (self.config.clone(), self.policy.clone(), backend.has_overlays());
        let furnished = blocking(move || Furnishings::new(&config, &policy, has_overlays)).await;
        let Furnishings { mut env, mut overlays, layers, caches, slots } = furnished
            .with_context(|| format!("cannot write in {}", self.config.dirs.cache.display()))?;
        overlays.extend(layers.clone());
        *lock(&self.layers) = layers;
        let (cell, runner) =
            Cell::start(&backend, &self.config, &self.policy, (overlays, caches), &mut env).await?;
        let Site { workspace, replica, .. } = &self.policy.site;
        let moved = replica
            .as_ref()
            .filter(|_| !backend.has_mounts())
            .map(|it| [workspace.clone(), it.tree.clone()]);
        Ok(Open {
            cell,
            launch: Launch { runner, env, moved },
            has_mounts: backend.has_mounts(),
            slots,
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
        if let Some(Open { cell, slots, .. }) = self.open.take() {
            cell.close(slots).await;
        }
    }
}

/// How a copy can share the workspace's ignored folders on this machine.
pub async fn sharing(config: &Config, untrusted: &[PathBuf]) -> Sharing {
    match Backend::find(config, untrusted).await {
        Ok(backend) if backend.has_overlays() => Sharing::Layers,
        Ok(backend) if backend.has_mounts() => Sharing::Mounts,
        _ => Sharing::Links,
    }
}

/// What the sandbox enforces on this machine.
pub async fn describe(config: &Config, untrusted: &[PathBuf]) -> anyhow::Result<String> {
    Ok(Backend::find(config, untrusted).await?.describe())
}
