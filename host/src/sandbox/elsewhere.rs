//! On macOS and Windows, commands run in DSH's own sandbox.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::ensure;

use super::caches::Overlay;
use super::folders::Slot;
use super::policy::Policy;
use super::variables::Variables;
use crate::config::{Config, Network};

#[derive(Clone)]
pub struct Backend;

impl Backend {
    pub async fn find(_: &Config, _: &[PathBuf]) -> anyhow::Result<Self> {
        if cfg!(target_os = "macos") {
            let mut probe = tokio::process::Command::new("/usr/bin/sandbox-exec");
            let ran =
                probe.args(["-p", "(version 1)(allow default)", "/usr/bin/true"]).output().await?;
            ensure!(
                ran.status.success(),
                "sandbox-exec fails: start dsh-mcp outside any other sandbox"
            );
        }
        Ok(Self)
    }

    pub fn has_mounts(&self) -> bool {
        false
    }

    pub fn has_overlays(&self) -> bool {
        false
    }

    pub fn describe(&self) -> String {
        let name = if cfg!(windows) { "a restricted token" } else { "Seatbelt" };
        format!(
            "DSH's own, {name}: confines writes. Commands can read credentials and reach sockets; \
             file tools cannot"
        )
    }
}

pub struct Cell;

impl Cell {
    pub async fn start(
        _: &Backend,
        _: &Arc<Config>,
        policy: &Arc<Policy>,
        _: (Vec<Overlay>, Option<PathBuf>),
        _: &mut Variables,
    ) -> anyhow::Result<(Self, Option<Vec<String>>)> {
        ensure!(
            policy.network == Network::On,
            "this system cannot keep commands off the network: set `network` to on"
        );
        Ok((Self, None))
    }

    pub fn has_ended(&mut self) -> bool {
        false
    }

    pub async fn background(&self) -> Option<std::future::Ready<()>> {
        None
    }

    pub async fn close(self, _: Vec<Slot>) {}
}

pub fn helper() -> Option<ExitCode> {
    None
}
