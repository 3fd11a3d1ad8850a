//! Changing a tree all or nothing, even if the process is killed: `check` finds every reason not
//! to, the `script` does it in `steps` that can be taken back, and the `journal` lets another
//! process finish it or take it back.

mod check;
mod journal;
mod script;
mod spelling;
mod steps;

use std::path::Path;

use anyhow::{Context, anyhow};
use cap_std::fs::Dir;

pub use self::check::{AlreadyMade, Conflicts};
pub use self::journal::Names;
use self::journal::{Intent, Journal, Progress};
use self::script::{Remains, Script};
pub use self::steps::ChangedMeanwhile;
use super::change_set::ChangeSet;
use super::contents::{Contents, Pack};
use super::files::{open_root, os_path};
use super::listing::naming;
use super::storage::{Storage, Stored};

/// Makes the changes in `wanted`, whose new versions are in `source`, and stores what it did as a
/// run of its own. Returns that, with warnings.
pub fn apply(
    storage: &Storage,
    root: &Dir,
    wanted: &ChangeSet,
    source: &mut Contents,
    names: Names,
    announce: fn(&Storage, &ChangeSet),
) -> anyhow::Result<(ChangeSet, Vec<String>)> {
    let run_id = &names.run_id.clone();
    let mut own = Contents::of_run(storage, run_id, &wanted.workspace.repositories);
    let prepare = || {
        let checked = check::check(root, wanted, [source, &mut own], &storage.limits)?;
        let script = Script::new(&checked, run_id, &storage.limits);
        let intent = Intent { root: wanted.workspace.root.clone(), names, script };
        let unrecorded = "nothing was changed: it could not be recorded";
        let journal = Journal::begin(&storage.journals(), &intent).context(unrecorded)?;
        anyhow::Ok((checked, intent.script, journal))
    };
    let (checked, script, mut journal) = { prepare }().inspect_err(|_| discard(storage, run_id))?;

    announce(storage, &checked.set);
    let mut steps = Vec::new();
    let mut swap = || {
        storage.write(run_id, Stored::End, &checked.set).context("it could not be recorded")?;
        let stamps = script.stage(root, &mut own)?;
        journal.staged(&stamps)?;
        steps = script.steps(&stamps);
        steps.iter().try_for_each(|step| step.make(root))?;
        script.check_displaced(root)?;
        anyhow::Ok(journal.swapped()?)
    };
    let result = match swap() {
        Ok(()) => Ok([checked.warnings, script.finish(root)].concat()),
        Err(error) => match &*explain(storage, run_id, script.roll_back(root, &steps)) {
            [] => Err(error.context("nothing was changed")),
            remains => Err(anyhow!("{error:#}; {}", remains.join("; "))),
        },
    };
    journal.close();
    storage.trim(own.pack.written);
    Ok((checked.set, result?))
}

/// The same in a private copy, which needs no way back.
pub fn unrecorded(
    storage: &Storage,
    root: &Dir,
    wanted: &ChangeSet,
    source: &mut Contents,
) -> anyhow::Result<()> {
    let mut own = Contents::new(
        Pack::temporary(storage)?,
        &wanted.workspace.repositories,
        storage.limits.git_patience,
    );
    let checked = match check::check(root, wanted, [source, &mut own], &storage.limits) {
        Err(error) if error.is::<AlreadyMade>() => return Ok(()),
        checked => checked?,
    };
    let script = Script::new(&checked, "copy", &storage.limits);
    script.steps(&script.stage(root, &mut own)?).iter().try_for_each(|step| step.make(root))?;
    script.finish(root);
    Ok(())
}

/// An apply that was killed, and is now settled.
pub struct Recovery {
    pub names: Names,
    is_finished: bool,
    remains: Vec<String>,
}

impl Recovery {
    pub fn finished(&self, source: &str) -> bool {
        self.is_finished && self.names.source == source
    }

    pub fn warnings(&self) -> Vec<String> {
        let Names { source, run_id } = &self.names;
        let end = if self.is_finished { "finished" } else { "taken back" };
        let what = if source.starts_with(run_id) {
            "a landing".into()
        } else {
            format!("an undo of {source}")
        };
        let settled = format!("{run_id}, {what} that was killed, has now been {end}");
        [settled].into_iter().chain(self.remains.iter().cloned()).collect()
    }
}

pub fn recover(storage: &Storage, near: &Path) -> Vec<Recovery> {
    let abandoned = Journal::abandoned(&storage.journals(), near).into_iter();
    let settled = abandoned.filter_map(|(journal, Intent { root, names, script }, progress)| {
        let root = open_root(&os_path(&root)).ok()??;
        let roll_back =
            |steps: &[_]| explain(storage, &names.run_id, script.roll_back(&root, steps));
        let remains = match &progress {
            Progress::Staging => roll_back(&[]),
            Progress::Swapping(stamps) => roll_back(&script.steps(stamps)),
            Progress::Swapped => script.finish(&root),
        };
        journal.close();
        Some(Recovery { names, is_finished: matches!(progress, Progress::Swapped), remains })
    });
    settled.collect()
}

/// After a roll-back the run has changed nothing, unless its copies are now the only ones.
fn explain(
    storage: &Storage,
    run_id: &str,
    Remains { overtaken, mut warnings }: Remains,
) -> Vec<String> {
    let what =
        format!("written meanwhile and left so; the diff of {run_id} has what they held before");
    match naming(&what, overtaken) {
        Some(warning) => warnings.push(warning),
        None => discard(storage, run_id),
    }
    warnings
}

fn discard(storage: &Storage, run_id: &str) {
    for kind in [Stored::End, Stored::Content] {
        let _ = storage.remove(run_id, kind);
    }
}

#[cfg(all(test, unix))]
mod tests;
