//! Showing a turn's outcome to the post-processors, and taking only what they may decide.

use std::path::{Path, PathBuf};

use super::assistant::OUTPUT_BYTES;
use crate::changes::{self, FileChange};
use crate::dsh;
use crate::plugin::{
    Action, Call, Catalog, Change, ChangeKind, Command, Exit, Opening, Outcome, Services, Step,
};
use crate::run::{ErrorCode, RunError, Terms};
use crate::text::both_ends;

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

/// The prompt, as the pre-processors leave it. One that is not required fails again, and is
/// reported, as a post-processor.
pub async fn prepare(
    catalog: &Catalog,
    terms: &Terms,
    prompt: String,
    continues: bool,
    services: &mut dyn Services,
) -> Result<String, RunError> {
    let mut opening = Opening { call: terms.call.clone(), options: Vec::new(), prompt, continues };
    for processor in &terms.processors {
        opening.options.clone_from(&processor.options);
        match catalog
            .prepare(processor.plugin.as_deref().unwrap_or_default(), &opening, services)
            .await
        {
            Ok(prompt) => opening.prompt = prompt,
            Err(error) if processor.required => {
                return Err(ErrorCode::PluginFailed.because(error.to_string()));
            }
            Err(_) => {}
        }
    }
    Ok(opening.prompt)
}

pub async fn review(
    catalog: &Catalog,
    terms: &Terms,
    mut outcome: Outcome,
    services: &mut dyn Services,
) -> Review {
    let (mut review, completed, turns_left) =
        (Review::default(), outcome.completed, outcome.turns_left);
    for processor in &terms.processors {
        let plugin = processor.plugin.as_deref().unwrap_or_default();
        outcome.options.clone_from(&processor.options);
        let verdict = match catalog.process(plugin, &outcome, services).await {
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
        if let Some(follow_up) = verdict.follow_up {
            if turns_left > 0 {
                review.follow_up = Some(follow_up);
                return review;
            } else if completed {
                let turns = outcome.turn;
                review.warnings.push(format!(
                    "plugin {plugin} asked for another turn, past the limit of {turns} turns"
                ));
            }
        }
    }
    review
}

/// Masked, since a plugin could cut a secret where masking would no longer find it.
pub fn outcome(mask: &dyn Fn(&str) -> String, call: &Call, turn: Turn) -> Outcome {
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
        steps: turn.steps.iter().filter(|step| step.plugin.is_none()).map(step).collect(),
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
