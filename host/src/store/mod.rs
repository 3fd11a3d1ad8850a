//! Run records, in one SQLite file that all of a user's servers share. Every call blocks.

mod database;
mod header;
mod presence;
mod queries;

pub use database::{DiskFull, Store};
pub use header::{Header, Part, State, now_ms};
pub use presence::Claim;
pub use queries::{DailyUsage, Update};
