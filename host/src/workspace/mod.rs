//! Which folder a run may use.

mod scope;

pub use scope::{Scope, check_unmoved, existing_dir};
