//! The facts of a delegation that has ended.

use super::delegation::Run;
use super::review::Review;
use crate::changes::{ChangeStore, FileChange};
use crate::config::blocking;
use crate::dsh::Step;
use crate::history::{LiveRun, Text};
use crate::run::{Commands, Facts};
use crate::text::one_line;

const LONGEST_SHOWN_DIFF: usize = 2000;

pub async fn conclude(mut run: Run<'_>, review: Review) -> Facts {
    if let Some(refusals) = run.guard.close().await {
        run.facts.warnings.extend(refusals.iter().map(ToString::to_string));
        run.look_for_changes().await;
    }
    run.store_changes().await;
    run.facts.diff = short_diff(&mut run).await;
    let Run { live, job, account, speech, changes, mut facts, .. } = run;
    match changes {
        Some(changes) => facts.take_in(changes),
        None => facts.changed_files = job.terms.untracked_changes(),
    }
    facts.commands = (account.turn > 0).then(|| Commands::among(&account.steps));
    let named = |wanted: fn(&&Step) -> bool| {
        account.steps.iter().filter(wanted).map(|step| name(step, live)).collect()
    };
    (facts.denied, facts.unsandboxed) = (named(|step| step.denied), named(|step| step.unsandboxed));
    live.put_text(Text::Reasoning, &speech.reasoning);
    live.put_text(Text::Answer, review.answer.as_ref().unwrap_or(&speech.message));
    if review.answer.is_some() {
        live.put_text(Text::OriginalAnswer, &speech.message);
    }
    facts.error = facts.error.or(review.error);
    facts.checks = review.checks;
    facts.notes.extend(review.notes);
    facts.warnings.extend(review.warnings);
    facts
}

fn name(Step { tool, subject, refusals, .. }: &Step, live: &LiveRun) -> String {
    let why = refusals.first().map(|why| format!(" ({})", one_line(&live.mask(why), 500)));
    format!("{tool}: {}{}", one_line(&live.mask(subject), 160), why.unwrap_or_default())
}

async fn short_diff(run: &mut Run<'_>) -> Option<String> {
    // Each changed line takes two characters at the least, and each file's heading twenty.
    let least_size = |file: &FileChange| match file.binary {
        true => LONGEST_SHOWN_DIFF as u64,
        false => 20 + 2 * (file.lines_added.unwrap_or(0) + file.lines_removed.unwrap_or(0)),
    };
    let size: u64 = run.changes.as_ref()?.files.iter().map(least_size).sum();
    (1..LONGEST_SHOWN_DIFF as u64).contains(&size).then_some(())?;
    let (config, id) = (run.config.clone(), run.live.id.clone());
    let store = ChangeStore::new(&config.dirs.data);
    let diff =
        blocking(move || store.diff(id.as_str(), &|text| config.secrets.mask(text))).await.ok()?;
    (1..=LONGEST_SHOWN_DIFF).contains(&diff.chars().count()).then_some(diff)
}
