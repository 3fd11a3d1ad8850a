//! What the workspace holds, found with a bounded amount of work.

use std::collections::{HashMap, VecDeque};

use common::types::{FileInfo, FileKind};
use common::workspace::{self, Failure};

use crate::shape;

// Each look-up is a call to the host, and all of them must fit in its time limit.
const MAX_LISTINGS: usize = 4000;
const MAX_STATS: usize = 4000;
const MAX_NAMES: usize = 200_000;
const MAX_BYTES_READ: u64 = 64 << 20;
const CHUNK: u32 = 1 << 20;
const BULKY: [&str; 7] = ["node_modules", "target", ".venv", "venv", "vendor", "dist", "build"];

/// The `workspace` import, which the tests replace.
pub trait Workspace {
    fn stat(&self, path: &str) -> Result<FileInfo, Failure>;
    fn list(&self, path: &str) -> Result<Vec<String>, Failure>;
    fn read(&self, path: &str, offset: u64) -> Result<Vec<u8>, Failure>;
}

pub struct Host;

impl Workspace for Host {
    fn stat(&self, path: &str) -> Result<FileInfo, Failure> {
        workspace::stat(path)
    }

    fn list(&self, path: &str) -> Result<Vec<String>, Failure> {
        workspace::list_dir(path)
    }

    fn read(&self, path: &str, offset: u64) -> Result<Vec<u8>, Failure> {
        workspace::read(path, offset, CHUNK)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Entry {
    Missing,
    Folder,
    File {
        lines: u64,
    },
    /// Unreadable, too large, or behind a link that leaves the workspace.
    Unknown,
}

pub struct Files<'a> {
    workspace: &'a dyn Workspace,
    entries: HashMap<String, Entry>,
    bytes_left: u64,
    /// Built only when a citation is not found where it says.
    index: Option<Index>,
}

struct Index {
    paths_by_name: HashMap<String, Vec<String>>,
    /// But for what is searched last.
    complete: bool,
}

impl<'a> Files<'a> {
    pub fn new(workspace: &'a dyn Workspace) -> Self {
        Self { workspace, entries: HashMap::new(), bytes_left: MAX_BYTES_READ, index: None }
    }

    pub fn entry(&mut self, path: &str) -> Entry {
        if let Some(&entry) = self.entries.get(path) {
            return entry;
        }
        if self.entries.len() >= MAX_STATS {
            return Entry::Unknown;
        }
        let entry = match self.workspace.stat(path) {
            Ok(FileInfo { kind: FileKind::Directory, .. }) => Entry::Folder,
            Ok(info) => self
                .count_lines(path, info.size)
                .map_or(Entry::Unknown, |lines| Entry::File { lines }),
            Err(Failure::Outside) => Entry::Unknown,
            // Prose that is tried as a name can be too long for one, or hold what none may.
            Err(Failure::NotFound | Failure::Other(_)) => Entry::Missing,
        };
        self.entries.insert(path.into(), entry);
        entry
    }

    fn count_lines(&mut self, path: &str, size: u64) -> Option<u64> {
        self.bytes_left = self.bytes_left.checked_sub(size)?;
        let (mut offset, mut breaks, mut is_open) = (0, 0, false);
        while offset < size {
            let chunk = self.workspace.read(path, offset).ok()?;
            is_open = *chunk.last()? != b'\n';
            breaks += chunk.iter().filter(|&&byte| byte == b'\n').count() as u64;
            offset += chunk.len() as u64;
        }
        Some(breaks + u64::from(is_open))
    }

    /// The paths in sub-folders that end with all of `tail`. Some dependency has a file of any
    /// name, so theirs count only if `tail` has a folder too, and the project has no such file.
    pub fn ending_in(&mut self, tail: &str) -> Vec<String> {
        let name = tail.rsplit('/').next().unwrap_or(tail);
        let paths = self.index().paths_by_name.get(name).into_iter().flatten();
        let paths =
            paths.filter(|path| path.strip_suffix(tail).is_some_and(|head| head.ends_with('/')));
        let is_own = |path: &String| !path.split('/').any(|step| BULKY.contains(&step));
        let (own, bulky): (Vec<_>, _) = paths.cloned().partition(is_own);
        if own.is_empty() && name != tail { bulky } else { own }
    }

    pub fn all_are_known(&mut self) -> bool {
        self.index().complete
    }

    fn index(&mut self) -> &Index {
        self.index.get_or_insert_with(|| Index::of(self.workspace))
    }
}

impl Index {
    /// Listing a file fails, which saves asking first what a name is. Bulky folders, and names that
    /// are almost surely files, come last and get what is left of the limits.
    fn of(workspace: &dyn Workspace) -> Self {
        let mut paths_by_name: HashMap<String, Vec<String>> = HashMap::new();
        let (mut first, mut last) = (VecDeque::from([String::from(".")]), VecDeque::new());
        for _ in 0..MAX_LISTINGS {
            let only_last = first.is_empty();
            if first.len() + last.len() > MAX_NAMES {
                break;
            }
            let Some(path) = first.pop_front().or_else(|| last.pop_front()) else { break };
            let names = workspace.list(&path).unwrap_or_default();
            for name in names.into_iter().filter(|name| name != ".git") {
                let child = if path == "." { name.clone() } else { format!("{path}/{name}") };
                let can_wait =
                    only_last || BULKY.contains(&name.as_str()) || shape::is_source(&name);
                if can_wait { &mut last } else { &mut first }.push_back(child.clone());
                paths_by_name.entry(name).or_default().push(child);
            }
        }
        Self { paths_by_name, complete: first.is_empty() }
    }
}
