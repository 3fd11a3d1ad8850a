//! Showing a turn's outcome to the post-processors, and taking only what they may decide.

use std::path::{Path, PathBuf};

use anyhow::Context;

use super::Service;
use super::facts::{ChangedFiles, RunError};
use super::live::Live;
use super::plan::Delegation;
use crate::changes::{self, FileChange};
use crate::dsh::{self, Transcript};
use crate::plugin::{Action, Call, Change, ChangeKind, Command, Exit, Outcome, Step};
use crate::store::{Part, State};

/// Of each step's output, a plugin gets this much from the start and from the end.
const OUTPUT_END_BYTES: usize = 16_000;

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

pub async fn review(
    live: &Live,
    job: &Delegation,
    transcript: &Transcript,
    changes: Option<&[FileChange]>,
    completed: bool,
    turns_left: u32,
) -> Review {
    let mut review = Review::default();
    if job.plan.processors.is_empty() {
        return review;
    }
    let mut outcome = outcome(
        &|text| live.mask(text),
        &job.plan.call,
        &transcript.message,
        &transcript.steps,
        changes,
    );
    (outcome.completed, outcome.turn, outcome.turns_left) =
        (completed, transcript.turn, turns_left);

    for processor in &job.plan.processors {
        let plugin = processor.plugin.as_deref().unwrap_or_default();
        outcome.options.clone_from(&processor.options);
        let verdict = match job.catalog.process(plugin, &outcome).await {
            Ok(verdict) => verdict,
            Err(error) if processor.required => {
                let message =
                    format!("{error}. The answer is unchecked: fix or remove that plugin.");
                review.error.get_or_insert(RunError::new("PLUGIN_FAILED", message));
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
                let turns = transcript.turn;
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
                let code = format!("{}_FAILED", check.name.to_uppercase().replace('-', "_"));
                review.error.get_or_insert(RunError::new(&code, check.detail));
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

impl Service {
    /// A stored run as `plugin`'s post-processor saw it, or would have.
    pub async fn replay_outcome(&self, id: &str, plugin: &str) -> anyhow::Result<Outcome> {
        let record = self.finished_record(id).await?;
        let header = record.header().await?;
        let (plan, _) = record
            .exact_plan(&self.config.secrets)
            .await?
            .with_context(|| format!("run {id} is an undo: name a delegation"))?;
        let answer = match record.part(Part::OriginalAnswer).await? {
            Some(answer) => answer,
            None => record.part(Part::Answer).await?.unwrap_or_default(),
        };
        let facts = record.facts(&header).await?;
        let changes = match &facts.changed_files {
            ChangedFiles::Listed(files) => Some(&**files),
            _ => None,
        };
        let mut outcome =
            outcome(&str::to_owned, &plan.call, &answer, &record.steps().await?, changes);
        let processor = plan.processors.into_iter().find(|it| it.plugin.as_deref() == Some(plugin));
        outcome.options = processor.map(|it| it.options).unwrap_or_default();
        // A run that a check failed had completed when the check saw it.
        outcome.completed =
            header.state == State::Completed || facts.checks.iter().any(|(_, passed)| !passed);
        Ok(outcome)
    }
}

/// Masked, since a plugin could cut a secret where masking would no longer find it.
fn outcome(
    mask: &dyn Fn(&str) -> String,
    call: &Call,
    answer: &str,
    steps: &[dsh::Step],
    changes: Option<&[FileChange]>,
) -> Outcome {
    let step = |step: &dsh::Step| Step {
        turn: step.turn,
        tool: step.tool.clone(),
        action: action(step, Path::new(&call.cwd)),
        started: step.started,
        finished: step.finished,
        failed: step.failed,
        output: both_ends(&mask(&step.output)),
    };
    Outcome {
        call: call.clone(),
        options: Vec::new(),
        answer: mask(answer),
        completed: true,
        turn: steps.last().map_or(1, |step| step.turn),
        turns_left: 0,
        steps: steps.iter().map(step).collect(),
        changes: changes.map(|files| files.iter().map(change).collect()),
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

fn both_ends(text: &str) -> String {
    if text.len() <= 2 * OUTPUT_END_BYTES {
        return text.into();
    }
    let head = text.floor_char_boundary(OUTPUT_END_BYTES);
    let tail = text.ceil_char_boundary(text.len() - OUTPUT_END_BYTES);
    format!("{}\n[{} bytes left out]\n{}", &text[..head], tail - head, &text[tail..])
}
