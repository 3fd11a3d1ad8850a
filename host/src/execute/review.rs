//! Showing a turn's outcome to the post-processors, and taking only what they may decide.

use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::changes::{self, FileChange};
use crate::dsh;
use crate::history::{LiveRun, Record, Text};
use crate::plugin::{Action, Call, Catalog, Change, ChangeKind, Command, Exit, Outcome, Step};
use crate::run::{ChangedFiles, ErrorCode, RunError, State, Terms};
use crate::text::both_ends;

/// Of each step's output, a plugin gets this much.
const OUTPUT_BYTES: usize = 32_000;

/// A run as it stands after a turn.
#[derive(Clone, Copy)]
pub struct Turn<'a> {
    pub number: u32,
    pub completed: bool,
    pub turns_left: u32,
    pub answer: &'a str,
    pub steps: &'a [dsh::Step],
    pub changes: Option<&'a [FileChange]>,
}

#[derive(Default)]
pub struct Review {
    /// If it was rewritten.
    pub answer: Option<String>,
    pub checks: Vec<(String, bool)>,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    pub error: Option<RunError>,
    pub follow_up: Option<String>,
}

pub async fn review(catalog: &Catalog, live: &LiveRun, terms: &Terms, turn: Turn<'_>) -> Review {
    let mut review = Review::default();
    if terms.processors.is_empty() {
        return review;
    }
    let Turn { completed, turns_left, .. } = turn;
    let mut outcome = outcome(&|text| live.mask(text), &terms.call, turn);

    for processor in &terms.processors {
        let plugin = processor.plugin.as_deref().unwrap_or_default();
        outcome.options.clone_from(&processor.options);
        let verdict = match catalog.process(plugin, &outcome).await {
            Ok(verdict) => verdict,
            Err(error) if processor.required => {
                let message =
                    format!("{error}. The answer is unchecked: fix or remove that plugin.");
                review.error.get_or_insert(ErrorCode::PluginFailed.because(message));
                continue;
            }
            Err(error) => {
                review.warnings.push(format!("a post-processor was skipped: {error}"));
                continue;
            }
        };
        if let Some(follow_up) = verdict.follow_up {
            if turns_left > 0 {
                review.follow_up = Some(follow_up);
                return review;
            } else if completed {
                let turns = turn.number;
                review.warnings.push(format!(
                    "plugin {plugin} asked for another turn, past the limit of {turns} turns"
                ));
            }
        }
        if let Some(answer) = verdict.answer {
            outcome.answer.clone_from(&answer);
            review.answer = Some(answer);
        }
        let named = |text: String| format!("{plugin}: {text}");
        review.notes.extend(verdict.notes.into_iter().map(named));
        review.warnings.extend(verdict.warnings.into_iter().map(named));
        for check in verdict.checks {
            if !check.passed {
                review.error.get_or_insert(ErrorCode::of_check(&check.name).because(check.detail));
            }
            // A later plugin cannot pass what an earlier one failed.
            match review.checks.iter_mut().find(|(name, _)| *name == check.name) {
                Some((_, passed)) => *passed &= check.passed,
                None => review.checks.push((check.name, check.passed)),
            }
        }
    }
    review
}

/// A stored run as `plugin`'s post-processor saw it, or would have.
pub async fn replay(record: &Record, plugin: &str) -> anyhow::Result<Outcome> {
    let (header, id) = (record.finished().await?, &record.id);
    let (terms, _) =
        record.terms().await?.with_context(|| format!("run {id} is an undo: name a delegation"))?;
    let answer = match record.text(Text::OriginalAnswer).await? {
        Some(answer) => answer,
        None => record.text(Text::Answer).await?.unwrap_or_default(),
    };
    let (facts, steps) = (record.facts(&header).await?, record.steps().await?);
    let turn = Turn {
        number: steps.last().map_or(1, |step| step.turn),
        // A run that a check failed had completed when the check saw it.
        completed: header.state == State::Completed
            || facts.checks.iter().any(|(_, passed)| !passed),
        turns_left: 0,
        answer: &answer,
        steps: &steps,
        changes: if let ChangedFiles::Listed(files) = &facts.changed_files {
            Some(files)
        } else {
            None
        },
    };
    let processor = terms.processors.into_iter().find(|it| it.plugin.as_deref() == Some(plugin));
    let options = processor.map(|it| it.options).unwrap_or_default();
    Ok(Outcome { options, ..outcome(&str::to_owned, &terms.call, turn) })
}

/// Masked, since a plugin could cut a secret where masking would no longer find it.
fn outcome(mask: &dyn Fn(&str) -> String, call: &Call, turn: Turn) -> Outcome {
    let step = |step: &dsh::Step| Step {
        turn: step.turn,
        tool: step.tool.clone(),
        action: action(step, Path::new(&call.cwd)),
        started: step.started,
        finished: step.finished,
        failed: step.failed,
        output: both_ends(&mask(&step.output), OUTPUT_BYTES),
    };
    Outcome {
        call: call.clone(),
        options: Vec::new(),
        answer: mask(turn.answer),
        completed: turn.completed,
        turn: turn.number,
        turns_left: turn.turns_left,
        steps: turn.steps.iter().map(step).collect(),
        changes: turn.changes.map(|files| files.iter().map(change).collect()),
    }
}

fn action(step: &dsh::Step, cwd: &Path) -> Action {
    let (workdir, exit) = match &step.action {
        dsh::Action::Look => return Action::Look,
        dsh::Action::Edit => return Action::Edit(step.subject.clone()),
        dsh::Action::Other => return Action::Other,
        dsh::Action::Command { workdir, exit } => (workdir, exit),
    };
    // Links are not resolved: one may have led elsewhere while the command ran.
    let workdir = workdir.as_ref().map(|dir| cwd.join(dir).components().collect::<PathBuf>());
    Action::Command(Command {
        line: step.subject.clone(),
        workdir: workdir.filter(|dir| dir != cwd).map(|dir| dir.to_string_lossy().into()),
        exit: match exit {
            dsh::Exit::Code(code) => Exit::Code(*code),
            dsh::Exit::Signal(signal) => Exit::Signal(signal.clone()),
            dsh::Exit::TimedOut => Exit::TimedOut,
            dsh::Exit::Background => Exit::Background,
            dsh::Exit::Unknown => Exit::Unknown,
        },
    })
}

fn change(file: &FileChange) -> Change {
    let kind = match file.kind {
        changes::ChangeKind::Added => ChangeKind::Added,
        changes::ChangeKind::Modified => ChangeKind::Modified,
        changes::ChangeKind::Deleted => ChangeKind::Deleted,
        changes::ChangeKind::Renamed => ChangeKind::Renamed,
    };
    Change { path: file.path.clone(), kind, ignored: file.ignored }
}
