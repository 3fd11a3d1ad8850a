//! The file system as tracking sees it, and all that differs between platforms.
//!
//! A path inside the workspace is bytes joined by `/`; the workspace itself is the empty path.

use std::borrow::Cow;
use std::io::{self, Read};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, ensure};
use bstr::{ByteSlice, ByteVec};
use cap_std::fs::{Dir, File, Metadata, OpenOptions};
use serde::{Deserialize, Serialize};

use super::limits::MIB;

pub const SECOND: i64 = 1_000_000_000;
/// How far the times of files can lag behind the clock.
pub const CLOCK_TICK: i64 = SECOND / 50;

/// A link's `mode`, where Windows tells that it leads to a folder.
pub const FOLDER_LINK: u32 = 1;

/// What `lstat` says. Times are in nanoseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    pub modified: i64,
    /// The inode's change time, which no program can set back. Windows offers only `modified`.
    pub changed: i64,
    /// On Windows, the creation time, which a move keeps too.
    pub inode: u64,
    pub mode: u32,
    pub link: bool,
}

impl Stamp {
    #[cfg(unix)]
    pub fn of(metadata: &Metadata) -> Self {
        use cap_std::fs::MetadataExt;
        let nanos = |seconds: i64, rest: i64| seconds.wrapping_mul(SECOND).wrapping_add(rest);
        let link = metadata.is_symlink();
        Self {
            size: metadata.len(),
            modified: nanos(metadata.mtime(), metadata.mtime_nsec()),
            changed: nanos(metadata.ctime(), metadata.ctime_nsec()),
            inode: metadata.ino(),
            mode: if link { 0 } else { metadata.mode() & 0o7777 },
            link,
        }
    }

    #[cfg(windows)]
    pub fn of(metadata: &Metadata) -> Self {
        let time =
            |time: io::Result<cap_std::time::SystemTime>| time.map_or(0, |it| nanos(it.into_std()));
        let (modified, link) = (time(metadata.modified()), metadata.is_symlink());
        let mode = match () {
            () if link && super::windows::is_for_folder(metadata) => FOLDER_LINK,
            () if link => 0,
            // On a folder the attribute only marks it as customised.
            () if metadata.permissions().readonly() && !metadata.is_dir() => 0o444,
            () => 0o644,
        };
        let (size, inode) = (metadata.len(), time(metadata.created()).cast_unsigned());
        Self { size, modified, changed: modified, inode, mode, link }
    }

    /// But for the change time, which moving a file or another of its hard links alters.
    pub fn is_untouched(&self, other: &Self) -> bool {
        // On Windows a file that takes a name just given up also takes its creation time.
        let inode = if cfg!(windows) { other.inode } else { self.inode };
        Self { changed: other.changed, inode, ..*self } == *other
    }

    /// Whether any write after `now` must give another stamp. One within the same tick of the file
    /// system's clock need not. A round time suggests a coarse clock, such as FAT's two seconds.
    pub fn is_settled(&self, now: SystemTime) -> bool {
        let tick = if self.changed % (SECOND / 100) == 0 { 2 * SECOND } else { 0 };
        self.changed < nanos(now) - tick - CLOCK_TICK
    }
}

pub fn nanos(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64)
}

pub fn join(folder: &[u8], name: &[u8]) -> Vec<u8> {
    if folder.is_empty() { name.into() } else { [folder, b"/", name].concat() }
}

/// The folders that hold `path`, outermost first, starting with the workspace.
pub fn ancestors(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    let slashes = memchr::memchr_iter(b'/', path);
    (!path.is_empty()).then_some(0).into_iter().chain(slashes).map(|end| &path[..end])
}

pub fn parent(path: &[u8]) -> &[u8] {
    ancestors(path).next_back().unwrap_or_default()
}

/// A path below `root`, as tracking writes it.
pub fn relative(root: &Path, path: &Path) -> Option<Vec<u8>> {
    Some(bstr::join("/", path.strip_prefix(root).ok()?.components().map(path_bytes)))
}

pub fn base_name(path: &[u8]) -> &[u8] {
    path.rsplit_once_str("/").map_or(path, |(_, name)| name)
}

pub fn os_path(path: &[u8]) -> Cow<'_, Path> {
    if path.is_empty() { Path::new(".").into() } else { path.to_path_lossy() }
}

pub fn path_bytes(path: impl AsRef<Path>) -> Vec<u8> {
    Vec::from_path_lossy(path.as_ref()).into_owned()
}

/// Nothing that is opened through the result can lie outside it. `None` if the folder is gone.
pub fn open_root(root: &Path) -> anyhow::Result<Option<Dir>> {
    let context = || format!("cannot open the workspace {}", root.display());
    let real = match dunce::canonicalize(root) {
        Err(error) if is_gone(&error) => return Ok(None),
        real => real.with_context(context)?,
    };
    ensure!(real == dunce::simplified(root), "{}: it is now a link to another folder", context());
    Dir::open_ambient_dir(root, cap_std::ambient_authority()).map(Some).with_context(context)
}

pub fn is_gone(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// What is at `path`, if no link is on the way to it.
pub fn look_directly(root: &Dir, path: &[u8]) -> Option<Metadata> {
    let look = |path: &[u8]| root.symlink_metadata(os_path(path)).ok();
    ancestors(path).all(|folder| look(folder).is_some_and(|it| it.is_dir())).then(|| look(path))?
}

/// Refuses a link, and does not wait if a pipe has taken the file's place.
pub fn open_regular(root: &Dir, path: &[u8]) -> io::Result<(File, Stamp)> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    {
        use rustix::fs::OFlags;
        let flags = OFlags::NONBLOCK | OFlags::NOFOLLOW;
        cap_std::fs::OpenOptionsExt::custom_flags(&mut options, flags.bits() as i32);
    }
    let file = root.open_with(os_path(path), options.read(true))?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    Ok((file, Stamp::of(&metadata)))
}

/// The start of a file of rules or settings; empty if there is no such regular file.
pub fn read_rules(root: &Dir, path: &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    let read = open_regular(root, path).and_then(|(file, _)| file.take(MIB).read_to_end(&mut text));
    read.map(|_| text).unwrap_or_default()
}

/// The same for a file of git's, which need not lie in the workspace.
pub fn read_git_file(path: &Path) -> Vec<u8> {
    let read = || {
        let folder = Dir::open_ambient_dir(path.parent()?, cap_std::ambient_authority()).ok()?;
        Some(read_rules(&folder, &path_bytes(path.file_name()?)))
    };
    read().unwrap_or_default()
}

/// Of a file or a link.
pub fn remove(root: &Dir, path: &[u8]) -> io::Result<()> {
    #[cfg(unix)]
    return root.remove_file(os_path(path));
    #[cfg(windows)]
    super::windows::remove(root, &os_path(path))
}

pub fn rename(root: &Dir, from: &[u8], to: &[u8]) -> io::Result<()> {
    let rename = || root.rename(os_path(from), root, os_path(to));
    #[cfg(unix)]
    return rename();
    #[cfg(windows)]
    super::windows::when_released(rename)
}

pub fn set_mode(root: &Dir, path: &[u8], mode: u32) -> io::Result<()> {
    #[cfg(unix)]
    let permissions = cap_std::fs::PermissionsExt::from_mode(mode);
    #[cfg(windows)]
    let permissions = {
        let mut permissions = root.metadata(os_path(path))?.permissions();
        permissions.set_readonly(mode & 0o200 == 0);
        permissions
    };
    root.set_permissions(os_path(path), permissions)
}

/// Creates a file or a link like `stamp`. A file is private until it is complete.
pub fn create(root: &Dir, path: &[u8], stamp: &Stamp, content: &[u8]) -> io::Result<()> {
    if stamp.link {
        #[cfg(unix)]
        return root.symlink_contents(os_path(content), os_path(path));
        #[cfg(windows)]
        return super::windows::create_link(
            root,
            &os_path(path),
            &os_path(content),
            stamp.mode == FOLDER_LINK,
        );
    }
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    cap_std::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = root.open_with(os_path(path), options.write(true).create_new(true))?;
    io::Write::write_all(&mut file, content)?;
    set_mode(root, path, stamp.mode)
}

pub fn link(root: &Dir, path: &[u8], target: &Path, is_folder: bool) -> io::Result<()> {
    let mode = if is_folder { FOLDER_LINK } else { 0 };
    let stamp = Stamp { size: 0, modified: 0, changed: 0, inode: 0, mode, link: true };
    create(root, path, &stamp, &path_bytes(target))
}
