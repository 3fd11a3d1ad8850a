//! Whether a change set can be applied, and what that takes. Nothing here writes to the workspace.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;

use anyhow::{Context, anyhow, bail, ensure};
use cap_std::fs::Dir;

use super::spelling::Spellings;
use crate::changes::capture;
use crate::changes::change_set::{ChangeSet, Edit, FolderEdit, Side};
use crate::changes::contents::Contents;
use crate::changes::files::{Stamp, ancestors, is_gone, join, nanos, os_path, path_bytes};
use crate::changes::limits::Limits;
use crate::changes::listing::{escaped, naming, shown};
use crate::changes::merge;
use crate::changes::snapshot::{Place, State, Version, is_same};

/// The error names this many paths for each reason, and counts the rest.
const NAMED_PATHS: usize = 50;
/// For a folder that the run left in place and that has gone since.
const USUAL_FOLDER_MODE: u32 = 0o755;

#[derive(Debug, thiserror::Error)]
#[error("nothing was changed: the files are that way already")]
pub struct AlreadyMade;

#[derive(Debug, thiserror::Error)]
#[error("nothing was changed:{reasons}")]
pub struct Conflicts {
    pub paths: BTreeSet<Vec<u8>>,
    /// A line for each.
    pub reasons: String,
}

pub struct Checked {
    /// What will be done, as a run of its own.
    pub set: ChangeSet,
    /// The existing folders on the way to anything that it touches, with their modes.
    pub folders: BTreeMap<Vec<u8>, u32>,
    pub warnings: Vec<String>,
}

enum Found {
    Nothing,
    Folder(u32),
    File(Stamp),
    Special,
}

struct Check<'a> {
    root: &'a Dir,
    wanted: &'a ChangeSet,
    limits: &'a Limits,
    folders: BTreeMap<Vec<u8>, u32>,
    /// The files and folders that are taken away.
    leaving: HashSet<&'a [u8]>,
    spellings: Spellings<'a>,
    /// The files' stamps: macOS finds one under another Unicode form of its name too.
    leaving_stamps: HashSet<Stamp>,
    reasons: BTreeMap<String, BTreeSet<Vec<u8>>>,
}

/// Copies both versions of each file, from `theirs` or the disk, into `ours`.
pub fn check(
    root: &Dir,
    wanted: &ChangeSet,
    [theirs, ours]: [&mut Contents; 2],
    limits: &Limits,
) -> anyhow::Result<Checked> {
    let (folders, leaving, leaving_stamps, reasons) = Default::default();
    let spellings = Spellings::of(wanted);
    let mut check =
        Check { root, wanted, limits, folders, leaving, spellings, leaving_stamps, reasons };
    let removed = wanted.folders.iter().filter(|edit| edit.after.is_none());
    check.leaving.extend(removed.map(|edit| &edit.path[..]));

    let (bare, copied): (Vec<_>, Vec<_>) =
        wanted.edits.iter().partition(|it| it.is_bare_move(limits));
    let (mut edits, mut moves, mut unmoved) = (Vec::new(), Vec::new(), Vec::new());
    for edit in copied {
        let left_to_do = check.left_to_do(edit, theirs, ours);
        let Some(Some(checked)) =
            check.note(edit.sides().next().map_or(&[], |it| &it.path), left_to_do)
        else {
            continue;
        };
        check.leaving.extend(edit.before.iter().map(|side| &side.path[..]));
        check.leaving_stamps.extend(checked.before.iter().map(|side| side.version.stamp));
        edits.push(checked);
    }
    for (from, to) in bare.into_iter().filter_map(|it| it.before.as_ref().zip(it.after.as_ref())) {
        match check.movable(from, to) {
            Some(movable) => moves.push(movable),
            None => unmoved.push(&from.path),
        }
    }
    for Edit { before, after } in &edits {
        let Some(Side { path, .. }) = after else { continue };
        if before.as_ref().is_none_or(|side| side.path != *path) {
            let free = check.is_free(path);
            check.note(path, free);
        }
    }
    edits.extend(moves);
    let folders = check.folder_edits(&edits);
    check.refuse_if_needed()?;
    ensure!(wanted.edits.is_empty() || !edits.is_empty() || !unmoved.is_empty(), AlreadyMade);
    edits.sort_by(|a, b| a.path().cmp(b.path()));
    let (workspace, applied) = (wanted.workspace.clone(), nanos(std::time::SystemTime::now()));
    let set = ChangeSet { workspace, edits, folders, applied, ..ChangeSet::default() };
    let unmoved =
        naming("not moved back, since they are gone or their earlier place is taken", unmoved);
    Ok(Checked { set, folders: check.folders, warnings: unmoved.into_iter().collect() })
}

fn fetch(version: &mut Version, theirs: &mut Contents, ours: &mut Contents) -> anyhow::Result<()> {
    let lost = |why| anyhow!("the earlier version can no longer be had ({why})");
    let was_kept = version.place != Place::Nowhere;
    ours.adopt(version, theirs).map_err(|error| lost(error.to_string()))?;
    match version.place {
        Place::Nowhere if was_kept => Err(no_room(ours)),
        Place::Nowhere => Err(lost("it was not kept".into())),
        _ => Ok(()),
    }
}

fn no_room(contents: &Contents) -> anyhow::Error {
    let why = contents.pack.failure.as_ref().map_or("too much content".into(), |e| e.to_string());
    anyhow!("no copy could be stored to make this reversible ({why})")
}

impl<'a> Check<'a> {
    fn note<T>(&mut self, path: &[u8], result: anyhow::Result<T>) -> Option<T> {
        let note =
            |error| self.reasons.entry(format!("{error:#}")).or_default().insert(path.into());
        result.map_err(note).ok()
    }

    fn refuse_if_needed(&self) -> anyhow::Result<()> {
        let lines = self.reasons.iter().map(|(reason, paths)| {
            let mut names: Vec<_> = paths.iter().take(NAMED_PATHS).map(|p| shown(p)).collect();
            if paths.len() > NAMED_PATHS {
                names.push(format!("and {} more", paths.len() - NAMED_PATHS));
            }
            format!("\n- {}: {}", escaped(reason), names.join(", "))
        });
        let lines: String = lines.collect();
        let paths = self.reasons.values().flatten().cloned().collect();
        ensure!(lines.is_empty(), Conflicts { paths, reasons: lines });
        Ok(())
    }

    /// Follows no link, not even one that stays inside the workspace.
    fn look(&mut self, path: &[u8]) -> io::Result<Found> {
        for step in ancestors(path).chain([path]) {
            if self.folders.contains_key(step) {
                continue;
            }
            let found = match self.root.symlink_metadata(os_path(step)) {
                Err(error) if is_gone(&error) => return Ok(Found::Nothing),
                found => found?,
            };
            let stamp = Stamp::of(&found);
            match () {
                () if self.spellings.is_alias(self.root, step)? => return Ok(Found::Nothing),
                () if found.is_dir() => drop(self.folders.insert(step.into(), stamp.mode)),
                () if step != path => return Ok(Found::Nothing),
                () if found.is_file() || stamp.link => return Ok(Found::File(stamp)),
                () => return Ok(Found::Special),
            }
        }
        Ok(Found::Folder(self.folders[path]))
    }

    /// The edit from the file as it is now, with others' edits kept. None if it is made already.
    fn left_to_do(
        &mut self,
        edit: &Edit,
        theirs: &mut Contents,
        ours: &mut Contents,
    ) -> anyhow::Result<Option<Edit>> {
        let Edit { before, mut after } = edit.clone();
        let now =
            before.as_ref().map(|side| self.read(&side.path, Some(ours))).transpose()?.flatten();
        if now.is_none() {
            let is_there = |side: &Side| {
                self.read(&side.path, None).is_ok_and(|now| is_same(&now, &Some(side.version)))
            };
            if after.as_ref().is_none_or(is_there) {
                return Ok(None);
            }
            ensure!(before.is_none(), "deleted since the run");
        }
        after.iter_mut().try_for_each(|side| fetch(&mut side.version, theirs, ours))?;
        let Some((mut base, now)) = before.zip(now) else {
            return Ok(Some(Edit { before: None, after }));
        };
        if !now.is_same(&base.version) {
            let wanted = after.as_mut().context("changed since the run")?;
            fetch(&mut base.version, theirs, ours).map_err(|_| anyhow!("changed since the run"))?;
            let merged = merge::states([base.version, now, wanted.version].map(Some), ours);
            wanted.version = merged.ok().flatten().context("changed since the run")?;
            if wanted.path == base.path && wanted.version.is_same(&now) {
                return Ok(None);
            }
        }
        ensure!(now.place != Place::Nowhere, no_room(ours));
        Ok(Some(Edit { before: Some(Side { version: now, ..base }), after }))
    }

    /// A copy goes into `ours`.
    fn read(&mut self, path: &[u8], ours: Option<&mut Contents>) -> anyhow::Result<State> {
        let stamp = match self.look(path)? {
            Found::File(stamp) => stamp,
            Found::Nothing => return Ok(None),
            Found::Folder(_) | Found::Special => bail!("changed since the run"),
        };
        let capture::Reading { stamp, id, content } =
            capture::read(self.root, path, stamp, self.wanted.workspace.hash, self.limits)?;
        let place = id
            .zip(content)
            .zip(ours)
            .map_or(Place::Nowhere, |((id, content), ours)| ours.pack.add(id, &content));
        Ok(Some(Version { stamp, id, ignored: false, place }))
    }

    /// The file as it is now, if it can be moved: it needs no copy, so it may have changed.
    fn movable(&mut self, from: &'a Side, to: &Side) -> Option<Edit> {
        let Found::File(stamp) = self.look(&from.path).ok()? else { return None };
        self.is_free(&to.path).ok()?;
        self.leaving.insert(&from.path);
        self.leaving_stamps.insert(stamp);
        let now = |side: &Side| Side {
            path: side.path.clone(),
            version: Version { stamp, ..side.version },
        };
        Some(Edit { before: Some(now(from)), after: Some(now(to)) })
    }

    /// Whether nothing will be at `path` once what is leaving has gone.
    fn is_free(&mut self, path: &[u8]) -> anyhow::Result<()> {
        match self.look(path)? {
            Found::Nothing => return Ok(()),
            Found::File(stamp) if self.leaving_stamps.contains(&stamp) => return Ok(()),
            Found::Folder(_) if self.leaving.contains(path) => {}
            _ => bail!("something else is there now"),
        }
        let mut folders = vec![path.to_vec()];
        while let Some(folder) = folders.pop() {
            for entry in self.root.read_dir(os_path(&folder))? {
                let entry = entry?;
                let inner = join(&folder, &path_bytes(entry.file_name()));
                let leaves = self.leaving.contains(inner.as_slice());
                ensure!(leaves, "a folder is there now, with files that undo does not remove");
                if entry.file_type()?.is_dir() {
                    folders.push(inner);
                }
            }
        }
        Ok(())
    }

    /// The wanted changes to folders as far as they still hold, and any other folder that must be
    /// made because something is put into it.
    fn folder_edits(&mut self, edits: &[Edit]) -> Vec<FolderEdit> {
        let wanted: BTreeMap<&[u8], _> =
            self.wanted.folders.iter().map(|e| (&e.path[..], e)).collect();
        let files = edits.iter().filter_map(|edit| edit.after.as_ref()).map(|side| &side.path[..]);
        let made = wanted.values().filter(|edit| edit.before.is_none()).map(|e| &e.path[..]);
        let needed: BTreeSet<&[u8]> =
            files.chain(made.clone()).flat_map(ancestors).chain(made).collect();
        let all: BTreeSet<&[u8]> = needed.iter().chain(wanted.keys()).copied().collect();

        let edits = all.into_iter().filter_map(|path| {
            let edit = wanted.get(path);
            let found = self.look(path).map_err(Into::into);
            let (before, after) = match self.note(path, found)? {
                Found::Folder(mode) => {
                    let edit =
                        edit.filter(|edit| edit.before == Some(mode) || edit.after.is_none())?;
                    (Some(mode), edit.after)
                }
                _ if !needed.contains(path) => return None,
                found => {
                    let is_free = matches!(found, Found::Nothing) || self.leaving.contains(path);
                    let free = is_free.then_some(()).ok_or(anyhow!("something else is there now"));
                    self.note(path, free)?;
                    (None, Some(edit.and_then(|edit| edit.after).unwrap_or(USUAL_FOLDER_MODE)))
                }
            };
            Some(FolderEdit { path: path.into(), before, after })
        });
        edits.collect()
    }
}
