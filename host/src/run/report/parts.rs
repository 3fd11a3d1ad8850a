//! The parts of a run that are stored as facts and paged as text.

use crate::changes::FileChange;
use crate::dsh::{Action, Step};
use crate::run::facts::Facts;

/// Every tool call. What was read is not repeated, since the caller has the files.
pub fn list_steps(steps: &[Step]) -> String {
    let describe = |step: &Step| {
        let (mut heading, mut remarks) = (format!("{} {}", step.tool, step.subject), Vec::new());
        if let Action::Command { workdir, exit } = &step.action {
            heading = format!("$ {}", step.subject);
            remarks.push(exit.to_string());
            remarks.extend(workdir.iter().map(|dir| format!("in {dir}")));
        }
        let flags = [
            (step.denied, "denied"),
            (step.failed, "failed"),
            (step.finished.is_none(), "unfinished"),
        ];
        remarks.extend(flags.iter().filter(|(is_set, _)| *is_set).map(|(_, word)| (*word).into()));
        if !remarks.is_empty() {
            heading += &format!("  ({})", remarks.join(", "));
        }
        // Indented, so that output cannot pose as another call.
        let has_output = step.failed || !matches!(step.action, Action::Look | Action::Edit);
        let output = step.output.lines().filter(|_| has_output).map(|line| format!("    {line}\n"));
        format!("{}\n{}", heading.replace('\n', "\n  "), output.collect::<String>())
    };
    steps.iter().map(describe).collect()
}

/// All that a report may have had to cut or leave out.
pub fn list_warnings(facts: &Facts) -> String {
    let error = facts.error.iter().map(|error| format!("error: {}: {}", error.code, error.message));
    let lists = [
        ("warning", &facts.alarms),
        ("warning", &facts.warnings),
        ("note", &facts.notes),
        ("denied", &facts.denied),
    ];
    let lines = lists
        .into_iter()
        .flat_map(|(name, texts)| texts.iter().map(move |text| format!("{name}: {text}")));
    error.chain(lines).map(|line| line.replace('\n', "\n    ") + "\n").collect()
}

pub fn list_changes(files: &[FileChange]) -> String {
    files.iter().map(|file| format!("{file}\n")).collect()
}
