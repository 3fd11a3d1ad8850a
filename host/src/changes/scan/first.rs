//! A first snapshot reads the ignore rules, and asks git and the last run what they already know.

use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rayon::prelude::*;

use super::rule_path;
use crate::changes::files::{join, os_path, path_bytes, read_git_file, read_rules};
use crate::changes::git::{self, Repository};
use crate::changes::index::Index;
use crate::changes::references::References;
use crate::changes::rules::{Matcher, Rules};
use crate::changes::sizes::Sizes;
use crate::changes::snapshot::{Certainty, File, Hash, Id, Place, Snapshot};
use crate::changes::walk::{FILES_PER_TASK, Listing, Tree, Visited};
use crate::config::lock;

#[derive(Default)]
pub struct Scanned {
    pub snapshot: Snapshot,
    pub hash: Hash,
    /// From the top of the repository that holds the workspace to the workspace; ends with `/`.
    pub prefix: Vec<u8>,
    pub repositories: Vec<Repository>,
    /// Folders whose `.git` could not be read.
    pub broken: Vec<Vec<u8>>,
    /// The ignored folders that were not entered, and the untracked files of those that were.
    pub skipped: Vec<Vec<u8>>,
    /// Those of each repository.
    pub references: Vec<References>,
}

/// What a folder inherits.
#[derive(Clone, Default)]
struct Scope {
    ignores: Matcher,
    filtered: Matcher,
    index: Option<Index>,
    /// The folder is ignored, and entered only for the files that git tracks in it.
    excluded: bool,
}

struct Scan<'a> {
    tree: &'a Tree<'a>,
    root: &'a Path,
    last: Option<&'a Snapshot>,
    patience: Duration,
    hash: Hash,
    prefix: Vec<u8>,
    found: Mutex<Scanned>,
}

/// `last` is the first snapshot of an earlier run in the same workspace.
pub fn first(
    tree: &Tree,
    root: &Path,
    last: Option<&Snapshot>,
    patience: Duration,
) -> anyhow::Result<Scanned> {
    let (hash, prefix, found) = Default::default();
    let mut scan = Scan { tree, root, last, patience, hash, prefix, found };
    let (scope, rules) = scan.surroundings();
    let snapshot = tree.walk((scope, rules), |path, listing, (scope, rules)| {
        scan.visit(path, listing, scope, rules)
    })?;
    let mut found = scan.found.into_inner().unwrap_or_else(PoisonError::into_inner);
    found.broken.sort();
    Ok(Scanned { snapshot, hash: scan.hash, prefix: scan.prefix, ..found })
}

impl Scan<'_> {
    /// Finds the repository that holds the workspace, and the rules that reach it from above.
    fn surroundings(&mut self) -> (Scope, Rules) {
        let mut tops = self.root.ancestors().filter(|top| top.join(".git").exists());
        let Some((top, (mut scope, mut rules, hash))) =
            tops.find_map(|top| Some((top, self.open(top, b"", 0)?)))
        else {
            return (Scope::default(), Rules::of_plain_folder(0));
        };
        self.hash = hash;
        let (mut folder, mut ignored) = (top.to_owned(), false);
        for name in self.root.components().skip(top.components().count()) {
            let base = self.prefix.len();
            rules.add(base, read_git_file(&folder.join(".gitignore")));
            scope.filtered.add_filtered(base, &read_git_file(&folder.join(".gitattributes")));
            scope.ignores.add_ignores(&rules);
            self.prefix.extend(path_bytes(name));
            ignored |= scope.ignores.matches(&self.prefix, true);
            self.prefix.push(b'/');
            folder.push(name);
        }
        // Whoever chose an ignored folder as the workspace wants its files tracked.
        (scope, if ignored { Rules::of_plain_folder(self.prefix.len()) } else { rules })
    }

    fn open(&self, top: &Path, folder: &[u8], base: usize) -> Option<(Scope, Rules, Hash)> {
        let opened = git::open(top, folder, self.patience);
        let mut found = lock(&self.found);
        let Ok(opened) = opened else {
            found.broken.push(path_bytes(top.strip_prefix(self.root).unwrap_or(top).join(".git")));
            return None;
        };
        let index = Index::new(opened.index, opened.objects, base, found.repositories.len());
        let hash = opened.repository.hash();
        found.repositories.push(opened.repository);
        found.references.push(opened.references);
        let mut rules = Rules::of_repository(opened.ignore_case);
        opened.excludes.into_iter().for_each(|text| rules.add(base, text));
        let mut filtered = Matcher::new(opened.ignore_case);
        opened.attributes.iter().for_each(|text| filtered.add_filtered(base, text));
        Some((Scope { filtered, index: Some(index), ..Scope::default() }, rules, hash))
    }

    fn visit(
        &self,
        path: &[u8],
        listing: Listing,
        mut scope: Scope,
        mut rules: Rules,
    ) -> Visited<(Scope, Rules)> {
        let Listing { files, folders, mut folder } = listing;
        let here = rule_path(&self.prefix, path);
        if folder.has_git
            && !path.is_empty()
            && let Some(nested) = self.open(&self.root.join(os_path(path)), path, here.len())
        {
            (scope, rules, _) = nested;
        }
        let read = |wanted: &[u8]| {
            let present = files.binary_search_by(|(name, _)| name.as_slice().cmp(wanted)).is_ok();
            if present { read_rules(self.tree.root, &join(path, wanted)) } else { Vec::new() }
        };
        rules.add(here.len(), read(b".gitignore"));
        scope.ignores.add_ignores(&rules);
        scope.filtered.add_filtered(here.len(), &read(b".gitattributes"));
        folder.rules = rules;
        folder.special.retain(|name| !scope.is_ignored(&[here.as_slice(), name].concat(), false));

        let earlier = self.last.and_then(|last| last.folders.get(path));
        let skip = |name: &[u8]| lock(&self.found).skipped.push(join(path, name));
        let files = files.into_par_iter().with_min_len(FILES_PER_TASK);
        let files = files.map_init(
            || None,
            |sizes, (name, stamp)| {
                let path = [here.as_slice(), &name].concat();
                let tracked =
                    scope.index.as_ref().and_then(|index| Some((index, index.entry(&path)?)));
                if tracked.is_none() && scope.excluded {
                    skip(&name);
                    return None;
                }
                let ignored = tracked.is_none() && scope.is_ignored(&path, false);
                let mut file = File::unread(name, stamp, ignored);
                if let Some(earlier) = earlier.and_then(|folder| folder.file(&file.name)) {
                    file.recall(earlier);
                }
                self.consult_git(&mut file, tracked, sizes, || {
                    scope.filtered.matches(&path, false)
                });
                Some(file)
            },
        );
        folder.files = files.collect::<Vec<_>>().into_iter().flatten().collect();
        folder.files.shrink_to_fit();

        let children = folders.into_iter().filter_map(|name| {
            let path = [here.as_slice(), &name].concat();
            let excluded = scope.is_ignored(&path, true);
            let index = scope.index.as_ref().map(|i| i.below(&[&path[..], b"/"].concat()));
            let is_submodule = || scope.index.as_ref().is_some_and(|i| i.entry(&path).is_some());
            if excluded && index.as_ref().is_none_or(Index::is_empty) && !is_submodule() {
                skip(&name);
                return None;
            }
            Some((name, (Scope { index, excluded, ..scope.clone() }, Rules::default())))
        });
        (folder, children.collect())
    }

    /// Points the file at git's copy where that has, or may have, its exact bytes.
    fn consult_git(
        &self,
        file: &mut File,
        tracked: Option<(&Index, &gix::index::Entry)>,
        sizes: &mut Option<Sizes>,
        is_filtered: impl Fn() -> bool,
    ) {
        let version = &mut file.version;
        // Git may have dropped what its index no longer names.
        let was_in_git = matches!(version.place, Place::Git { .. });
        if was_in_git || version.ignored || version.id.is_some_and(|id| id.hash() != self.hash) {
            version.place = Place::Nowhere;
        }
        if version.id.is_some_and(|id| id.hash() != self.hash) {
            (version.id, file.certainty) = (None, Certainty::Unsure);
        }
        let Some((index, entry)) = tracked else { return };
        let Some(id) = Id::from_git(&entry.id).filter(|id| id.hash() == self.hash) else { return };
        let in_git = Place::Git { repository: index.repository() };
        if was_in_git && version.id == Some(id) {
            version.place = in_git;
            return;
        }
        // Converting line ends always changes the length, whichever settings once caused it.
        if (file.certainty == Certainty::Settled && version.id.is_some_and(|known| known != id))
            || sizes.get_or_insert_with(|| index.sizes()).of(id) != Some(version.stamp.size)
        {
            return;
        }
        let known = version.id == Some(id) && file.certainty == Certainty::Settled;
        // Once an agent has worked here, the index may be of its making.
        let vouched =
            || self.last.is_none() && index.vouches(entry, &version.stamp) && !is_filtered();
        file.certainty = if known || vouched() { Certainty::Settled } else { Certainty::Unsure };
        (version.id, version.place) = (Some(id), in_git);
    }
}

impl Scope {
    fn is_ignored(&self, path: &[u8], is_folder: bool) -> bool {
        self.excluded || self.ignores.matches(path, is_folder)
    }
}
