//! The folders and variables that a run's commands get.

use std::io;
use std::path::{Path, PathBuf};

use super::caches::{self, Overlay};
use super::folders::Slot;
use super::policy::{Access, Policy};
use super::variables::{self, Variables};
use crate::config::{Config, create_private_dir};

/// With the keys hidden, signing could only fail.
const UNSIGNED: [(&str, &str); 2] = [("commit.gpgSign", "false"), ("tag.gpgSign", "false")];
/// Otherwise git would read every file of a copy, since its index has the originals' inodes.
const IN_A_COPY: [(&str, &str); 2] = [("core.checkStat", "minimal"), ("core.trustCtime", "false")];

#[derive(Default)]
pub struct Furnishings {
    pub env: Variables,
    /// Over the user's package caches.
    pub overlays: Vec<Overlay>,
    /// Over what a copy shares with the workspace.
    pub layers: Vec<Overlay>,
    /// Holds the caches that have moved.
    pub caches: Option<PathBuf>,
    pub slots: Vec<Slot>,
}

impl Furnishings {
    /// Blocks.
    pub fn new(config: &Config, policy: &Policy, has_overlays: bool) -> io::Result<Self> {
        create_private_dir(&policy.scratch)?;
        let for_git = [UNSIGNED].into_iter().chain(policy.site.replica.as_ref().map(|_| IN_A_COPY));
        let mut all = Self {
            env: variables::for_commands(config, &Vec::from_iter(for_git.flatten())),
            ..Self::default()
        };
        if policy.site.mode.writes() && !cfg!(windows) {
            all.add_caches(config, policy, has_overlays)?;
        } else if cfg!(target_os = "linux") {
            all.env.insert("TMPDIR".into(), policy.scratch.to_string_lossy().into());
            caches::arrange_for_reading(config, &policy.scratch, &mut all.env);
        }
        let shared = policy.site.replica.iter().flat_map(|replica| &replica.shared);
        let shared: Vec<_> =
            shared.filter(|path| policy.access(path) == Access::Write && path.is_dir()).collect();
        if !shared.is_empty() {
            let slot = Slot::for_layers(config)?;
            let layer = |(number, folder): (usize, &PathBuf)| Overlay {
                folder: folder.clone(),
                layer: slot.content().join(number.to_string()),
            };
            all.layers = shared.into_iter().enumerate().map(layer).collect();
            all.slots.push(slot);
        }
        Ok(all)
    }

    fn add_caches(
        &mut self,
        config: &Config,
        policy: &Policy,
        has_overlays: bool,
    ) -> io::Result<()> {
        let slot = Slot::for_packages(config, &policy.project)?;
        create_private_dir(&slot.content())?;
        let can_overlay = |cache: &Path| {
            let is_apart = |other: &PathBuf| !other.starts_with(cache) && !cache.starts_with(other);
            has_overlays
                && is_apart(&slot.path)
                && is_apart(&policy.site.workspace)
                && policy.access(cache) == Access::Read
        };
        self.overlays = caches::arrange(config, &slot.content(), can_overlay, &mut self.env)?;
        self.caches = Some(slot.content());
        self.slots.push(slot);
        Ok(())
    }
}
