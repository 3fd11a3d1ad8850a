//! Picks, among the locators' proposals, a DSH that works.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use semver::Version;
use tokio::process::Command;

use super::memo::Fingerprint;
use super::{Code, Failure, launch};
use crate::config::Config;

const OLDEST_DSH: (u64, u64, u64) = (0, 1, 5);
const OLDEST_NODE: (u64, u64, u64) = (22, 19, 0);

/// A way to launch DSH that has not been checked yet.
#[derive(Debug, Clone)]
pub struct Candidate {
    pub program: PathBuf,
    pub arguments: Vec<String>,
    pub is_node: bool,
    pub origin: String,
    /// The user named it, so it is trusted wherever it lies and no discovered one is tried after it.
    pub explicit: bool,
}

#[derive(Debug, Clone)]
pub struct Installation {
    launcher: Candidate,
    pub version: Version,
    fingerprint: Fingerprint,
}

impl Candidate {
    /// The files that would be executed.
    fn files(&self) -> impl Iterator<Item = &Path> {
        std::iter::once(&*self.program).chain(self.arguments.iter().map(Path::new))
    }

    fn path(&self) -> &Path {
        self.arguments.first().filter(|_| self.is_node).map_or(&self.program, Path::new)
    }

    /// An agent could have put it there, and it would run outside the sandbox.
    fn is_planted(&self, workspaces: &[PathBuf]) -> bool {
        // A link counts both where it lies and where it leads.
        let places = self.files().filter(|file| file.is_absolute());
        let places = places.flat_map(|file| [Some(file), file.parent()]).flatten();
        !self.explicit
            && places
                .filter_map(|place| dunce::canonicalize(place).ok())
                .any(|place| workspaces.iter().any(|workspace| place.starts_with(workspace)))
    }

    fn check(&self, config: &Config) -> Result<Installation, String> {
        let fingerprint = Fingerprint::of(self.files(), &[]);
        let version = match fingerprint.recall::<String>(config).and_then(|v| v.parse().ok()) {
            Some(version) => version,
            None => {
                let version = self.ask_version(config)?;
                fingerprint.remember(config, &version.to_string());
                version
            }
        };
        Ok(Installation { launcher: self.clone(), version, fingerprint })
    }

    fn ask_version(&self, config: &Config) -> Result<Version, String> {
        if self.is_node {
            let node = version_of(config, &self.program, &[])?;
            if is_older(&node, OLDEST_NODE) {
                return Err(format!(
                    "it needs Node 22.19 or later, and {} is {node}: upgrade Node, or run \
                     `dsh-mcp setup` for a DSH that needs none",
                    self.program.display()
                ));
            }
        }
        let version = version_of(config, &self.program, &self.arguments)?;
        if is_older(&version, OLDEST_DSH) {
            return Err(format!(
                "it is DSH {version}, and 0.1.5 or later is needed: upgrade it (`npm install -g \
                 @deepseek-ai/dsh@latest`), or run `dsh-mcp setup`"
            ));
        }
        Ok(version)
    }
}

/// DSH ships release candidates, which semver would sort before the release that they stand for.
fn is_older(version: &Version, than: (u64, u64, u64)) -> bool {
    (version.major, version.minor, version.patch) < than
}

fn version_of(config: &Config, program: &Path, args: &[String]) -> Result<Version, String> {
    let mut command = launch::command(config, program, &BTreeSet::new()).map_err(|f| f.message)?;
    let output = launch::capture(command.args(args).arg("--version"));
    let output = output.map_err(|error| format!("`--version` failed ({error})"))?;
    let printed = String::from_utf8_lossy(&output.stdout);
    // Debian has an unrelated `dsh`, whose version line is a sentence.
    let version = printed.trim().trim_start_matches('v').parse();
    version.map_err(|_| format!("it is not DSH: `--version` printed {:?}", printed.trim()))
}

impl Installation {
    /// The first candidate that works. `tried` are the places where the locators found none. Blocks.
    pub fn choose(
        config: &Config,
        candidates: Vec<Candidate>,
        tried: Vec<String>,
        workspaces: &[PathBuf],
    ) -> Result<Self, Failure> {
        let mut rejected = Vec::new();
        let mut candidates = candidates.into_iter().peekable();
        while let Some(candidate) = candidates.next() {
            let checked = if candidate.is_planted(workspaces) {
                Err("it lies inside the workspace: name it in DSH_BIN if you trust it".into())
            } else {
                candidate.check(config)
            };
            let why = match checked {
                Ok(installation) => return Ok(installation),
                Err(why) => format!("{} ({}): {why}", candidate.path().display(), candidate.origin),
            };
            if candidate.explicit && !candidates.peek().is_some_and(|next| next.explicit) {
                let origin = candidate.origin;
                return Err(Code::DshNotFound.because(format!("{why}. Fix or unset {origin}.")));
            }
            rejected.push(why);
        }
        rejected.extend(tried);
        Err(Code::DshNotFound.because(format!(
            "no usable DSH was found. Run `dsh-mcp setup` to install one, or set DSH_BIN. \
             Tried:\n{}",
            rejected.join("\n")
        )))
    }

    /// False once it was replaced or removed, or if it must not be used for these workspaces. Blocks.
    pub fn still_serves(&self, workspaces: &[PathBuf]) -> bool {
        self.fingerprint(&[]) == self.fingerprint && !self.launcher.is_planted(workspaces)
    }

    pub(super) fn fingerprint(&self, config_files: &[PathBuf]) -> Fingerprint {
        Fingerprint::of(self.launcher.files(), config_files)
    }

    /// DSH with the user's profile and patches.
    pub(super) fn command(
        &self,
        config: &Config,
        variables: &BTreeSet<String>,
    ) -> Result<Command, Failure> {
        let mut command = launch::command(config, &self.launcher.program, variables)?;
        command.args(&self.launcher.arguments).arg("--profile").arg(&config.settings.profile);
        for patch in &config.settings.patches {
            command.arg("--patch").arg(patch);
        }
        Ok(command)
    }
}

impl fmt::Display for Installation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.launcher.path().display(), self.launcher.origin)
    }
}
