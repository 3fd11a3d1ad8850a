//! A checked change set as work on the tree: new versions are written under temporary names, and
//! only then are names swapped.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Context;
use bstr::ByteSlice;
use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};

use super::check::Checked;
use super::steps::{ChangedMeanwhile, Step, Swap};
use crate::changes::change_set::Side;
use crate::changes::contents::Contents;
use crate::changes::files::{self, Stamp, ancestors, join, look_directly, os_path};
use crate::changes::limits::Limits;
use crate::changes::listing::{naming, shown};

/// Enough for the owner to add and remove entries.
const WRITABLE: u32 = if cfg!(unix) { 0o700 } else { 0o200 };
const TEMPORARY: &str = ".dsh-mcp-undo-";

#[derive(Serialize, Deserialize)]
pub struct Script {
    /// Each new version, with its temporary path.
    staged: Vec<(Vec<u8>, Side)>,
    /// The files that are taken away, and of which a copy is stored.
    displaced: Vec<Swap>,
    /// All the steps but those that put staged files in place.
    steps: Vec<Step>,
    /// The modes of the folders that are read-only at first, and the modes that folders end with.
    first_modes: BTreeMap<Vec<u8>, u32>,
    final_modes: BTreeMap<Vec<u8>, u32>,
}

/// What could not be taken back.
#[derive(Default)]
pub struct Remains {
    /// Someone has written there since, and only the stored copy has the file that was there.
    pub overtaken: Vec<Vec<u8>>,
    pub warnings: Vec<String>,
}

impl Script {
    pub fn new(Checked { set, folders, .. }: &Checked, run_id: &str, limits: &Limits) -> Self {
        let doomed = set.folders.iter().filter(|edit| edit.after.is_none());
        let doomed: BTreeSet<&[u8]> = doomed.map(|edit| edit.path.as_slice()).collect();
        // In the nearest folder that stays, a rename does not cross file systems.
        let mut count = 0;
        let mut temporary = |path: &[u8]| {
            let stays = |folder: &&[u8]| folders.contains_key(*folder) && !doomed.contains(folder);
            let folder = ancestors(path).rev().find(stays).unwrap_or_default();
            count += 1;
            join(folder, format!("{TEMPORARY}{run_id}-{count}").as_bytes())
        };
        let (mut staged, mut displaced, mut steps, mut moved) = (vec![], vec![], vec![], vec![]);
        for edit in &set.edits {
            let aside = edit.before.as_ref().map(|Side { path, version }| Swap {
                path: path.clone(),
                temporary: temporary(path),
                stamp: version.stamp,
            });
            steps.extend(aside.clone().map(Step::SetAside));
            if edit.is_bare_move(limits) {
                moved.extend(
                    aside.map(|swap| Step::PutInPlace(Swap { path: edit.path().into(), ..swap })),
                );
            } else {
                displaced.extend(aside);
                staged.extend(edit.after.clone().map(|side| (temporary(&side.path), side)));
            }
        }
        steps.extend(doomed.iter().rev().map(|path| Step::RemoveFolder {
            path: path.to_vec(),
            mode: folders[*path] | WRITABLE,
        }));
        let made = set.folders.iter().filter(|edit| edit.before.is_none());
        steps.extend(made.map(|edit| Step::MakeFolder { path: edit.path.clone() }).chain(moved));

        let mut first_modes = folders.clone();
        first_modes.retain(|_, mode| *mode & WRITABLE != WRITABLE);
        let mut final_modes = first_modes.clone();
        final_modes
            .extend(set.folders.iter().filter_map(|edit| Some((edit.path.clone(), edit.after?))));
        Self { staged, displaced, steps, first_modes, final_modes }
    }

    /// Writes the new versions, and returns their stamps.
    pub fn stage(&self, root: &Dir, contents: &mut Contents) -> anyhow::Result<Vec<Stamp>> {
        for (path, mode) in &self.first_modes {
            let unlocked = files::set_mode(root, path, mode | WRITABLE);
            unlocked.with_context(|| format!("cannot write in {}", shown(path)))?;
        }
        let stamps = self.staged.iter().map(|(temporary, Side { path, version })| {
            let mut write = || {
                files::create(root, temporary, &version.stamp, &contents.read(version)?)?;
                anyhow::Ok(Stamp::of(&root.symlink_metadata(os_path(temporary))?))
            };
            write().with_context(|| format!("cannot write {}", shown(path)))
        });
        stamps.collect()
    }

    /// `stamps` are those of the staged files.
    pub fn steps(&self, stamps: &[Stamp]) -> Vec<Step> {
        let placed = self.staged.iter().zip(stamps).map(|((temporary, side), stamp)| {
            Step::PutInPlace(Swap {
                path: side.path.clone(),
                temporary: temporary.clone(),
                stamp: *stamp,
            })
        });
        self.steps.iter().cloned().chain(placed).collect()
    }

    /// A program that had a file open can write to it after it was set aside.
    pub fn check_displaced(&self, root: &Dir) -> anyhow::Result<()> {
        let Some(swap) = self.displaced.iter().find(|swap| !swap.is_still_aside(root)) else {
            return Ok(());
        };
        Err(ChangedMeanwhile).with_context(|| format!("cannot change {}", shown(&swap.path)))
    }

    /// After the last step. Returns warnings.
    pub fn finish(&self, root: &Dir) -> Vec<String> {
        let made = self.steps.iter().filter(|step| matches!(step, Step::MakeFolder { .. }));
        let made: HashSet<_> = made.map(|step| step.path().to_lowercase()).collect();
        let staying = self.steps.iter().filter(|step| matches!(step, Step::RemoveFolder { .. }));
        let staying = staying.map(Step::path).filter(|path| {
            !made.contains(&path.to_lowercase())
                && look_directly(root, path).is_some_and(|it| it.is_dir())
        });
        let staying =
            naming("these folders stay, since they hold files that undo leaves alone", staying);
        let displaced = self.displaced.iter().map(|swap| &swap.temporary);
        staying.into_iter().chain(tidy(root, displaced, &self.final_modes)).collect()
    }

    /// `steps` are empty if staging did not end.
    pub fn roll_back(&self, root: &Dir, steps: &[Step]) -> Remains {
        let stuck: Vec<_> = steps.iter().rev().filter(|step| !step.take_back(root)).collect();
        let has_copy = self.displaced.iter().filter(|swap| swap.is_still_aside(root));
        let has_copy: HashSet<_> = has_copy.map(|swap| &swap.temporary).collect();
        let (mut overtaken, mut left) = (Vec::new(), Vec::new());
        for step in stuck {
            match step {
                Step::SetAside(swap) if has_copy.contains(&swap.temporary) => overtaken.push(swap),
                Step::SetAside(swap) => left.push(&swap.temporary[..]),
                other => left.push(other.path()),
            }
        }
        let staged = self.staged.iter().map(|(path, _)| path);
        let unwanted = staged.chain(overtaken.iter().map(|swap| &swap.temporary));
        let mut warnings = tidy(root, unwanted, &self.first_modes);
        warnings.extend(naming("these could not be put back", left));
        Remains {
            overtaken: overtaken.into_iter().map(|swap| swap.path.clone()).collect(),
            warnings,
        }
    }
}

/// Removes temporary files and gives folders their modes. Returns a warning if it could not.
fn tidy<'a>(
    root: &Dir,
    temporary: impl Iterator<Item = &'a Vec<u8>>,
    modes: &'a BTreeMap<Vec<u8>, u32>,
) -> Vec<String> {
    let failed = |result: std::io::Result<()>| result.is_err_and(|error| !files::is_gone(&error));
    let left = temporary.filter(|path| failed(files::remove(root, path)));
    let left = naming("these temporary files could not be removed", left);
    // What was a folder may be a file again.
    let modes = modes.iter().rev().filter(|(path, mode)| {
        look_directly(root, path).is_some_and(|found| found.is_dir())
            && failed(files::set_mode(root, path, **mode))
    });
    let modes = modes.map(|(path, _)| path);
    let modes = naming("the mode of these folders could not be restored", modes);
    left.into_iter().chain(modes).collect()
}
