//! Changes to the user's `plugins/` folder.

use std::path::PathBuf;

use anyhow::Context;

use super::content::{self, ContentHash};
use super::folders::{Folder, name_of};
use super::preview::Preview;
use super::records::{Provenance, Records, Source};
use crate::config::{Dirs, real_path, write_atomically};

/// A file in that folder, however it came there.
pub struct Installed {
    pub path: PathBuf,
    /// None if the file cannot be read.
    pub hash: Option<ContentHash>,
    pub provenance: Option<Provenance>,
}

impl Installed {
    pub fn find(dirs: &Dirs, name: &str) -> anyhow::Result<Option<Self>> {
        let provenance = Records::load(dirs)?.added.remove(name);
        let path = Folder::of_user(dirs).files().into_iter().find(|path| name_of(path) == name);
        Ok(path.map(|path| {
            let hash = content::read(&path).ok().map(|bytes| ContentHash::of(&bytes));
            Self { path, hash, provenance }
        }))
    }

    /// False if it was put there or edited by hand, so that this may be its only copy.
    pub fn is_as_added(&self) -> bool {
        self.provenance.as_ref().is_some_and(|added| Some(&added.hash) == self.hash.as_ref())
    }

    /// Copies the file in, in place of a plugin of the same name, and returns its new path.
    pub fn add(dirs: &Dirs, plugin: &Preview, source: Source) -> anyhow::Result<PathBuf> {
        let bytes = plugin.bytes()?;
        let path = dirs.plugins().join(plugin.path.file_name().unwrap_or_default());
        // It may be the only copy, which `remove` must ask about.
        if path.is_file() && !path.is_symlink() && real_path(&plugin.path) == real_path(&path) {
            return Ok(path);
        }
        // Writing to a link would change what it points at.
        let in_the_way = |old: &Self| old.path != path || path.is_symlink();
        if let Some(old) = Self::find(dirs, plugin.name())?.filter(in_the_way) {
            old.remove(dirs)?;
        }
        write_atomically(&path, &bytes)
            .with_context(|| format!("cannot write {}", path.display()))?;
        let provenance = Provenance { source, hash: plugin.hash().clone() };
        Records::change(dirs, |records| records.added.insert(plugin.name().into(), provenance))?;
        Ok(path)
    }

    pub fn remove(&self, dirs: &Dirs) -> anyhow::Result<()> {
        std::fs::remove_file(&self.path)
            .with_context(|| format!("cannot remove {}", self.path.display()))?;
        let name = name_of(&self.path);
        Records::change(dirs, |records| {
            records.added.remove(&name);
            records.locators.remove(&name);
        })
    }
}
