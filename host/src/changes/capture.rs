//! Reading the files that nothing vouches for, within the limits of time, memory and disk.

use std::io::{self, Read};
use std::time::SystemTime;

use cap_std::fs::Dir;
use rayon::prelude::*;

use super::contents::Pack;
use super::files::{Stamp, is_gone, join, open_regular, os_path, path_bytes};
use super::limits::{Limits, MIB};
use super::snapshot::{Certainty, File, Hash, Id, Place, Snapshot};

/// What is read at once, and so held in memory.
const BATCH_BYTES: u64 = 8 * MIB;
const BATCH_FILES: usize = 4096;

pub struct Reading {
    pub stamp: Stamp,
    pub id: Option<Id>,
    /// Absent if it is larger than was asked for.
    pub content: Option<Vec<u8>>,
}

/// Reads the file or link that had `stamp` a moment ago.
pub fn read(
    root: &Dir,
    path: &[u8],
    stamp: Stamp,
    hash: Hash,
    limits: &Limits,
) -> io::Result<Reading> {
    let whole = |stamp, content: Vec<u8>| {
        Ok(Reading { stamp, id: hash.id(&content), content: Some(content) })
    };
    if stamp.link {
        return whole(stamp, path_bytes(root.read_link_contents(os_path(path))?));
    }
    let (file, stamp) = open_regular(root, path)?;
    if stamp.size > limits.kept_file {
        let wanted = stamp.size <= limits.hashed_file;
        let id = if wanted { hash.id_of_stream(file, stamp.size)? } else { None };
        return Ok(Reading { stamp, id, content: None });
    }
    let mut content = Vec::with_capacity(stamp.size as usize);
    file.take(stamp.size).read_to_end(&mut content)?;
    whole(stamp, content)
}

pub struct Capture<'a> {
    pub root: &'a Dir,
    pub hash: Hash,
    pub limits: &'a Limits,
    pub pack: &'a mut Pack,
    /// How much of the snapshot's allowance is already used.
    pub spent: u64,
}

impl Capture<'_> {
    /// Leaves no guess in the snapshot: each id is right or absent.
    pub fn run(mut self, snapshot: &mut Snapshot) {
        let mut waiting = Vec::new();
        for (path, folder) in &mut snapshot.folders {
            let files = folder.files.iter_mut();
            let unsure = files.filter(|file| file.is_unsure());
            waiting.extend(unsure.map(|file| (path.as_slice(), file)));
        }
        // Sources are small: they get the allowance before data and build products do.
        waiting.sort_by_key(|(_, file)| (file.version.ignored, file.version.stamp.size));

        let (mut batch, mut bytes) = (Vec::new(), 0);
        for (folder, file) in waiting {
            let version = &mut file.version;
            let size = version.stamp.size;
            let limits = self.limits;
            let largest =
                if version.ignored { limits.hashed_ignored_file } else { limits.hashed_file };
            let affordable = self.spent + bytes + size <= limits.snapshot;
            if size > largest || !(affordable || version.id.is_some()) {
                (version.id, version.place) = (None, Place::Nowhere);
                continue;
            }
            bytes += size;
            batch.push((folder, file));
            if bytes >= BATCH_BYTES || batch.len() >= BATCH_FILES {
                self.read_batch(std::mem::take(&mut batch));
                bytes = 0;
            }
        }
        self.read_batch(batch);
        for folder in snapshot.folders.values_mut() {
            folder.files.retain(|file| !file.name.is_empty());
        }
    }

    /// A file that has vanished loses its name.
    fn read_batch(&mut self, batch: Vec<(&[u8], &mut File)>) {
        let (root, hash, limits) = (self.root, self.hash, self.limits);
        let now = SystemTime::now();
        let readings = batch.par_iter().with_min_len(4).map(|(folder, file)| {
            read(root, &join(folder, &file.name), file.version.stamp, hash, limits)
        });
        let readings: Vec<_> = readings.collect();
        for ((_, file), reading) in batch.into_iter().zip(readings) {
            match reading {
                Ok(reading) => self.record(file, reading, now),
                Err(error) if is_gone(&error) => file.name.clear(),
                Err(_) => {
                    (file.version.id, file.version.place) = (None, Place::Nowhere);
                    file.certainty = Certainty::Unreadable;
                }
            }
        }
    }

    fn record(&mut self, file: &mut File, reading: Reading, read_at: SystemTime) {
        let Reading { stamp, id, content } = reading;
        let version = &mut file.version;
        if id != version.id || version.place == Place::Nowhere {
            self.spent += stamp.size;
            let wanted = !version.ignored && self.spent <= self.limits.snapshot;
            let kept = id.zip(content).filter(|_| wanted);
            version.place = kept.map_or(Place::Nowhere, |(id, bytes)| self.pack.add(id, &bytes));
        }
        (version.stamp, version.id) = (stamp, id);
        if stamp.is_settled(read_at) {
            file.certainty = Certainty::Settled;
        }
    }
}
