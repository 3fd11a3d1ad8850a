//! The caller's side of a call: waiting for a run, being shown it, and being asked for approval.

mod caller;
mod desk;
mod questions;
#[cfg(test)]
mod tests;
mod viewer;

pub use caller::{Caller, ShellSlot};
pub use desk::{Desk, Wait};
pub use questions::{Question, Reply};
pub use viewer::{View, list_runs, whole_part};
