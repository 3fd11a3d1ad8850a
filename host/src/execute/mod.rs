//! Carrying out a `RunSpec`. Nothing here knows who asked for it.

mod account;
mod agents;
mod assistant;
mod calls;
mod delegation;
mod executor;
mod files;
mod guard;
mod meter;
mod repeats;
mod replay;
mod review;
mod stop;
mod supervisor;
mod veil;
mod watch;

pub use agents::Agents;
pub use executor::Executor;
pub use replay::replay;
