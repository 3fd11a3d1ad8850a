//! The host of `dsh-mcp`. Imports point one way:
//! `cli`, `mcp` → `run` → `plugin`, `dsh`, `workspace`, `store`, `minimal` → `config`.
//!
//! The library exists for the binary, its tests and its benchmarks; it is not a stable API.

pub mod changes;
pub mod cli;
pub mod config;
pub mod dsh;
pub mod mcp;
pub mod minimal;
pub mod plugin;
pub mod run;
pub mod store;
pub mod workspace;
