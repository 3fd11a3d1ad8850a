//! What a run is, before and after: data only.

mod error;
mod facts;
mod header;
mod id;
mod spec;

pub use error::{ErrorCode, RunError};
pub use facts::{ChangedFiles, Commands, Facts};
pub use header::{Header, State};
pub use id::RunId;
pub use spec::{Delegation, Isolate, MOST_CHILDREN, Memos, RunSpec, Terms, Work};
