//! Drives the built binary and the real DSH. Only the model is scripted.

#![allow(dead_code, unused_imports, reason = "tests, benchmarks and the tour each use a part")]

mod client;
mod model;
mod pip;
#[cfg(unix)]
mod real_client;
mod report;
mod world;

use std::time::Duration;

pub use client::{Client, HttpServer, Options, TOKEN};
pub use model::{Model, bash, gate, http_error, pwsh, read, say, script, tool, write};
pub use pip::lend_pip;
#[cfg(unix)]
pub use real_client::{Brand, RealClient};
pub use report::{Output, Report, assert_has, assert_lacks};
pub use serde_json::{Value, json};
pub use world::{KEY, World, dsh_executable, is_wine, real_folder, required_path, signal};

/// Only a hang takes this long, however busy the machine is.
pub const HANG: Duration = Duration::from_secs(120);

/// Waits until `is_so` holds, and fails with `what` if it never does.
pub async fn eventually(what: &str, mut is_so: impl AsyncFnMut() -> bool) {
    let deadline = tokio::time::Instant::now() + HANG;
    while !is_so().await {
        assert!(tokio::time::Instant::now() < deadline, "it never happened that {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}
