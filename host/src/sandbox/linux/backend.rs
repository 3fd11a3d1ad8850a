//! What this machine can confine with, found once by trying.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, bail, ensure};
use tokio::sync::OnceCell;

use super::{bubblewrap, landlock};
use crate::config::{Config, blocking, create_private_dir, random_id, real_path, remove_tree};

#[derive(Clone)]
pub enum Backend {
    Bubblewrap { program: PathBuf, has_overlays: bool },
    Landlock,
}

impl Backend {
    /// A bubblewrap in `untrusted` could be an agent's.
    pub async fn find(config: &Config, untrusted: &[PathBuf]) -> anyhow::Result<Self> {
        static FOUND: OnceCell<Backend> = OnceCell::const_new();
        let (path, cache, untrusted) = (
            config.env.get("PATH").map(str::to_owned),
            config.dirs.cache.clone(),
            untrusted.to_vec(),
        );
        let probe = move || {
            let all = which::which_in_global("bwrap", path)
                .into_iter()
                .flatten()
                .map(|it| real_path(&it));
            let program =
                all.into_iter().find(|it| !untrusted.iter().any(|dir| it.starts_with(dir)));
            match program
                .context("it is not installed")
                .and_then(|program| Self::bubblewrap(program, &cache))
            {
                Err(_) if landlock::version() >= landlock::FOR_FILES => Ok(Self::Landlock),
                Err(error) => bail!(
                    "there is no usable sandbox (bubblewrap: {error:#}). Install bubblewrap (`apt \
                     install bubblewrap`) and allow unprivileged user namespaces, or use Linux \
                     6.2 or later with Landlock"
                ),
                found => found,
            }
        };
        FOUND.get_or_try_init(|| blocking(probe)).await.cloned()
    }

    fn bubblewrap(program: PathBuf, cache: &Path) -> anyhow::Result<Self> {
        let works = |more: &[OsString]| {
            let ran = Command::new(&program)
                .args(bubblewrap::BASE)
                .args(more)
                .args(["/bin/sh", "-c", ":"])
                .env_clear()
                .output()?;
            ensure!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr).trim());
            Ok(())
        };
        // Older ones lack overlays, and some file systems cannot hold one.
        let trial = real_path(&cache.join("tmp").join(random_id("probe")));
        let overlay = create_private_dir(&trial.join("lower"))
            .and_then(|()| bubblewrap::overlay(&trial.join("lower"), &trial));
        let has_overlays = overlay.is_ok_and(|arguments| works(&arguments).is_ok());
        remove_tree(&trial);
        if !has_overlays {
            works(&[])?;
        }
        Ok(Self::Bubblewrap { program, has_overlays })
    }

    pub fn has_mounts(&self) -> bool {
        matches!(self, Self::Bubblewrap { .. })
    }

    pub fn has_overlays(&self) -> bool {
        matches!(self, Self::Bubblewrap { has_overlays: true, .. })
    }

    pub fn describe(&self) -> String {
        let (name, settings) = match self {
            Self::Bubblewrap { .. } => ("bubblewrap", "read-only"),
            Self::Landlock => ("Landlock", "put back after each command"),
        };
        let sockets = match (landlock::version(), self.has_mounts()) {
            (landlock::FOR_SOCKETS.., _) => "outside sockets closed",
            (landlock::FOR_ABSTRACT_SOCKETS.., true) => "control sockets closed",
            (_, true) => "control sockets closed, but not abstract ones such as X11's",
            (_, false) => "control sockets NOT closed: install bubblewrap",
        };
        let caches =
            if self.has_overlays() { "layered over yours" } else { "kept apart from yours" };
        format!(
            "{name}: writes confined; credentials hidden; hooks and settings {settings}; \
             {sockets}; package caches {caches}. Hard links are not told from their files"
        )
    }
}
