//! Where installers put DSH and Node.js.

use crate::disk::System;
use crate::launch::SITE_PACKAGES;
use crate::locator::Os;

pub const VARIABLES: [&str; 18] = [
    "DSH_BIN",
    "DSH_ROOT",
    "DSH_HOME",
    "PATH",
    "NPM_CONFIG_PREFIX",
    "npm_config_prefix",
    "NPM_CONFIG_CACHE",
    "npm_config_cache",
    "PNPM_HOME",
    "NVM_DIR",
    "NVM_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "APPDATA",
    "LOCALAPPDATA",
    "ProgramFiles",
    "UV_TOOL_DIR",
    "PIPX_HOME",
];

pub const PACKAGE: &str = "node_modules/@deepseek-ai/dsh";
/// Under pnpm's home. Since version 11 each global package has a folder of its own.
pub const PNPM_GLOBALS: [&str; 2] = ["global/v*/*", "global/*"];

/// What a place holds, if DSH is there.
#[derive(Clone, Copy)]
pub enum Holds {
    /// A `dsh` command.
    Command,
    /// The npm package, under `node_modules`.
    Package,
    Checkout,
    /// DeepSeek's Python wheel, unpacked.
    Wheel,
}

/// The folders that match one of `patterns` under one of `bases`.
pub struct Place {
    pub origin: &'static str,
    pub holds: Holds,
    pub bases: Vec<String>,
    pub patterns: &'static [&'static str],
}

impl System<'_> {
    /// In order of preference.
    pub fn places(&self) -> Vec<Place> {
        let place = |origin, holds, bases, patterns| Place { origin, holds, bases, patterns };
        let windows = self.paths.is_windows();
        let dsh_home = if self.variable("DSH_HOME").is_some() { "$DSH_HOME" } else { "~/.dsh" };
        let pnpm_home = match self.machine.os {
            Os::Linux => "~/.local/share/pnpm",
            Os::Macos => "~/Library/pnpm",
            Os::Windows => "$LOCALAPPDATA/pnpm",
        };
        let npm_cache = if windows { "$LOCALAPPDATA/npm-cache" } else { "~/.npm" };
        let desktop: (&[&str], &[&str]) = match self.machine.os {
            Os::Linux => (&[], &[]),
            Os::Macos => (
                &["/Applications", "~/Applications"],
                &["DeepSeek Harness.app/Contents/Resources/runtime/cli/bin"],
            ),
            Os::Windows => (
                &["$LOCALAPPDATA/Programs", "$ProgramFiles"],
                &["DeepSeek Harness/resources/runtime/cli/bin"],
            ),
        };
        let ours = self.machine.executable_dir.iter();
        let near_us =
            ours.flat_map(|folder| [folder.clone(), self.paths.join(folder, "..")]).collect();
        vec![
            place("PATH", Holds::Command, self.search_path(), &[""]),
            place("DSH_HOME", Holds::Package, self.folders(&[dsh_home]), &["profiles"]),
            place(
                "npm",
                Holds::Package,
                self.npm_prefixes(),
                if windows { &[""] } else { &["lib"] },
            ),
            place(
                "pnpm",
                Holds::Package,
                self.folders(&["$PNPM_HOME", "$XDG_DATA_HOME/pnpm", pnpm_home]),
                &PNPM_GLOBALS,
            ),
            place(
                "nvm",
                Holds::Package,
                self.nvm_folders(),
                if windows { &["v*"] } else { &["v*/lib"] },
            ),
            place(
                "npx",
                Holds::Package,
                self.folders(&["$NPM_CONFIG_CACHE", "$npm_config_cache", npm_cache]),
                &["_npx/*"],
            ),
            place("desktop app", Holds::Command, self.folders(desktop.0), desktop.1),
            place("checkout", Holds::Checkout, near_us, &["deepseek-harness"]),
            place("beside dsh-mcp", Holds::Wheel, self.own_scripts_folders(), &SITE_PACKAGES),
            place("dsh-mcp setup", Holds::Wheel, vec![self.machine.install_dir.clone()], &[""]),
        ]
    }

    /// Folders that may hold Node.js, best first. Desktop clients pass on a bare `PATH`.
    pub fn node_folders(&self) -> impl Iterator<Item = String> {
        let (version, bin) = if self.paths.is_windows() { ("v*", "") } else { ("v*/bin", "bin") };
        let nvm = self.nvm_folders().into_iter().filter(|folder| !self.in_workspace(folder));
        let nvm = nvm.flat_map(move |folder| self.expand(&folder, version));
        let npm = self.npm_prefixes().into_iter().map(move |prefix| self.paths.join(&prefix, bin));
        self.search_path().into_iter().chain(nvm).chain(npm)
    }

    /// Where our own wheel has put us. On Windows, uv and pipx run a copy from another folder.
    fn own_scripts_folders(&self) -> Vec<String> {
        let originals: &[&str] = match self.machine.os {
            Os::Windows => &[
                "$UV_TOOL_DIR/dsh-mcp/Scripts",
                "$APPDATA/uv/tools/dsh-mcp/Scripts",
                "$APPDATA/uv/data/tools/dsh-mcp/Scripts",
                "$PIPX_HOME/venvs/dsh-mcp/Scripts",
                "~/pipx/venvs/dsh-mcp/Scripts",
                "$LOCALAPPDATA/pipx/pipx/venvs/dsh-mcp/Scripts",
            ],
            _ => &[],
        };
        let is_of_scripts =
            |folder: &String| ["bin", "Scripts"].contains(&self.paths.split(folder).1);
        let own = self.machine.executable_dir.clone().filter(is_of_scripts);
        own.into_iter().chain(self.folders(originals)).collect()
    }

    fn search_path(&self) -> Vec<String> {
        self.paths.search_path(self.variable("PATH").unwrap_or_default())
    }

    fn npm_prefixes(&self) -> Vec<String> {
        let usual: &[&str] = match self.machine.os {
            Os::Linux => &["~/.npm-global", "~/.local", "/usr/local", "/usr"],
            Os::Macos => &["~/.npm-global", "~/.local", "/opt/homebrew", "/usr/local"],
            Os::Windows => &["$APPDATA/npm", "$ProgramFiles/nodejs"],
        };
        self.folders(&[&["$NPM_CONFIG_PREFIX", "$npm_config_prefix"], usual].concat())
    }

    /// Each holds a folder for each version of Node.js.
    fn nvm_folders(&self) -> Vec<String> {
        self.folders(if self.paths.is_windows() {
            &["$NVM_HOME", "$LOCALAPPDATA/nvm", "$APPDATA/nvm"]
        } else {
            &[
                "$NVM_DIR/versions/node",
                "~/.nvm/versions/node",
                "$XDG_CONFIG_HOME/nvm/versions/node",
            ]
        })
    }

    /// Fills in a leading `~` or `$VARIABLE`, and drops what is then unset, relative or repeated.
    fn folders(&self, templates: &[&str]) -> Vec<String> {
        let mut folders = Vec::new();
        for template in templates {
            let folder = match template.strip_prefix('$') {
                Some(rest) => {
                    let (name, rest) = rest.split_once('/').unwrap_or((rest, ""));
                    self.variable(name).map(|value| self.paths.join(&self.with_home(value), rest))
                }
                None => Some(self.with_home(template)),
            };
            folders.extend(
                folder.filter(|folder| self.paths.is_absolute(folder) && !folders.contains(folder)),
            );
        }
        folders
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        let (_, value) = self.machine.variables.iter().find(|(key, _)| key == name)?;
        Some(value.as_str()).filter(|value| !value.is_empty())
    }

    /// A client's JSON or TOML passes `~` on as it is: no shell has seen it.
    pub fn with_home(&self, path: &str) -> String {
        match (path.strip_prefix("~/").or_else(|| path.strip_prefix("~\\")), &self.machine.home) {
            (Some(rest), Some(home)) => self.paths.join(home, rest),
            _ => path.into(),
        }
    }
}
