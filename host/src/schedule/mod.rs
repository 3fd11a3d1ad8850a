//! When each run goes: the queue, the claims on workspaces, and a run's life from queued to stored.

mod queue;
mod scheduler;
#[cfg(test)]
pub mod tests;

pub use scheduler::Scheduler;
