//! Carrying out a `RunSpec`. Nothing here knows who asked for it.

mod account;
mod agents;
mod assistant;
mod delegation;
mod executor;
mod meter;
mod repeats;
mod replay;
mod review;
mod stop;
mod supervisor;
mod watch;

pub use agents::Agents;
pub use executor::Executor;
pub use replay::replay;
