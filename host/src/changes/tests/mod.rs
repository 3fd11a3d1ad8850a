//! Tracking through its public calls, on real trees and against the real `git`.

mod authors;
mod bad_input;
mod last_copies;
mod listing;
mod patches;
mod random;
mod repositories;
mod storing;
pub mod support;
mod undoing;
