//! Three-way merges of files.

use super::contents::Contents;
use super::files::Stamp;
use super::snapshot::{Place, State, Version, is_same};
use super::text_merge::{Overlap, texts};

/// `ours` with what `theirs` did to `base`. Content is read from `contents`, and added to it.
pub fn states([base, ours, theirs]: [State; 3], contents: &mut Contents) -> Result<State, Overlap> {
    match (base, ours, theirs) {
        _ if is_same(&base, &ours) => Ok(theirs),
        _ if is_same(&base, &theirs) || is_same(&ours, &theirs) => Ok(ours),
        (Some(base), Some(ours), Some(theirs)) => {
            versions([base, ours, theirs], contents).map(Some).ok_or(Overlap)
        }
        _ => Err(Overlap),
    }
}

fn versions(all: [Version; 3], contents: &mut Contents) -> Option<Version> {
    let [base, ours, theirs] = all;
    let mut read = |it: Version| contents.read(&it).ok().filter(|_| !it.stamp.link);
    let content = texts(&read(base)?, &read(ours)?, &read(theirs)?).ok()?;
    let id = ours.id?.hash().id(&content)?;
    let place = Some(contents.pack.add(id, &content)).filter(|it| *it != Place::Nowhere)?;
    let mode = if ours.stamp.mode == base.stamp.mode { theirs } else { ours }.stamp.mode;
    let stamp = Stamp { size: content.len() as u64, mode, ..ours.stamp };
    Some(Version { stamp, ignored: false, id: Some(id), place })
}
