//! What a caller reads: a bounded text that ends with the host's `[mcp]` lines, or the same as JSON.

mod format;
mod list;
mod parts;
mod response;
mod run;
mod sheet;

pub use format::Format;
pub use list::{List, Row};
pub use parts::{MASKED_DIFF, Page, Part, list_changes, list_steps, list_warnings};
pub use response::{Content, Response};
pub use run::RunReport;
pub use sheet::Printout;
