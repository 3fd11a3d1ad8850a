//! The bytes of files: appended to a pack, or left in git. Whatever is read back is checked against
//! its id, which is why nothing here needs to wait for the disk.

use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, bail, ensure};

use super::git::{Blobs, Repository};
use super::snapshot::{Id, Place, Version};
use super::storage::{Storage, Stored};

/// A file that only grows, and that several processes may append to. It stays open, so that a
/// running task keeps its content even if the file is evicted.
pub struct Pack {
    path: PathBuf,
    file: Option<File>,
    added: HashMap<Id, Place>,
    room: u64,
    pub written: u64,
    /// Why the last append failed.
    pub failure: Option<io::Error>,
}

impl Pack {
    /// The file is created by the first append. At most `room` bytes are added.
    pub fn at(path: PathBuf, room: u64) -> Self {
        let file = OpenOptions::new().read(true).append(true).open(&path).ok();
        Self { path, file, added: HashMap::new(), room, written: 0, failure: None }
    }

    /// One that goes when it is dropped.
    pub fn temporary(storage: &Storage) -> io::Result<Self> {
        let file = Some(tempfile::tempfile_in(&storage.dir)?);
        Ok(Self { file, ..Self::at(PathBuf::new(), storage.limits.run()) })
    }

    pub fn length(&self) -> u64 {
        self.file.as_ref().and_then(|file| file.metadata().ok()).map_or(0, |found| found.len())
    }

    /// Puts it last in line for eviction, if that is possible.
    pub fn touch(&self) {
        let _ = self.file.as_ref().map(|file| file.set_modified(SystemTime::now()));
    }

    pub fn find(&self, id: Id) -> Option<Place> {
        self.added.get(&id).copied()
    }

    pub fn add(&mut self, id: Id, content: &[u8]) -> Place {
        let length = content.len() as u64;
        if let Some(place) = self.find(id) {
            return place;
        }
        if self.written + length > self.room {
            return Place::Nowhere;
        }
        match self.append(content) {
            Ok(offset) => {
                self.written += length;
                *self.added.entry(id).or_insert(Place::Pack { offset, length })
            }
            Err(error) => {
                self.failure = Some(error);
                Place::Nowhere
            }
        }
    }

    fn append(&mut self, content: &[u8]) -> io::Result<u64> {
        if content.is_empty() {
            return Ok(0);
        }
        let create = || OpenOptions::new().read(true).append(true).create(true).open(&self.path);
        let file = self.file.take().map_or_else(create, Ok)?;
        let file = self.file.insert(file);
        file.seek(SeekFrom::End(0))?;
        // One write, or another process could append in the middle.
        if file.write(content)? < content.len() {
            return Err(io::ErrorKind::StorageFull.into());
        }
        Ok(file.stream_position()?.saturating_sub(content.len() as u64))
    }

    fn read(&mut self, offset: u64, length: u64) -> anyhow::Result<Vec<u8>> {
        let mut content = vec![0; length as usize];
        if length > 0 {
            let file = self.file.as_mut().context("its copy was removed to make room")?;
            file.seek(SeekFrom::Start(offset))?;
            file.read_exact(&mut content).context("its copy is incomplete")?;
        }
        Ok(content)
    }
}

/// Everything that a `Place` can point to.
pub struct Contents {
    pub pack: Pack,
    repositories: Vec<Blobs>,
    patience: Duration,
}

impl Contents {
    pub fn new(pack: Pack, repositories: &[Repository], patience: Duration) -> Self {
        Self {
            pack,
            repositories: repositories.iter().cloned().map(Blobs::new).collect(),
            patience,
        }
    }

    /// Both versions of what that run changed.
    pub fn of_run(storage: &Storage, run_id: &str, repositories: &[Repository]) -> Self {
        let pack = Pack::at(storage.path(run_id, Stored::Content), storage.limits.run());
        Self::new(pack, repositories, storage.limits.git_patience)
    }

    pub fn read(&mut self, version: &Version) -> anyhow::Result<Vec<u8>> {
        let (id, content) = match (version.id, version.place) {
            (Some(id), Place::Pack { offset, length }) => (id, self.pack.read(offset, length)?),
            (Some(id), Place::Git { repository }) => {
                let blobs = self.repositories.get_mut(repository).context("no such repository")?;
                (id, blobs.read(id, version.stamp.size, self.patience)?)
            }
            _ => bail!("it was not kept"),
        };
        ensure!(id.hash().id(&content) == Some(id), "its copy is damaged");
        Ok(content)
    }

    /// Copies a version from `source`, so that it outlives git's pruning and the source's pack.
    /// Without room for a copy it stays in git, if it was there.
    pub fn adopt(&mut self, version: &mut Version, source: &mut Self) -> anyhow::Result<()> {
        let Some(id) = version.id else { return Ok(()) };
        if let Some(place) = self.pack.find(id) {
            version.place = place;
        } else if version.place != Place::Nowhere {
            let content = source.read(version).inspect_err(|_| version.place = Place::Nowhere)?;
            let place = self.pack.add(id, &content);
            if place != Place::Nowhere || !matches!(version.place, Place::Git { .. }) {
                version.place = place;
            }
        }
        Ok(())
    }
}
