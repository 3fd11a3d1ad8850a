//! What the agent's commands really did.

use common::{abridge, fenced, listed};

use crate::excerpt::{closing_lines, excerpt};
use crate::looks::is_look;
use crate::post_processor::{Action, ChangeKind, Command, Exit, Outcome, Step, Verdict};

const MAX_COMMANDS: usize = 30;
/// With the command, this fits in a note.
const CLOSING_BYTES: usize = 280;
const LINE_SHOWN: usize = 200;
/// Bytes of output for all commands together, and for one share of that.
const OUTPUT_BUDGET: usize = 8000;
const MAX_SHARE: usize = 1000;
const SHARES_OF_A_FAILURE: usize = 3;

fn command_of(step: &Step) -> Option<&Command> {
    match &step.action {
        Action::Command(command) => Some(command),
        _ => None,
    }
}

fn succeeded(step: &Step, command: &Command) -> bool {
    matches!(command.exit, Exit::Code(0)) && !step.failed && step.finished.is_some()
}

fn ending(step: &Step, command: &Command) -> String {
    match &command.exit {
        Exit::Code(code) if *code != 0 || succeeded(step, command) => format!("exit code {code}"),
        Exit::Signal(signal) => format!("killed by {signal}"),
        Exit::TimedOut => "timed out".into(),
        Exit::Background => "left in the background, so no exit code".into(),
        _ if step.failed => "could not start, or was stopped".into(),
        _ => "its end was not seen".into(),
    }
}

fn commands(outcome: &Outcome) -> impl DoubleEndedIterator<Item = (&Step, &Command)> {
    outcome.steps.iter().filter_map(|step| Some((step, command_of(step)?)))
}

/// An exit code alone says little, since a pipe can hide a failure.
pub fn last(outcome: &Outcome) -> Option<String> {
    let (step, command) = commands(outcome).rfind(|(_, command)| !is_look(&command.line))?;
    let is_later_edit =
        |it: &Step| matches!(it.action, Action::Edit(_)) && it.started > step.started;
    let stale = if outcome.steps.iter().any(is_later_edit) { ", before later edits" } else { "" };
    let (line, output) =
        (abridge(command.line.trim(), 100), closing_lines(&step.output, CLOSING_BYTES));
    Some(format!(
        "not verified. The last command was `{line}` ({}{stale})\n{output}",
        ending(step, command)
    ))
}

pub fn report(outcome: &Outcome, verdict: &mut Verdict) {
    let mut commands: Vec<_> = commands(outcome).collect();
    // If it only looked, that was the task.
    if commands.iter().any(|(_, command)| !is_look(&command.line)) {
        commands.retain(|(_, command)| !is_look(&command.line));
    }
    if !commands.is_empty() {
        let answer = format!("{}\n\n{}", outcome.answer.trim_end(), transcript(&commands));
        verdict.answer = Some(answer.trim_start_matches('\n').into());
    } else if outcome.completed {
        verdict.warnings.push("The agent ran no command, so its answer rests on none.".into());
    }
    verdict.warnings.extend(changed_files(outcome));
}

fn transcript(commands: &[(&Step, &Command)]) -> String {
    let (earlier, shown) = commands.split_at(commands.len().saturating_sub(MAX_COMMANDS));
    let mut text = String::from("Commands, as the server saw them:");
    if !earlier.is_empty() {
        let failures = earlier.iter().filter(|(step, command)| !succeeded(step, command)).count();
        text += &format!(
            "\n({} earlier ones, of which {failures} failed, are in dsh_result, part \
             \"commands\".)",
            earlier.len()
        );
    }
    let shares = |step, command| if succeeded(step, command) { 1 } else { SHARES_OF_A_FAILURE };
    let all_shares: usize = shown.iter().map(|(step, command)| shares(step, command)).sum();
    let share = (OUTPUT_BUDGET / all_shares).min(MAX_SHARE);
    for (step, command) in shown {
        let place = command
            .workdir
            .as_ref()
            .map(|workdir| format!(", in {}", abridge(workdir, LINE_SHOWN)));
        let line = abridge(command.line.trim(), LINE_SHOWN);
        text += &format!("\n\n$ {line}\n{}{}", ending(step, command), place.unwrap_or_default());
        let output = excerpt(&step.output, share * shares(step, command));
        if !output.is_empty() {
            text += &format!("\n{}", fenced(&output));
        }
    }
    text
}

fn changed_files(outcome: &Outcome) -> Option<String> {
    let changes = outcome.changes.iter().flatten();
    let existing = changes.filter(|change| change.kind != ChangeKind::Added);
    let names = listed(existing.map(|change| &*change.path))?;
    Some(format!("Files that existed before the run were changed: {names}."))
}
