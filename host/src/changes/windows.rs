//! Links and busy files, as Windows has them.

use std::io;
use std::os::windows::fs::{symlink_dir, symlink_file};
use std::path::{Component, Path, PathBuf, Prefix};
use std::time::Duration;

use cap_std::fs::{Dir, Metadata, MetadataExt};
use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_PRIVILEGE_NOT_HELD, ERROR_SHARING_VIOLATION,
};

const FOLDER_ATTRIBUTE: u32 = 0x10;
/// Virus scanners and indexers open each new file for a moment.
const PAUSES_MS: [u64; 6] = [5, 20, 50, 100, 300, 500];

pub fn is_for_folder(link: &Metadata) -> bool {
    link.file_attributes() & FOLDER_ATTRIBUTE != 0
}

fn has_code(error: &io::Error, codes: &[u32]) -> bool {
    error.raw_os_error().is_some_and(|code| codes.contains(&code.cast_unsigned()))
}

/// cap-std makes no junction, and no link to an absolute path.
fn full_path(root: &Dir, path: &Path) -> io::Result<PathBuf> {
    let mut full = winx::file::get_file_path(&root.try_clone()?.into_std_file())?;
    full.extend(path.components());
    Ok(full)
}

/// A link to a folder by its drive is made as a junction, which needs no privilege.
pub fn create_link(root: &Dir, path: &Path, target: &Path, is_for_folder: bool) -> io::Result<()> {
    let link = full_path(root, path)?;
    let names_drive = matches!(target.components().next(), Some(Component::Prefix(prefix))
        if matches!(prefix.kind(), Prefix::Disk(_) | Prefix::VerbatimDisk(_)));
    let made = match is_for_folder {
        // It makes a folder first, and leaves that if it fails.
        true if names_drive => junction::create(target, &link).inspect_err(|error| {
            if error.kind() != io::ErrorKind::AlreadyExists {
                let _ = std::fs::remove_dir(&link);
            }
        }),
        true => symlink_dir(target, &link),
        false => symlink_file(target, &link),
    };
    made.map_err(|error| match has_code(&error, &[ERROR_PRIVILEGE_NOT_HELD]) {
        true => io::Error::other(
            "making a symbolic link needs Developer Mode: turn that on in Settings",
        ),
        false => error,
    })
}

/// A link to a folder goes as a folder does, and a read-only file not at all.
pub fn remove(root: &Dir, path: &Path) -> io::Result<()> {
    let found = root.symlink_metadata(path)?;
    if found.is_symlink() && is_for_folder(&found) {
        return std::fs::remove_dir(full_path(root, path)?);
    }
    let mut permissions = found.permissions();
    if found.is_file() && permissions.readonly() {
        permissions.set_readonly(false);
        root.set_permissions(path, permissions)?;
    }
    when_released(|| root.remove_file(path))
}

pub fn when_released(work: impl Fn() -> io::Result<()>) -> io::Result<()> {
    let is_held =
        |error: &io::Error| has_code(error, &[ERROR_SHARING_VIOLATION, ERROR_ACCESS_DENIED]);
    for pause in PAUSES_MS {
        match work() {
            Err(error) if is_held(&error) => std::thread::sleep(Duration::from_millis(pause)),
            done => return done,
        }
    }
    work().map_err(|error| match is_held(&error) {
        true => {
            io::Error::other(format!("close the program that has it open, and try again ({error})"))
        }
        false => error,
    })
}
