//! What a run changed in its workspace, and how to take that back. `docs/changes.md` is the manual.
//!
//! An `observer` takes snapshots through `scan` (list the files), `moves` (tell what came from where
//! no copy is kept) and `capture` (read those that nothing vouches for). The `tracker` enters what
//! the run changed between them in a `ledger`, whose sum is a `change_set`. That holds both versions
//! of each changed file, and is all that `summary`, `patch` and `undo` need. An undo is an `apply`
//! of the reverse, which does a `merge` where others have written since.

mod apply;
mod baseline;
mod capture;
mod change_set;
mod contents;
mod digests;
mod files;
mod git;
mod held;
mod index;
mod inventory;
mod landings;
mod ledger;
mod limits;
mod lines;
mod listing;
mod merge;
mod mirror;
mod moves;
mod observer;
mod patch;
mod references;
mod reftable;
mod renames;
mod rules;
mod scan;
mod seen;
mod selection;
mod sizes;
mod snapshot;
mod storage;
mod store;
mod summary;
#[cfg(test)]
mod tests;
mod text_merge;
mod tracker;
mod undo;
mod walk;
#[cfg(windows)]
mod windows;

pub use digests::digests;
pub use git::untracked;
pub use held::{Clash, Held};
pub use listing::{ChangeKind, Changes, FileChange, ModeChange};
pub use mirror::{Mirror, Sharing, is_throwaway};
pub use rules::is_usually_ignored;
pub use selection::Selection;
pub use store::ChangeStore;
pub use tracker::{Author, Tracker};
