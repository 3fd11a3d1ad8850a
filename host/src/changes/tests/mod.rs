//! Tracking through its public calls, on real trees and against the real `git`.

#[cfg(unix)]
mod authors;
#[cfg(unix)]
mod bad_input;
#[cfg(unix)]
mod last_copies;
#[cfg(unix)]
mod listing;
#[cfg(unix)]
mod patches;
mod portable;
#[cfg(unix)]
mod random;
#[cfg(unix)]
mod repositories;
#[cfg(unix)]
mod storing;
#[cfg(unix)]
pub mod support;
#[cfg(unix)]
mod undoing;
