//! Guarded paths that no mount protects are compared after each command, and put back. That is all
//! of them without bubblewrap, and with it those that do not exist yet. Every call blocks.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::path::{Path, PathBuf};

use super::policy::{Access, Policy};
use super::refusal::Refusal;
use crate::config::{create_private_dir, random_id, real_path};

const MOST_ENTRIES: usize = 2000;
const LARGEST_COPY: u64 = 1 << 20;

#[derive(PartialEq)]
enum Entry {
    Folder,
    Link(PathBuf),
    File(Vec<u8>, Permissions),
    /// Too large to be put back.
    Bulk(u64),
}

#[derive(Default)]
pub struct Sentinel {
    paths: Vec<PathBuf>,
    known: BTreeMap<PathBuf, Entry>,
}

impl Sentinel {
    pub fn new(policy: &Policy, has_mounts: bool) -> Self {
        let is_mounted = |path: &PathBuf| has_mounts && path.exists() && !path.is_symlink();
        let targets = policy
            .rules
            .iter()
            .filter(|(_, access)| **access == Access::Guarded)
            .map(|(path, _)| path);
        let paths = std::collections::BTreeSet::from_iter(policy.guarded.iter().chain(targets));
        Self {
            paths: paths
                .into_iter()
                .map(|path| policy.site.physical(path))
                .filter(|path| !is_mounted(path))
                .collect(),
            known: BTreeMap::new(),
        }
    }

    /// While the run has nothing going, so that what others have changed stays.
    pub fn take_note(&mut self, policy: &Policy) {
        self.known = self.look(policy);
    }

    fn look(&self, policy: &Policy) -> BTreeMap<PathBuf, Entry> {
        // With a folder on the way gone or swapped for a link, it is no longer that path.
        let is_reachable =
            |path: &&PathBuf| path.parent().is_some_and(|it| it.is_dir() && real_path(it) == it);
        let entries = self.paths.iter().filter(is_reachable).flat_map(|root| {
            let is_guarded = |entry: &walkdir::DirEntry| {
                entry.depth() == 0
                    || policy.access(&policy.site.logical(entry.path())) != Access::Write
                        && entry.file_name() != "worktrees"
            };
            let walk = walkdir::WalkDir::new(root).follow_root_links(false).sort_by_file_name();
            walk.into_iter().filter_entry(is_guarded).flatten().take(MOST_ENTRIES)
        });
        entries.filter_map(|entry| Some((entry.path().into(), read(entry.path()).ok()?))).collect()
    }

    pub fn put_back(&self, policy: &Policy) -> Vec<Refusal> {
        let now = self.look(policy);
        let copies = policy.scratch.join(random_id("refused"));
        let mut changed = std::collections::BTreeSet::new();
        for (path, entry) in
            now.iter().rev().filter(|(path, entry)| self.known.get(*path) != Some(entry))
        {
            if set_aside(path, entry, &copies).is_ok() && *entry != Entry::Folder {
                changed.insert(path);
            }
        }
        for (path, entry) in self.known.iter().filter(|(path, entry)| now.get(*path) != Some(entry))
        {
            let is_in_place = path.parent().is_some_and(|folder| real_path(folder) == folder);
            if is_in_place && write(path, entry).is_ok() && *entry != Entry::Folder {
                changed.insert(path);
            }
        }
        changed
            .into_iter()
            .map(|path| Refusal::Reverted {
                path: policy.site.logical(path),
                copies: copies.clone(),
            })
            .collect()
    }
}

fn read(path: &Path) -> io::Result<Entry> {
    let found = path.symlink_metadata()?;
    Ok(match () {
        () if found.is_dir() => Entry::Folder,
        () if found.is_symlink() => Entry::Link(path.read_link()?),
        () if found.is_file() && found.len() <= LARGEST_COPY => {
            Entry::File(fs::read(path)?, found.permissions())
        }
        () => Entry::Bulk(found.len()),
    })
}

fn set_aside(path: &Path, entry: &Entry, copies: &Path) -> io::Result<()> {
    if *entry == Entry::Folder {
        return fs::remove_dir(path);
    }
    if !path.is_symlink() && path.is_file() {
        let copy = copies.join(PathBuf::from_iter(
            path.iter().skip(path.iter().count().saturating_sub(3).max(1)),
        ));
        // A full disk must not keep a hook in place.
        let _ = create_private_dir(copy.parent().unwrap_or(copies))
            .and_then(|()| fs::copy(path, &copy));
    }
    // On Windows a link to a folder goes as a folder does.
    fs::remove_file(path).or_else(|_| fs::remove_dir(path))
}

fn write(path: &Path, entry: &Entry) -> io::Result<()> {
    match entry {
        Entry::Folder => fs::create_dir(path),
        Entry::File(content, permissions) => {
            let mut file = fs::File::create_new(path)?;
            io::Write::write_all(&mut file, content)
                .and_then(|()| file.set_permissions(permissions.clone()))
        }
        #[cfg(unix)]
        Entry::Link(target) => std::os::unix::fs::symlink(target, path),
        #[cfg(windows)]
        Entry::Link(target) if target.is_absolute() && target.is_dir() => {
            junction::create(target, path)
        }
        _ => Err(io::ErrorKind::Unsupported.into()),
    }
}
