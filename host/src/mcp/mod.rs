//! The protocol edge. No rmcp type leaves this module.

mod call;
mod client;
mod handler;
pub mod http;
mod listing;
pub mod stdio;

/// Room for the largest argument, with every character escaped.
const MAX_MESSAGE_BYTES: usize = 8_000_000;
