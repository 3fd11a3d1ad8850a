//! DSH's configuration: reading the user's, and laying ours over it without changing a file.

mod composition;
mod overlay;
mod redact;
mod skills;
pub(super) mod yaml;

pub(super) use composition::dump;
pub use composition::{Composition, home_patch, profile_dir};
pub(super) use overlay::Overlay;
pub use overlay::Preset;
pub use redact::describe_rows;
pub(super) use redact::{learn_secrets, redacted};
pub use skills::find_skills;
