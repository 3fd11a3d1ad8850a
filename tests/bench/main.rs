//! The benchmarks, which `scripts/bench` runs. Each prints a table of `docs/benchmarks.md`.

#[path = "../support/mod.rs"]
mod support;

mod bare;
mod delegation;
mod features;
mod interfaces;
mod released;
mod server;
mod timing;
mod tracking;

fn main() {
    let names: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_wanted = |name: &str| names.is_empty() || names.iter().any(|wanted| wanted == name);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    if is_wanted("delegation") {
        runtime.block_on(delegation::run());
    }
    if is_wanted("server") {
        runtime.block_on(server::run());
    }
    if is_wanted("features") {
        runtime.block_on(features::run());
    }
    if is_wanted("long") {
        runtime.block_on(features::run_long_ones());
    }
    if is_wanted("released") {
        runtime.block_on(released::run());
    }
    if is_wanted("memory") {
        runtime.block_on(released::run_memory());
    }
    if is_wanted("tracking") {
        tracking::run();
    }
}
