//! The one policy of a run. Its paths are real ones, and the deepest rule wins.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use anyhow::ensure;

use super::refusal::Refusal;
use super::secret_files::{self, is_env_name, sealed_among};
use super::site::Site;
use super::{folders, places, survey};
use crate::changes::Sharing;
use crate::config::{Config, Network, SandboxMode, real_path};
use crate::workspace::Checkout;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Access {
    Hidden,
    Read,
    /// Readable. What it says is run outside the sandbox.
    Guarded,
    Write,
}

pub struct Policy {
    pub site: Site,
    pub(super) rules: BTreeMap<PathBuf, Access>,
    /// As they are named, before links are followed.
    pub(super) guarded: BTreeSet<PathBuf>,
    /// Commands can load these, and file tools cannot read them.
    pub(super) sealed: BTreeSet<PathBuf>,
    pub(super) scratch: PathBuf,
    /// The same for every folder and worktree of a repository.
    pub(super) project: PathBuf,
    pub(super) sockets: Vec<PathBuf>,
    pub network: Network,
    allowed_reads: Vec<PathBuf>,
    allowed_writes: Vec<PathBuf>,
}

impl Policy {
    /// Also learns the secrets that the run could come across. Blocks.
    pub fn new(config: &Config, site: Site) -> anyhow::Result<Self> {
        let (settings, workspace) = (&config.settings, site.workspace.clone());
        let named = |paths: &[PathBuf]| {
            Vec::from_iter(
                paths.iter().map(|path| real_path(&workspace.join(config.dirs.expand(path)))),
            )
        };
        let checkout = Checkout::around(&workspace);
        let top = checkout.as_ref().map_or(&*workspace, |checkout| &checkout.top);
        let found = survey::find(&workspace, top, |name| {
            name == ".git" || is_env_name(name) || places::OF_CLIENTS.contains(&name)
        });
        let mut policy = Self {
            rules: BTreeMap::new(),
            guarded: BTreeSet::new(),
            sealed: BTreeSet::from_iter(sealed_among(&found)),
            scratch: real_path(&folders::scratch(config, &site.conversation)),
            project: checkout.as_ref().map_or(&workspace, |checkout| &checkout.common).clone(),
            sockets: [
                named(&places::HARMLESS_SOCKETS.map(PathBuf::from)),
                named(&settings.allow_sockets),
            ]
            .concat(),
            network: settings.network,
            allowed_reads: named(&settings.allow_read),
            allowed_writes: if site.mode.writes() {
                named(&settings.allow_write)
            } else {
                Vec::new()
            },
            site,
        };
        policy.seal(config, checkout.as_ref());
        policy.hide(config, named(&settings.deny_read));
        ensure!(
            !policy.is_enforced() || policy.access(&workspace) != Access::Hidden,
            Refusal::Read(workspace)
        );
        if policy.site.mode.writes() {
            policy.open(config, checkout.as_ref());
            policy.guard(config, checkout, &found);
        }
        policy.rules.extend(
            policy
                .allowed_writes
                .iter()
                .chain([&policy.scratch])
                .map(|path| (path.clone(), Access::Write)),
        );
        Ok(policy)
    }

    fn seal(&mut self, config: &Config, checkout: Option<&Checkout>) {
        let learn = |file: &PathBuf| secret_files::learn(&config.secrets, file);
        self.sealed.iter().for_each(|file| _ = learn(file));
        let others =
            places::package_settings(&config.dirs.home).chain([self.site.workspace.join(".npmrc")]);
        self.sealed.extend(others.map(|path| real_path(&path)).filter(learn));
        // A remote's URL can hold a token.
        checkout.iter().for_each(|checkout| _ = learn(&checkout.common.join("config")));
    }

    fn hide(&mut self, config: &Config, denied: Vec<PathBuf>) {
        let dirs = &config.dirs;
        let own = [&dirs.config, &dirs.data, &dirs.cache, &dirs.dsh_home].map(PathBuf::clone);
        let secret =
            places::credentials(config).into_iter().chain(own).filter(|path| path.exists());
        self.rules.extend(secret.map(|path| (real_path(&path), Access::Hidden)));
        // DSH sends the agent to its skills, and to the long outputs that it spills.
        let of_dsh = [
            dirs.dsh_home.join("skills"),
            dirs.dsh_home.join("AGENTS.md"),
            dirs.dsh_home.join("profiles/node_modules"),
            dirs.cache.join("scratch"),
            dirs.dsh_install(),
        ];
        let readable = of_dsh.iter().map(|path| real_path(path)).chain(self.allowed_reads.clone());
        self.rules.extend(Vec::from_iter(
            readable
                .filter(|path| self.access(path) == Access::Hidden)
                .map(|path| (path, Access::Read)),
        ));
        self.rules.extend(denied.into_iter().map(|path| (path, Access::Hidden)));
    }

    fn open(&mut self, config: &Config, checkout: Option<&Checkout>) {
        let home = real_path(&config.dirs.home);
        let temporary = folders::temporary(config).into_iter().filter(|path| *path != home);
        let of_git = checkout.map(|checkout| checkout.common.clone());
        for path in temporary.chain(of_git.clone().filter(|_| self.site.replica.is_none())) {
            if self.access(&path) != Access::Hidden {
                self.rules.insert(path, Access::Write);
            }
        }
        // A home or a project is no temp folder for lying in one.
        for path in [home].into_iter().chain(checkout.map(|checkout| checkout.top.clone())) {
            if self.access(&path) == Access::Write {
                self.rules.insert(path, Access::Read);
            }
        }
        self.rules.insert(self.site.workspace.clone(), Access::Write);
        if let Some(replica) = &mut self.site.replica {
            replica.shared.extend(of_git.filter(|path| !replica.shared.contains(path)));
            let access =
                if replica.sharing == Sharing::Layers { Access::Write } else { Access::Read };
            for path in replica.shared.clone() {
                if self.access(&path) != Access::Hidden {
                    self.rules.insert(path, access);
                }
            }
        }
    }

    fn guard(&mut self, config: &Config, checkout: Option<Checkout>, found: &[PathBuf]) {
        let nested = found
            .iter()
            .filter(|path| path.ends_with(".git"))
            .filter_map(|git| Checkout::at(git.parent()?));
        let checkouts: Vec<_> =
            nested.filter(|it| Some(it) != checkout.as_ref()).chain(checkout.clone()).collect();
        let of_git = checkouts.iter().flat_map(|checkout| survey::of_git(checkout, config));
        let of_clients =
            found.iter().filter(|path| places::OF_CLIENTS.iter().any(|name| path.ends_with(name)));
        let all = of_git.chain(of_clients.cloned()).chain(survey::of_clients(&self.site.workspace));
        let is_at_risk = |path: &PathBuf| {
            self.access(path) == Access::Write
                && !self.is_allowed_exactly(path)
                && !self.site.is_shared(path)
        };
        self.guarded = all.filter(is_at_risk).collect();
        for path in self.guarded.iter().map(|path| real_path(path)) {
            if self.access(&path) == Access::Write && path != self.site.workspace {
                self.rules.insert(path, Access::Guarded);
            }
        }
    }

    /// Naming a folder that holds the workspace does not lift what is guarded in it.
    fn is_allowed_exactly(&self, path: &Path) -> bool {
        self.allowed_writes
            .iter()
            .any(|allowed| path.starts_with(allowed) && !self.site.workspace.starts_with(allowed))
    }

    pub fn is_enforced(&self) -> bool {
        self.site.mode != SandboxMode::DangerFullAccess
    }

    pub(super) fn access(&self, path: &Path) -> Access {
        path.ancestors().find_map(|it| self.rules.get(it)).copied().unwrap_or(Access::Read)
    }

    /// Whether a file tool may know of it. Those run outside the cell, among all processes and devices.
    pub fn may_see(&self, path: &Path) -> Result<(), Refusal> {
        let process = path.strip_prefix("/proc").ok().and_then(|rest| rest.iter().next()?.to_str());
        let is_private = process.is_some_and(|name| name.parse::<u32>().is_ok() || name == "kcore")
            || path.starts_with("/dev") && !path.starts_with("/dev/shm");
        let is_hidden = is_private || self.access(path) == Access::Hidden;
        if is_hidden && self.is_enforced() { Err(Refusal::Read(path.into())) } else { Ok(()) }
    }

    /// By a file tool. Blocks.
    pub fn may_read(&self, path: &Path) -> Result<(), Refusal> {
        self.may_see(path)?;
        let is_allowed =
            !self.is_enforced() || self.allowed_reads.iter().any(|allowed| allowed == path);
        let is_sealed = || self.sealed.contains(path) || !sealed_among(&[path.into()]).is_empty();
        if !is_allowed && is_sealed() { Err(Refusal::Sealed(path.into())) } else { Ok(()) }
    }

    pub fn may_write(&self, path: &Path) -> Result<(), Refusal> {
        match self.access(path) {
            _ if !self.is_enforced() => Ok(()),
            _ if self.site.is_shared(path) => Err(Refusal::Shared(path.into())),
            Access::Write if !self.runs_outside_by_name(path) => Ok(()),
            Access::Write | Access::Guarded => Err(Refusal::Guarded(path.into())),
            _ if self.site.mode.writes() => Err(Refusal::Write(path.into())),
            _ => Err(Refusal::ReadOnly(path.into())),
        }
    }

    /// Wherever in the workspace it lies, and though its folder is new.
    fn runs_outside_by_name(&self, path: &Path) -> bool {
        let Ok(inside) = path.strip_prefix(&self.site.workspace) else { return false };
        let name = |step: Component| step.as_os_str().to_string_lossy().to_lowercase();
        let steps: Vec<_> = inside.components().map(name).collect();
        let in_git = steps.iter().position(|step| step == ".git").map(|at| &steps[at + 1..]);
        let is_of_git = in_git.is_some_and(|rest| {
            rest.is_empty() || rest.iter().any(|step| places::OF_GIT.contains(&&**step))
        });
        (is_of_git || steps.iter().any(|step| places::OF_CLIENTS.contains(&&**step)))
            && !self.is_allowed_exactly(path)
    }
}
