//! One run for each item of a list, and one answer for them all.

use std::collections::{BTreeMap, BTreeSet};

use crate::abridge;
use crate::children::{self, Ended, Task};
use crate::types::Access;

pub const MOST_ITEMS: usize = 500;
/// Shared by the items' lines, which are never cut below `LEAST_REASON_BYTES`.
const ANSWER_BYTES: usize = 2400;
const LEAST_REASON_BYTES: usize = 30;
const NAME_BYTES: usize = 60;

pub struct Summary {
    pub answer: String,
    /// Unless every item passed.
    pub failure: Option<String>,
}

/// `name` is the argument's.
pub fn check(name: &str, items: &[String]) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    match items.iter().find(|item| item.trim().is_empty() || !seen.insert(item.trim())) {
        _ if items.is_empty() => Err(format!("`{name}` is empty: list what to work on")),
        _ if items.len() > MOST_ITEMS => Err(format!(
            "`{name}` has {} items, and the limit is {MOST_ITEMS}: split it",
            items.len()
        )),
        Some(item) if item.trim().is_empty() => {
            Err(format!("`{name}` has a blank item: remove it"))
        }
        Some(item) => {
            Err(format!("`{name}` has `{}` twice: remove one", abridge(item, NAME_BYTES)))
        }
        None => Ok(()),
    }
}

pub fn run_each(items: &[String], task: impl Fn(&str) -> Result<Task, String>) -> Summary {
    children::expect(items.len() as u32);
    let mut access = Access::Write;
    let start = |item: &String| children::start(&task(item).inspect(|task| access = task.access)?);
    let started: Vec<_> = items.iter().map(start).collect();
    let mut ended: BTreeMap<_, _> =
        children::wait_all().into_iter().map(|it| (it.id.clone(), it)).collect();
    let ends =
        started.into_iter().map(|id| ended.remove(&id?).ok_or("its end was not seen".into()));
    summarize(items.iter().zip(ends).collect(), access)
}

/// Failures come first, since a long answer is paged.
fn summarize(mut all: Vec<(&String, Result<Ended, String>)>, access: Access) -> Summary {
    let has_passed =
        |end: &Result<Ended, String>| end.as_ref().is_ok_and(|end| end.error.is_none());
    all.sort_by_key(|(_, end)| has_passed(end));
    let (total, failed) = (all.len(), all.partition_point(|(_, end)| !has_passed(end)));
    let taken: usize = all.iter().map(|(item, _)| item.len().min(NAME_BYTES) + 35).sum();
    let room = (ANSWER_BYTES.saturating_sub(taken) / if failed > 0 { failed } else { total })
        .clamp(LEAST_REASON_BYTES, 400);
    let lines = all.iter().map(|(item, end)| {
        let item = abridge(item, NAME_BYTES);
        match end {
            Err(why) => format!("- {item}: not started: {}", abridge(why, room)),
            Ok(Ended { id, error: Some((code, why)), .. }) => {
                format!("- {item} ({id}) {code}: {}", abridge(cause(code, why), room))
            }
            Ok(Ended { id, answer, .. }) if access == Access::ReadOnly => {
                format!("\n## {item} ({id})\n{}", answer.trim())
            }
            Ok(Ended { id, changed: 0, answer, .. }) => format!(
                "- {item} ({id}) no change: {}",
                abridge(answer.trim(), room.min(ANSWER_BYTES / total))
            ),
            Ok(Ended { id, applied: false, .. }) => format!("- {item} ({id}) held"),
            Ok(Ended { id, .. }) => format!("- {item} ({id}) landed"),
        }
    });
    let answer = format!(
        "{} of {total} items passed.\n{}",
        total - failed,
        Vec::from_iter(lines).join("\n")
    );
    let failure = format!(
        "{failed} of {total} items failed. Read one with dsh_result, or go on with it with \
         dsh_continue."
    );
    Summary { answer, failure: (failed > 0).then_some(failure) }
}

/// The first sentence, before any advice. A failed command's last line says more than that.
fn cause<'a>(code: &str, message: &'a str) -> &'a str {
    match message.trim_end().rsplit_once('\n') {
        Some((_, last)) if code == "VERIFY_FAILED" => last.trim(),
        _ => message.split(". ").next().unwrap_or_default(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thirty_failures_fit_a_short_answer_each_with_its_reason_and_run() {
        let items: Vec<_> = (0..30).map(|n| format!("packages/some-name-{n}")).collect();
        let error = Some((
            "VERIFY_FAILED".into(),
            format!("`npm test` failed\n{}\n2 failing\n", "x".repeat(9000)),
        ));
        let end = |n| Ended {
            id: format!("r-000000{n:02}"),
            error: error.clone(),
            answer: String::new(),
            changed: 1,
            applied: false,
        };
        let Summary { answer, failure } =
            summarize(items.iter().zip((0..).map(end).map(Ok)).collect(), Access::Write);
        assert!(
            answer.len() < 3000
                && answer.ends_with("some-name-29 (r-00000029) VERIFY_FAILED: 2 failing"),
            "{answer}"
        );
        assert!(failure.unwrap().starts_with("30 of 30"));
    }
}
