//! The tools: which exist, and what a call of each does. A host tool is one file, whose type is
//! its arguments and their schema. Every byte of a description is paid for in each of a client's
//! requests, so the words are few.

mod apply;
mod arguments;
mod bash;
mod cancel;
mod confirm;
mod continue_run;
mod delegate;
mod editor;
mod host;
mod invocation;
mod listing;
mod params;
mod patch_config;
mod plugin_contract;
mod registry;
mod resources;
mod result;
mod status;
mod undo;

pub use arguments::Arguments;
pub use host::Host;
pub use listing::Listing;
pub use params::Param;
pub use registry::{UnknownTool, call, find, list};
pub use resources::Resource;
