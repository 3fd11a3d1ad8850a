//! The built binary, a real MCP client library and the real DSH. `scripts/test` fetches what they
//! need. Those marked `#[ignore]` are the slow tier, which `scripts/test --all` adds.

#[path = "../support/mod.rs"]
mod support;

mod access;
#[cfg(unix)]
mod changes;
mod checks;
#[cfg(unix)]
mod clients;
mod confirmation;
mod delegation;
#[cfg(unix)]
mod doctor;
mod dsh_config;
#[cfg(unix)]
mod endurance;
mod history;
mod http;
mod introspection;
#[cfg(unix)]
mod locator;
mod long_runs;
mod manual;
#[cfg(unix)]
mod minimal;
mod plugins;
mod portable;
mod protocol;
#[cfg(target_os = "linux")]
mod released;
mod secrets;
#[cfg(unix)]
mod setup;
mod stopping;
#[cfg(unix)]
mod undo;
