//! Sandboxed WebAssembly plugins. No wasmtime type leaves this module.
//!
//! `registry` keeps the current `catalog`, which it builds from a `scan` of the plugin `folders`.
//! Each entry is a `guest`, whose `code` runs in the `sandbox` with `capabilities` and `limits`.
//! The command line looks at a file through a `preview`, and changes `installed` and `records`.

mod bindings;
mod cache;
mod capabilities;
mod catalog;
mod code;
mod content;
mod description;
mod error;
mod folders;
mod guest;
mod installed;
mod limits;
mod preview;
mod records;
mod registry;
mod reserved;
mod resolve;
mod sandbox;
mod scan;
mod services;
mod status;
#[cfg(test)]
mod tests;
mod validate;
mod watcher;

pub use bindings::{
    Access, Action, Call, Candidate, Change, ChangeKind, Check, Command, Ended, Ending, Exit,
    Field, Findings, Isolation, Opening, Outcome, Parameter, ParameterKind, Plan, Processor, Ran,
    Rendered, Step, Tool, Value, Verdict,
};
pub use catalog::Catalog;
pub use content::Format;
pub use description::Description;
pub use error::PluginError;
pub use folders::{Folder, name_of};
pub use installed::Installed;
pub use preview::Preview;
pub use records::{Provenance, Records, Source};
pub use registry::Plugins;
pub use reserved::Reserved;
pub use services::{Child, ChildRequest, Request, Services};
pub use status::{Origin, PluginState, PluginStatus};
pub use validate::name as check_name;

/// The contract, as plugin authors get it.
pub const WIT: &str = include_str!("../../../wit/plugin.wit");
