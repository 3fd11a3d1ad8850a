//! The files under the data directory, which many processes share. `docs/changes.md` lists them.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

use super::limits::{Limits, MIB};
use super::listing::escaped;
use crate::config::create_private_dir;

/// The encoding has no field names, so a stored type can only gain `appended` fields.
const FORMAT: &str = "v1";
const CHECKSUM: usize = blake3::OUT_LEN;
/// Small writes are checked against the cap this often, large ones at once.
const TRIM_EVERY: Duration = Duration::from_secs(60);
/// A process that was stopped while it held a lock must not hold up the others.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stored {
    /// A run's first snapshot, until the run finishes.
    Start,
    /// A run's change set.
    End,
    /// Its change set so far.
    Draft,
    /// Any of those while it is being written.
    Part,
    /// Both versions of the files that a run changed.
    Content,
    /// The first snapshot of a workspace's last run, which spares the next run most reading.
    Last,
    /// The content of first snapshots.
    Pack,
}

const OF_A_RUN: [Stored; 5] =
    [Stored::End, Stored::Start, Stored::Draft, Stored::Part, Stored::Content];

impl Stored {
    fn extension(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::End => "end",
            Self::Draft => "draft",
            Self::Part => "part",
            Self::Content => "content",
            Self::Last => "last",
            Self::Pack => "pack",
        }
    }

    fn is_of(self, path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension == self.extension())
    }
}

/// The first field of a stored snapshot, which can be read without the rest.
#[derive(Debug, Serialize, Deserialize)]
pub struct Owner {
    pub run_id: String,
    pub pack: String,
}

#[derive(Debug, Clone)]
pub struct Storage {
    pub dir: PathBuf,
    pub limits: Limits,
}

/// Reads a field at the end of a record, which older records end before.
pub fn appended<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    rest: D,
) -> Result<T, D::Error> {
    Ok(T::deserialize(rest).unwrap_or_default())
}

pub fn check_run_id(run_id: &str) -> anyhow::Result<()> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    let valid = (1..=64).contains(&run_id.len()) && run_id.bytes().all(allowed);
    ensure!(valid, "{run_id:?} is not a run id");
    Ok(())
}

impl Storage {
    pub fn new(data_dir: &Path) -> Self {
        Self { dir: data_dir.join("changes").join(FORMAT), limits: Limits::default() }
    }

    pub fn path(&self, name: &str, kind: Stored) -> PathBuf {
        self.dir.join(format!("{name}.{}", kind.extension()))
    }

    pub fn journals(&self) -> PathBuf {
        self.dir.with_file_name("journals")
    }

    /// Held while a snapshot is being taken, since its pack has no owner yet. Creates the directory.
    pub fn keep_packs(&self) -> io::Result<File> {
        self.lock_packs(File::try_lock_shared)
    }

    fn lock_packs(&self, lock: fn(&File) -> Result<(), TryLockError>) -> io::Result<File> {
        let (file, began) = (self.packs_file()?, Instant::now());
        while let Err(error) = lock(&file) {
            if began.elapsed() > LOCK_PATIENCE {
                return Err(error.into());
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(file)
    }

    fn packs_file(&self) -> io::Result<File> {
        create_private_dir(&self.dir)?;
        File::options().write(true).create(true).truncate(false).open(self.dir.join("packs"))
    }

    /// While the result is open, the run's files are not taken for leftovers.
    pub fn hold(&self, run_id: &str) -> Option<File> {
        let start = File::open(self.path(run_id, Stored::Start)).ok()?;
        start.try_lock_shared().ok().map(|()| start)
    }

    /// The runs that have files here, are not being tracked, and wrote none after `time`.
    pub fn idle_runs(&self, time: SystemTime) -> Vec<String> {
        let mut runs = HashMap::new();
        for path in self.list().unwrap_or_default() {
            let run_id = match () {
                () if Stored::Last.is_of(&path) => owner_of(&path).map(|owner| owner.run_id),
                () if OF_A_RUN.iter().any(|kind| kind.is_of(&path)) => {
                    path.file_stem().map(|stem| stem.to_string_lossy().into())
                }
                () => None,
            };
            let is_old =
                path.metadata().and_then(|file| file.modified()).is_ok_and(|at| at <= time);
            let is_held = Stored::Start.is_of(&path)
                && File::open(&path).is_ok_and(|start| start.try_lock().is_err());
            if let Some(run_id) = run_id {
                *runs.entry(run_id).or_insert(true) &= is_old && !is_held;
            }
        }
        runs.retain(|run_id, is_idle| {
            *is_idle && check_run_id(run_id).is_ok() && !self.journals().join(run_id).exists()
        });
        runs.into_keys().collect()
    }

    pub fn warning(&self, what: &str, error: &dyn std::fmt::Display) -> String {
        escaped(&format!("{what} could not be stored in {}: {error}", self.dir.display()))
    }

    /// Does not wait for the disk: after a power cut, the checksum tells what was lost.
    pub fn write(&self, name: &str, kind: Stored, record: &impl Serialize) -> anyhow::Result<u64> {
        let bytes = postcard::to_vec(record)?;
        let part = self.path(name, Stored::Part);
        let write = || {
            let mut file = File::create(&part)?;
            file.write_all(blake3::hash(&bytes).as_bytes())?;
            file.write_all(&bytes)?;
            fs::rename(&part, self.path(name, kind))
        };
        write().inspect_err(|_| drop(fs::remove_file(&part)))?;
        Ok(bytes.len() as u64)
    }

    pub fn read<T: DeserializeOwned>(&self, name: &str, kind: Stored) -> anyhow::Result<Option<T>> {
        let path = self.path(name, kind);
        let bytes = match fs::read(&path) {
            Err(error) if super::files::is_gone(&error) => return Ok(None),
            bytes => bytes.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let parts = bytes.split_at_checked(CHECKSUM);
        let intact = parts.filter(|(checksum, record)| blake3::hash(record) == **checksum);
        let record = intact.and_then(|(_, record)| postcard::from_bytes(record).ok());
        record.map(Some).with_context(|| format!("{} is damaged", path.display()))
    }

    pub fn remove(&self, name: &str, kind: Stored) -> io::Result<()> {
        remove(&self.path(name, kind))
    }

    pub fn forget(&self, run_ids: &[String]) -> io::Result<()> {
        for kind in OF_A_RUN {
            run_ids.iter().try_for_each(|run_id| self.remove(run_id, kind))?;
        }
        let run_ids: HashSet<_> = run_ids.iter().collect();
        for path in self.list()?.iter().filter(|path| Stored::Last.is_of(path)) {
            if owner_of(path).is_some_and(|owner| run_ids.contains(&owner.run_id)) {
                remove(path)?;
            }
        }
        // Without the lock, a later `trim` removes the packs.
        self.lock_packs(File::try_lock).map_or(Ok(()), |_lock| self.remove_unowned_packs())
    }

    fn list(&self) -> io::Result<Vec<PathBuf>> {
        fs::read_dir(&self.dir)?.map(|entry| Ok(entry?.path())).collect()
    }

    fn remove_unowned_packs(&self) -> io::Result<()> {
        let mut owned = HashSet::new();
        // In this order, a snapshot that a finishing run renames meanwhile is still seen.
        for kind in [Stored::Start, Stored::Last] {
            let snapshots = self.list()?.into_iter().filter(|path| kind.is_of(path));
            let owners = snapshots.filter_map(|path| owner_of(&path));
            owned.extend(owners.map(|owner| self.path(&owner.pack, Stored::Pack)));
        }
        let packs = self.list()?.into_iter().filter(|path| Stored::Pack.is_of(path));
        packs.filter(|pack| !owned.contains(pack)).try_for_each(|pack| remove(&pack))
    }

    /// Evicts the content that was used longest ago until all fits. A failure to make room must not
    /// fail the run, and the next run tries again.
    pub fn trim(&self, just_written: u64) {
        if let Err(error) = self.evict(just_written) {
            tracing::warn!("cannot trim {}: {error}", self.dir.display());
        }
    }

    fn evict(&self, just_written: u64) -> io::Result<()> {
        let lock = self.packs_file()?;
        let recently = lock.metadata()?.modified()?.elapsed().is_ok_and(|age| age < TRIM_EVERY);
        if recently && just_written < MIB {
            return Ok(());
        }
        lock.set_modified(SystemTime::now())?;
        if lock.try_lock().is_ok() {
            self.remove_unowned_packs()?;
            lock.unlock()?;
        }
        let files = self.list()?.into_iter().filter_map(|path| {
            let found = path.metadata().ok()?;
            Some((found.modified().ok()?, found.len(), path))
        });
        let mut files: Vec<_> = files.collect();
        files.sort();
        let mut total: u64 = files.iter().map(|(_, size, _)| size).sum();
        for (_, size, path) in files {
            let evictable =
                [Stored::Content, Stored::Pack, Stored::Last].iter().any(|k| k.is_of(&path));
            if total > self.limits.total && evictable {
                remove(&path)?;
                total -= size;
            }
        }
        Ok(())
    }
}

fn owner_of(snapshot: &Path) -> Option<Owner> {
    let mut start = Vec::new();
    File::open(snapshot).ok()?.take(512).read_to_end(&mut start).ok()?;
    postcard::from_bytes(start.get(CHECKSUM..)?).ok()
}

fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|e| if super::files::is_gone(&e) { Ok(()) } else { Err(e) })
}
