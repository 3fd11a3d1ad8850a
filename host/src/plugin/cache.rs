//! What is slow to work out: machine code, descriptions and the hashes of large files.
//! Any entry may be missing or damaged, and any write may fail; that only costs time.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::limits::MAX_CACHE_BYTES;
use crate::config::{Dirs, write_atomically};

#[derive(Clone)]
pub struct Cache(PathBuf);

/// The file that holds one result, followed by its checksum.
pub struct Entry(PathBuf);

impl Cache {
    pub fn new(dirs: &Dirs) -> Self {
        Self(dirs.cache.join("plugins"))
    }

    /// `inputs` is everything that the result depends on.
    pub fn entry(&self, kind: &str, inputs: &str) -> Entry {
        let key = format!("{} {inputs}", env!("CARGO_PKG_VERSION"));
        Entry(self.0.join(format!("{}.{kind}", blake3::hash(key.as_bytes()))))
    }

    /// Keeps the newest entries, up to the size limit.
    pub fn prune(&self) {
        let files = self.0.read_dir().into_iter().flatten().flatten().filter_map(|file| {
            let metadata = file.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), file.path()))
        });
        let mut files: Vec<_> = files.collect();
        files.sort_unstable();
        let mut total = 0;
        for (_, size, path) in files.into_iter().rev() {
            total += size;
            if total > MAX_CACHE_BYTES
                && path.extension().is_some_and(|kind| kind == "code")
                && let Err(error) = std::fs::remove_file(&path)
            {
                tracing::debug!("cannot remove {}: {error}", path.display());
            }
        }
    }
}

impl Entry {
    pub fn write(&self, bytes: &[u8]) {
        let checked = [bytes, blake3::hash(bytes).as_bytes()].concat();
        if let Err(error) = write_atomically(&self.0, &checked) {
            tracing::debug!("cannot write {}: {error}", self.0.display());
        }
    }

    pub fn intact_file(&self) -> Option<&Path> {
        self.open().map(|_| &*self.0)
    }

    /// The file, if it is as it was written. Reading it stops before the checksum.
    fn open(&self) -> Option<io::Take<File>> {
        let mut file = File::open(&self.0).ok()?;
        let length = file.metadata().ok()?.len().checked_sub(blake3::OUT_LEN as u64)?;
        let found = blake3::Hasher::new().update_reader((&mut file).take(length)).ok()?.finalize();
        let mut expected = [0; blake3::OUT_LEN];
        file.read_exact(&mut expected).and_then(|()| file.rewind()).ok()?;
        (found == expected).then(|| file.take(length))
    }

    pub fn load<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(&io::read_to_string(self.open()?).ok()?).ok()
    }

    pub fn store(&self, value: &impl Serialize) {
        if let Ok(json) = serde_json::to_vec(value) {
            self.write(&json);
        }
    }
}
