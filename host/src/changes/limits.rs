//! The limits that `docs/changes.md` states. They are a value so that tests can reach them.

use std::time::Duration;

pub const MIB: u64 = 1 << 20;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// A larger file is listed, but is no part of a diff or an undo.
    pub kept_file: u64,
    /// A larger file is compared by its size and times alone.
    pub hashed_file: u64,
    /// The same for ignored files, which are often logs and build products.
    pub hashed_ignored_file: u64,
    /// What one snapshot reads beyond what git holds, smallest files first.
    pub snapshot: u64,
    /// An isolated run's copy of the workspace.
    pub copy: u64,
    /// Everything under the data directory.
    pub total: u64,
    /// Files and folders in one workspace.
    pub entries: usize,
    /// Files and folders that are noted inside ignored folders.
    pub inventory: usize,
    /// How long a repository may take to answer: any of its files could be a pipe.
    pub git_patience: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            kept_file: 16 * MIB,
            hashed_file: 128 * MIB,
            hashed_ignored_file: MIB,
            snapshot: 512 * MIB,
            copy: 4096 * MIB,
            total: 2048 * MIB,
            entries: 1_000_000,
            inventory: 5_000,
            git_patience: Duration::from_secs(10),
        }
    }
}

impl Limits {
    /// What one run may store: an earlier and a later version of a whole snapshot.
    pub fn run(&self) -> u64 {
        2 * self.snapshot
    }
}
