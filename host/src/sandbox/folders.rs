//! The folders that runs get besides their workspace. Every call blocks.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::config::{Config, create_private_dir, real_path, remove_tree};

const SCRATCH: &str = "tmp";
const COPIES: &str = "copies";
const LAYERS: &str = "layers";
/// A copy only spares the next one some time.
const COPIES_KEPT_FOR: Duration = Duration::from_secs(24 * 3600);
const LOCK: &str = "lock";

/// The system's, and the one that `TMPDIR` names.
pub fn temporary(config: &Config) -> Vec<PathBuf> {
    let system = if cfg!(unix) { "/tmp".into() } else { std::env::temp_dir() };
    let all = [system].into_iter().chain(config.env.path("TMPDIR"));
    all.filter(|path| path.is_absolute() && path.is_dir())
        .map(|path| real_path(&path))
        .filter(|path| path.parent().is_some())
        .collect()
}

/// A conversation's own.
pub fn scratch(config: &Config, conversation: &str) -> PathBuf {
    config.dirs.cache.join(SCRATCH).join(conversation)
}

fn packages(config: &Config) -> PathBuf {
    match cfg!(target_os = "linux") {
        true => config.dirs.cache.join("packages"),
        // DSH's own sandbox lets a command write nowhere else.
        false => std::env::temp_dir().join("dsh-mcp-packages"),
    }
}

/// A folder that outlasts the run, and that one run uses at a time.
pub struct Slot {
    pub path: PathBuf,
    /// What it holds goes with its user.
    is_emptied: bool,
    _lock: File,
}

impl Slot {
    pub(super) fn for_packages(config: &Config, project: &Path) -> io::Result<Self> {
        Self::first_free(&packages(config), project)
    }

    pub fn for_copy(config: &Config, workspace: &Path) -> io::Result<Self> {
        Self::first_free(&config.dirs.cache.join(COPIES), workspace)
    }

    /// Its `content` is empty, whatever a killed run left.
    pub(super) fn for_layers(config: &Config) -> io::Result<Self> {
        let mut slot = Self::first_free(&config.dirs.cache.join(LAYERS), Path::new(""))?;
        slot.is_emptied = true;
        remove_tree(&slot.content());
        Ok(slot)
    }

    pub(super) fn content(&self) -> PathBuf {
        self.path.join("content")
    }

    fn first_free(parent: &Path, owner: &Path) -> io::Result<Self> {
        let name = &blake3::hash(owner.as_os_str().as_encoded_bytes()).to_hex()[..12];
        let mut number = 0;
        loop {
            let path = parent.join(format!("{name}-{number}"));
            create_private_dir(&path)?;
            let lock = File::create(path.join(LOCK))?;
            match lock.try_lock() {
                // A sweep has taken it meanwhile.
                Ok(()) if !path.join(LOCK).exists() => {}
                Ok(()) => {
                    return Ok(Self { path: real_path(&path), is_emptied: false, _lock: lock });
                }
                Err(fs::TryLockError::WouldBlock) => number += 1,
                Err(error) => return Err(error.into()),
            }
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if self.is_emptied {
            remove_tree(&self.content());
        }
    }
}

/// Removes those that are not in use, and were last used before `time`.
pub fn sweep(config: &Config, time: SystemTime) {
    let now = SystemTime::now();
    sweep_in(&packages(config), time);
    for (kind, time) in [(SCRATCH, time), (COPIES, time.max(now - COPIES_KEPT_FOR)), (LAYERS, now)]
    {
        sweep_in(&config.dirs.cache.join(kind), time);
    }
}

fn sweep_in(parent: &Path, time: SystemTime) {
    for folder in parent.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
        let lock = File::open(folder.join(LOCK)).ok();
        let used = lock
            .as_ref()
            .map_or_else(|| folder.metadata(), File::metadata)
            .and_then(|it| it.modified());
        if used.is_ok_and(|used| used <= time)
            && lock.as_ref().is_none_or(|lock| lock.try_lock().is_ok())
        {
            remove_tree(&folder);
        }
    }
}
