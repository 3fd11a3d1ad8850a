//! Files that a run brought into view from where no copy is kept: an ignored file or folder, a
//! large file, or outside the workspace. They stay unkept under their new names, so that they are
//! neither stored nor shown, and undo moves them back where it would have deleted them.

use std::collections::{BTreeMap, HashMap, HashSet};

use cap_std::fs::{Dir, Metadata};

use super::baseline::Baseline;
use super::capture;
use super::change_set::{ChangeSet, Edit, FolderEdit, Loss, Side};
use super::files::{CLOCK_TICK, Stamp, ancestors, base_name, join, nanos, os_path, parent};
use super::inventory::{Item, Shape};
use super::limits::Limits;
use super::snapshot::{File, Place, Snapshot, Version};

/// A file of the first snapshot or its inventory that is no longer as it was.
struct Departure {
    side: Side,
    is_unkept: bool,
    /// The size of what has its name now.
    successor: Option<u64>,
}

/// The departures, by each thing that can identify one.
#[derive(Default)]
struct Departures {
    all: Vec<Departure>,
    by_inode: HashMap<u64, usize>,
    unkept_by_size: HashMap<u64, Vec<usize>>,
    ignored_by_name: HashMap<Vec<u8>, usize>,
    kept_stamps: HashSet<(u64, i64)>,
}

#[derive(Default)]
pub struct Moves {
    /// The earlier side, by the later path.
    origins: HashMap<Vec<u8>, Side>,
    /// The ignored folders that they left and that are gone, with their modes.
    folders: BTreeMap<Vec<u8>, u32>,
    losses: Vec<Loss>,
}

struct Trace<'a> {
    root: &'a Dir,
    baseline: &'a Baseline,
    limits: &'a Limits,
    departures: Departures,
    /// Ignored folders whose files were not noted, by inode.
    opaque_folders: HashMap<u64, &'a Item>,
}

/// Marks the files in `now`, before they are read.
pub fn trace(root: &Dir, baseline: &Baseline, now: &mut Snapshot, limits: &Limits) -> Moves {
    let look = |path: &[u8]| root.symlink_metadata(os_path(path)).ok();
    let changed = baseline.inventory.iter().map(|item| (item, look(&item.path)));
    let changed: Vec<_> = changed
        .filter(|(item, found)| found.as_ref().is_none_or(|it| Stamp::of(it) != item.stamp))
        .collect();
    let opaque = changed.iter().map(|(item, _)| (item.stamp.inode, *item)).filter(|(_, item)| {
        item.stamp.inode != 0 && matches!(item.shape, Shape::Cache | Shape::UnlistedFolder)
    });
    let departures = Departures::of(&baseline.snapshot, now, &changed, limits);
    let trace = Trace { root, baseline, limits, departures, opaque_folders: opaque.collect() };

    let arrivals = now.placed_files().filter(|(folder, file)| {
        let earlier = baseline.snapshot.file_in(folder, &file.name);
        earlier.is_none_or(|earlier| !earlier.version.stamp.is_untouched(&file.version.stamp))
    });
    let arrivals: Vec<_> = arrivals.map(|(folder, file)| side(folder, file)).collect();
    let mut names = HashMap::<u64, u64>::new();
    arrivals.iter().for_each(|side| *names.entry(side.version.stamp.inode).or_default() += 1);

    let (mut moves, mut taken) = (Moves::default(), HashSet::new());
    for arrival in arrivals {
        let names = names[&arrival.version.stamp.inode];
        let Some(origin) = trace.origin(&arrival, names) else { continue };
        if origin.as_ref().is_none_or(|origin| origin.version.ignored)
            && let Some(file) = now.file_mut(&arrival.path)
        {
            (file.version.ignored, file.version.place) = (true, Place::Nowhere);
        }
        if let Some(origin) = origin.filter(|origin| look(&origin.path).is_none())
            && taken.insert(origin.path.clone())
        {
            moves.origins.insert(arrival.path, origin);
        }
    }
    moves.account_for(&changed, &taken);
    moves
}

fn side(folder: &[u8], file: &File) -> Side {
    Side { path: join(folder, &file.name), version: file.version }
}

fn ignored_side(path: Vec<u8>, stamp: Stamp) -> Side {
    Side { path, version: Version { stamp, ignored: true, id: None, place: Place::Nowhere } }
}

impl Departures {
    fn of(
        first: &Snapshot,
        now: &Snapshot,
        hidden: &[(&Item, Option<Metadata>)],
        limits: &Limits,
    ) -> Self {
        let mut departures = Self::default();
        for (folder, file) in first.placed_files() {
            let successor = now.file_in(folder, &file.name).map(|file| file.version.stamp);
            if successor.is_none_or(|stamp| !stamp.is_untouched(&file.version.stamp)) {
                if file.version.ignored && successor.is_none() {
                    departures.ignored_by_name.insert(file.name.clone(), departures.all.len());
                }
                departures.add(side(folder, file), successor.map(|stamp| stamp.size), limits);
            }
        }
        for (item, found) in hidden.iter().filter(|(item, _)| item.shape == Shape::File) {
            let successor = found.as_ref().map(Metadata::len);
            departures.add(ignored_side(item.path.clone(), item.stamp), successor, limits);
        }
        departures
    }

    fn add(&mut self, side: Side, successor: Option<u64>, limits: &Limits) {
        let (at, stamp) = (self.all.len(), side.version.stamp);
        let is_unkept = side.version.is_unkept(limits.kept_file);
        if stamp.inode != 0 {
            self.by_inode.insert(stamp.inode, at);
        }
        if !is_unkept {
            self.kept_stamps.insert((stamp.size, stamp.modified));
        } else if stamp.size > 0 {
            self.unkept_by_size.entry(stamp.size).or_default().push(at);
        }
        self.all.push(Departure { side, is_unkept, successor });
    }
}

impl Trace<'_> {
    /// `None` if the run made it, or a copy is kept. `Some(None)` if its origin is unknown.
    /// `names` is how many of its hard links are new.
    fn origin(&self, arrival: &Side, names: u64) -> Option<Option<Side>> {
        let Departures { all, by_inode, kept_stamps, ignored_by_name, .. } = &self.departures;
        let stamp = arrival.version.stamp;
        let found = self.root.symlink_metadata(os_path(&arrival.path)).ok()?;
        let is_older = self.predates_the_run(&found);
        let unkept = |from: &Departure| {
            (from.is_unkept && from.side.path != arrival.path).then(|| Some(from.side.clone()))
        };
        let earlier =
            self.baseline.snapshot.file_in(parent(&arrival.path), base_name(&arrival.path));
        let is_in_place = earlier.is_some_and(|file| file.version.stamp.inode == stamp.inode);
        // On Windows, files that were made in the same moment share one.
        let is_twin = |from: &&Departure| is_in_place && from.side.path != arrival.path;
        // A new file often gets the inode of one that was just deleted.
        if let Some(from) = by_inode.get(&stamp.inode).map(|at| &all[*at]).filter(|it| !is_twin(it))
            && (is_older || from.side.version.stamp.is_untouched(&stamp))
        {
            return unkept(from);
        }
        if kept_stamps.contains(&(stamp.size, stamp.modified)) {
            return None;
        }
        if let Some(from) = self.original_of(arrival) {
            return unkept(from);
        }
        if is_older && !is_in_place && links(&found) <= names {
            return Some(self.place_in_moved_folder(arrival));
        }
        // Moved with its folder, then edited by a program that writes a new file.
        let namesake = ignored_by_name.get(base_name(&arrival.path));
        namesake.filter(|_| earlier.is_none()).and_then(|at| unkept(&all[*at]))
    }

    fn predates_the_run(&self, found: &Metadata) -> bool {
        let Ok(born) = found.created().map(|time| nanos(time.into_std())) else { return false };
        // On macOS, setting a new file's time back takes its birth time along.
        let is_backdated = cfg!(target_os = "macos") && born == Stamp::of(found).modified;
        born < self.baseline.began - CLOCK_TICK && !is_backdated
    }

    /// A move between file systems is a copy, as is `cp` and then `rm`.
    fn original_of(&self, arrival: &Side) -> Option<&Departure> {
        let Side { path, version: Version { stamp, .. } } = arrival;
        let hash = self.baseline.workspace.hash;
        let id = std::cell::LazyCell::new(|| {
            capture::read(self.root, path, *stamp, hash, self.limits).ok()?.id
        });
        let same_size = self.departures.unkept_by_size.get(&stamp.size)?;
        let originals = same_size.iter().map(|at| &self.departures.all[*at]).filter(|from| {
            let version = from.side.version;
            version.id.map_or(version.stamp.modified == stamp.modified, |known| *id == Some(known))
        });
        originals.min_by_key(|from| from.successor)
    }

    fn place_in_moved_folder(&self, arrival: &Side) -> Option<Side> {
        ancestors(&arrival.path).find_map(|folder| {
            let found = self.root.symlink_metadata(os_path(folder)).ok()?;
            let earlier = self.opaque_folders.get(&Stamp::of(&found).inode)?;
            let path = [&earlier.path, &arrival.path[folder.len()..]].concat();
            self.predates_the_run(&found).then(|| ignored_side(path, arrival.version.stamp))
        })
    }
}

fn links(_found: &Metadata) -> u64 {
    #[cfg(unix)]
    return cap_std::fs::MetadataExt::nlink(_found);
    #[cfg(not(unix))]
    1
}

impl Moves {
    /// What changed in ignored folders was either moved, or is lost.
    fn account_for(&mut self, changed: &[(&Item, Option<Metadata>)], moved: &HashSet<Vec<u8>>) {
        let left: HashSet<&[u8]> = moved.iter().flat_map(|path| ancestors(path)).collect();
        for (Item { path, stamp, shape }, found) in changed {
            let size = found.as_ref().map(Metadata::len);
            match shape {
                Shape::File if moved.contains(path) => {}
                Shape::File
                    if found.as_ref().is_some_and(|it| Stamp::of(it).is_untouched(stamp)) => {}
                Shape::File => self.losses.extend(Loss::new(path, stamp.size, size)),
                _ if found.is_none() && left.contains(&path[..]) => {
                    self.folders.insert(path.clone(), stamp.mode);
                }
                // Nothing tells whether it gained an entry or lost one, nor how large.
                Shape::UnlistedFolder => self.losses.extend(Loss::new(path, 1, None)),
                Shape::ListedFolder | Shape::Cache => {}
            }
        }
    }

    /// Turns the deletions and additions that were moves into renames.
    pub fn record_in(mut self, set: &mut ChangeSet) {
        let mut renames = Vec::new();
        for edit in &mut set.edits {
            if let Some(before) = edit.after.as_ref().and_then(|to| self.origins.remove(&to.path)) {
                renames.push(Edit { before: Some(before), after: edit.after.take() });
            }
        }
        let moved: HashSet<_> =
            renames.iter().flat_map(|edit| &edit.before).map(|s| &s.path).collect();
        set.edits.retain(|edit| {
            edit.after.is_some() || edit.before.as_ref().is_some_and(|s| !moved.contains(&s.path))
        });
        set.edits.extend(renames);
        let gone = self.folders.into_iter();
        set.folders.extend(gone.map(|(path, mode)| FolderEdit {
            path,
            before: Some(mode),
            after: None,
        }));
        set.folders.sort_by(|a, b| a.path.cmp(&b.path));
        set.hidden_losses = self.losses;
    }
}
