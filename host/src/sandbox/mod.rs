//! What a run may read, write and reach. `docs/security.md` is the manual.
//!
//! One `policy` binds file tools, which the host checks path by path, and commands. On Linux those
//! run in a cell of our own; elsewhere in DSH's sandbox. The `sentinel` covers what neither can.

mod caches;
#[cfg(target_os = "linux")]
#[path = "linux/mod.rs"]
mod cell;
#[cfg(not(target_os = "linux"))]
#[path = "elsewhere.rs"]
mod cell;
mod enclosure;
mod folders;
mod furnishings;
mod places;
mod policy;
mod refusal;
mod secret_files;
mod sentinel;
mod site;
mod survey;
mod symptoms;
mod variables;

pub use caches::Overlay;
pub use cell::helper;
pub use enclosure::{Enclosure, Launch, describe, sharing};
pub use folders::{Slot, sweep};
pub use policy::Policy;
pub use refusal::Refusal;
pub use secret_files::learn_workspace_secrets;
pub use site::{Replica, Site};
pub use symptoms::refusals_in;
pub use variables::TOOLCHAIN_VARIABLES;
