//! A quick look through a workspace's upper folders, and through its git settings. Every call blocks.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use super::places::{OF_CLIENTS, OF_GIT};
use crate::changes::is_usually_ignored;
use crate::config::{Config, real_path};
use crate::workspace::{Checkout, small_text};

const MOST_FOLDERS: usize = 300;
const MOST_ENTRIES: usize = 5000;
const DEEPEST: usize = 3;
const MOST_GIT_FILES: usize = 200;

/// The entries whose names are `wanted`, nearest first: in `dir`, a little below, and up to `top`.
pub fn find(dir: &Path, top: &Path, wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let above = dir.ancestors().skip(1).take_while(|it| it.starts_with(top));
    let mut waiting = VecDeque::from_iter(
        [(dir.to_owned(), 0)].into_iter().chain(above.map(|it| (it.into(), DEEPEST))),
    );
    let (mut found, mut seen) = (Vec::new(), 0);
    for _ in 0..MOST_FOLDERS {
        let Some((folder, depth)) = waiting.pop_front().filter(|_| seen < MOST_ENTRIES) else {
            break;
        };
        for entry in folder.read_dir().into_iter().flatten().flatten().take(10 * MOST_ENTRIES) {
            let name = entry.file_name();
            let name = name.to_string_lossy();
            seen += 1;
            if wanted(&name) {
                found.push(entry.path());
            } else if depth < DEEPEST
                && !name.starts_with('.')
                && entry.file_type().is_ok_and(|it| it.is_dir())
                && !is_usually_ignored(name.as_bytes())
            {
                waiting.push_back((entry.path(), depth + 1));
            }
        }
    }
    found
}

pub fn of_clients(dir: &Path) -> impl Iterator<Item = PathBuf> {
    OF_CLIENTS.iter().map(|name| dir.join(name))
}

/// What tells git to run something in this checkout, whether it exists yet or not.
pub fn of_git(checkout: &Checkout, config: &Config) -> BTreeSet<PathBuf> {
    let Checkout { top, own, common } = checkout;
    let mut folders = vec![common.clone()];
    let mut next = 0;
    while let Some(folder) = folders.get(next).filter(|_| next < MOST_GIT_FILES).cloned() {
        let is_git = folder.join("HEAD").exists();
        let parents = if is_git {
            vec![folder.join("modules"), folder.join("worktrees")]
        } else {
            vec![folder]
        };
        let inner = parents.iter().flat_map(|it| it.read_dir().into_iter().flatten().flatten());
        folders.extend(
            inner.filter(|it| it.file_type().is_ok_and(|it| it.is_dir())).map(|it| it.path()),
        );
        next += 1;
    }
    folders.retain(|folder| folder.join("HEAD").exists());
    let mut paths: BTreeSet<_> =
        folders.iter().flat_map(|folder| OF_GIT.map(|name| folder.join(name))).collect();
    paths.extend(
        (*own != top.join(".git"))
            .then(|| [top.join(".git"), own.join("gitdir")])
            .into_iter()
            .flatten(),
    );

    let home = &config.dirs.home;
    let mut settings = vec![
        common.join("config"),
        own.join("config.worktree"),
        home.join(".gitconfig"),
        home.join(".config/git/config"),
    ];
    for _ in 0..MOST_GIT_FILES {
        let Some(file) = settings.pop() else { break };
        let text = small_text(&real_path(&file)).unwrap_or_default();
        let Ok(parsed) = gix::config::File::try_from(&*text) else { continue };
        let values = |section: &str, key: &str| {
            let sections = parsed.sections_by_name(section).into_iter().flatten();
            Vec::from_iter(
                sections
                    .flat_map(|it| it.values(key))
                    .map(|it| config.dirs.expand(Path::new(&it.to_string()))),
            )
        };
        let included = [values("include", "path"), values("includeIf", "path")].concat();
        let included = included.iter().map(|path| real_path(&file.with_file_name("").join(path)));
        settings.extend(included.filter(|path| paths.insert(path.clone())));
        paths.extend(
            values("core", "hooksPath")
                .iter()
                .map(|path| real_path(&top.join(path)))
                .filter(|path| path != top),
        );
    }
    // A hook is often a link to a script in the tree.
    let hooks = common.join("hooks").read_dir().into_iter().flatten().flatten();
    paths.extend(hooks.filter(|it| it.path().is_symlink()).map(|it| real_path(&it.path())));
    paths
}
