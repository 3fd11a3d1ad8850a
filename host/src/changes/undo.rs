//! The reverse of a run, less whatever might be the last copy of something.

use std::collections::BTreeSet;

use bstr::ByteSlice;

use super::change_set::{ChangeSet, Edit, FolderEdit, Loss};
use super::contents::Contents;
use super::limits::{Limits, MIB};
use super::listing::naming;

/// Another text format can be this many times shorter than what it was converted from.
const MOST_SHRINKING: u64 = 4;
/// Nearly any edit makes a file grow by this much, so only an exact fit counts below it.
const SMALLEST_INSERT: u64 = 16;

pub struct Undo {
    pub reverse: ChangeSet,
    /// What it leaves as it is.
    pub warnings: Vec<String>,
    /// Why it cannot be done.
    pub obstacle: Option<String>,
}

impl Undo {
    /// Of the edits that are `wanted`.
    pub fn of(
        run: &ChangeSet,
        wanted: impl Fn(&Edit) -> bool,
        contents: &mut Contents,
        limits: &Limits,
    ) -> Self {
        let losses = Losses::of(run, limits);
        let (mut edits, mut spared, mut uncovered) = (Vec::new(), Vec::new(), Vec::new());
        for edit in run.edits.iter().filter(|edit| wanted(edit)) {
            if !edit.is_covered(limits) && !edit.is_bare_move(limits) {
                uncovered.push(edit);
            } else if edit.is_covered(limits) && losses.may_live_on_in(edit, contents) {
                spared.push(edit.path());
            } else {
                edits.push(Edit { before: edit.after.clone(), after: edit.before.clone() });
            }
        }
        let folders = run.folders.iter().map(|FolderEdit { path, before, after }| FolderEdit {
            path: path.clone(),
            before: *after,
            after: *before,
        });
        let (workspace, folders) = (run.workspace.clone(), folders.collect());
        let reverse = ChangeSet { workspace, edits, folders, ..ChangeSet::default() };

        let (ignored, large): (Vec<_>, Vec<_>) =
            uncovered.into_iter().partition(|e| e.is_ignored());
        let largest = limits.kept_file / MIB;
        let why =
            naming("which the run removed or overwrote, and undo cannot restore", &losses.paths);
        let warnings = [
            naming("undo leaves these as the run made them", spared).zip(why).map(
                |(spared, why)| format!("{spared}. They may hold the last copy of these, {why}"),
            ),
            naming(
                "ignored files are not in the diff, and undo does not restore them",
                ignored.into_iter().map(Edit::path),
            ),
            naming(
                &format!(
                    "files over {largest} MiB are not in the diff, and undo does not restore them"
                ),
                large.into_iter().map(Edit::path),
            ),
        ];
        let paths: BTreeSet<_> =
            reverse.edits.iter().flat_map(Edit::sides).map(|it| &it.path).collect();
        let obstacle = naming(
            "others wrote the same lines in between, so the diff has their edits too, and undo \
             needs `paths` that leave these out",
            run.entangled.iter().filter(|path| paths.contains(path)),
        );
        let warnings = warnings.into_iter().chain([obstacle.clone()]).flatten();
        let warnings = run.git_warnings.iter().cloned().chain(warnings).collect();
        Self { reverse, warnings, obstacle }
    }
}

/// What a run could have compressed, converted or appended to another file before it removed it.
struct Losses {
    /// Those that are gone come first.
    paths: Vec<Vec<u8>>,
    sizes_gone: BTreeSet<u64>,
    sizes: BTreeSet<u64>,
    /// Of all the files that the run added, since `split` makes many of one.
    bytes_added: u64,
}

impl Losses {
    fn of(run: &ChangeSet, limits: &Limits) -> Self {
        let edits = run.edits.iter().filter(|edit| !edit.is_bare_move(limits));
        let in_view = edits.filter_map(|Edit { before, after }| {
            let before = before.as_ref().filter(|side| side.version.is_unkept(limits.kept_file))?;
            let (then, now) = (before.version, after.as_ref().map(|side| side.version));
            let is_intact = now.is_some_and(|now| now.id.is_some() && now.id == then.id);
            Loss::new(&before.path, then.stamp.size, now.map(|now| now.stamp.size))
                .filter(|_| !is_intact)
        });
        let mut all: Vec<_> = in_view.chain(run.hidden_losses.iter().cloned()).collect();
        all.sort_by_key(|loss| !loss.is_gone);
        let added =
            run.edits.iter().filter(|edit| edit.before.is_none()).flat_map(|edit| &edit.after);
        Self {
            sizes_gone: all.iter().filter(|loss| loss.is_gone).map(|loss| loss.size).collect(),
            sizes: all.iter().map(|loss| loss.size).collect(),
            bytes_added: added.map(|side| side.version.stamp.size).sum(),
            paths: all.into_iter().map(|loss| loss.path).collect(),
        }
    }

    /// Errs towards yes: a file that stays can still be deleted.
    fn may_live_on_in(&self, edit: &Edit, contents: &mut Contents) -> bool {
        let Some(after) = edit.after.as_ref().map(|side| side.version) else { return false };
        let (before, size) = (edit.before.as_ref().map(|side| side.version), after.stamp.size);
        if self.sizes.is_empty() || size == 0 || before.is_some_and(|it| it.id == after.id) {
            return false;
        }
        let fits = match before {
            None => {
                let smallest = self.sizes_gone.first();
                smallest.is_some_and(|lost| self.bytes_added >= lost / MOST_SHRINKING)
                    || self.sizes.contains(&size)
            }
            Some(before) => {
                let growth = size.saturating_sub(before.stamp.size);
                [size, growth].iter().any(|bytes| self.sizes_gone.contains(bytes))
                    || self
                        .sizes_gone
                        .range(SMALLEST_INSERT..)
                        .next()
                        .is_some_and(|lost| *lost < growth)
            }
        };
        // An archive can be of any size.
        let may_be_archive = before.is_none() || !self.sizes_gone.is_empty();
        fits || may_be_archive
            && !contents.read(&after).is_ok_and(|bytes| bytes.is_utf8() && !bytes.contains(&0))
    }
}
