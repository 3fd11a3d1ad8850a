//! Which changes a diff or an undo is about: those of one run or several, and of which paths.

use std::fmt;
use std::path::Path;

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use super::change_set::{ChangeSet, Edit};
use super::contents::{Contents, Pack};
use super::files::{ancestors, os_path, relative};
use super::ledger::Ledger;
use super::renames;
use super::storage::Storage;
use crate::text::one_line;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Selection {
    /// Oldest first.
    pub runs: Vec<String>,
    /// Files and folders, absolute or from the workspace. None means all.
    pub paths: Vec<String>,
}

impl From<&str> for Selection {
    fn from(run: &str) -> Self {
        Self { runs: vec![run.into()], paths: Vec::new() }
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.runs.join(", "))?;
        if self.paths.is_empty() { Ok(()) } else { write!(f, " in {}", self.paths.join(", ")) }
    }
}

/// The paths of a selection, each of which has changed.
pub struct Chosen(Vec<Vec<u8>>);

impl Chosen {
    pub fn among(paths: &[String], set: &ChangeSet) -> anyhow::Result<Self> {
        let root = os_path(&set.workspace.root);
        let one = |given: &String| {
            let path = relative(&root, &root.join(Path::new(given)));
            let chosen = Self(Vec::from_iter(path));
            ensure!(
                set.edits.iter().any(|edit| chosen.has(edit)),
                "nothing was changed: `paths` names {:?}, where the run changed nothing. Name \
                 files or folders from its list of changes",
                one_line(given, 200)
            );
            Ok(chosen.0)
        };
        let all = paths.iter().map(one).collect::<anyhow::Result<Vec<_>>>()?.concat();
        Ok(Self(if paths.is_empty() { vec![Vec::new()] } else { all }))
    }

    pub fn has(&self, edit: &Edit) -> bool {
        edit.sides().any(|side| self.holds(&side.path))
    }

    fn holds(&self, path: &[u8]) -> bool {
        ancestors(path).chain([path]).any(|step| self.0.iter().any(|chosen| chosen == step))
    }

    /// A chosen folder, one inside it, or one on the way to a chosen path.
    pub fn touches(&self, folder: &[u8]) -> bool {
        self.holds(folder) || self.0.iter().flat_map(|path| ancestors(path)).any(|it| it == folder)
    }
}

/// Several runs as one, less what others did between them.
pub fn sum(
    runs: impl Iterator<Item = anyhow::Result<(ChangeSet, Contents)>>,
    storage: &Storage,
) -> anyhow::Result<(ChangeSet, Contents)> {
    let limits = &storage.limits;
    let mut all = Contents::new(Pack::temporary(storage)?, &[], limits.git_patience);
    let (mut ledger, mut rest) = (Ledger::default(), ChangeSet::default());
    for run in runs {
        let (set, mut contents) = run?;
        for mut edit in set.edits {
            if edit.is_bare_move(limits) {
                let origin = edit.before.as_ref().map(|side| &side.path[..]);
                match rest.edits.iter_mut().find(|earlier| Some(earlier.path()) == origin) {
                    Some(earlier) => earlier.after = edit.after,
                    None => rest.edits.push(edit),
                }
                continue;
            }
            for side in edit.before.iter_mut().chain(&mut edit.after) {
                // One that is lost is left nowhere, which a diff and an undo both report.
                let _ = all.adopt(&mut side.version, &mut contents);
            }
            ledger.record(&edit, &mut all);
        }
        set.folders.into_iter().for_each(|edit| ledger.record_folder(edit));
        rest.workspace = set.workspace;
        rest.git_warnings.extend(set.git_warnings);
        rest.lost_references.extend(set.lost_references);
        rest.hidden_losses.extend(set.hidden_losses);
        rest.entangled.extend(set.entangled);
    }
    let ChangeSet { edits, folders, entangled, .. } = ledger.change_set(&rest.workspace);
    rest.edits.retain(|edit| edit.is_bare_move(limits));
    rest.edits = renames::pair([rest.edits, edits].concat(), &mut all);
    rest.entangled.extend(entangled);
    Ok((ChangeSet { folders, ..rest }, all))
}
