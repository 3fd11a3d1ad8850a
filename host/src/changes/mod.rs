//! What a run changed in its workspace, and how to take that back. `docs/changes.md` is the manual.
//!
//! A `tracker` takes snapshots through `scan` (list the files), `moves` (tell what came from where
//! no copy is kept) and `capture` (read those that nothing vouches for). Two snapshots give a
//! `change_set`, which holds both versions of each changed file and is all that `summary`, `patch`
//! and `undo` need. An undo is an `apply` of the reverse.

mod apply;
mod baseline;
mod capture;
mod change_set;
mod contents;
mod files;
mod git;
mod index;
mod inventory;
mod limits;
mod lines;
mod listing;
mod moves;
mod patch;
mod references;
mod reftable;
mod renames;
mod rules;
mod scan;
mod snapshot;
mod storage;
mod store;
mod summary;
#[cfg(all(test, unix))]
mod tests;
mod tracker;
mod undo;
mod walk;

pub use listing::{ChangeKind, Changes, FileChange, ModeChange};
pub use store::ChangeStore;
pub use tracker::Tracker;
