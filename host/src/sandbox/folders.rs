//! The folders that runs get besides their workspace. Every call blocks.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::config::{Config, create_private_dir, real_path};

const KINDS: [&str; 2] = ["tmp", "packages"];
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
    config.dirs.cache.join(KINDS[0]).join(conversation)
}

/// A folder that outlasts the run, and that one run uses at a time.
pub struct Slot {
    pub path: PathBuf,
    _lock: File,
}

impl Slot {
    pub fn for_packages(config: &Config, project: &Path) -> io::Result<Self> {
        // DSH's own sandbox lets a command write nowhere else.
        let parent = match cfg!(target_os = "linux") {
            true => config.dirs.cache.join(KINDS[1]),
            false => std::env::temp_dir().join("dsh-mcp-packages"),
        };
        Self::first_free(&parent, project)
    }

    pub fn first_free(parent: &Path, owner: &Path) -> io::Result<Self> {
        let name = &blake3::hash(owner.as_os_str().as_encoded_bytes()).to_hex()[..12];
        let mut number = 0;
        loop {
            let path = parent.join(format!("{name}-{number}"));
            create_private_dir(&path)?;
            let lock = File::create(path.join(LOCK))?;
            match lock.try_lock() {
                Ok(()) => return Ok(Self { path: real_path(&path), _lock: lock }),
                Err(fs::TryLockError::WouldBlock) => number += 1,
                Err(error) => return Err(error.into()),
            }
        }
    }
}

/// Removes those that are not in use, and were last used before `time`.
pub fn sweep(config: &Config, time: SystemTime) {
    let folders = KINDS.iter().flat_map(|kind| config.dirs.cache.join(kind).read_dir());
    for folder in folders.flatten().flatten().map(|entry| entry.path()) {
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

/// Go and overlay mounts leave folders that not even their owner may change.
pub fn remove_tree(path: &Path) {
    if fs::remove_dir_all(path).is_ok() || !path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
        return;
    }
    #[cfg(unix)]
    let _ = fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o700));
    path.read_dir().into_iter().flatten().flatten().for_each(|entry| remove_tree(&entry.path()));
    let _ = fs::remove_dir_all(path);
}
