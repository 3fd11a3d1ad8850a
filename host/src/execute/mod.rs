//! Carrying out a `RunSpec`. Nothing here knows who asked for it.

mod account;
mod agents;
mod assistant;
mod calls;
mod conclusion;
mod conducting;
mod delegation;
mod executor;
mod files;
mod guard;
mod landing;
mod meter;
mod rehearsal;
mod repeats;
mod replay;
mod replica;
mod review;
mod stop;
mod supervisor;
mod trial;
mod veil;
mod watch;

pub use agents::Agents;
pub use conducting::Nursery;
pub use executor::Executor;
pub use meter::Meter;
pub use rehearsal::Rehearsal;
pub use replay::replay;
