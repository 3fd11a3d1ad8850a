//! File operations that every layer needs.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// None if there is no such file.
pub fn read_if_present(path: &Path) -> io::Result<Option<String>> {
    match std::fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some),
    }
}

/// With links resolved as far as the path exists.
pub fn real_path(path: &Path) -> PathBuf {
    let resolved = path.ancestors().find_map(|existing| {
        let rest = path.strip_prefix(existing).ok()?;
        Some(dunce::canonicalize(existing).ok()?.components().chain(rest.components()).collect())
    });
    resolved.unwrap_or_else(|| path.into())
}

/// Creates the directory and its missing parents so that only this user can enter them.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Readers see the old content or the new, never a part. A new file is private to this user; an
/// existing one keeps its permissions, and a link to one stays a link.
pub fn write_atomically(path: &Path, content: &[u8]) -> io::Result<()> {
    let path = dunce::canonicalize(path).unwrap_or_else(|_| path.into());
    let dir = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    create_private_dir(dir)?;
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    file.write_all(content)?;
    if let Ok(existing) = path.metadata() {
        file.as_file().set_permissions(existing.permissions())?;
    }
    file.as_file().sync_data()?;
    file.persist(&path)?;
    Ok(())
}

/// Removes a file or a tree, as far as it can. Go and overlay mounts leave folders that not even
/// their owner may change.
pub fn remove_tree(path: &Path) {
    if !path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
        // On Windows a link to a folder goes as a folder does.
        let _ = std::fs::remove_file(path).or_else(|_| std::fs::remove_dir(path));
    } else if std::fs::remove_dir_all(path).is_err() {
        #[cfg(unix)]
        let _ = std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o700));
        path.read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .for_each(|entry| remove_tree(&entry.path()));
        let _ = std::fs::remove_dir(path);
    }
}
