//! What a caller reads: a bounded text that ends with the host's `[mcp]` lines, or the same as JSON.

mod format;
mod parts;
mod response;
mod run;
mod sheet;

pub use format::Format;
pub use parts::{MASKED_DIFF, Page, Part, list_changes, list_steps, list_warnings};
pub use response::{Content, Response};
pub use run::{RunReport, summary_json};
pub use sheet::Printout;
