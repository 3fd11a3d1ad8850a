//! Stands in for a command, which the keeper runs. Killing this kills the command.

use std::ffi::OsString;
use std::io::{Write, stderr, stdout};

use anyhow::Context;

use super::wire::{self, Address, Reply, Request};

pub fn run(arguments: Vec<OsString>) -> anyhow::Result<u8> {
    let address: Address = serde_json::from_str(&std::env::var(wire::VARIABLE)?)?;
    let variables = std::env::vars_os().filter(|(name, _)| name != wire::VARIABLE).collect();
    let request = Request::Run { arguments, folder: std::env::current_dir()?, variables };
    let mut stream = address.ask(request).context("the run's sandbox has closed")?;
    loop {
        let message = wire::receive_bytes(&mut stream).context("the run's sandbox ended first")?;
        match postcard::from_bytes(&message)? {
            Reply::Stdout(bytes) => stdout().write_all(bytes).and_then(|()| stdout().flush())?,
            Reply::Stderr(bytes) => stderr().write_all(bytes)?,
            Reply::Exit(code) => return Ok(code),
        }
    }
}
