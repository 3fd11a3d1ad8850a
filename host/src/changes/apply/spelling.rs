//! Where names ignore case, a file or folder that is leaving is found under its later name too.

use std::collections::{HashMap, HashSet};
use std::io;

use bstr::ByteSlice;
use cap_std::fs::Dir;

use crate::changes::change_set::ChangeSet;
use crate::changes::files::{base_name, os_path, parent, path_bytes};

pub struct Spellings<'a> {
    /// The paths that are replaced or taken away, by their lower case.
    leaving: HashMap<Vec<u8>, &'a [u8]>,
    listings: HashMap<Vec<u8>, HashSet<Vec<u8>>>,
}

impl<'a> Spellings<'a> {
    pub fn of(wanted: &'a ChangeSet) -> Self {
        let files = wanted.edits.iter().flat_map(|edit| &edit.before).map(|side| &side.path[..]);
        let folders = wanted.folders.iter().filter(|edit| edit.after.is_none());
        let leaving = files.chain(folders.map(|edit| &edit.path[..]));
        Self {
            leaving: leaving.map(|path| (path.to_lowercase(), path)).collect(),
            listings: HashMap::new(),
        }
    }

    /// Whether what was found at `path` is really one of those.
    pub fn is_alias(&mut self, root: &Dir, path: &[u8]) -> io::Result<bool> {
        if self.leaving.get(&path.to_lowercase()).is_none_or(|leaving| *leaving == path) {
            return Ok(false);
        }
        let folder = parent(path);
        if !self.listings.contains_key(folder) {
            let names =
                root.read_dir(os_path(folder))?.map(|entry| Ok(path_bytes(entry?.file_name())));
            self.listings.insert(folder.into(), names.collect::<io::Result<_>>()?);
        }
        Ok(!self.listings[folder].contains(base_name(path)))
    }
}
