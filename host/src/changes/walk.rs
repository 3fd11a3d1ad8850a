//! Listing a tree on all cores, without recursion and without following a link.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use anyhow::ensure;
use cap_std::fs::Dir;
use rayon::prelude::*;

use super::files::{Stamp, is_gone, join, os_path, path_bytes};
use super::snapshot::{Folder, Snapshot};
use crate::config::lock;

/// Fewer files than this are not worth sharing between threads.
pub const FILES_PER_TASK: usize = 512;

/// One folder's entries, sorted by name. `.git` is not among them.
#[derive(Default)]
pub struct Listing {
    pub files: Vec<(Vec<u8>, Stamp)>,
    pub folders: Vec<Vec<u8>>,
    /// Filled in but for its files and rules.
    pub folder: Folder,
}

/// What to record of a folder, and the sub-folders to enter, each with what it inherits.
pub type Visited<C> = (Folder, Vec<(Vec<u8>, C)>);

pub struct Tree<'a> {
    pub root: &'a Dir,
    /// Our own data directory, if the workspace holds it.
    pub skip: Option<Vec<u8>>,
    pub most_entries: usize,
}

struct Walk<'a, V> {
    tree: &'a Tree<'a>,
    visit: V,
    entries: AtomicUsize,
    snapshot: Mutex<Snapshot>,
}

impl Tree<'_> {
    pub fn walk<C: Send>(
        &self,
        inherited: C,
        visit: impl Fn(&[u8], Listing, C) -> Visited<C> + Sync,
    ) -> anyhow::Result<Snapshot> {
        let walk = Walk { tree: self, visit, entries: 0.into(), snapshot: Mutex::default() };
        rayon::in_place_scope(|scope| walk.enter(scope, Vec::new(), inherited));
        ensure!(
            walk.entries.into_inner() <= self.most_entries,
            "the workspace holds more than {} files and folders that are not ignored: choose a \
             smaller one, or ignore some",
            self.most_entries
        );
        Ok(walk.snapshot.into_inner().unwrap_or_else(PoisonError::into_inner))
    }
}

impl<V> Walk<'_, V> {
    fn enter<'s, C: Send + 's>(&'s self, scope: &rayon::Scope<'s>, path: Vec<u8>, inherited: C)
    where
        V: Fn(&[u8], Listing, C) -> Visited<C> + Sync,
    {
        let (folder, children) = match self.list(&path) {
            Ok(listing) => (self.visit)(&path, listing, inherited),
            Err(error) if is_gone(&error) => return,
            Err(_) => (Folder { unreadable: true, ..Folder::default() }, Vec::new()),
        };
        for (name, inherited) in children {
            let child = join(&path, &name);
            if self.tree.skip.as_ref() != Some(&child) {
                scope.spawn(move |scope| self.enter(scope, child, inherited));
            }
        }
        lock(&self.snapshot).folders.insert(path, folder);
    }

    fn list(&self, path: &[u8]) -> io::Result<Listing> {
        let dir = self.tree.root.open_dir(os_path(path))?;
        let mut listing = Listing::default();
        listing.folder.mode = Stamp::of(&dir.dir_metadata()?).mode;
        let room = self.tree.most_entries.saturating_sub(self.entries.load(Relaxed));
        let entries = dir.entries()?.take(room + 1).collect::<io::Result<Vec<_>>>()?;
        if self.entries.fetch_add(entries.len(), Relaxed) + entries.len() > self.tree.most_entries {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        let entries = entries.into_par_iter().with_min_len(FILES_PER_TASK).map(|entry| {
            let found = entry.metadata().map(|found| (found.file_type(), Stamp::of(&found)));
            (path_bytes(entry.file_name()), found)
        });
        let mut entries: Vec<_> = entries.collect();
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        for (name, found) in entries {
            match found {
                Err(error) if is_gone(&error) => {}
                Err(error) => return Err(error),
                Ok(_) if name == b".git" => listing.folder.has_git = true,
                Ok((kind, _)) if kind.is_dir() => listing.folders.push(name),
                Ok((kind, stamp)) if kind.is_file() || stamp.link => {
                    listing.files.push((name, stamp));
                }
                Ok(_) => listing.folder.special.push(name),
            }
        }
        Ok(listing)
    }
}
