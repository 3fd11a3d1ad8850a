//! The way in. Every call blocks.

use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, bail, ensure};

use super::apply::{self, Recovery};
use super::baseline::Baseline;
use super::change_set::ChangeSet;
use super::contents::{Contents, Pack};
use super::files::{open_root, os_path};
use super::held::{Held, held_name};
use super::listing::{Changes, FileChange};
use super::patch::{self, Mask};
use super::renames;
use super::selection::{Chosen, Selection, sum};
use super::storage::{Storage, Stored, check_run_id};
use super::summary::summarize;
use super::tracker::Tracker;
use super::undo::Undo;

/// Touches no disk until it is used. Any number of processes may share one data directory.
#[derive(Debug, Clone)]
pub struct ChangeStore {
    pub(super) storage: Storage,
}

impl ChangeStore {
    pub fn new(data_dir: &Path) -> Self {
        Self { storage: Storage::new(data_dir) }
    }

    /// `root` is a canonical path.
    pub fn begin(&self, run_id: &str, root: &Path) -> anyhow::Result<Tracker> {
        self.check_unused(run_id)?;
        Tracker::begin(&self.storage, run_id, root)
    }

    pub fn held(&self, run_id: &str) -> Held {
        Held::new(&self.storage, run_id)
    }

    /// Stores what these runs have landed as the changes of `run_id`, once. None if nothing has.
    pub fn combine(&self, runs: &[String], run_id: &str) -> anyhow::Result<Option<Changes>> {
        // Any number of readers may do this for a run that was killed.
        let turn = self.held(run_id).turnstile(Path::new("combining"))?;
        turn.lock()?;
        if self.is_finished(run_id) {
            let set = self.change_set(run_id)?;
            return Ok(Some(summarize(
                &set,
                &mut self.contents(run_id, &set),
                &self.storage.limits,
            )));
        }
        let landed = runs.iter().filter(|run| self.is_finished(run));
        let landed = landed.map(|run| self.change_set(run).map(|set| (set, run)));
        let mut landed = landed.collect::<anyhow::Result<Vec<_>>>()?;
        if landed.is_empty() {
            return Ok(None);
        }
        landed.sort_by_key(|(set, _)| set.applied);
        let open = |(set, run): (ChangeSet, &String)| {
            let contents = self.contents(run, &set);
            Ok((set, contents))
        };
        let (mut set, mut all) = sum(landed.into_iter().map(open), &self.storage)?;
        let mut own = self.contents(run_id, &set);
        for side in
            set.edits.iter_mut().flat_map(|edit| edit.before.iter_mut().chain(&mut edit.after))
        {
            own.adopt(&mut side.version, &mut all)?;
        }
        self.storage.write(run_id, Stored::End, &set)?;
        Ok(Some(summarize(&set, &mut own, &self.storage.limits)))
    }

    /// Takes up a run whose server ended before it finished.
    pub fn resume(&self, run_id: &str) -> anyhow::Result<Tracker> {
        check_run_id(run_id)?;
        ensure!(!self.is_finished(run_id), "run {run_id} already has a final snapshot");
        let baseline: Baseline =
            self.storage.read(run_id, Stored::Start)?.with_context(|| untracked(run_id))?;
        let pack = Pack::at(self.storage.path(&baseline.owner.pack, Stored::Pack), 0);
        Ok(Tracker::new(&self.storage, baseline, pack))
    }

    pub fn is_finished(&self, run_id: &str) -> bool {
        check_run_id(run_id).is_ok() && self.storage.path(run_id, Stored::End).exists()
    }

    /// A patch for `git apply`, which does not depend on the workspace's present state. Of a run that
    /// is going, it has the changes so far.
    pub fn diff(&self, runs: impl Into<Selection>, mask: Mask) -> anyhow::Result<String> {
        let (set, mut contents) = self.open(&runs.into(), true)?;
        patch::patch(&set, &mut contents, &self.storage.limits, mask)
    }

    /// The files that a run has changed so far.
    pub fn files(&self, run_id: &str) -> anyhow::Result<Vec<FileChange>> {
        let (set, mut contents) = self.open(&run_id.into(), true)?;
        Ok(summarize(&set, &mut contents, &self.storage.limits).files)
    }

    /// Settles each undo that was killed in, above or below `root`, and says what became of it.
    pub fn recover(&self, root: &Path) -> Vec<String> {
        apply::recover(&self.storage, root).iter().flat_map(Recovery::warnings).collect()
    }

    /// Takes back all of these changes, or none, and stores that as `undo_run_id`.
    pub fn undo(
        &self,
        selection: impl Into<Selection>,
        undo_run_id: &str,
    ) -> anyhow::Result<Changes> {
        let (selection, limits) = (selection.into(), &self.storage.limits);
        let (run, mut theirs) = self.open(&selection, false)?;
        self.check_unused(undo_run_id)?;
        let path = os_path(&run.workspace.root);
        let root = open_root(&path)?.with_context(|| {
            format!("{} no longer exists: create that folder, then undo again", path.display())
        })?;
        let recovered = apply::recover(&self.storage, &path);
        let chosen = Chosen::among(&selection.paths, &run)?;
        let mut undo = Undo::of(&run, |edit| chosen.has(edit), &mut theirs, limits);
        undo.reverse.folders.retain(|edit| chosen.touches(&edit.path));
        if let Some(obstacle) = undo.obstacle {
            bail!("nothing was changed: {obstacle}");
        }
        let names = apply::Names { source: selection.to_string(), run_id: undo_run_id.into() };
        let (done, left) = match recovered.iter().find(|it| it.finished(&names.source)) {
            Some(earlier) => (self.take_over(&earlier.names.run_id, undo_run_id)?, Vec::new()),
            None => {
                apply::apply(&self.storage, &root, &undo.reverse, &mut theirs, names, |_, _| ())?
            }
        };
        let mut changes = summarize(&done, &mut self.contents(undo_run_id, &done), limits);
        changes.alarms.extend(run.lost_references);
        changes.warnings.extend(undo.warnings.into_iter().chain(left));
        changes.warnings.extend(recovered.iter().flat_map(Recovery::warnings));
        Ok(changes)
    }

    fn take_over(&self, run_id: &str, new_id: &str) -> anyhow::Result<ChangeSet> {
        for kind in [Stored::Content, Stored::End] {
            // It has no content if it only moved files.
            let _ =
                std::fs::rename(self.storage.path(run_id, kind), self.storage.path(new_id, kind));
        }
        self.change_set(new_id)
    }

    /// The runs that something is stored of, that nobody is tracking and that wrote nothing after `time`.
    pub fn idle_runs(&self, time: SystemTime) -> Vec<String> {
        self.storage.idle_runs(time)
    }

    /// Removes what is stored of these runs, and the content that only they needed.
    pub fn forget(&self, run_ids: &[String]) -> anyhow::Result<()> {
        run_ids.iter().try_for_each(|run_id| check_run_id(run_id))?;
        if !self.storage.dir.exists() {
            return Ok(());
        }
        let context = || format!("cannot clean up {}", self.storage.dir.display());
        self.storage.forget(run_ids).with_context(context)
    }

    fn check_unused(&self, run_id: &str) -> anyhow::Result<()> {
        check_run_id(run_id)?;
        let started = self.storage.path(run_id, Stored::Start).exists();
        ensure!(!started && !self.is_finished(run_id), "there is already a run {run_id}");
        Ok(())
    }

    fn open(
        &self,
        selection: &Selection,
        takes_unfinished: bool,
    ) -> anyhow::Result<(ChangeSet, Contents)> {
        let read = if takes_unfinished { Self::latest } else { Self::change_set };
        let open = |run_id: &String| {
            let name = if takes_unfinished && !self.is_finished(run_id) {
                self.stored_name(run_id)
            } else {
                run_id.clone()
            };
            let set = read(self, &name)?;
            let contents = self.contents(&name, &set);
            Ok((set, contents))
        };
        match &selection.runs[..] {
            [only] => open(only),
            runs => sum(runs.iter().map(open), &self.storage),
        }
    }

    /// Where an unfinished or unlanded run's changes are.
    fn stored_name(&self, run_id: &str) -> String {
        let is_isolated = [Stored::Start, Stored::End]
            .iter()
            .any(|kind| self.storage.path(&held_name(run_id), *kind).exists());
        if is_isolated { held_name(run_id) } else { run_id.into() }
    }

    /// A run that has published nothing has changed nothing.
    fn latest(&self, run_id: &str) -> anyhow::Result<ChangeSet> {
        check_run_id(run_id)?;
        let draft: Option<ChangeSet> = self.storage.read(run_id, Stored::Draft)?;
        if self.is_finished(run_id) || !self.storage.path(run_id, Stored::Start).exists() {
            return self.change_set(run_id);
        }
        let set = draft.unwrap_or_default();
        let mut contents = self.contents(run_id, &set);
        Ok(ChangeSet { edits: renames::pair(set.edits, &mut contents), ..set })
    }

    fn change_set(&self, run_id: &str) -> anyhow::Result<ChangeSet> {
        check_run_id(run_id)?;
        match self.storage.read(run_id, Stored::End)? {
            Some(set) => Ok(set),
            None if self.storage.path(run_id, Stored::Start).exists() => bail!(
                "run {run_id} has no final snapshot: it is still going, or its server was killed. \
                 In that case `dsh-mcp runs undo {run_id}` shows what differs now, and asks"
            ),
            None => bail!(untracked(run_id)),
        }
    }

    fn contents(&self, run_id: &str, set: &ChangeSet) -> Contents {
        Contents::of_run(&self.storage, run_id, &set.workspace.repositories)
    }
}

fn untracked(run_id: &str) -> String {
    format!("no snapshot of run {run_id} is stored: its changes were not tracked, or were purged")
}
