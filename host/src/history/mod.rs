//! The record of every run: in memory while this process owns it, and in the store for all others.

mod expiry;
mod inbox;
mod keeper;
mod live;
mod news;
mod orphans;
mod record;
mod runs;
mod saving;
mod store;

pub use expiry::{expire, purge};
pub use keeper::POLL;
pub use live::{ESCALATION_LIMIT, Escalation, LiveRun, Permission, STOPPING};
pub use news::{announce_finished, describe_pending};
pub use record::Record;
pub use runs::History;
pub use saving::BRIEFLY;
pub use store::{Claim, Grouping, Store, Text, Usage};
