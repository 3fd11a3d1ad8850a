//! From a change set to what the caller reads: the list, and what diff and undo will not cover.

use super::change_set::{ChangeSet, Edit};
use super::contents::Contents;
use super::files::Stamp;
use super::limits::Limits;
use super::lines::Differ;
use super::listing::{ChangeKind, Changes, FileChange, ModeChange, naming, path_text};
use super::patch::both_versions;
use super::snapshot::Place;
use super::undo::Undo;

pub fn summarize(set: &ChangeSet, contents: &mut Contents, limits: &Limits) -> Changes {
    let mut differ = Differ::default();
    let files =
        set.edits.iter().map(|edit| describe(edit, contents, &mut differ, limits)).collect();
    let lost = set.edits.iter().filter(|e| e.is_covered(limits) && !e.has_content(limits));
    let (blocking, undiffed): (Vec<_>, Vec<_>) = lost.partition(|edit| {
        edit.before.as_ref().is_some_and(|side| side.version.place == Place::Nowhere)
    });
    let blocking = naming(
        "this run cannot be undone, and its diff is incomplete: no earlier version could be kept \
         of",
        blocking.into_iter().map(Edit::path),
    );
    let alarms = blocking.into_iter().chain(set.lost_references.iter().cloned()).collect();
    let mut warnings = Undo::of(set, |_| true, contents, limits).warnings;
    warnings.extend(naming(
        "the diff is incomplete: no new version could be kept of",
        undiffed.into_iter().map(Edit::path),
    ));
    Changes { files, by_others: Vec::new(), alarms, warnings }
}

/// With nothing that takes the content to tell.
pub fn outline(edit: &Edit) -> FileChange {
    let mut change = FileChange {
        path: path_text(edit.path()),
        ignored: edit.is_ignored(),
        symlink: edit.sides().any(|side| side.version.stamp.link),
        ..FileChange::default()
    };
    match (&edit.before, &edit.after) {
        (None, _) => change.kind = ChangeKind::Added,
        (_, None) => change.kind = ChangeKind::Deleted,
        (Some(before), Some(after)) => {
            if before.path != after.path {
                (change.kind, change.from) = (ChangeKind::Renamed, Some(path_text(&before.path)));
            }
            let (from, to) = (mode_text(&before.version.stamp), mode_text(&after.version.stamp));
            change.mode = (from != to).then_some(ModeChange { from, to });
        }
    }
    change
}

fn describe(
    edit: &Edit,
    contents: &mut Contents,
    differ: &mut Differ,
    limits: &Limits,
) -> FileChange {
    let mut change = outline(edit);
    if edit.has_content(limits)
        && let Ok([before, after]) = both_versions(edit, contents)
    {
        change.binary = before.contains(&0) || after.contains(&0);
        if !change.binary {
            let (added, removed) = differ.diff(&before, &after).counts();
            (change.lines_added, change.lines_removed) = (Some(added), Some(removed));
        }
    }
    change
}

fn mode_text(stamp: &Stamp) -> String {
    if stamp.link { "symlink".into() } else { format!("{:03o}", stamp.mode) }
}
