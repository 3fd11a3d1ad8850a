//! An isolated run's copy of the workspace.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::changes::{ChangeStore, Held, Mirror, Sharing, Tracker, is_throwaway};
use crate::config::{Config, blocking};
use crate::run::{Delegation, ErrorCode, RunError, RunId};
use crate::sandbox::{self, Overlay, Replica, Slot};

pub struct WorkingCopy {
    pub held: Held,
    pub mirror: Mirror,
    origin: PathBuf,
    _slot: Slot,
}

impl WorkingCopy {
    pub async fn make(
        config: &Arc<Config>,
        job: &Delegation,
        id: &RunId,
    ) -> Result<(Self, Tracker, Replica), RunError> {
        let sharing = sandbox::sharing(config, &job.untrusted_dirs).await;
        let (config, origin, id) = (config.clone(), job.workdir.clone(), id.clone());
        let made = blocking(move || {
            let (slot, held) = (
                Slot::for_copy(&config, &origin)?,
                ChangeStore::new(&config.dirs.data).held(id.as_str()),
            );
            let mirror = Mirror { folder: slot.path.clone(), sharing };
            let (tracker, shared) = held
                .begin(&origin, &mirror, false)
                .inspect_err(|_| crate::config::remove_tree(&mirror.tree()))?;
            let replica = Replica { tree: mirror.tree(), sharing, shared };
            Ok((Self { held, mirror, origin, _slot: slot }, tracker, replica))
        });
        made.await.map_err(|error| failure(&error))
    }

    /// Makes it equal to the workspace as that is now.
    pub async fn renew(&self) -> Result<Tracker, RunError> {
        let (held, mirror, origin) = (self.held.clone(), self.mirror.clone(), self.origin.clone());
        Ok(blocking(move || held.begin(&origin, &mirror, true))
            .await
            .map_err(|error| failure(&error))?
            .0)
    }

    /// For the agent, where commands do not see the copy at the workspace's path.
    pub fn briefing(&self) -> &'static str {
        match self.mirror.sharing {
            Sharing::Layers => "",
            Sharing::Mounts | Sharing::Links => {
                "\n\nYou work in a private copy of the workspace, whose dependency folders and git \
                 data are read-only."
            }
        }
    }

    /// What the run did that is no part of its changes.
    pub async fn leftovers(&self, layers: Vec<Overlay>) -> Vec<String> {
        let (origin, mirror) = (self.origin.clone(), self.mirror.clone());
        blocking(move || {
            let new_folders = mirror.tidy();
            let is_git = |layer: &&Overlay| {
                layer.folder.join("objects").is_dir() && layer.folder.join("HEAD").is_file()
            };
            let (of_git, others): (Vec<_>, Vec<_>) = layers.iter().partition(is_git);
            let has_written = |layer: &Overlay, inside: &str| {
                layer.written(&layer.folder.join(inside)).is_some_and(|it| holds_work(&it))
            };
            let written = others.into_iter().filter(|layer| has_written(layer, ""));
            let written = written.map(|layer| {
                layer.folder.strip_prefix(&origin).unwrap_or(&layer.folder).display().to_string()
            });
            let folders: Vec<_> = written.chain(new_folders).take(10).collect();
            let has_committed = of_git
                .into_iter()
                .any(|layer| ["refs", "reftable"].iter().any(|it| has_written(layer, it)));
            let folders = (!folders.is_empty()).then(|| {
                format!(
                    "what it installed or built in these ignored folders did not land: {}",
                    folders.join(", ")
                )
            });
            folders
                .into_iter()
                .chain(has_committed.then(|| {
                    "its git commits, branches and stashes did not land; only files do".into()
                }))
                .collect()
        })
        .await
    }
}

fn holds_work(folder: &Path) -> bool {
    let entries = walkdir::WalkDir::new(folder)
        .into_iter()
        .filter_entry(|it| !is_throwaway(it.file_name().as_encoded_bytes()));
    entries.flatten().any(|entry| !entry.file_type().is_dir())
}

fn failure(error: &anyhow::Error) -> RunError {
    ErrorCode::SpawnFailed.because(format!(
        "the workspace could not be copied: {error:#}. Correct that, or run without `isolate`."
    ))
}
