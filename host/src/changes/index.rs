//! What git's index says about the files of a first snapshot.

use std::ops::Range;
use std::sync::Arc;

use gix::index::entry::{Flags, stat::Time};
use gix::index::{Entry, File};

use super::files::{SECOND, Stamp};
use super::sizes::{Objects, Sizes};

/// The entries below one folder. Paths start where those of `rules` do.
#[derive(Clone)]
pub struct Index {
    shared: Arc<Shared>,
    range: Range<usize>,
}

struct Shared {
    file: File,
    objects: Arc<Objects>,
    /// The length of the path to the repository's top.
    base: usize,
    repository: usize,
}

impl Index {
    pub fn new(file: File, objects: Objects, base: usize, repository: usize) -> Self {
        let range = 0..file.entries().len();
        Self { shared: Arc::new(Shared { file, objects: objects.into(), base, repository }), range }
    }

    /// Its number among the workspace's repositories.
    pub fn repository(&self) -> usize {
        self.shared.repository
    }

    pub fn sizes(&self) -> Sizes {
        Sizes::new(self.shared.objects.clone())
    }

    fn entries(&self) -> &[Entry] {
        &self.shared.file.entries()[self.range.clone()]
    }

    fn path_of(&self, entry: &Entry) -> &[u8] {
        entry.path(&self.shared.file)
    }

    /// `folder` ends with `/`.
    pub fn below(&self, folder: &[u8]) -> Self {
        let folder = &folder[self.shared.base..];
        let entries = self.entries();
        let skipped = entries.partition_point(|entry| self.path_of(entry) < folder);
        let count = entries[skipped..].partition_point(|e| self.path_of(e).starts_with(folder));
        let start = self.range.start + skipped;
        Self { shared: self.shared.clone(), range: start..start + count }
    }

    pub fn is_empty(&self) -> bool {
        self.range.is_empty()
    }

    pub fn entry(&self, path: &[u8]) -> Option<&Entry> {
        let path = &path[self.shared.base..];
        let found = self.entries().binary_search_by(|entry| self.path_of(entry).cmp(path));
        found.ok().map(|at| &self.entries()[at])
    }

    /// Whether the file is untouched since git read or wrote it. This is stricter than git, which
    /// compares whole seconds and can be told not to look.
    pub fn vouches(&self, entry: &Entry, stamp: &Stamp) -> bool {
        let nanos = |time: Time| i64::from(time.secs) * SECOND + i64::from(time.nsecs);
        let written = self.shared.file.timestamp();
        let written =
            written.unix_seconds().saturating_mul(SECOND) + i64::from(written.nanoseconds());
        let unchecked =
            Flags::ASSUME_VALID | Flags::SKIP_WORKTREE | Flags::INTENT_TO_ADD | Flags::STAGE_MASK;
        let stat = entry.stat;
        let same_inode = nanos(stat.ctime) == stamp.changed && stat.ino == stamp.inode as u32;
        !entry.flags.intersects(unchecked)
            && u64::from(stat.size) == stamp.size
            && nanos(stat.mtime) == stamp.modified
            && (same_inode || cfg!(not(unix)))
            && stamp.changed < written
    }
}
