//! When each run goes: the queue, the claims on workspaces, and a run's life from queued to stored.

mod detached;
mod family;
mod queue;
mod scheduler;
#[cfg(test)]
pub mod tests;

pub use detached::{DETACHED_COMMAND, Handover, Receipt, detach};
pub use family::start;
pub use scheduler::Scheduler;
