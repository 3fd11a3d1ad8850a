//! Finds DeepSeek Harness. The host checks the version of whatever this proposes.

mod disk;
mod launch;
mod paths;
mod places;
mod search;
#[cfg(test)]
mod tests;

use bindings::exports::dsh::plugin::locator;
use locator::{Findings, Machine};

common::plugin!("locator-plugin", "dsh:plugin/lookup@0.1.1" => lookup);
common::about_this_crate!();

impl locator::Guest for Plugin {
    fn variables() -> Vec<String> {
        places::VARIABLES.map(String::from).into()
    }

    fn locate(machine: Machine) -> Result<Findings, String> {
        common::log_panics();
        search::locate(&disk::Host, &machine)
    }
}
