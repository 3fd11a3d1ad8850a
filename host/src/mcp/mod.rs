//! The protocol edge. No rmcp type leaves this module.

mod call;
mod client;
mod handler;
pub mod http;
mod listing;
mod replies;
mod server;
pub mod stdio;
mod tasks;

/// Room for the largest argument, with every character escaped.
const MAX_MESSAGE_BYTES: usize = 8_000_000;
