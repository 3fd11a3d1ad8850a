//! What isolated runs have just landed, so that a run whose command was going meanwhile does not
//! take it for its own.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::change_set::{ChangeSet, Edit};
use super::files::{join, nanos};
use super::snapshot::Id;
use super::storage::Storage;
use crate::config::{create_private_dir, random_id};

const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);

/// An absolute path, and the content that it was given.
type Landed = (Vec<u8>, Option<Id>);

#[derive(Default)]
pub struct Landings {
    read: HashSet<PathBuf>,
    landed: HashSet<Landed>,
}

fn folder(storage: &Storage) -> PathBuf {
    storage.dir.with_file_name("landings")
}

fn results(root: &[u8], edit: &Edit) -> Vec<Landed> {
    edit.by_path()
        .into_iter()
        .map(|(path, [_, to])| (join(root, path), to.and_then(|it| it.id)))
        .collect()
}

/// Before any of it is done. If that fails, a run lists a change too many.
pub fn announce(storage: &Storage, set: &ChangeSet) {
    let all: Vec<_> =
        set.edits.iter().flat_map(|edit| results(&set.workspace.root, edit)).collect();
    let folder = folder(storage);
    for old in folder.read_dir().into_iter().flatten().flatten() {
        if old
            .metadata()
            .and_then(|it| it.modified())
            .is_ok_and(|at| at + KEPT_FOR < SystemTime::now())
        {
            let _ = fs::remove_file(old.path());
        }
    }
    let write = |bytes| {
        create_private_dir(&folder).and_then(|()| fs::write(folder.join(random_id("l")), bytes))
    };
    let _ = postcard::to_vec(&all).map(write);
}

impl Landings {
    /// Takes in those since `began`, which is in nanoseconds.
    pub fn refresh(&mut self, storage: &Storage, began: i64) {
        for entry in folder(storage).read_dir().into_iter().flatten().flatten() {
            if self.read.contains(&entry.path()) {
                continue;
            }
            let is_new =
                entry.metadata().and_then(|it| it.modified()).is_ok_and(|at| nanos(at) >= began);
            let bytes = if is_new { fs::read(entry.path()).unwrap_or_default() } else { vec![0] };
            if let Ok(landed) = postcard::from_bytes::<Vec<Landed>>(&bytes) {
                self.landed.extend(landed);
                self.read.insert(entry.path());
            }
        }
    }

    /// Each is accounted for once: the run may bring about the same later.
    pub fn take(&mut self, root: &[u8], edit: &Edit) -> bool {
        !self.landed.is_empty()
            && results(root, edit).iter().all(|result| self.landed.remove(result))
    }
}
