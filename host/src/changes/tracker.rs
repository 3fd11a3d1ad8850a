//! One run, from its first snapshot to its last.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use rayon::prelude::*;

use super::baseline::{Baseline, tree, workspace_name};
use super::capture::Capture;
use super::change_set::{ChangeSet, compare};
use super::contents::{Contents, Pack};
use super::files::{join, open_root, os_path};
use super::listing::{Changes, naming};
use super::moves::{self, Moves};
use super::snapshot::Snapshot;
use super::storage::{Storage, Stored};
use super::summary::summarize;
use super::{renames, scan};

const MOST_GIT_WARNINGS: usize = 9;

pub struct Tracker {
    storage: Storage,
    baseline: Baseline,
    /// What the baseline's places point to, and what the change set's do.
    earlier: Contents,
    own: Contents,
    /// Some content was not where the baseline says, so the next run must not build on it.
    misleading: bool,
    latest: Option<(ChangeSet, Changes)>,
    _hold: Option<File>,
}

impl Tracker {
    /// Takes and stores the first snapshot. If it cannot be stored, changes are still listed.
    pub(super) fn begin(storage: &Storage, run_id: &str, root: &Path) -> anyhow::Result<Self> {
        let lock = storage.keep_packs();
        let (mut baseline, pack) = Baseline::take(run_id, root, storage)?;
        if let Err(error) = storage.write(run_id, Stored::Start, &baseline) {
            baseline.warnings.push(storage.warning("the first snapshot", &error));
        }
        drop(lock);
        storage.trim(pack.written);
        Ok(Self::new(storage, baseline, pack))
    }

    pub(super) fn new(storage: &Storage, baseline: Baseline, pack: Pack) -> Self {
        let (run_id, repositories) = (&baseline.owner.run_id, &baseline.workspace.repositories);
        Self {
            storage: storage.clone(),
            earlier: Contents::new(pack, repositories, storage.limits.git_patience),
            own: Contents::of_run(storage, run_id, repositories),
            _hold: storage.hold(run_id),
            baseline,
            misleading: false,
            latest: None,
        }
    }

    /// What differs now from the first snapshot.
    pub fn changes(&mut self) -> anyhow::Result<Changes> {
        self.latest = None;
        let latest = self.look()?;
        Ok(self.latest.insert(latest).1.clone())
    }

    /// Stores what `changes` last found as the run's change set; looks now if it was never called.
    pub fn finish(mut self) -> anyhow::Result<Changes> {
        let (set, mut changes) = self.latest.take().map_or_else(|| self.look(), Ok)?;
        let Self { storage, baseline, .. } = &self;
        let run_id = &baseline.owner.run_id;
        if let Err(error) = storage.write(run_id, Stored::End, &set) {
            let what = "this run has no diff and cannot be undone: its final snapshot";
            changes.alarms.insert(0, storage.warning(what, &error));
            return Ok(changes);
        }
        // Handing the baseline on only saves the next run time, so failures do not matter. It is
        // not renamed over the old one, since some file systems then wait for the disk.
        let name = workspace_name(&baseline.workspace.root);
        let _ = storage.remove(&name, Stored::Last);
        if !self.misleading {
            let (start, last) =
                (storage.path(run_id, Stored::Start), storage.path(&name, Stored::Last));
            let _ = std::fs::rename(start, last);
        }
        let _ = storage.remove(run_id, Stored::Start);
        storage.trim(self.own.pack.written);
        Ok(changes)
    }

    fn look(&mut self) -> anyhow::Result<(ChangeSet, Changes)> {
        let (now, moves) = self.snapshot()?;
        let limits = &self.storage.limits;
        let (edits, folders) = compare(&self.baseline.snapshot, &now);
        let workspace = self.baseline.workspace.clone();
        let mut set = ChangeSet { workspace, edits, folders, ..ChangeSet::default() };
        moves.record_in(&mut set);
        for edit in set.edits.iter_mut().filter(|edit| edit.is_covered(limits)) {
            for side in edit.before.iter_mut().chain(&mut edit.after) {
                self.misleading |= self.own.adopt(&mut side.version, &mut self.earlier).is_err();
            }
        }
        self.note_git_changes(&now, &mut set);
        let gaps = self.gaps(&now);
        drop(now);
        set.edits = renames::pair(set.edits, &mut self.own);
        let mut changes = summarize(&set, &mut self.own, limits);
        changes.warnings.extend(gaps);
        Ok((set, changes))
    }

    fn snapshot(&mut self) -> anyhow::Result<(Snapshot, Moves)> {
        let Baseline { workspace, snapshot: first, .. } = &self.baseline;
        let (root, limits) = (os_path(&workspace.root), &self.storage.limits);
        let Some(dir) = open_root(&root)? else { return Ok(Default::default()) };
        let mut now = scan::later(&tree(&dir, &root, &self.storage), &workspace.prefix, first)?;
        let moves = moves::trace(&dir, &self.baseline, &mut now, limits);
        let pack = &mut self.own.pack;
        Capture { root: &dir, hash: workspace.hash, limits, pack, spent: 0 }.run(&mut now);
        Ok((now, moves))
    }

    fn note_git_changes(&self, now: &Snapshot, set: &mut ChangeSet) {
        let Baseline { workspace, references, snapshot: first, .. } = &self.baseline;
        let patience = self.storage.limits.git_patience;
        let mut repositories: Vec<_> = workspace.repositories.iter().enumerate().collect();
        repositories.sort_by_key(|(_, repository)| &repository.folder);
        let changes = repositories.par_iter().map(|(at, repository)| {
            let references = references.get(*at).cloned().unwrap_or_default();
            repository.changes(references, patience)
        });
        let warnings = &mut set.git_warnings;
        for changes in changes.collect::<Vec<_>>() {
            warnings.extend(changes.warnings);
            set.lost_references.extend(changes.lost_references);
        }
        if warnings.len() > MOST_GIT_WARNINGS {
            let more = warnings.drain(MOST_GIT_WARNINGS..).count();
            warnings
                .push(format!("{more} more changes to the HEAD, hooks or config of repositories"));
        }
        let created = now.folders.iter().filter(|(path, folder)| {
            folder.has_git && !first.folders.get(*path).is_some_and(|f| f.has_git || f.unreadable)
        });
        let created = created.map(|(path, _)| join(path, b".git"));
        warnings
            .extend(naming("a git repository was created, which undo does not remove", created));
    }

    /// What could not be tracked.
    fn gaps(&self, now: &Snapshot) -> Vec<String> {
        let first = &self.baseline.snapshot;
        let unreadable: BTreeSet<_> = first.unreadable().chain(now.unreadable()).collect();
        let special: BTreeSet<_> = first.special().chain(now.special()).collect();
        let failure = self.earlier.pack.failure.as_ref().or(self.own.pack.failure.as_ref());
        let gaps = [
            naming("not readable, so their content is not tracked", unreadable),
            naming("sockets, pipes and devices are not tracked", special),
            failure.map(|error| self.storage.warning("copies of some files", error)),
        ];
        self.baseline.warnings.iter().cloned().chain(gaps.into_iter().flatten()).collect()
    }
}
