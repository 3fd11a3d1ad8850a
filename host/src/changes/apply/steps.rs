//! Small changes to a tree. The tree itself shows whether each was made, so a list of them can be
//! taken back from wherever it stopped, by any process, any number of times.

use std::io;

use anyhow::{Context, ensure};
use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};

use crate::changes::files::{self, Stamp, ancestors, look_directly, os_path, set_mode};
use crate::changes::listing::shown;

#[derive(Debug, thiserror::Error)]
#[error("it changed meanwhile")]
pub struct ChangedMeanwhile;

/// A move never replaces anything, and moves only the file that has its stamp.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Step {
    SetAside(Swap),
    /// Does nothing to a folder that holds something.
    RemoveFolder {
        path: Vec<u8>,
        mode: u32,
    },
    MakeFolder {
        path: Vec<u8>,
    },
    PutInPlace(Swap),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Swap {
    pub path: Vec<u8>,
    pub temporary: Vec<u8>,
    pub stamp: Stamp,
}

impl Swap {
    pub fn is_still_aside(&self, root: &Dir) -> bool {
        look_directly(root, &self.temporary)
            .is_some_and(|it| Stamp::of(&it).is_untouched(&self.stamp))
    }
}

impl Step {
    /// The path that the user knows.
    pub fn path(&self) -> &[u8] {
        match self {
            Self::SetAside(swap) | Self::PutInPlace(swap) => &swap.path,
            Self::MakeFolder { path } | Self::RemoveFolder { path, .. } => path,
        }
    }

    pub fn make(&self, root: &Dir) -> anyhow::Result<()> {
        let made = match self {
            Self::SetAside(Swap { path, temporary, stamp }) => rename(root, path, temporary, stamp),
            Self::PutInPlace(Swap { path, temporary, stamp }) => {
                rename(root, temporary, path, stamp)
            }
            Self::MakeFolder { path } => root.create_dir(os_path(path)).map_err(Into::into),
            Self::RemoveFolder { path, .. } => match root.remove_dir(os_path(path)) {
                Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(()),
                removed => removed.map_err(Into::into),
            },
        };
        made.with_context(|| format!("cannot change {}", shown(self.path())))
    }

    /// False if it was made and cannot be taken back. What someone has written since stays.
    pub fn take_back(&self, root: &Dir) -> bool {
        let look = |path: &[u8]| look_directly(root, path);
        let is_free = |path: &[u8]| {
            let folder = ancestors(path).next_back().unwrap_or_default();
            look(folder).is_some_and(|found| found.is_dir()) && look(path).is_none()
        };
        let rename = |from: &[u8], to: &[u8]| files::rename(root, from, to).is_ok();
        match self {
            Self::SetAside(Swap { path, temporary, .. }) => {
                look(temporary).is_none() || is_free(path) && rename(temporary, path)
            }
            Self::PutInPlace(Swap { path, temporary, stamp }) => {
                let is_ours = look(path).is_some_and(|found| Stamp::of(&found).is_untouched(stamp));
                !is_ours || look(temporary).is_some() || rename(path, temporary)
            }
            Self::MakeFolder { path } => {
                if look(path).is_some_and(|found| found.is_dir()) {
                    // It stays if someone has put something in it.
                    let _ = root.remove_dir(os_path(path));
                }
                true
            }
            Self::RemoveFolder { path, mode } => {
                let make =
                    || root.create_dir(os_path(path)).and_then(|()| set_mode(root, path, *mode));
                !is_free(path) || make().is_ok()
            }
        }
    }
}

fn rename(root: &Dir, from: &[u8], to: &[u8], stamp: &Stamp) -> anyhow::Result<()> {
    let found = Stamp::of(&root.symlink_metadata(os_path(from))?);
    ensure!(found.is_untouched(stamp), ChangedMeanwhile);
    ensure!(root.symlink_metadata(os_path(to)).is_err(), "something else has taken its place");
    Ok(files::rename(root, from, to)?)
}
