//! A repository's branches, tags and stashes. Work that only they hold shows in no file.

use std::collections::{BTreeMap, BinaryHeap, HashSet};
use std::path::Path;

use bstr::ByteSlice;
use gix::ObjectId;
use serde::{Deserialize, Serialize};

use super::files::{os_path, read_git_file};
use super::listing::{escaped, path_text};
use super::reftable::{Stack, Target};
use super::snapshot::Id;

const STASH: &str = "refs/stash";
/// For all references together. Past it, one that moved is reported as if it had been rewound.
const MOST_COMMITS_WALKED: usize = 100_000;
/// How far commits' times may be out of order.
const CLOCK_SKEW_SECONDS: i64 = 24 * 3600;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct References {
    targets: BTreeMap<Vec<u8>, Id>,
    /// Each with its message, newest first.
    stashes: Vec<(Id, Vec<u8>)>,
}

impl References {
    pub fn of(git: &gix::Repository) -> Self {
        let (targets, stashes) = match read_stack(git.common_dir(), git.object_hash()) {
            Some(stack) => {
                let stashes = stack.log(STASH).cloned().collect();
                let targets =
                    stack.references.into_iter().filter_map(|(name, target)| match target {
                        Target::Object(id) => Some((name, id)),
                        Target::Reference(_) => None,
                    });
                (targets.collect(), stashes)
            }
            None => (in_files(git).unwrap_or_default(), stashes_in_files(git).unwrap_or_default()),
        };
        let targets = targets
            .into_iter()
            .filter(|(name, _)| name.starts_with(b"refs/") && name != STASH.as_bytes());
        let stashes = stashes.into_iter().filter(|(id, _)| !id.is_null());
        Self {
            targets: targets.filter_map(|(name, id)| Some((name, Id::from_git(&id)?))).collect(),
            stashes: stashes.filter_map(|(id, text)| Some((Id::from_git(&id)?, text))).collect(),
        }
    }

    /// A line for each that is gone or no longer holds what it did. `at` names the repository.
    pub fn lost_in(&self, git: &gix::Repository, at: &str) -> Vec<String> {
        let now = Self::of(git);
        let shown = |text: &[u8]| escaped(&path_text(text.trim()));
        let kept: HashSet<_> = now.stashes.iter().map(|(id, _)| id).collect();
        let dropped = self.stashes.iter().filter(|(id, _)| !kept.contains(id)).map(|(id, text)| {
            let (id, text) = (id.to_git(), shown(text));
            format!("a git stash{at} was dropped; `git stash store {id}` brings it back ({text})")
        });
        let mut room = MOST_COMMITS_WALKED;
        let lost = self.targets.iter().filter_map(|(name, id)| {
            let what = match now.targets.get(name) {
                None => "removed",
                Some(new) if new == id || descends(git, new.to_git(), id.to_git(), &mut room) => {
                    return None;
                }
                Some(_) => "rewound",
            };
            let (name, id) = (shown(name), id.to_git());
            let word = shlex::try_quote(&name).ok()?;
            Some(format!("git {name}{at} was {what}; `git update-ref {word} {id}` brings it back"))
        });
        dropped.chain(lost).collect()
    }
}

fn in_files(git: &gix::Repository) -> Option<Vec<(Vec<u8>, ObjectId)>> {
    let platform = git.refs.iter().ok()?;
    let references = platform.all().ok()?.flatten();
    Some(
        references
            .filter_map(|it| Some((it.name.as_bstr().to_vec(), it.target.try_id()?.into())))
            .collect(),
    )
}

fn stashes_in_files(git: &gix::Repository) -> Option<Vec<(ObjectId, Vec<u8>)>> {
    let mut buffer = Vec::new();
    let entries = git.refs.reflog_iter(STASH, &mut buffer).ok()??.flatten();
    let mut stashes: Vec<_> =
        entries.map(|entry| (entry.new_oid(), entry.message.to_vec())).collect();
    stashes.reverse();
    Some(stashes)
}

/// The branch that HEAD names, and its commit.
pub fn head(git: &gix::Repository) -> Option<(Option<Vec<u8>>, Option<ObjectId>)> {
    let Some(mut own) = read_stack(git.git_dir(), git.object_hash()) else {
        let head = git.head().ok()?;
        let branch = head.referent_name().map(|name| name.as_bstr().to_vec());
        return Some((branch, head.id().map(gix::Id::detach)));
    };
    Some(match own.references.remove(&b"HEAD"[..])? {
        Target::Object(commit) => (None, Some(commit)),
        Target::Reference(branch) => {
            let commit = References::of(git).targets.get(&branch).map(|id| id.to_git());
            (Some(branch), commit)
        }
    })
}

/// Looks at the newest commits first, and at none much older than `ancestor`.
fn descends(git: &gix::Repository, tip: ObjectId, ancestor: ObjectId, room: &mut usize) -> bool {
    let read = |id: ObjectId| {
        let commit = git.find_commit(id).ok()?;
        Some((
            commit.time().ok()?.seconds,
            Vec::from_iter(commit.parent_ids().map(gix::Id::detach)),
        ))
    };
    let Some((oldest, _)) = read(ancestor) else { return false };
    let (mut waiting, mut seen) = (BinaryHeap::from_iter(read(tip)), HashSet::new());
    while let Some((time, parents)) = waiting.pop() {
        if parents.contains(&ancestor) {
            return true;
        }
        if time < oldest - CLOCK_SKEW_SECONDS || *room == 0 {
            break;
        }
        *room -= 1;
        waiting.extend(parents.into_iter().filter(|id| seen.insert(*id)).filter_map(read));
    }
    false
}

/// None if the repository keeps its references in another way, or a table is damaged.
fn read_stack(git_dir: &Path, hash: gix_hash::Kind) -> Option<Stack> {
    let folder = Some(git_dir.join("reftable")).filter(|folder| folder.is_dir())?;
    let mut stack = Stack::default();
    for name in read_git_file(&folder.join("tables.list")).lines() {
        stack.add_table(&std::fs::read(folder.join(os_path(name))).ok()?, hash)?;
    }
    Some(stack)
}
