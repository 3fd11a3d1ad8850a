//! Reading a repository. The agent can edit its config, so nothing here runs a program, applies a
//! filter, follows the repository's includes or writes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use gix::objs::Find;
use gix::odb::Header;
use serde::{Deserialize, Serialize};

use super::files::{os_path, path_bytes, read_git_file, relative};
use super::limits::Limits;
use super::listing::{naming, shown};
use super::references::{self, References};
use super::sizes::Objects;
use super::snapshot::{Hash, Id};

const MOST_HOOKS: usize = 1000;

/// What is remembered of a repository in or around the workspace.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Repository {
    /// Where it is in the workspace; empty for the one that holds the workspace.
    pub folder: Vec<u8>,
    top: Vec<u8>,
    objects: Vec<u8>,
    hash: Hash,
    head: String,
    /// Its place in the stored format.
    unused: Digests,
    config: Digests,
    hooks: Digests,
}

type Digests = BTreeMap<Vec<u8>, [u8; 32]>;

pub struct GitChanges {
    pub warnings: Vec<String>,
    pub lost_references: Vec<String>,
}

/// What a first snapshot needs of a repository.
pub struct Opened {
    pub repository: Repository,
    pub references: References,
    pub index: gix::index::File,
    pub objects: Objects,
    pub ignore_case: bool,
    /// The rules that lie outside the work tree, weakest first.
    pub excludes: [Vec<u8>; 2],
    pub attributes: [Vec<u8>; 2],
}

/// Gives up on `work`, and leaves its thread waiting, if that has opened a pipe.
fn patiently<T: Send + 'static>(
    patience: Duration,
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || drop(sender.send(work())))?;
    receiver.recv_timeout(patience).context("the repository did not answer")?
}

fn open_isolated(top: &Path) -> anyhow::Result<gix::Repository> {
    let options = gix::open::Options::isolated().open_path_as_is(true);
    Ok(gix::open_opts(top.join(".git"), options)?)
}

/// Those of these real paths that no repository's index names.
pub fn untracked(paths: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut indexes = BTreeMap::new();
    let mut is_tracked = |path: &Path| {
        let top = path.ancestors().skip(1).find(|top| top.join(".git").exists())?.to_owned();
        let name = relative(&top, path)?;
        let index = indexes.entry(top.clone()).or_insert_with(|| {
            patiently(
                Limits::default().git_patience,
                move || Ok(open_isolated(&top)?.open_index()?),
            )
            .ok()
        });
        index.as_ref()?.entry_by_path(name.as_slice().into()).map(drop)
    };
    paths.into_iter().filter(|path| is_tracked(path).is_none()).collect()
}

fn configured_path(config: &gix::config::File, key: &str, top: &Path) -> Option<PathBuf> {
    let value = config.string(key).filter(|value| !value.is_empty())?;
    match value.strip_prefix(b"~/") {
        Some(rest) => Some(gix::path::env::home_dir()?.join(os_path(rest))),
        None => Some(top.join(os_path(&value))),
    }
}

pub fn open(top: &Path, folder: &[u8], patience: Duration) -> anyhow::Result<Opened> {
    let (top, folder) = (top.to_owned(), folder.to_owned());
    patiently(patience, move || {
        let git = open_isolated(&top)?;
        let repository = Repository::of(&git, &top, folder);
        // The checksum would cost as much as the rest, and no id is used unchecked.
        let (kind, skip_checksum) = (git.object_hash(), true);
        let index = gix::index::File::at_or_default(
            git.index_path(),
            kind,
            skip_checksum,
            Default::default(),
        )?;
        let objects = Objects::open(os_path(&repository.objects).into(), repository.hash)?;

        let local = git.config_snapshot();
        let user = gix::config(None, &Default::default()).ok();
        let rules = |key: &str, name: &str| {
            let usual = || gix::path::env::xdg_config(name, &mut gix::path::env::var);
            // The user's own file is often a link into their dotfiles.
            let users = || {
                let path = user.as_ref().and_then(|user| configured_path(user, key, &top));
                dunce::canonicalize(path.or_else(usual)?).ok()
            };
            let path = configured_path(local.plumbing(), key, &top).or_else(users);
            path.map(|path| read_git_file(&path)).unwrap_or_default()
        };
        let info = |name: &str| read_git_file(&git.common_dir().join("info").join(name));
        Ok(Opened {
            repository,
            references: References::of(&git),
            index,
            objects,
            ignore_case: local.boolean("core.ignoreCase").unwrap_or(false),
            excludes: [rules("core.excludesFile", "ignore"), info("exclude")],
            attributes: [rules("core.attributesFile", "attributes"), info("attributes")],
        })
    })
}

impl Repository {
    fn of(git: &gix::Repository, top: &Path, folder: Vec<u8>) -> Self {
        let common = git.common_dir();
        // What `info` holds is settings too: a rule added there would blind the next run.
        let configs = ["config", "info/exclude", "info/attributes"].map(|name| common.join(name));
        let configs = configs.into_iter().chain([git.git_dir().join("config.worktree")]);
        let elsewhere = configured_path(git.config_snapshot().plumbing(), "core.hooksPath", top);
        let hooks = elsewhere.into_iter().chain([common.join("hooks")]).flat_map(hooks_in);
        Self {
            folder,
            top: path_bytes(top),
            objects: path_bytes(common.join("objects")),
            hash: Hash::of_git(git.object_hash()),
            head: describe_head(git),
            unused: Digests::new(),
            config: configs.filter_map(digest).collect(),
            hooks: hooks.filter_map(digest).collect(),
        }
    }

    pub fn hash(&self) -> Hash {
        self.hash
    }

    fn open_objects(&self) -> anyhow::Result<gix::odb::Handle> {
        Ok(gix::odb::at(os_path(&self.objects), self.hash.to_git())?)
    }

    /// What is no longer as it was about the repository itself, which had these references.
    pub fn changes(&self, references: References, patience: Duration) -> GitChanges {
        let (then, top) = (self.clone(), os_path(&self.top).into_owned());
        let changes = patiently(patience, move || {
            let git = open_isolated(&top)?;
            let warnings = then.differences(&Self::of(&git, &top, vec![]));
            Ok(GitChanges { warnings, lost_references: references.lost_in(&git, &then.at()) })
        });
        changes.unwrap_or_else(|_| {
            let warning = format!(
                "the git repository{} was removed or can no longer be read, so its references, \
                 hooks and config are unknown; undo does not restore it",
                self.at()
            );
            GitChanges { warnings: vec![warning], lost_references: Vec::new() }
        })
    }

    fn at(&self) -> String {
        if self.folder.is_empty() { String::new() } else { format!(" in {}", shown(&self.folder)) }
    }

    fn differences(&self, now: &Self) -> Vec<String> {
        let at = self.at();
        let head = (self.head != now.head).then(|| {
            let (from, to) = (&self.head, &now.head);
            format!("git HEAD{at} moved from {from} to {to}; undo restores files, not commits")
        });
        let differing = |what: &str, before: &Digests, after: &Digests| {
            let paths = before.keys().chain(after.keys());
            let paths = paths.filter(|path| before.get(*path) != after.get(*path));
            let names: BTreeSet<_> =
                paths.filter_map(|path| os_path(path).file_name().map(path_bytes)).collect();
            naming(&format!("git {what}{at} changed, which undo does not take back"), names)
        };
        let hooks = differing("hooks", &self.hooks, &now.hooks);
        let config = differing("config", &self.config, &now.config);
        [hooks, config, head].into_iter().flatten().collect()
    }
}

fn describe_head(git: &gix::Repository) -> String {
    let Some((branch, commit)) = references::head(git) else { return "an unreadable state".into() };
    let commit = commit.map_or("no commit".into(), |id| id.to_hex_with_len(12).to_string());
    let branch = branch.map_or("detached".into(), |name| shown(&name));
    format!("{} ({commit})", branch.trim_start_matches("refs/heads/"))
}

/// A linked folder stands for itself.
fn hooks_in(folder: PathBuf) -> Vec<PathBuf> {
    if folder.is_symlink() {
        return vec![folder];
    }
    let paths = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|hook| hook.path());
    let active = paths.filter(|path| path.extension().is_none_or(|end| end != "sample"));
    active.take(MOST_HOOKS).collect()
}

fn digest(path: PathBuf) -> Option<(Vec<u8>, [u8; 32])> {
    let metadata = path.symlink_metadata().ok()?;
    let content = path.read_link().map_or_else(|_| read_git_file(&path), path_bytes);
    let mut hasher = blake3::Hasher::new();
    hasher.update(format!("{:?} {}", metadata.permissions(), metadata.len()).as_bytes());
    Some((path_bytes(path), hasher.update(&content).finalize().into()))
}

fn has_blob_of_size(objects: &gix::odb::Handle, id: Id, size: u64) -> bool {
    matches!(objects.try_header(&id.to_git()), Ok(Some(header)) if header.size() == size)
}

/// A repository's objects, opened when the first is wanted.
pub struct Blobs {
    repository: Repository,
    objects: Option<gix::odb::Handle>,
    stuck: bool,
}

impl Blobs {
    pub fn new(repository: Repository) -> Self {
        Self { repository, objects: None, stuck: false }
    }

    pub fn read(&mut self, id: Id, size: u64, patience: Duration) -> anyhow::Result<Vec<u8>> {
        ensure!(!self.stuck, "the repository cannot be read");
        self.stuck = true;
        let objects = self.objects.take().ok_or_else(|| self.repository.clone());
        let (objects, blob) = patiently(patience, move || {
            let objects = objects.or_else(|repository| repository.open_objects())?;
            let mut buffer = Vec::new();
            let blob = has_blob_of_size(&objects, id, size)
                .then(|| Some(objects.try_find(&id.to_git(), &mut buffer).ok()??.data.to_vec()));
            Ok((objects, blob.flatten()))
        })?;
        (self.objects, self.stuck) = (Some(objects), false);
        blob.ok_or_else(|| anyhow!("git no longer has it"))
    }
}
