//! The host's side of the companion, its plugin inside each worker.

mod channel;
mod protocol;

pub use channel::{Ask, Responder};
pub(super) use channel::{Channel, Door, OrderError};
pub use protocol::{Edit, Event, Fault, Grant, Shown, ToolCall, ToolResult, Used};
pub(super) use protocol::{Order, Printed};

pub(super) const SOURCE: &str = include_str!("companion.mjs");
