//! Landlock can only grant, so what is hidden is left out of a list of all else.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use landlock::{
    ABI, Access as _, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus,
    Scope, path_beneath_rules,
};
use serde::{Deserialize, Serialize};

use crate::sandbox::policy::{Access, Policy};

/// The first versions that bind truncation, TCP, abstract sockets and those with a path.
pub const FOR_FILES: i64 = 3;
pub const FOR_TCP: i64 = 4;
pub const FOR_ABSTRACT_SOCKETS: i64 = 6;
pub const FOR_SOCKETS: i64 = 9;
const DEVICES: [&str; 9] =
    ["null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm"];

/// The kernel's version of Landlock; below 1 if it has none.
pub fn version() -> i64 {
    const ASK_FOR_VERSION: u32 = 1;
    // SAFETY: with this flag the call reads no memory and creates nothing.
    unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            std::ptr::null::<u8>(),
            0usize,
            ASK_FOR_VERSION,
        )
    }
}

#[derive(Serialize, Deserialize)]
pub struct Grants {
    /// None where mounts see to files and the network.
    pub files: Option<Files>,
    pub sockets: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub struct Files {
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    pub has_network: bool,
}

impl Files {
    /// Blocks.
    pub fn of(policy: &Policy, caches: Option<PathBuf>) -> Self {
        let having = |wanted| {
            policy.rules.iter().filter(move |(_, access)| **access == wanted).map(|(path, _)| path)
        };
        let hidden =
            having(Access::Hidden).flat_map(|path| [path.clone(), policy.site.physical(path)]);
        let hidden: Vec<_> = hidden.chain(["/dev".into()]).collect();
        // Nothing can be taken out of a grant, so a temp folder that holds the home gets none.
        let holds_more = |path: &Path| {
            having(Access::Read).any(|it| it.starts_with(path))
                || hidden.iter().any(|it| it.starts_with(path))
        };
        let holds_original =
            |path: &Path| policy.site.replica.is_some() && policy.site.workspace.starts_with(path);
        let is_granted = |path: &&PathBuf| {
            **path == policy.site.workspace || !holds_more(path) && !holds_original(path)
        };
        let writable =
            having(Access::Write).filter(is_granted).map(|path| policy.site.physical(path));
        let devices = DEVICES.map(|name| Path::new("/dev").join(name));
        let writable: Vec<_> = writable.chain(caches).chain(devices).collect();
        let mut readable = Vec::new();
        let roots = [Path::new("/")]
            .into_iter()
            .chain(having(Access::Read).chain(&writable).map(PathBuf::as_path));
        roots.for_each(|root| list_around(root, &hidden, &mut readable));
        Self { readable, writable, has_network: policy.network == crate::config::Network::On }
    }
}

fn list_around(path: &Path, hidden: &[PathBuf], list: &mut Vec<PathBuf>) {
    if !hidden.iter().any(|it| it.starts_with(path)) {
        list.push(path.into());
    } else if !hidden.iter().any(|it| it == path) {
        let entries = path.read_dir().into_iter().flatten().flatten();
        let entries = entries.filter(|entry| entry.file_type().is_ok_and(|it| !it.is_symlink()));
        entries.for_each(|entry| list_around(&entry.path(), hidden, list));
    }
}

impl Grants {
    /// On this thread, and all that it starts.
    pub fn enforce(&self) -> anyhow::Result<()> {
        let (all, read) = (AccessFs::from_all(ABI::V9), AccessFs::from_read(ABI::V9));
        let mut ruleset = Ruleset::default().scope(Scope::AbstractUnixSocket | Scope::Signal)?;
        let Some(Files { readable, writable, has_network }) = &self.files else {
            if version() < FOR_SOCKETS {
                return Ok(ruleset.create()?.restrict_self().map(drop)?);
            }
            // Handling any right forbids moving files between folders, unless that is granted.
            let ruleset =
                ruleset.handle_access(AccessFs::ResolveUnix | AccessFs::Refer)?.create()?;
            let ruleset = ruleset.add_rules(path_beneath_rules(["/"], AccessFs::Refer))?;
            return Ok(ruleset
                .add_rules(path_beneath_rules(&self.sockets, AccessFs::ResolveUnix))?
                .restrict_self()
                .map(drop)?);
        };
        if !has_network {
            ruleset = ruleset.handle_access(AccessNet::from_all(ABI::V10))?;
        }
        let write =
            all & !read & !(AccessFs::ResolveUnix | AccessFs::MakeBlock | AccessFs::MakeChar);
        let enforced = (ruleset.handle_access(all)?.create()?)
            .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir))?
            .add_rules(path_beneath_rules(readable, AccessFs::ReadFile | AccessFs::Execute))?
            .add_rules(path_beneath_rules(writable, write))?
            .add_rules(path_beneath_rules(&self.sockets, AccessFs::ResolveUnix))?
            .restrict_self()?;
        ensure!(enforced.ruleset != RulesetStatus::NotEnforced, "Landlock is not enforced");
        Ok(())
    }
}
