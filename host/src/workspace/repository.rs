//! The git folders of a checkout. An agent may have planted a `.git` file, so one counts only if
//! the folder that it names points back. Every call blocks.

use std::path::{Path, PathBuf};

#[derive(Debug, Clone, PartialEq)]
pub struct Checkout {
    pub top: PathBuf,
    /// With its index and HEAD.
    pub own: PathBuf,
    /// With the objects and references, which all worktrees share.
    pub common: PathBuf,
}

impl Checkout {
    /// The nearest that holds `dir`, which is a real path.
    pub fn around(dir: &Path) -> Option<Self> {
        Self::at(dir.ancestors().find(|top| top.join(".git").symlink_metadata().is_ok())?)
    }

    pub fn at(top: &Path) -> Option<Self> {
        let link = top.join(".git");
        if link.symlink_metadata().ok()?.is_dir() {
            return Some(Self { top: top.into(), own: link.clone(), common: link });
        }
        let own = dunce::canonicalize(top.join(small_text(&link)?.strip_prefix("gitdir:")?.trim()))
            .ok()?;
        let leads = |named: &str, to: &Path| {
            dunce::canonicalize(own.join(named.trim())).is_ok_and(|it| it == to)
        };
        let common = if small_text(&own.join("gitdir")).is_some_and(|back| leads(&back, &link)) {
            own.parent().filter(|folder| folder.ends_with("worktrees"))?.parent()?.into()
        } else {
            let config = small_text(&own.join("config"))?;
            let mut trees =
                config.lines().filter_map(|line| line.trim().strip_prefix("worktree = "));
            trees.any(|tree| leads(tree, top)).then(|| own.clone())?
        };
        Some(Self { top: top.into(), own, common })
    }
}

/// None for a link, or a pipe that would never answer.
pub fn small_text(path: &Path) -> Option<String> {
    path.symlink_metadata().ok().filter(|it| it.is_file() && it.len() < 1 << 20)?;
    Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into())
}
