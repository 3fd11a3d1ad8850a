//! Carrying out a `RunSpec`. Nothing here knows who asked for it.

mod agents;
mod delegation;
mod executor;
mod review;
mod stop;
mod supervisor;

pub use agents::Agents;
pub use executor::Executor;
pub use review::replay;
