//! A policy as bubblewrap's arguments.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use crate::config::{Network, create_private_dir};
use crate::sandbox::caches::Overlay;
use crate::sandbox::policy::{Access, Policy};

pub const BASE: [&str; 12] = [
    "--ro-bind",
    "/",
    "/",
    "--dev",
    "/dev",
    "--unshare-pid",
    "--proc",
    "/proc",
    "--as-pid-1",
    "--new-session",
    "--cap-drop",
    "ALL",
];
/// Root keeps these, as files of any owner are its to change, and none that could undo a mount.
const OF_ROOT: [&str; 6] = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID"];

enum Mount {
    Writable,
    ReadOnly,
    Blank,
    Layer(PathBuf),
}

/// What is mounted besides the policy's own rules.
pub struct Extras {
    pub overlays: Vec<Overlay>,
    pub caches: Option<PathBuf>,
    pub sockets: Vec<PathBuf>,
    pub keeper: PathBuf,
}

/// Blocks.
pub fn arguments(policy: &Policy, extras: &Extras) -> io::Result<Vec<OsString>> {
    let mut all = Vec::from(BASE.map(OsString::from));
    if rustix::process::geteuid().is_root() {
        all.extend(
            OF_ROOT.iter().flat_map(|name| ["--cap-add".into(), format!("CAP_{name}").into()]),
        );
    }
    all.extend((policy.network == Network::Off).then(|| "--unshare-net".into()));
    let mut blanks = Vec::new();
    for (path, mount) in mounts(policy, extras) {
        let mut add = |option: &str, paths: &[&Path]| {
            all.extend([option.into()].into_iter().chain(paths.iter().map(OsString::from)))
        };
        let source = policy.site.physical(&path);
        match mount {
            Mount::Writable => add("--bind", &[&source, &path]),
            Mount::ReadOnly => add("--ro-bind", &[&source, &path]),
            Mount::Blank if source.is_dir() => {
                add("--tmpfs", &[&path]);
                blanks.push(path);
            }
            // Such a mount allows no device, so opening it fails.
            Mount::Blank => add("--ro-bind", &[Path::new("/dev/null"), &path]),
            Mount::Layer(layer) => all.extend(overlay(&path, &layer)?),
        }
    }
    all.extend(blanks.into_iter().flat_map(|path| ["--remount-ro".into(), path.into()]));
    Ok(all)
}

pub fn overlay(lower: &Path, layer: &Path) -> io::Result<[OsString; 6]> {
    let [upper, work] = ["upper", "work"].map(|name| layer.join(name));
    create_private_dir(&upper).and_then(|()| create_private_dir(&work))?;
    Ok([
        "--overlay-src".into(),
        lower.into(),
        "--overlay".into(),
        upper.into(),
        work.into(),
        lower.into(),
    ])
}

/// Parents first.
fn mounts(
    policy: &Policy,
    Extras { overlays, caches, sockets, keeper }: &Extras,
) -> BTreeMap<PathBuf, Mount> {
    let mut mounts = BTreeMap::new();
    for (path, access) in
        policy.rules.iter().filter(|(path, _)| policy.site.physical(path).exists())
    {
        let mount = match (access, path.parent().map(|parent| policy.access(parent))) {
            // Git replaces a file by renaming, which a mount would prevent.
            (Access::Write, Some(Access::Write)) if path.is_file() => continue,
            // An overlay takes the place of this, for a folder.
            (Access::Write, _) if policy.site.is_shared(path) => Mount::ReadOnly,
            (Access::Write, _) => Mount::Writable,
            (Access::Hidden, Some(Access::Hidden)) | (Access::Read, Some(Access::Read)) => continue,
            (Access::Hidden, _) => Mount::Blank,
            (Access::Read | Access::Guarded, _) => Mount::ReadOnly,
        };
        // A mount point cannot be renamed, and so replaced. Its folders must not be either.
        for folder in path.ancestors().skip(1).filter(|it| {
            *access != Access::Write
                && policy.access(it) == Access::Write
                && !policy.site.is_shared(it)
        }) {
            mounts.entry(folder.to_owned()).or_insert(Mount::Writable);
        }
        mounts.insert(path.clone(), mount);
    }
    let is_hidden = |path: &PathBuf| policy.access(path) == Access::Hidden;
    mounts.extend(overlays.iter().map(|it| (it.folder.clone(), Mount::Layer(it.layer.clone()))));
    mounts.extend(caches.iter().map(|path| (path.clone(), Mount::Writable)));
    mounts.extend(
        sockets
            .iter()
            .filter(|path| !is_hidden(path) && policy.site.physical(path).exists())
            .map(|path| (path.clone(), Mount::Blank)),
    );
    let wanted =
        policy.sockets.iter().chain([keeper]).filter(|path| is_hidden(path) && path.exists());
    mounts.extend(wanted.map(|path| (path.clone(), Mount::ReadOnly)));
    mounts
}
