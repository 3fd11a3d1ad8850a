//! What ignored folders hold, as far as that is cheap to note. None of it is read: it only tells
//! afterwards what a run took out of them.

use std::collections::VecDeque;

use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};

use super::files::{Stamp, base_name, join, os_path, path_bytes};
use super::rules::is_cache;

/// One crowded folder must not use up the room of all the others.
const MOST_IN_A_FOLDER: usize = 1000;

#[derive(Debug, Serialize, Deserialize)]
pub struct Item {
    pub path: Vec<u8>,
    pub stamp: Stamp,
    pub shape: Shape,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shape {
    File,
    /// What it holds has items of its own.
    ListedFolder,
    UnlistedFolder,
    Cache,
}

/// Notes `skipped`, and up to `room` of the entries below, nearest first.
pub fn take(root: &Dir, mut skipped: Vec<Vec<u8>>, mut room: usize) -> Vec<Item> {
    skipped.sort();
    let (mut waiting, mut items) = (VecDeque::from(skipped), Vec::new());
    while let Some(path) = waiting.pop_front() {
        let Ok(found) = root.symlink_metadata(os_path(&path)) else { continue };
        let shape = if !found.is_dir() {
            Shape::File
        } else if is_cache(base_name(&path)) {
            Shape::Cache
        } else if let Some(inner) = list(root, &path, room.min(MOST_IN_A_FOLDER)) {
            room -= inner.len();
            waiting.extend(inner);
            Shape::ListedFolder
        } else {
            Shape::UnlistedFolder
        };
        items.push(Item { path, stamp: Stamp::of(&found), shape });
    }
    items
}

fn list(root: &Dir, folder: &[u8], most: usize) -> Option<Vec<Vec<u8>>> {
    let entries = root.read_dir(os_path(folder)).ok()?.take(most + 1);
    let paths = entries.map(|entry| Some(join(folder, &path_bytes(entry.ok()?.file_name()))));
    paths.collect::<Option<Vec<_>>>().filter(|paths| paths.len() <= most)
}
