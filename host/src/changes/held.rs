//! The changes of an isolated run, from its copy to the workspace. Every call blocks.
//!
//! They are stored under a name of their own until they land. What the landing did is then stored
//! as the run's, and is what an undo takes back.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::apply::{self, AlreadyMade, Conflicts, Names};
use super::baseline::workspace_name;
use super::change_set::{ChangeSet, Edit};
use super::contents::Contents;
use super::files::{ancestors, base_name, open_root, os_path, path_bytes};
use super::landings;
use super::listing::{Changes, naming};
use super::mirror::Mirror;
use super::patch::{self, Mask};
use super::rules::is_cache;
use super::storage::{Storage, Stored};
use super::summary::summarize;
use super::tracker::Tracker;
use crate::config::create_private_dir;

#[derive(Debug, Clone)]
pub struct Held {
    storage: Storage,
    run_id: String,
}

/// Changes that could not be made in a copy.
#[derive(Debug, Clone)]
pub struct Clash {
    pub paths: Vec<String>,
    pub reasons: String,
    pub patch: String,
}

pub fn held_name(run_id: &str) -> String {
    format!("{run_id}-held")
}

impl Held {
    pub(super) fn new(storage: &Storage, run_id: &str) -> Self {
        Self { storage: storage.clone(), run_id: run_id.into() }
    }

    fn name(&self) -> String {
        held_name(&self.run_id)
    }

    /// Where they wait while the copy is brought up to date.
    fn shelf(&self) -> String {
        format!("{}-shelved", self.run_id)
    }

    pub fn has_landed(&self) -> bool {
        self.storage.path(&self.run_id, Stored::End).exists()
    }

    /// Those of a killed run are the ones that it had published.
    fn stored(&self) -> Option<(String, Stored)> {
        let all =
            [(self.name(), Stored::End), (self.shelf(), Stored::End), (self.name(), Stored::Draft)];
        all.into_iter().find(|(name, kind)| self.storage.path(name, *kind).exists())
    }

    pub fn exists(&self) -> bool {
        self.stored().is_some()
    }

    /// Makes `mirror` equal to the workspace, and tracks it. Also returns what it shares.
    pub fn begin(
        &self,
        root: &Path,
        mirror: &Mirror,
        is_in_use: bool,
    ) -> anyhow::Result<(Tracker, Vec<PathBuf>)> {
        Tracker::begin_in_copy(&self.storage, &self.name(), root, mirror, is_in_use)
    }

    fn transfer(
        &self,
        (from, kind): (String, Stored),
        to: &str,
        keeps: bool,
    ) -> anyhow::Result<()> {
        for (kind, as_kind) in [(Stored::Content, Stored::Content), (kind, Stored::End)] {
            let (from, to) = (self.storage.path(&from, kind), self.storage.path(to, as_kind));
            let _ = fs::remove_file(&to);
            // Deletions alone have no content.
            if from.exists() || as_kind == Stored::End {
                if keeps { fs::copy(from, to).map(drop) } else { fs::rename(from, to) }
                    .context("its changes cannot be stored")?;
            }
        }
        Ok(())
    }

    pub fn shelve(&self) -> anyhow::Result<()> {
        self.transfer((self.name(), Stored::End), &self.shelf(), false)
    }

    /// Those of an earlier run, which keeps them.
    pub fn shelve_from(&self, earlier: &Self) -> anyhow::Result<()> {
        self.transfer(
            earlier.stored().context("it has no changes to take up")?,
            &self.shelf(),
            true,
        )
    }

    /// Makes the shelved ones the run's again.
    pub fn unshelve(&self) -> anyhow::Result<Changes> {
        self.transfer((self.shelf(), Stored::End), &self.name(), false)?;
        let (set, mut contents) = self.open(&self.name())?;
        Ok(summarize(&set, &mut contents, &self.storage.limits))
    }

    pub fn clear_shelf(&self) {
        let _ = [Stored::End, Stored::Content].map(|kind| self.storage.remove(&self.shelf(), kind));
    }

    fn open(&self, name: &str) -> anyhow::Result<(ChangeSet, Contents)> {
        let set: ChangeSet =
            self.storage.read(name, Stored::End)?.context("its changes are not stored")?;
        let contents = Contents::of_run(&self.storage, name, &set.workspace.repositories);
        Ok((set, contents))
    }

    /// Merges the shelved ones into the copy, as far as they merge.
    pub fn carry(&self, mirror: &Mirror, mask: Mask) -> anyhow::Result<Option<Clash>> {
        let (limits, (set, mut contents)) = (&self.storage.limits, self.open(&self.shelf())?);
        let (mut set, copy) =
            (self.landable(set)?.0, open_root(&mirror.tree())?.context("the copy is gone")?);
        let conflicts = match apply::unrecorded(&self.storage, &copy, &set, &mut contents)
            .map_err(anyhow::Error::downcast::<Conflicts>)
        {
            Err(Ok(conflicts)) => conflicts,
            done => {
                return done
                    .map(|()| None)
                    .map_err(|error| error.map_or_else(|other| other, Into::into));
            }
        };
        let clashes = |edit: &Edit| {
            edit.sides().any(|side| {
                ancestors(&side.path).chain([&side.path[..]]).any(|it| conflicts.paths.contains(it))
            })
        };
        let edits = set.edits.extract_if(.., |edit| clashes(edit)).collect();
        set.folders.retain(|edit| {
            !ancestors(&edit.path).chain([&edit.path[..]]).any(|it| conflicts.paths.contains(it))
        });
        apply::unrecorded(&self.storage, &copy, &set, &mut contents)?;
        let left = ChangeSet { edits, ..set };
        let paths = left
            .edits
            .iter()
            .flat_map(Edit::sides)
            .map(|side| super::listing::path_text(&side.path));
        let paths = Vec::from_iter(BTreeSet::from_iter(paths));
        Ok(Some(Clash {
            paths,
            reasons: conflicts.reasons,
            patch: patch::patch(&left, &mut contents, limits, mask)?,
        }))
    }

    /// Without what is ignored or merely a cache, which it names.
    fn landable(&self, mut set: ChangeSet) -> anyhow::Result<(ChangeSet, Option<String>)> {
        let is_cached = |path: &[u8]| {
            ancestors(path)
                .chain([path])
                .any(|it| is_cache(base_name(it)) && base_name(it) != b"target")
        };
        let stays = |edit: &mut Edit| {
            edit.is_ignored()
                || edit.before.is_none() && is_cached(super::files::parent(edit.path()))
        };
        let left: Vec<_> = set.edits.extract_if(.., stays).collect();
        set.folders.retain(|edit| edit.before.is_some() || !is_cached(&edit.path));
        let too_large =
            set.edits.iter().filter(|edit| !edit.has_content(&self.storage.limits)).map(Edit::path);
        let too_large =
            naming("these are too large to be kept, so do the task without `isolate`", too_large);
        ensure!(too_large.is_none(), "{}", too_large.unwrap_or_default());
        Ok((set, naming("these ignored files did not land", left.iter().map(Edit::path))))
    }

    /// While it is locked, no other run lands in that project.
    pub fn turnstile(&self, project: &Path) -> std::io::Result<File> {
        let folder = self.storage.dir.with_file_name("turnstiles");
        create_private_dir(&folder)?;
        // Windows cannot lock a file that is open only for appending.
        File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(folder.join(workspace_name(&path_bytes(project))))
    }

    /// All or nothing. None if they conflict with the workspace as it is now.
    pub fn land(&self) -> anyhow::Result<Option<Changes>> {
        let (set, mut contents) = self.open(&self.name())?;
        let (set, left) = self.landable(set)?;
        let path = os_path(&set.workspace.root);
        let root = open_root(&path)?.context("the workspace is gone")?;
        let recovered = apply::recover(&self.storage, &path);
        let names = Names { source: self.name(), run_id: self.run_id.clone() };
        let (done, warnings) = match apply::apply(
            &self.storage,
            &root,
            &set,
            &mut contents,
            names,
            landings::announce,
        ) {
            Err(error) if error.is::<Conflicts>() || error.is::<apply::ChangedMeanwhile>() => {
                return Ok(None);
            }
            Err(error) if error.is::<AlreadyMade>() => {
                let nothing =
                    ChangeSet { workspace: set.workspace.clone(), ..ChangeSet::default() };
                self.storage.write(&self.run_id, Stored::End, &nothing)?;
                (nothing, vec!["the workspace had these changes already".into()])
            }
            done => done?,
        };
        let _ = [Stored::End, Stored::Content].map(|kind| self.storage.remove(&self.name(), kind));
        let mut contents =
            Contents::of_run(&self.storage, &self.run_id, &done.workspace.repositories);
        let mut changes = summarize(&done, &mut contents, &self.storage.limits);
        changes.warnings.extend(
            warnings
                .into_iter()
                .chain(left)
                .chain(recovered.iter().flat_map(apply::Recovery::warnings)),
        );
        Ok(Some(changes))
    }

    /// This run has landed the changes of `earlier`, which from now on can be undone by its own id too.
    pub fn credit(&self, earlier: &Self) -> anyhow::Result<()> {
        self.transfer((self.run_id.clone(), Stored::End), &earlier.run_id, true)
    }
}
