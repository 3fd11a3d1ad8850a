//! The host of `dsh-mcp`. A module imports only those below it in this list; `docs/architecture.md`
//! says what each holds.
//!
//! The library exists for the binary, its tests and its benchmarks; it is not a stable API.

pub mod cli;

pub mod mcp;

pub mod tools;

pub mod calls;

pub mod report;

pub mod schedule;

pub mod execute;

pub mod history;

pub mod run;

pub mod dsh;

pub mod sandbox;

pub mod workspace;

pub mod changes;

pub mod plugin;

pub mod minimal;

pub mod config;

pub mod text;
