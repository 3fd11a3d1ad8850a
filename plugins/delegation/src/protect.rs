//! Files that must end as they began. Their digests tell, since tracking skips ignored folders.

use std::collections::BTreeSet;

use common::{abridge, listed};

use crate::options::PROTECT;
use crate::post_processor::{Check, Outcome, Verdict};
use crate::run::{Digests, Memo, Run};

pub fn digests(globs: &[String], run: &dyn Run) -> Result<Digests, String> {
    let of = |glob: &String| {
        run.digests(glob).map_err(|why| {
            format!("`{PROTECT}` cannot use `{}`: {why}. Correct that glob", abridge(glob, 200))
        })
    };
    Ok(globs.iter().map(of).collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
}

/// Returns what to tell the agent.
pub fn begin(globs: &[String], run: &dyn Run, memo: &mut Memo) -> Result<String, String> {
    if globs.is_empty() {
        return Ok(String::new());
    }
    let mut wanted = digests(globs, run)?;
    // What an earlier run of the conversation left changed must still be put back.
    for (path, found) in &memo.violated {
        if wanted.get(path).map_or("", String::as_str) == found {
            wanted.remove(path);
            wanted.extend(memo.protected.remove_entry(path));
        }
    }
    memo.protected = wanted;
    Ok(format!("\n\nThese must end unchanged: {}", globs.join(", ")))
}

/// Returns what to tell the agent.
pub fn judge(
    globs: &[String],
    outcome: &Outcome,
    run: &mut dyn Run,
    verdict: &mut Verdict,
) -> Result<Option<String>, String> {
    let (mut memo, now) = (run.recall(), digests(globs, run)?);
    let own = outcome.changes.iter().flatten();
    let own: BTreeSet<_> =
        own.filter(|change| !change.ignored).map(|change| &change.path).collect();
    let others = BTreeSet::from_iter(run.changed_by_others());
    let is_violated = |path: &&String| match memo.protected.get(*path) {
        wanted if wanted == now.get(*path) => false,
        _ if own.contains(path) || memo.violated.contains_key(*path) => true,
        Some(_) => !others.contains(*path),
        // A new file that is ignored is what running the tests leaves.
        None => outcome.changes.is_none(),
    };
    let violated = memo.protected.keys().chain(now.keys()).filter(is_violated);
    memo.violated =
        violated.map(|path| (path.clone(), now.get(path).cloned().unwrap_or_default())).collect();
    let names = listed(memo.violated.keys().map(String::as_str));
    if memo.protected.is_empty() || globs.len() > 1 {
        let is_idle =
            |glob: &&String| names.is_none() && run.digests(glob).is_ok_and(|it| it.is_empty());
        let idle = listed(globs.iter().filter(is_idle).map(String::as_str));
        verdict
            .warnings
            .extend(idle.map(|globs| format!("`{PROTECT}` names no file with: {globs}")));
    }
    run.remember(memo);
    verdict.checks.push(Check {
        name: PROTECT.into(),
        passed: names.is_none(),
        detail: names.as_ref().map_or_else(String::new, |names| {
            format!(
                "protected files were changed: {names}. Take them back with dsh_undo and its \
                 `paths`."
            )
        }),
    });
    Ok(names.map(|names| {
        format!(
            "These must end as they were, and you changed them: {names}. Put them back exactly, \
             and do the task another way."
        )
    }))
}
