//! The workspace as it was last seen, kept as what differs from the first snapshot.

use std::collections::{BTreeSet, HashMap};

use super::change_set::{Edit, FolderEdit, compare};
use super::files::{join, parent};
use super::snapshot::{File, Snapshot, State, is_same};

#[derive(Default)]
pub struct Seen {
    files: HashMap<Vec<u8>, Option<File>>,
    folders: HashMap<Vec<u8>, Option<u32>>,
}

/// What changed between two looks.
#[derive(Default)]
pub struct News {
    pub edits: Vec<Edit>,
    pub folders: Vec<FolderEdit>,
}

impl Seen {
    pub fn file<'a>(&'a self, first: &'a Snapshot, path: &[u8]) -> Option<&'a File> {
        self.files.get(path).map_or_else(|| first.file(path), Option::as_ref)
    }

    /// Spares the reading of what is as it was last seen.
    pub fn recall(&self, now: &mut Snapshot) {
        for (path, seen) in &self.files {
            if let Some((seen, file)) = seen.as_ref().zip(now.file_mut(path))
                && seen.version.stamp == file.version.stamp
            {
                file.clone_from(seen);
            }
        }
    }

    /// Takes in a whole snapshot, in which the files `read` were read. It cannot show `hidden`.
    pub fn update(
        &mut self,
        first: &Snapshot,
        now: &Snapshot,
        read: Vec<Vec<u8>>,
        hidden: &BTreeSet<Vec<u8>>,
    ) -> News {
        let (edits, folders) = compare(first, now);
        let differing = edits.iter().map(|edit| edit.path().to_vec());
        let files: BTreeSet<_> = differing.chain(read).chain(self.files.keys().cloned()).collect();
        let differing = folders.into_iter().map(|edit| edit.path);
        let folders: BTreeSet<_> = differing.chain(self.folders.keys().cloned()).collect();
        self.update_paths(first, now, files.difference(hidden), &folders)
    }

    /// Says nothing of what either snapshot could not see.
    pub fn update_paths<'a>(
        &mut self,
        first: &Snapshot,
        now: &Snapshot,
        files: impl IntoIterator<Item = &'a Vec<u8>>,
        folders: impl IntoIterator<Item = &'a Vec<u8>>,
    ) -> News {
        let is_visible = |folder: &[u8]| !first.is_blind_at(folder) && !now.is_blind_at(folder);
        let state = |file: Option<&File>| -> State { file.map(|file| file.version) };
        let mut news = News::default();
        for path in files.into_iter().filter(|path| is_visible(parent(path))) {
            let states = [state(self.file(first, path)), state(now.file(path))];
            if !is_same(&states[0], &states[1]) {
                news.edits.push(Edit::at(path, states));
            }
            self.files.insert(path.clone(), now.file(path).cloned());
        }
        for path in folders.into_iter().filter(|path| is_visible(path)) {
            let [at_first, after] = [first, now].map(|it| it.folders.get(path).map(|it| it.mode));
            let before = self.folders.insert(path.clone(), after).unwrap_or(at_first);
            if before != after {
                news.folders.push(FolderEdit { path: path.clone(), before, after });
            }
        }
        news
    }
}

/// The paths of the files that must be read, with whether any of them would be copied.
pub fn unread(now: &Snapshot, largest_kept: u64) -> (Vec<Vec<u8>>, bool) {
    let files = || now.placed_files().filter(|(_, file)| file.is_unsure());
    let paths = files().map(|(folder, file)| join(folder, &file.name)).collect();
    (paths, files().any(|(_, file)| !file.version.is_unkept(largest_kept)))
}
