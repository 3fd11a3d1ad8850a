//! One run, from its first snapshot to its last: which changes are its own.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rayon::prelude::*;

use super::baseline::{Baseline, tree, workspace_name};
use super::change_set::{ChangeSet, Edit};
use super::contents::{Contents, Pack};
use super::files::{CLOCK_TICK, join, nanos, open_root, os_path, relative};
use super::landings::Landings;
use super::ledger::Ledger;
use super::listing::{Changes, naming};
use super::mirror::Mirror;
use super::observer::{Observer, Sight};
use super::renames;
use super::scan;
use super::seen::News;
use super::snapshot::{Snapshot, State, is_same};
use super::storage::{Storage, Stored};
use super::summary::{outline, summarize};
use crate::config::real_path;

const MOST_GIT_WARNINGS: usize = 9;

/// Who could have written since the last look.
#[derive(Debug, Clone, Copy)]
pub enum Author<'a> {
    /// But for these spans of time, in which it ran nothing. One may end in the future.
    Run(&'a [Range<SystemTime>]),
    Others,
}

impl Author<'_> {
    pub const RUN: Self = Self::Run(&[]);

    /// A deletion has no time, and to bring a file back destroys nothing.
    fn is_the_run(self, edit: &Edit) -> bool {
        let Self::Run(pauses) = self else { return false };
        let Some(at) = edit.after.as_ref().map(|side| side.version.stamp.changed) else {
            return true;
        };
        // A file's time lags behind the clock. One in the future is by another machine's.
        let holds =
            |pause: &Range<_>| (nanos(pause.start)..nanos(pause.end) - CLOCK_TICK).contains(&at);
        !pauses.iter().any(holds) || at > nanos(SystemTime::now())
    }
}

pub struct Tracker {
    observer: Observer,
    ledger: Ledger,
    /// Each file before their first edit, and after their last.
    others: BTreeMap<Vec<u8>, [State; 2]>,
    landings: Landings,
    /// For a run in a copy, the `fingerprint` of the workspace when that was made.
    copied: Option<u64>,
    is_published: bool,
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

    /// Also returns what the copy shares with the workspace.
    pub(super) fn begin_in_copy(
        storage: &Storage,
        name: &str,
        root: &Path,
        mirror: &Mirror,
        is_in_use: bool,
    ) -> anyhow::Result<(Self, Vec<PathBuf>)> {
        let mut tracker = Self::begin(storage, name, root)?;
        let Observer { baseline, root, .. } = &mut tracker.observer;
        (tracker.copied, *root) = (Some(fingerprint(&baseline.snapshot)), mirror.tree());
        let shared = mirror.fill(baseline, &mut tracker.earlier, is_in_use, &storage.limits);
        Ok((tracker, shared.inspect_err(|_| drop(storage.remove(name, Stored::Start)))?))
    }

    /// Nobody else writes there.
    pub fn is_in_copy(&self) -> bool {
        self.copied.is_some()
    }

    /// Whether the workspace is no longer as it was copied, but for what is ignored.
    pub fn has_origin_moved(&self) -> bool {
        let Observer { storage, baseline: Baseline { workspace, snapshot, .. }, .. } =
            &self.observer;
        let root = os_path(&workspace.root);
        let now = |dir| scan::later(&tree(&dir, &root, storage), &workspace.prefix, snapshot).ok();
        open_root(&root).ok().flatten().and_then(now).map(|now| fingerprint(&now)) != self.copied
    }

    pub(super) fn new(storage: &Storage, baseline: Baseline, pack: Pack) -> Self {
        let (run_id, repositories) = (&baseline.owner.run_id, &baseline.workspace.repositories);
        Self {
            ledger: Ledger::default(),
            others: BTreeMap::new(),
            landings: Landings::default(),
            copied: None,
            is_published: true,
            earlier: Contents::new(pack, repositories, storage.limits.git_patience),
            own: Contents::of_run(storage, run_id, repositories),
            _hold: storage.hold(run_id),
            observer: Observer::new(storage, baseline),
            misleading: false,
            latest: None,
        }
    }

    /// Puts down to `author` what has changed since the last look.
    pub fn observe(&mut self, author: Author) -> anyhow::Result<()> {
        let (news, _) = self.observer.look(&mut self.own.pack, false)?;
        self.attribute(news, author);
        Ok(())
    }

    /// The same for one file, if it lies in the workspace.
    pub fn observe_file(&mut self, path: &Path, author: Author) -> anyhow::Result<()> {
        if let Some(path) =
            relative(&self.observer.root, &real_path(path)).filter(|path| !path.is_empty())
        {
            let news = self.observer.look_at(&path, &mut self.own.pack)?;
            self.attribute(news, author);
        }
        Ok(())
    }

    /// Lets any process read the run's changes so far. The next try may succeed where one fails.
    pub fn publish(&mut self) {
        if !self.is_published {
            let (set, Observer { storage, baseline, .. }) = (self.own_changes(), &self.observer);
            self.is_published = storage.write(&baseline.owner.run_id, Stored::Draft, &set).is_ok();
        }
    }

    /// As `observe`, and returns all that has changed.
    pub fn changes(&mut self, author: Author) -> anyhow::Result<Changes> {
        self.latest = None;
        let latest = self.look(author)?;
        Ok(self.latest.insert(latest).1.clone())
    }

    /// Stores what `changes` last found as the run's change set; looks now if it was never called.
    pub fn finish(mut self) -> anyhow::Result<Changes> {
        let (set, mut changes) = self.latest.take().map_or_else(|| self.look(Author::RUN), Ok)?;
        let Observer { storage, baseline, .. } = &self.observer;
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
        let _ = storage.remove(run_id, Stored::Start).and(storage.remove(run_id, Stored::Draft));
        storage.trim(self.own.pack.written);
        Ok(changes)
    }

    fn attribute(&mut self, News { edits, folders }: News, author: Author) {
        if !edits.is_empty() && self.copied.is_none() {
            self.landings.refresh(&self.observer.storage, self.observer.baseline.began);
        }
        for mut edit in edits {
            let has_landed = self.landings.take(&self.observer.baseline.workspace.root, &edit);
            if self.copied.is_some() || !has_landed && author.is_the_run(&edit) {
                // At once, since a later command could prune git's copy.
                self.keep(&mut edit);
                self.ledger.record(&edit, &mut self.own);
                self.is_published = false;
            } else {
                for (path, states) in edit.by_path() {
                    self.others.entry(path.into()).or_insert(states)[1] = states[1];
                }
            }
        }
        if matches!(author, Author::Run(_)) || self.copied.is_some() {
            folders.into_iter().for_each(|edit| self.ledger.record_folder(edit));
        }
    }

    fn keep(&mut self, edit: &mut Edit) {
        let largest = self.observer.storage.limits.kept_file;
        let sides = edit.before.iter_mut().chain(&mut edit.after);
        for side in sides.filter(|side| !side.version.is_unkept(largest)) {
            self.misleading |= self.own.adopt(&mut side.version, &mut self.earlier).is_err();
        }
    }

    fn own_changes(&mut self) -> ChangeSet {
        let mut set = self.ledger.change_set(&self.observer.baseline.workspace);
        for edit in &mut set.edits {
            // A later look may have found that it came from an ignored place.
            if let Some(side) = &mut edit.after {
                let seen = self.observer.last_seen(&side.path);
                side.version = seen.filter(|it| it.is_same(&side.version)).unwrap_or(side.version);
            }
            self.keep(edit);
        }
        set
    }

    fn look(&mut self, author: Author) -> anyhow::Result<(ChangeSet, Changes)> {
        let (news, Sight { now, moves }) = self.observer.look(&mut self.own.pack, true)?;
        self.attribute(news, author);
        let mut set = self.own_changes();
        moves.record_in(&mut set);
        if self.copied.is_none() {
            self.note_git_changes(&now, &mut set);
        }
        let gaps = self.gaps(&now);
        drop(now);
        set.edits = renames::pair(set.edits, &mut self.own);
        let mut changes = summarize(&set, &mut self.own, &self.observer.storage.limits);
        changes.warnings.extend(gaps);
        let others = self.others.iter().filter(|(_, [before, after])| !is_same(before, after));
        changes.by_others =
            others.map(|(path, states)| outline(&Edit::at(path, *states))).collect();
        Ok((set, changes))
    }

    fn note_git_changes(&self, now: &Snapshot, set: &mut ChangeSet) {
        let Baseline { workspace, references, snapshot: first, .. } = &self.observer.baseline;
        let patience = self.observer.storage.limits.git_patience;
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
        let Observer { storage, baseline, .. } = &self.observer;
        let first = &baseline.snapshot;
        let unreadable: BTreeSet<_> = first.unreadable().chain(now.unreadable()).collect();
        let special: BTreeSet<_> = first.special().chain(now.special()).collect();
        let failure = self.earlier.pack.failure.as_ref().or(self.own.pack.failure.as_ref());
        let gaps = [
            naming("not readable, so their content is not tracked", unreadable),
            naming("sockets, pipes and devices are not tracked", special),
            failure.map(|error| storage.warning("copies of some files", error)),
        ];
        baseline.warnings.iter().cloned().chain(gaps.into_iter().flatten()).collect()
    }
}

fn fingerprint(snapshot: &Snapshot) -> u64 {
    let mut hasher = DefaultHasher::new();
    for (folder, file) in snapshot.placed_files().filter(|(_, file)| !file.version.ignored) {
        (folder, &file.name, file.version.stamp).hash(&mut hasher);
    }
    hasher.finish()
}
