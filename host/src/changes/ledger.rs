//! The sum of one author's edits, though others write in between.

use std::collections::{BTreeMap, BTreeSet};

use super::change_set::{ChangeSet, Edit, FolderEdit, Workspace};
use super::contents::Contents;
use super::merge;
use super::snapshot::{State, is_same};

#[derive(Default)]
pub struct Ledger {
    /// Each as it would be without these edits, and as they left it.
    files: BTreeMap<Vec<u8>, [State; 2]>,
    folders: BTreeMap<Vec<u8>, [Option<u32>; 2]>,
    entangled: BTreeSet<Vec<u8>>,
}

impl Ledger {
    /// `contents` has the edit's versions, and those of the earlier ones.
    pub fn record(&mut self, edit: &Edit, contents: &mut Contents) {
        for (path, [from, to]) in edit.by_path() {
            let [before, after] = self.files.entry(path.into()).or_insert([from, from]);
            match merge::states([*after, from, *before], contents) {
                Ok(without_ours) => *before = without_ours,
                Err(_) => drop(self.entangled.insert(path.into())),
            }
            *after = to;
        }
    }

    pub fn record_folder(&mut self, FolderEdit { path, before, after }: FolderEdit) {
        self.folders.entry(path).or_insert([before, after])[1] = after;
    }

    /// With no renames.
    pub fn change_set(&self, workspace: &Workspace) -> ChangeSet {
        let files = self.files.iter().filter(|(_, [before, after])| !is_same(before, after));
        let folders = self.folders.iter().filter(|(_, [before, after])| before != after);
        let folder = |(path, &[before, after]): (&Vec<u8>, &[Option<u32>; 2])| FolderEdit {
            path: path.clone(),
            before,
            after,
        };
        ChangeSet {
            workspace: workspace.clone(),
            edits: files.map(|(path, states)| Edit::at(path, *states)).collect(),
            folders: folders.map(folder).collect(),
            entangled: self.entangled.iter().cloned().collect(),
            ..ChangeSet::default()
        }
    }
}
