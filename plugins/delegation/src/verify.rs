//! A command that must pass on the final files.

use common::run::{Ending, Ran};
use common::{abridge, fenced, listed, verify_instruction};

use crate::excerpt::excerpt;
use crate::options::VERIFY;
use crate::post_processor::{ChangeKind, Check, Outcome, Verdict};
use crate::run::{Memo, Run};

const OUTPUT_FOR_AGENT: usize = 6000;
const OUTPUT_FOR_CALLER: usize = 900;
const COMMAND_SHOWN: usize = 200;
const TEST_FOLDERS: [&str; 7] =
    ["test", "tests", "spec", "specs", "__tests__", "__snapshots__", "testdata"];

/// For a prompt that does not tell of the check yet.
pub fn brief(command: &str, prompt: &str) -> String {
    let is_told = prompt.contains(&fenced(command));
    if is_told { String::new() } else { format!("\n\n{}", verify_instruction(command)) }
}

/// What the agent would otherwise spend a request on.
pub fn reproduce(command: &str, run: &mut dyn Run, memo: &mut Memo) -> String {
    let Ok(ran) = run.command(command) else { return String::new() };
    memo.passed_before = shortfall(&ran).is_none();
    match shortfall(&ran) {
        None => "\nIt passes already, so it does not show the problem.".into(),
        Some(ending) => format!(
            "\nIt has just been run, and {ending}:\n{}",
            fenced(&excerpt(&ran.output, OUTPUT_FOR_AGENT))
        ),
    }
}

/// Completes "the check …".
fn shortfall(ran: &Ran) -> Option<String> {
    Some(match &ran.ending {
        Ending::Code(0) => return None,
        Ending::Code(code) => format!("did not pass (exit code {code})"),
        Ending::Signal(signal) => format!("did not pass (killed by {signal})"),
        Ending::TimedOut => "did not end in time".into(),
        Ending::Unknown => "gave no exit code".into(),
    })
}

/// Returns what to tell the agent.
pub fn judge(
    command: &str,
    outcome: &Outcome,
    run: &mut dyn Run,
    verdict: &mut Verdict,
) -> Option<String> {
    let did_nothing = !outcome.completed && outcome.steps.is_empty();
    let ran = if did_nothing { Err("the run failed first".into()) } else { run.command(command) };
    let (reason, output) = match &ran {
        Ok(ran) => (shortfall(ran), &*ran.output),
        Err(why) => (Some(format!("was not run: {}", why.trim_end_matches('.'))), ""),
    };
    let Some(reason) = reason else {
        verdict.checks.push(Check { name: VERIFY.into(), passed: true, detail: String::new() });
        if run.recall().passed_before {
            verdict.notes.push(
                "the check passed before the fix too, so it does not show that the fix works"
                    .into(),
            );
        }
        verdict.notes.extend(changed_tests(outcome));
        return None;
    };
    let mut detail = format!("`{}` {reason}.", abridge(command, COMMAND_SHOWN));
    if outcome.completed {
        detail += " Do not rely on the answer: guide the agent with dsh_continue.";
    }
    if !output.trim().is_empty() {
        detail += &format!(" Its output:\n{}", excerpt(output, OUTPUT_FOR_CALLER));
    }
    verdict.checks.push(Check { name: VERIFY.into(), passed: false, detail });
    ran.is_ok().then(|| {
        format!(
            "The work is not verified: the check {reason}.\n{}\n{}\nFix the cause, without \
             weakening the check.",
            fenced(command),
            fenced(&excerpt(output, OUTPUT_FOR_AGENT)),
        )
    })
}

fn changed_tests(outcome: &Outcome) -> Option<String> {
    let changes = outcome.changes.iter().flatten();
    let existing = changes.filter(|change| change.kind != ChangeKind::Added && !change.ignored);
    let tests = listed(existing.map(|change| &*change.path).filter(|path| is_test(path)))?;
    Some(format!("the check passed with changes to existing tests, so read their diff: {tests}"))
}

pub fn is_test(path: &str) -> bool {
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    folders.split('/').any(|folder| TEST_FOLDERS.contains(&&*folder.to_ascii_lowercase()))
        || stem
            .split(['_', '.', '-'])
            .any(|word| ["test", "tests", "spec", "conftest"].contains(&word))
        || stem.ends_with("Test")
        || stem.ends_with("Tests")
}
