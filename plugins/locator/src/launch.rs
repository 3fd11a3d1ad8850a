//! How to start the DSH that a file or folder holds.

use std::collections::HashSet;

use crate::disk::System;
use crate::locator::Os;
use crate::places::{PACKAGE, PNPM_GLOBALS};

const SCRIPT: &str = "lib/bin.js";
const CHECKOUT_PACKAGE: &str = "apps/cli";
const MAX_NODES: usize = 4;
/// Where pip puts packages, seen from the folder of their commands.
pub const SITE_PACKAGES: [&str; 5] = [
    "..",
    "../lib/python*/site-packages",
    "../lib/python*/dist-packages",
    "../Lib/site-packages",
    "../site-packages",
];

pub struct Launch {
    /// Best first, and never empty.
    pub programs: Vec<String>,
    /// If there is one, each program is a Node.js.
    pub script: Option<String>,
}

/// None if DSH is not there; an error, with advice, if it is there but cannot start.
pub type Found = Option<Result<Launch, String>>;

impl System<'_> {
    pub fn command_in(&self, folder: &str) -> Found {
        let names: &[&str] =
            if self.paths.is_windows() { &["dsh.exe", "dsh.cmd"] } else { &["dsh"] };
        names.iter().find_map(|name| self.file(&self.paths.join(folder, name)))
    }

    /// An executable, a script, or an installer's link or shim.
    pub fn file(&self, path: &str) -> Found {
        if !self.is_file(path) {
            return None;
        }
        let real = self.real(path);
        if [".js", ".mjs", ".cjs"].iter().any(|extension| real.ends_with(extension)) {
            return Some(self.with_node(real));
        }
        self.behind_shim(&real).or_else(|| {
            Some(if self.can_run(path) {
                Ok(Launch { programs: vec![path.into()], script: None })
            } else {
                Err(format!("{path} is not executable: run `chmod +x` on it"))
            })
        })
    }

    /// A shim needs a shell, or Python, or Node.js on `PATH`, so what it would start is started
    /// instead. Its text cannot be read from here: its place tells which installer wrote it.
    fn behind_shim(&self, shim: &str) -> Found {
        let (folder, name) = self.paths.split(shim);
        if !["dsh", "dsh.cmd", "dsh.ps1", "dsh.exe"]
            .iter()
            .any(|known| name.eq_ignore_ascii_case(known))
        {
            return None;
        }
        let (parent, folder_name) = self.paths.split(folder);
        if folder_name == ".bin" {
            return self.package_under(self.paths.split(parent).0);
        }
        let is_bin = folder_name == "bin" || folder_name == "Scripts";
        let pnpm_home = if is_bin { parent } else { folder };
        let pnpm = PNPM_GLOBALS.iter().flat_map(|pattern| self.expand(pnpm_home, pattern));
        let mut node_roots = std::iter::once(folder.into()).chain(pnpm);
        let mut sites = SITE_PACKAGES
            .iter()
            .filter(|_| is_bin)
            .flat_map(|pattern| self.expand(folder, pattern));
        node_roots
            .find_map(|root| self.package_under(&root))
            .or_else(|| sites.find_map(|site| self.wheel(&site)))
    }

    pub fn package_under(&self, folder: &str) -> Found {
        self.package(&self.paths.join(folder, PACKAGE))
    }

    pub fn package(&self, folder: &str) -> Found {
        let script = self.paths.join(folder, SCRIPT);
        self.is_file(&script).then(|| self.with_node(self.real(&script)))
    }

    pub fn checkout(&self, folder: &str) -> Found {
        let package = self.paths.join(folder, CHECKOUT_PACKAGE);
        self.package(&package).or_else(|| {
            self.is_file(&self.paths.join(&package, "package.json")).then(|| {
                Err(format!(
                    "the checkout at {folder} is not built: run `pnpm install` and `pnpm run \
                     build` there"
                ))
            })
        })
    }

    /// `site` is the folder that pip installed into.
    pub fn wheel(&self, site: &str) -> Found {
        let (os, extension) = match self.machine.os {
            Os::Linux => ("linux", ""),
            Os::Macos => ("macos", ""),
            Os::Windows => ("win", ".exe"),
        };
        // The only Windows build is for x64, which Windows on Arm emulates.
        let arch = if self.paths.is_windows() { "x64" } else { &self.machine.arch };
        let name = format!(
            "deepseek_harness_runtime/runtime/deepseek-harness-sdk-runtime-{os}-{arch}{extension}"
        );
        self.file(&self.paths.join(site, &name))
    }

    fn with_node(&self, script: String) -> Result<Launch, String> {
        let programs = match self.node_beside(&script) {
            Some(node) => vec![node],
            None => self.shared_nodes.get_or_init(|| self.nodes()).clone(),
        };
        if programs.is_empty() {
            return Err(format!(
                "{script} needs Node.js, and none was found: put Node.js 22.19 or later on PATH, \
                 or run `dsh-mcp setup` for a DSH that needs none"
            ));
        }
        Ok(Launch { programs, script: Some(script) })
    }

    /// Several, since only the host can ask for versions, and the system's is often too old.
    fn nodes(&self) -> Vec<String> {
        let mut seen = HashSet::new();
        let nodes = self.node_folders().filter_map(|folder| self.node_in(&folder));
        nodes.filter(|node| seen.insert(self.real(node))).take(MAX_NODES).collect()
    }

    /// A global package's native modules were built for the Node.js that installed it.
    fn node_beside(&self, script: &str) -> Option<String> {
        let (root, _) = script.split_once("node_modules")?;
        if self.paths.is_windows() {
            return self.node_in(root);
        }
        let (prefix, name) = self.paths.split(root);
        (name == "lib").then(|| self.node_in(&self.paths.join(prefix, "bin")))?
    }

    fn node_in(&self, folder: &str) -> Option<String> {
        let node =
            self.paths.join(folder, if self.paths.is_windows() { "node.exe" } else { "node" });
        (!self.in_workspace(folder) && self.can_run(&node) && !self.agent_can_write(&node))
            .then_some(node)
    }
}
