//! The sizes of git's objects, which a first snapshot wants for every file.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use cap_std::fs::Dir;
use flate2::{Decompress, FlushDecompress};
use gix::objs::Exists;
use gix::odb::{Handle, Header, find};

use super::files::open_regular;
use super::limits::MIB;
use super::snapshot::{Hash, Id};
use crate::config::lock;

/// Packs are mapped, and each look-up keeps more of them in our memory. Larger ones are let go of
/// after so many.
const SMALL_PACKS: u64 = 32 * MIB;
const LOOKUPS_A_MAPPING: usize = 512;
/// The tables of a compressed block, and then the header, fit in this.
const START_BYTES: usize = 512;

/// A repository's objects, shared by all threads.
pub struct Objects {
    folder: PathBuf,
    hash: Hash,
    loose: Option<Dir>,
    handle: Mutex<Handle>,
    was_loose: AtomicBool,
    /// Counted if the packs are large.
    lookups: Option<AtomicUsize>,
}

impl Objects {
    pub fn open(folder: PathBuf, hash: Hash) -> anyhow::Result<Self> {
        let packs = folder.join("pack").read_dir().into_iter().flatten().flatten();
        let bytes: u64 = packs.filter_map(|pack| Some(pack.metadata().ok()?.len())).sum();
        Ok(Self {
            handle: handle(&folder, hash)?.into(),
            loose: Dir::open_ambient_dir(&folder, cap_std::ambient_authority()).ok(),
            lookups: (bytes > SMALL_PACKS).then(AtomicUsize::default),
            was_loose: false.into(),
            folder,
            hash,
        })
    }
}

/// Opens every pack index at once, so that no later look-up can meet a pipe in place of one.
fn handle(folder: &Path, hash: Hash) -> anyhow::Result<Handle> {
    let mut handle = gix::odb::at(folder, hash.to_git())?;
    let _ = handle.exists(&hash.to_git().null());
    handle.refresh_never();
    Ok(handle)
}

/// For one thread.
pub struct Sizes {
    objects: Arc<Objects>,
    handle: Handle,
    inflater: Option<Decompress>,
}

impl Sizes {
    pub fn new(objects: Arc<Objects>) -> Self {
        let handle = lock(&objects.handle).clone();
        Self { objects, handle, inflater: None }
    }

    pub fn of(&mut self, id: Id) -> Option<u64> {
        if let Some(size) = self.of_loose(id) {
            return Some(size);
        }
        let Objects { folder, hash, lookups, handle: shared, .. } = &*self.objects;
        if lookups
            .as_ref()
            .is_some_and(|it| (it.fetch_add(1, Relaxed) + 1) % LOOKUPS_A_MAPPING == 0)
            && let Ok(fresh) = handle(folder, *hash)
        {
            (*lock(shared), self.handle) = (fresh.clone(), fresh);
        }
        let header = self.handle.try_header(&id.to_git()).ok()??;
        self.objects.was_loose.store(matches!(header, find::Header::Loose { .. }), Relaxed);
        Some(header.size())
    }

    /// gix would map the file, which takes several times as long.
    fn of_loose(&mut self, id: Id) -> Option<u64> {
        self.objects.was_loose.load(Relaxed).then_some(())?;
        let inflater = self.inflater.get_or_insert_with(|| Decompress::new(true));
        let mut name = id.to_git().to_string();
        name.insert(2, '/');
        let (mut file, _) = open_regular(self.objects.loose.as_ref()?, name.as_bytes()).ok()?;
        let (mut start, mut header) = ([0; START_BYTES], [0; 32]);
        let length = file.read(&mut start).ok()?;
        inflater.reset(true);
        inflater.decompress(&start[..length], &mut header, FlushDecompress::None).ok()?;
        let (_, size, _) =
            gix::objs::decode::loose_header(&header[..inflater.total_out() as usize]).ok()?;
        Some(size)
    }
}
