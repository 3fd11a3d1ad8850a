//! Run records, in one SQLite file that all of a user's servers share. Every call blocks.

mod database;
mod lists;
mod presence;
mod queries;
mod rows;

pub use database::{DiskFull, LOCK_PATIENCE, Store};
pub use lists::{Grouping, Usage};
pub use presence::Claim;
pub use rows::{Text, Update};
