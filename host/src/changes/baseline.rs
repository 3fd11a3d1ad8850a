//! Taking a run's first snapshot, with as little reading and copying as the last run's allows.

use std::path::Path;
use std::time::SystemTime;

use anyhow::Context;
use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};

use super::capture::Capture;
use super::change_set::Workspace;
use super::contents::Pack;
use super::files::{nanos, open_root, path_bytes, relative};
use super::inventory::{self, Item};
use super::limits::Limits;
use super::listing::naming;
use super::references::References;
use super::scan::{self, Scanned};
use super::snapshot::{Certainty, Place, Snapshot};
use super::storage::{Owner, Storage, Stored, appended};
use super::walk::Tree;

#[derive(Debug, Serialize, Deserialize)]
pub struct Baseline {
    /// It stays first: `storage` reads it alone.
    pub owner: Owner,
    pub workspace: Workspace,
    pub warnings: Vec<String>,
    pub snapshot: Snapshot,
    /// In nanoseconds; 0 if it is not known.
    #[serde(deserialize_with = "appended")]
    pub began: i64,
    #[serde(deserialize_with = "appended")]
    pub inventory: Vec<Item>,
    /// Those of each of the workspace's repositories.
    #[serde(deserialize_with = "appended")]
    pub references: Vec<References>,
}

/// The name under which a workspace's last baseline is stored.
pub fn workspace_name(root: &[u8]) -> String {
    blake3::hash(root).to_hex()[..32].into()
}

pub fn tree<'a>(dir: &'a Dir, root: &Path, storage: &Storage) -> Tree<'a> {
    let own = dunce::canonicalize(&storage.dir).ok();
    let skip = own.and_then(|own| relative(root, &own));
    Tree { root: dir, skip, most_entries: storage.limits.entries }
}

impl Baseline {
    pub fn take(run_id: &str, root: &Path, storage: &Storage) -> anyhow::Result<(Self, Pack)> {
        let (limits, began) = (&storage.limits, nanos(SystemTime::now()));
        let dir = open_root(root)?.with_context(|| format!("{} does not exist", root.display()))?;
        let name = workspace_name(&path_bytes(root));
        // It only saves work, so a damaged one is as good as none.
        let mut last: Option<Self> = storage.read(&name, Stored::Last).ok().flatten();
        let open = |name: &str| Pack::at(storage.path(name, Stored::Pack), limits.snapshot);
        let shared = last.as_mut().and_then(|last| {
            let pack = open(&last.owner.pack);
            last.shares(&pack, limits).then(|| (last.owner.pack.clone(), pack))
        });
        let (pack_name, mut pack) = shared.unwrap_or_else(|| (run_id.into(), open(run_id)));

        let tree = tree(&dir, root, storage);
        let earlier = last.as_ref().map(|last| &last.snapshot);
        let Scanned { mut snapshot, hash, prefix, repositories, broken, skipped, references } =
            scan::first(&tree, root, earlier, limits.git_patience)?;
        drop(last);
        let spent = request_missing_copies(&mut snapshot, limits);
        Capture { root: &dir, hash, limits, pack: &mut pack, spent }.run(&mut snapshot);
        pack.touch();

        let broken =
            naming("not readable as a git repository, so its state is not watched", broken);
        let baseline = Self {
            owner: Owner { run_id: run_id.into(), pack: pack_name },
            workspace: Workspace { root: path_bytes(root), prefix, hash, repositories },
            warnings: broken.into_iter().collect(),
            snapshot,
            began,
            inventory: inventory::take(&dir, skipped, limits.inventory),
            references,
        };
        Ok((baseline, pack))
    }

    /// Whether the next run should go on with this pack. If it was evicted, is cut short or is
    /// mostly old versions, the copies in it are forgotten instead.
    fn shares(&mut self, pack: &Pack, limits: &Limits) -> bool {
        let (mut live, mut end) = (0, 0);
        for file in self.snapshot.files() {
            if let Place::Pack { offset, length } = file.version.place {
                (live, end) = (live + length, end.max(offset + length));
            }
        }
        let usable = (end..=2 * live + limits.kept_file).contains(&pack.length());
        if !usable {
            let files = self.snapshot.folders.values_mut().flat_map(|folder| &mut folder.files);
            let copied = files.filter(|file| matches!(file.version.place, Place::Pack { .. }));
            copied.for_each(|file| file.version.place = Place::Nowhere);
        }
        usable
    }
}

/// Has files read again whose id is known but whose content is nowhere, while there is room for
/// them. Returns how much of the allowance the files that need no reading use.
fn request_missing_copies(snapshot: &mut Snapshot, limits: &Limits) -> u64 {
    let mut spent = 0;
    for file in snapshot.folders.values_mut().flat_map(|folder| &mut folder.files) {
        let version = &mut file.version;
        let wanted = !version.ignored && version.stamp.size <= limits.kept_file;
        match version.place {
            Place::Git { .. } => {}
            Place::Nowhere if wanted => (version.id, file.certainty) = (None, Certainty::Unsure),
            Place::Nowhere if file.certainty != Certainty::Settled => {}
            Place::Nowhere | Place::Pack { .. } => spent += version.stamp.size,
        }
    }
    spent
}
