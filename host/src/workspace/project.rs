//! The folders that count as one project in lists of runs.

use std::path::{Path, PathBuf};

use super::repository::{Checkout, small_text};

/// `dir`, or in a repository the tops of all its worktrees. Blocks.
pub fn project_folders(dir: &Path, home: &Path) -> Vec<PathBuf> {
    // A home that is a repository holds many projects.
    let Some(Checkout { top, common, .. }) =
        Checkout::around(dir).filter(|it| !home.starts_with(&it.top))
    else {
        return vec![dir.into()];
    };
    let linked = common.join("worktrees").read_dir().into_iter().flatten().flatten();
    let linked = linked.filter_map(|entry| {
        Some(crate::config::real_path(
            &entry.path().join(small_text(&entry.path().join("gitdir"))?.trim()),
        ))
    });
    let gits = linked.chain([common]).filter(|git| git.ends_with(".git"));
    gits.filter_map(|git| git.parent().map(PathBuf::from)).chain([top]).collect()
}
