//! Looking at the workspace again and again, to find what has changed since the last look.

use std::collections::BTreeSet;
use std::path::PathBuf;

use cap_std::fs::Dir;

use super::baseline::{Baseline, tree};
use super::capture::Capture;
use super::contents::Pack;
use super::files::{Stamp, ancestors, base_name, look_directly, open_root, os_path, parent};
use super::moves::{self, Moves};
use super::scan;
use super::seen::{News, Seen, unread};
use super::snapshot::{File, Folder, Snapshot, State};
use super::storage::Storage;

pub struct Observer {
    pub storage: Storage,
    pub baseline: Baseline,
    /// The workspace, or its copy.
    pub root: PathBuf,
    seen: Seen,
    /// Files in ignored folders, which no snapshot has and which are looked at one by one.
    hidden: BTreeSet<Vec<u8>>,
}

#[derive(Default)]
pub struct Sight {
    pub now: Snapshot,
    pub moves: Moves,
}

impl Observer {
    pub fn new(storage: &Storage, baseline: Baseline) -> Self {
        Self {
            root: os_path(&baseline.workspace.root).into(),
            storage: storage.clone(),
            baseline,
            seen: Seen::default(),
            hidden: BTreeSet::new(),
        }
    }

    pub fn last_seen(&self, path: &[u8]) -> State {
        self.seen.file(&self.baseline.snapshot, path).map(|file| file.version)
    }

    /// New content goes to `pack`. Without `wants_moves`, the sight may lack them.
    pub fn look(&mut self, pack: &mut Pack, wants_moves: bool) -> anyhow::Result<(News, Sight)> {
        let Baseline { workspace, snapshot: first, .. } = &self.baseline;
        let (root, limits) = (self.root.clone(), &self.storage.limits);
        let (dir, mut sight, mut read) = (open_root(&root)?, Sight::default(), Vec::new());
        if let Some(dir) = &dir {
            sight.now = scan::later(&tree(dir, &root, &self.storage), &workspace.prefix, first)?;
            self.seen.recall(&mut sight.now);
            let copies;
            (read, copies) = unread(&sight.now, limits.kept_file);
            if copies || wants_moves {
                sight.moves = moves::trace(dir, &self.baseline, &mut sight.now, limits);
            }
            Capture { root: dir, hash: workspace.hash, limits, pack, spent: 0 }.run(&mut sight.now);
        }
        let mut news = self.seen.update(first, &sight.now, read, &self.hidden);
        if let Some(dir) = &dir {
            for path in self.hidden.clone() {
                news.edits.extend(self.look_in(dir, &path, pack).edits);
            }
        }
        Ok((news, sight))
    }

    /// At one file and the folders that hold it, even in an ignored folder.
    pub fn look_at(&mut self, path: &[u8], pack: &mut Pack) -> anyhow::Result<News> {
        let dir = open_root(&self.root)?;
        Ok(dir.map(|dir| self.look_in(&dir, path, pack)).unwrap_or_default())
    }

    fn look_in(&mut self, dir: &Dir, path: &[u8], pack: &mut Pack) -> News {
        let Baseline { workspace, snapshot: first, .. } = &self.baseline;
        let by_rule = scan::is_ignored(&workspace.prefix, first, path);
        let mut part = Snapshot::default();
        for folder in ancestors(path) {
            let Some(found) = look_directly(dir, folder).filter(|it| it.is_dir()) else { break };
            let mode = Stamp::of(&found).mode;
            part.folders.insert(folder.into(), Folder { mode, ..Folder::default() });
        }
        let found = look_directly(dir, path).filter(|it| it.is_file() || it.is_symlink());
        if let Some((found, folder)) = found.zip(part.folders.get_mut(parent(path))) {
            let known = self.seen.file(first, path);
            let ignored = by_rule.unwrap_or(true) || known.is_some_and(|it| it.version.ignored);
            let mut file = File::unread(base_name(path).into(), Stamp::of(&found), ignored);
            known.into_iter().for_each(|known| file.recall(known));
            folder.files.push(file);
        }
        let limits = &self.storage.limits;
        Capture { root: dir, hash: workspace.hash, limits, pack, spent: 0 }.run(&mut part);
        let folders = ancestors(path).filter(|_| by_rule.is_some()).map(<[u8]>::to_vec);
        let news = self.seen.update_paths(first, &part, [&path.into()], &Vec::from_iter(folders));
        let is_first_sight = by_rule.is_none() && self.hidden.insert(path.into());
        if is_first_sight { News::default() } else { news }
    }
}
