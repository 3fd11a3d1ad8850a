//! The difference between two snapshots: all that is stored of a finished run.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::files::join;
use super::git::Repository;
use super::limits::Limits;
use super::snapshot::{File, Folder, Hash, Place, Snapshot, State, Version};
use super::storage::appended;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Workspace {
    pub root: Vec<u8>,
    /// From the top of the repository that holds it; empty, or ending with `/`.
    pub prefix: Vec<u8>,
    pub hash: Hash,
    pub repositories: Vec<Repository>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ChangeSet {
    pub workspace: Workspace,
    /// Sorted by path. Their places point into the run's own pack.
    pub edits: Vec<Edit>,
    /// Parents come first.
    pub folders: Vec<FolderEdit>,
    /// What happened to the repositories themselves.
    pub git_warnings: Vec<String>,
    /// The references that were removed or rewound, each with its way back.
    #[serde(deserialize_with = "appended")]
    pub lost_references: Vec<String>,
    /// What left ignored folders, or was overwritten in them.
    #[serde(deserialize_with = "appended")]
    pub hidden_losses: Vec<Loss>,
    /// The files whose edits hold lines of others', which could not be told apart.
    #[serde(deserialize_with = "appended")]
    pub entangled: Vec<Vec<u8>>,
    /// When an apply made it, in nanoseconds; else 0.
    #[serde(deserialize_with = "appended")]
    pub applied: i64,
}

/// Content that existed before the run, is no longer where it was, and was not kept.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Loss {
    pub path: Vec<u8>,
    pub size: u64,
    /// It was deleted or emptied, and not just written anew.
    pub is_gone: bool,
}

impl Loss {
    /// `now` is the size of the file that is in its place.
    pub fn new(path: &[u8], size: u64, now: Option<u64>) -> Option<Self> {
        let is_gone = now.is_none_or(|now| now < size / 2);
        (size > 0).then(|| Self { path: path.into(), size, is_gone })
    }
}

/// At least one side is present. With two paths it is a rename.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Edit {
    pub before: Option<Side>,
    pub after: Option<Side>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Side {
    pub path: Vec<u8>,
    pub version: Version,
}

/// Each side is the folder's mode, if it existed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FolderEdit {
    pub path: Vec<u8>,
    pub before: Option<u32>,
    pub after: Option<u32>,
}

impl Edit {
    pub fn at(path: &[u8], states: [State; 2]) -> Self {
        let [before, after] =
            states.map(|it| it.map(|version| Side { path: path.into(), version }));
        Self { before, after }
    }

    /// What became of each of its one or two paths.
    pub fn by_path(&self) -> Vec<(&[u8], [State; 2])> {
        let state = |side: &Option<Side>| side.as_ref().map(|side| side.version);
        let [from, to] = [&self.before, &self.after].map(state);
        match self.before.as_ref().filter(|side| side.path != self.path()) {
            Some(origin) => vec![(&origin.path, [from, None]), (self.path(), [None, to])],
            None => vec![(self.path(), [from, to])],
        }
    }

    pub fn sides(&self) -> impl DoubleEndedIterator<Item = &Side> {
        self.before.iter().chain(&self.after)
    }

    /// The later path, if there are two.
    pub fn path(&self) -> &[u8] {
        self.sides().next_back().map_or(&[], |side| &side.path)
    }

    pub fn is_ignored(&self) -> bool {
        self.sides().any(|side| side.version.ignored)
    }

    pub fn is_too_large(&self, limits: &Limits) -> bool {
        self.sides().any(|side| side.version.stamp.size > limits.kept_file)
    }

    /// Whether diff and undo concern themselves with it. Undo leaves the others alone even if the
    /// run added them, since it could not put them back.
    pub fn is_covered(&self, limits: &Limits) -> bool {
        !self.is_ignored() && !self.is_too_large(limits)
    }

    /// A file without a copy that was moved, and so can be moved back.
    pub fn is_bare_move(&self, limits: &Limits) -> bool {
        !self.is_covered(limits) && self.sides().any(|side| side.path != self.path())
    }

    pub fn has_content(&self, limits: &Limits) -> bool {
        self.is_covered(limits) && self.sides().all(|side| side.version.place != Place::Nowhere)
    }
}

/// Says nothing of what either snapshot could not see: that was neither added nor deleted.
pub fn compare(before: &Snapshot, after: &Snapshot) -> (Vec<Edit>, Vec<FolderEdit>) {
    let (mut edits, mut folders) = (Vec::new(), Vec::new());
    let empty = Folder::default();
    let paths: BTreeSet<_> = before.folders.keys().chain(after.folders.keys()).collect();
    for path in paths {
        if before.is_blind_at(path) || after.is_blind_at(path) {
            continue;
        }
        let (old, new) = (before.folders.get(path), after.folders.get(path));
        let modes = (old.map(|folder| folder.mode), new.map(|folder| folder.mode));
        if modes.0 != modes.1 {
            folders.push(FolderEdit { path: path.clone(), before: modes.0, after: modes.1 });
        }
        let side = |file: &File| Side { path: join(path, &file.name), version: file.version };
        let mut old = old.unwrap_or(&empty).files.iter().peekable();
        for file in &new.unwrap_or(&empty).files {
            while let Some(gone) = old.next_if(|old| old.name < file.name) {
                edits.push(Edit { before: Some(side(gone)), after: None });
            }
            let earlier = old.next_if(|old| old.name == file.name);
            if !earlier.is_some_and(|earlier| earlier.version.is_same(&file.version)) {
                edits.push(Edit { before: earlier.map(side), after: Some(side(file)) });
            }
        }
        edits.extend(old.map(|gone| Edit { before: Some(side(gone)), after: None }));
    }
    (edits, folders)
}
