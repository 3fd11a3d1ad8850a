//! Wakes the registry when a plugin file or a trust record changes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::{Notify, watch};

use super::folders::Folder;
use super::records::Records;
use super::registry::Plugins;
use crate::config::Dirs;

/// A file is read once it has been left alone this long, so a copy is seldom caught halfway.
const QUIET: Duration = Duration::from_millis(100);
/// A file that never stops changing must not hide changes to the others.
const MAX_DELAY: Duration = Duration::from_millis(700);

impl Plugins {
    /// Follows the plugin folders and the trust records for as long as `self` lives.
    pub fn watch(self: &Arc<Self>) {
        tokio::spawn(follow(Arc::downgrade(self), self.project.subscribe()));
    }
}

async fn follow(plugins: Weak<Plugins>, mut project: watch::Receiver<Option<PathBuf>>) {
    let changed = Arc::new(Notify::new());
    loop {
        let Some(plugins) = plugins.upgrade() else { return };
        let (config, signal) = (plugins.scanner.config.clone(), changed.clone());
        let folder = project.borrow_and_update().clone();
        // Folders come and go, so the watches are set anew each time. Scanning after that leaves
        // no gap in which a change could be missed.
        let arm = move || Interests::new(&config.dirs, folder.as_deref()).watch(signal);
        let Ok(watcher) = tokio::task::spawn_blocking(arm).await else { return };
        if let Err(error) = &watcher {
            tracing::warn!("changes to plugins will not be noticed: {error}");
        }
        plugins.refresh().await;
        drop(plugins);
        tokio::select! {
            () = changed.notified() => {}
            moved = project.changed() => if moved.is_err() { return },
        }
        let quiet =
            async { while tokio::time::timeout(QUIET, changed.notified()).await.is_ok() {} };
        tokio::select! {
            () = quiet => {}
            () = tokio::time::sleep(MAX_DELAY) => {}
        }
    }
}

/// Real paths, because some systems report events by those.
#[derive(Default)]
struct Interests {
    /// Any change directly inside these matters.
    folders: BTreeSet<PathBuf>,
    /// These matter, but not their neighbours.
    entries: BTreeSet<PathBuf>,
}

impl Interests {
    fn new(dirs: &Dirs, project: Option<&Path>) -> Self {
        let mut interests = Self::default();
        let records = Records::folder(dirs);
        interests.folders.extend(dunce::canonicalize(&records));
        interests.add_way_to(&records);
        for folder in Folder::all(dirs, project) {
            interests.add_way_to(&folder.path);
            for entry in folder.walk() {
                if entry.file_type().is_dir() || entry.depth() == 0 {
                    interests.folders.extend(dunce::canonicalize(entry.path()));
                } else if entry.path_is_symlink() {
                    // An author's link to a build's output.
                    interests.entries.extend(dunce::canonicalize(entry.path()));
                }
            }
        }
        interests
    }

    /// The last two steps of the path that can be watched. That notices a folder being created,
    /// removed or renamed, and its parent being swapped by a checkout.
    fn add_way_to(&mut self, folder: &Path) {
        let steps = folder.ancestors().filter_map(|step| {
            Some(dunce::canonicalize(step.parent()?).ok()?.join(step.file_name()?))
        });
        self.entries.extend(steps.take(2));
    }

    fn matters(&self, path: &Path) -> bool {
        self.entries.contains(path)
            || self.folders.contains(path)
            || path.parent().is_some_and(|folder| self.folders.contains(folder))
    }

    fn watch(self, changed: Arc<Notify>) -> notify::Result<RecommendedWatcher> {
        let mut watched = self.folders.clone();
        watched.extend(self.entries.iter().filter_map(|entry| Some(entry.parent()?.into())));
        let on_event = move |event: notify::Result<notify::Event>| {
            let matters = |event: notify::Event| {
                event.need_rescan() || event.paths.iter().any(|path| self.matters(path))
            };
            if event.is_ok_and(matters) {
                changed.notify_one();
            }
        };
        // Without the mask, the scan's own reads would wake it again.
        let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
        let mut watcher = RecommendedWatcher::new(on_event, config)?;
        for folder in watched {
            if let Err(error) = watcher.watch(&folder, RecursiveMode::NonRecursive) {
                tracing::debug!("cannot watch {}: {error}", folder.display());
            }
        }
        Ok(watcher)
    }
}
