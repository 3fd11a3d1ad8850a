//! A private copy of a workspace, made equal to a first snapshot with as little copying as can be.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, ensure};
use cap_std::fs::{Dir, OpenOptions};
use rayon::prelude::*;

use super::baseline::Baseline;
use super::contents::Contents;
use super::files::{self, Stamp, base_name, join, open_regular, open_root, os_path, parent};
use super::limits::{Limits, MIB};
use super::listing::shown;
use super::scan;
use super::snapshot::{Certainty, File, Snapshot};
use super::walk::{Listing, Tree};
use crate::config::{create_private_dir, lock, remove_tree};

const MOST_SHARED: usize = 1000;
/// Tools make these anew in no time.
const THROWAWAY: [&str; 5] =
    ["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"];
/// Lists the ignored files that were copied, and all folders.
const NOTES: &str = "notes";
const DEPENDENCIES: [&str; 4] = ["node_modules", ".venv", "venv", "target"];
/// A build must be able to write these.
const BUILD_OUTPUTS: [&str; 9] =
    ["target", "build", "dist", "out", "coverage", ".next", ".nuxt", ".turbo", ".gradle"];

/// How the copy gets what is too large to copy: ignored folders, large ignored files, and git's data.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Sharing {
    /// An empty stand-in, on which the sandbox mounts the original with a writable layer.
    Layers,
    /// The same, read-only.
    Mounts,
    Links,
}

#[derive(Debug, Clone)]
pub struct Mirror {
    pub folder: PathBuf,
    pub sharing: Sharing,
}

pub fn is_throwaway(name: &[u8]) -> bool {
    THROWAWAY.iter().any(|it| it.as_bytes() == name)
}

/// Stands for an original and its copy, for as long as neither is touched.
fn pairing(path: &[u8], stamps: [Stamp; 2]) -> u64 {
    let mut hasher = DefaultHasher::new();
    (path, stamps).hash(&mut hasher);
    hasher.finish()
}

impl Mirror {
    pub fn tree(&self) -> PathBuf {
        self.folder.join("tree")
    }

    fn open(&self) -> anyhow::Result<Dir> {
        create_private_dir(&self.tree())?;
        Ok(Dir::open_ambient_dir(self.tree(), cap_std::ambient_authority())?)
    }

    /// Gives the baseline the stamps of the copy, and returns the paths that are shared. A copy that
    /// `is_in_use` keeps its ignored folders.
    pub(super) fn fill(
        &self,
        baseline: &mut Baseline,
        contents: &mut Contents,
        is_in_use: bool,
        limits: &Limits,
    ) -> anyhow::Result<Vec<PathBuf>> {
        let root = os_path(&baseline.workspace.root).into_owned();
        let origin = open_root(&root)?.context("the workspace is gone")?;
        let is_copied =
            |file: &File| !file.version.ignored || file.version.stamp.size <= limits.kept_file;
        let size: u64 = baseline
            .snapshot
            .files()
            .filter(|it| is_copied(it))
            .map(|it| it.version.stamp.size)
            .sum();
        ensure!(
            size <= limits.copy,
            "it has {} MiB that are not in ignored folders, and a copy may have {}: ignore the \
             bulky folders, or choose a smaller `cwd`",
            size / MIB,
            limits.copy / MIB
        );
        let manifest = self.folder.join("pairings");
        let known: HashSet<u64> = std::fs::read(&manifest)
            .ok()
            .and_then(|it| postcard::from_bytes(&it).ok())
            .unwrap_or_default();
        let (copy, kept) = (self.open()?, self.prune(baseline, &known, is_in_use, limits)?);
        for (path, folder) in &mut baseline.snapshot.folders {
            folder.mode |= 0o700;
            if !kept.folders.contains_key(path) {
                copy.create_dir(os_path(path))?;
            }
            if kept.folders.get(path).is_none_or(|it| it.mode != folder.mode) {
                files::set_mode(&copy, path, folder.mode)?;
            }
        }
        let (contents, large) = (Mutex::new(contents), Mutex::new(Vec::new()));
        let pairings = baseline.snapshot.folders.par_iter_mut().map(|(at, folder)| {
            let mut pairings = Vec::new();
            let open = |dir: &Dir| dir.open_dir(os_path(at));
            let ends = std::cell::LazyCell::new(|| (open(&origin), open(&copy)));
            for file in &mut folder.files {
                let (path, was) = (join(at, &file.name), file.version.stamp);
                let stamp = match kept.file_in(at, &file.name) {
                    Some(copied) => copied.version.stamp,
                    None if !is_copied(file) || file.certainty == Certainty::Unreadable => {
                        lock(&large).push(path);
                        file.name.clear();
                        continue;
                    }
                    None => copy_file(&ends, file, !is_in_use, &contents)
                        .with_context(|| format!("cannot copy {}", shown(&path)))?,
                };
                if file.certainty == Certainty::Settled || file.version.id.is_none() {
                    pairings.push(pairing(&path, [was, stamp]));
                }
                (file.version.stamp, file.certainty) = (stamp, Certainty::Settled);
            }
            folder.files.retain(|file| !file.name.is_empty());
            Ok(pairings)
        });
        let pairings = pairings.collect::<anyhow::Result<Vec<_>>>()?.concat();
        // Without it, the next copy is made whole.
        let _ = std::fs::remove_file(&manifest);
        let _ = std::fs::write(&manifest, postcard::to_vec(&pairings)?);
        let ignored = baseline.snapshot.placed_files().filter(|(_, file)| file.version.ignored);
        let ignored: Vec<_> = ignored.map(|(at, file)| join(at, &file.name)).collect();
        std::fs::write(
            self.folder.join(NOTES),
            postcard::to_vec(&(ignored, Vec::from_iter(baseline.snapshot.folders.keys())))?,
        )?;
        let large = std::mem::take(&mut *lock(&large));
        self.share(baseline, [&origin, &copy], large)
    }

    /// Removes the ignored files that were copied, which can hold secrets, and the dependency and
    /// build folders that a run has made. Returns the names of those.
    pub fn tidy(&self) -> Vec<String> {
        let notes = std::fs::read(self.folder.join(NOTES)).unwrap_or_default();
        let (ignored, folders): (Vec<Vec<u8>>, Vec<Vec<u8>>) =
            postcard::from_bytes(&notes).unwrap_or_default();
        let Ok(copy) = self.open() else { return Vec::new() };
        ignored.iter().for_each(|path| drop(files::remove(&copy, path)));
        let is_known = |path: &Vec<u8>| folders.binary_search(path).is_ok();
        let candidates = folders
            .iter()
            .take(MOST_SHARED)
            .flat_map(|at| DEPENDENCIES.map(|name| join(at, name.as_bytes())));
        let is_filled = |path: &Vec<u8>| {
            files::look_directly(&copy, path).is_some_and(|it| it.is_dir())
                && copy.read_dir(os_path(path)).is_ok_and(|mut all| all.next().is_some())
        };
        let made: Vec<_> = candidates.filter(|path| !is_known(path) && is_filled(path)).collect();
        made.iter().for_each(|path| remove_tree(&self.tree().join(os_path(path))));
        made.iter().map(|path| shown(path)).collect()
    }

    /// Removes what differs from the baseline, and returns what is left.
    fn prune(
        &self,
        baseline: &Baseline,
        known: &HashSet<u64>,
        is_in_use: bool,
        limits: &Limits,
    ) -> anyhow::Result<Snapshot> {
        let (first, copy) = (&baseline.snapshot, self.open()?);
        let stays = |path: &[u8]| {
            is_in_use && scan::is_ignored(&baseline.workspace.prefix, first, path) != Some(false)
        };
        let remove = |path: &[u8]| remove_tree(&self.tree().join(os_path(path)));
        let tree = Tree { root: &copy, skip: None, most_entries: limits.entries.saturating_mul(4) };
        let kept = tree.walk((), |at, Listing { files, folders, mut folder }, ()| {
            for (name, stamp) in files {
                let (path, original) = (join(at, &name), first.file_in(at, &name));
                match original {
                    Some(it) if known.contains(&pairing(&path, [it.version.stamp, stamp])) => {
                        folder.files.push(File::unread(name, stamp, false))
                    }
                    None if stays(&path) => {}
                    _ => remove(&path),
                }
            }
            let (entered, others): (Vec<_>, _) =
                folders.into_iter().partition(|name| first.folders.contains_key(&join(at, name)));
            let others = others
                .into_iter()
                .map(|name| join(at, &name))
                .filter(|path| !stays(&join(path, b"\0")));
            let git = (folder.has_git && !is_in_use).then(|| b".git".to_vec());
            others
                .chain(folder.special.iter().chain(&git).map(|name| join(at, name)))
                .for_each(|path| remove(&path));
            (folder, entered.into_iter().map(|name| (name, ())).collect())
        });
        match kept {
            Ok(kept) if kept.unreadable().next().is_none() => Ok(kept),
            // A run has made part of it unreadable, or huge.
            _ => {
                std::fs::read_dir(self.tree())?
                    .flatten()
                    .for_each(|entry| remove_tree(&entry.path()));
                tree.walk((), |_, listing, ()| (listing.folder, Vec::new()))
            }
        }
    }

    fn share(
        &self,
        baseline: &mut Baseline,
        [origin, copy]: [&Dir; 2],
        large: Vec<Vec<u8>>,
    ) -> anyhow::Result<Vec<PathBuf>> {
        let (root, first) =
            (os_path(&baseline.workspace.root).into_owned(), &mut baseline.snapshot);
        let of_git = first
            .folders
            .iter()
            .filter(|(_, folder)| folder.has_git)
            .map(|(at, _)| join(at, b".git"));
        let ignored = std::mem::take(&mut baseline.inventory).into_iter().map(|item| item.path);
        let ignored = ignored.filter(|path| {
            first.folders.contains_key(parent(path)) && !is_throwaway(base_name(path))
        });
        let is_output =
            |path: &Vec<u8>| BUILD_OUTPUTS.iter().any(|it| it.as_bytes() == base_name(path));
        let all = of_git
            .chain(large)
            .chain(ignored.filter(|path| self.sharing == Sharing::Layers || !is_output(path)));
        let mut shared = Vec::new();
        for path in Vec::from_iter(all.take(MOST_SHARED)) {
            let (place, original) = (os_path(&path), root.join(os_path(&path)));
            let Ok(found) = origin.symlink_metadata(&place) else { continue };
            let is_git = base_name(&path) == b".git";
            match self.sharing {
                _ if copy.symlink_metadata(&place).is_ok() => {}
                Sharing::Links if is_git => {
                    copy.write(&place, format!("gitdir: {}\n", git_folder(&original).display()))?
                }
                _ if found.is_symlink() => files::create(
                    copy,
                    &path,
                    &Stamp::of(&found),
                    &files::path_bytes(original.read_link()?),
                )?,
                Sharing::Links => {
                    // Windows lets few users link to a file.
                    match files::link(copy, &path, &original, found.is_dir()) {
                        Err(_) if !found.is_dir() => continue,
                        linked => {
                            linked.with_context(|| format!("cannot link to {}", shown(&path)))?
                        }
                    }
                }
                _ if found.is_dir() => copy.create_dir(&place)?,
                _ => copy.write(&place, "")?,
            }
            // A rule for folders does not match a link that stands in for one.
            let stand_in = copy.symlink_metadata(&place)?;
            if let Some(folder) =
                first.folders.get_mut(parent(&path)).filter(|_| !is_git && !stand_in.is_dir())
            {
                let at = folder.files.partition_point(|file| &*file.name < base_name(&path));
                let file = File::unread(base_name(&path).into(), Stamp::of(&stand_in), true);
                folder.files.insert(at, File { certainty: Certainty::Settled, ..file });
            }
            shared.extend((!found.is_symlink()).then_some(original));
        }
        Ok(shared)
    }
}

/// That of a checkout whose `.git` may be a file, which names it.
fn git_folder(git: &Path) -> PathBuf {
    let text = String::from_utf8_lossy(&files::read_git_file(git)).into_owned();
    text.strip_prefix("gitdir:")
        .map_or(git.into(), |named| git.with_file_name("").join(named.trim()))
}

/// Build tools go by times. In a copy that has been built in, a file that is new to it must look new.
fn copy_file(
    (from, to): &(io::Result<Dir>, io::Result<Dir>),
    File { name, version, .. }: &File,
    keeps_time: bool,
    contents: &Mutex<&mut Contents>,
) -> anyhow::Result<Stamp> {
    let to = to.as_ref().map_err(|error| io::Error::from(error.kind()))?;
    let source = from
        .as_ref()
        .ok()
        .filter(|_| !version.stamp.link)
        .and_then(|from| open_regular(from, name).ok());
    if let Some((source, _)) = source {
        let (mut source, mut target) = (
            source.into_std(),
            to.open_with(os_path(name), OpenOptions::new().write(true).create_new(true))?
                .into_std(),
        );
        io::copy(&mut source, &mut target)?;
        let found = source.metadata()?;
        let is_as_recorded = Stamp::of(&cap_std::fs::Metadata::from_just_metadata(found.clone()))
            .is_untouched(&version.stamp);
        if is_as_recorded || version.id.is_none() || version.ignored {
            target.set_permissions(found.permissions())?;
            if keeps_time {
                target.set_modified(found.modified()?)?;
            }
            return Ok(Stamp::of(&cap_std::fs::Metadata::from_file(&target)?));
        }
        drop(target);
        files::remove(to, name)?;
    }
    // A link, or a file that has changed since the snapshot.
    let link =
        || Some(files::path_bytes(from.as_ref().ok()?.read_link_contents(os_path(name)).ok()?));
    let content = lock(contents)
        .read(version)
        .or_else(|error| link().or(version.ignored.then(Vec::new)).ok_or(error))?;
    files::create(to, name, &version.stamp, &content)?;
    Ok(Stamp::of(&to.symlink_metadata(os_path(name))?))
}
