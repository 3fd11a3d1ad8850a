//! What a caller reads: a bounded text that ends with the host's `[mcp]` lines, or the same as JSON.

mod parts;
mod run;
mod sheet;
mod text;

pub use parts::{list_changes, list_steps, list_warnings};
pub use run::{MASKED_DIFF, awaiting, listing, page, refused, report, summary_json};
pub use sheet::{Format, Response, Sheet};
pub use text::{one_line, printable};
