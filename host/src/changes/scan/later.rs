//! A later snapshot asks only the first one: the run may have rewritten ignore rules and indexes.

use super::rule_path;
use crate::changes::files::{ancestors, base_name, join};
use crate::changes::rules::Matcher;
use crate::changes::snapshot::{File, Folder, Snapshot};
use crate::changes::walk::{Listing, Tree};

/// What a folder inherits.
#[derive(Clone, Default)]
struct Scope {
    ignores: Matcher,
    /// The folder is ignored, and entered only for the files that the first snapshot has in it.
    excluded: bool,
}

impl Scope {
    fn enter(&mut self, earlier: Option<&Folder>) {
        if let Some(earlier) = earlier {
            self.ignores.add_ignores(&earlier.rules);
            self.excluded &= !earlier.rules.fresh;
        }
    }

    fn is_ignored(&self, here: &[u8], name: &[u8], is_folder: bool) -> bool {
        self.excluded || self.ignores.matches(&[here, name].concat(), is_folder)
    }

    /// None for one that is not entered.
    fn of_folder(&self, here: &[u8], path: &[u8], first: &Snapshot) -> Option<Self> {
        let excluded = self.is_ignored(here, base_name(path), true);
        (!excluded || first.folders.contains_key(path))
            .then(|| Self { ignores: self.ignores.clone(), excluded })
    }

    /// Whether a file is ignored; None if a snapshot leaves it out.
    fn of_file(&self, here: &[u8], name: &[u8], earlier: Option<&File>) -> Option<bool> {
        let by_rule = || (!self.excluded).then(|| self.is_ignored(here, name, false));
        earlier.map(|earlier| earlier.version.ignored).or_else(by_rule)
    }
}

pub fn later(tree: &Tree, prefix: &[u8], first: &Snapshot) -> anyhow::Result<Snapshot> {
    tree.walk(Scope::default(), |path, Listing { files, folders, mut folder }, mut scope| {
        let (earlier, here) = (first.folders.get(path), rule_path(prefix, path));
        scope.enter(earlier);
        folder.special.retain(|name| !scope.is_ignored(&here, name, false));
        folder.files.reserve_exact(files.len());
        for (name, stamp) in files {
            let earlier = earlier.and_then(|earlier| earlier.file(&name));
            let Some(ignored) = scope.of_file(&here, &name, earlier) else { continue };
            let mut file = File::unread(name, stamp, ignored);
            earlier.into_iter().for_each(|earlier| file.recall(earlier));
            folder.files.push(file);
        }
        let children = folders.into_iter().filter_map(|name| {
            scope.of_folder(&here, &join(path, &name), first).map(|scope| (name, scope))
        });
        (folder, children.collect())
    })
}

/// Whether a later snapshot would take this file for ignored; None if it would leave it out.
pub fn is_ignored(prefix: &[u8], first: &Snapshot, path: &[u8]) -> Option<bool> {
    let (mut scope, mut here) = (Scope::default(), Vec::new());
    for folder in ancestors(path) {
        if base_name(folder) == b".git" {
            return None;
        } else if !folder.is_empty() {
            scope = scope.of_folder(&here, folder, first)?;
        }
        scope.enter(first.folders.get(folder));
        here = rule_path(prefix, folder);
    }
    scope.of_file(&here, base_name(path), first.file(path))
}
