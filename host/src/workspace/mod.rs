//! Which folder a run may use.

mod project;
mod repository;
mod scope;

pub use repository::{Checkout, small_text};
pub use scope::{Scope, check_unmoved, existing_dir};
