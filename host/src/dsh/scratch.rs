//! A worker's folder for the long outputs that DSH spills, which DSH itself never removes.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::config::{Config, create_private_dir, random_id};

/// Every call blocks.
pub struct Scratch {
    path: PathBuf,
    /// The system releases it however this process dies.
    lock: File,
}

impl Scratch {
    /// Also removes those that dead servers left.
    pub fn create(config: &Config) -> io::Result<Self> {
        let parent = config.dirs.cache.join("scratch");
        for other in fs::read_dir(&parent).into_iter().flatten().flatten() {
            // Its owner locks it before it writes in it.
            let lock = File::open(other.path().join("lock"));
            if lock.is_ok_and(|lock| {
                lock.metadata().is_ok_and(|it| it.len() > 0) && lock.try_lock().is_ok()
            }) {
                let _ = fs::remove_dir_all(other.path());
            }
        }
        let path = parent.join(random_id("w"));
        create_private_dir(&path)?;
        let lock = File::create(path.join("lock"))?;
        lock.lock().and_then(|()| lock.set_len(1))?;
        Ok(Self { path, lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn remove(self) {
        drop(self.lock);
        let _ = fs::remove_dir_all(self.path);
    }
}
