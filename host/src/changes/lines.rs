//! Comparing texts line by line, in bounded time. The bound is counted in steps and not by the
//! clock, so that the same change always gives the same patch.

use bstr::ByteSlice;
use gix_imara_diff::{Algorithm, Diff, Hunk, InternedInput, Token};

/// Enough for some 9,000 moved lines in one file, or 20 million lines in all.
const STEPS_FOR_A_FILE: u64 = 40_000_000;
const STEPS_IN_ALL: u64 = 200_000_000;
const STEPS_FOR_A_LINE: u64 = 10;
/// Sliding hunks to where they read best can take a pass over the file for each.
const MOST_LINES_TIDIED: usize = 100_000;

pub struct LineDiff<'a> {
    pub before: Vec<&'a [u8]>,
    pub after: Vec<&'a [u8]>,
    pub hunks: Vec<Hunk>,
}

/// What comparing the files of one change set may still cost.
pub struct Differ {
    steps: u64,
}

impl Default for Differ {
    fn default() -> Self {
        Self { steps: STEPS_IN_ALL }
    }
}

impl Differ {
    /// Past the bound, all from the first difference to the last is one hunk: right, but not small.
    pub fn diff<'a>(&mut self, old: &'a [u8], new: &'a [u8]) -> LineDiff<'a> {
        let [before, after] = [old, new].map(|text| Vec::from_iter(text.lines_with_terminator()));
        let whole = differing_middle(&before, &after);
        let hunks = match () {
            () if old == new => Vec::new(),
            () if old.is_empty() || new.is_empty() => vec![whole],
            () => self.fewest_changes(&before, &after).unwrap_or_else(|| vec![whole]),
        };
        LineDiff { before, after, hunks }
    }

    fn fewest_changes(&mut self, before: &[&[u8]], after: &[&[u8]]) -> Option<Vec<Hunk>> {
        let lines = before.len() + after.len();
        self.steps = self.steps.checked_sub(lines as u64 * STEPS_FOR_A_LINE)?;
        let mut input = InternedInput::default();
        input.update_before(before.iter().copied());
        input.update_after(after.iter().copied());
        let allowed = self.steps.min(STEPS_FOR_A_FILE);
        let needed = steps_needed(&input, allowed);
        self.steps -= needed.unwrap_or(allowed);
        needed?;
        let mut diff = Diff::compute(Algorithm::Myers, &input);
        if lines <= MOST_LINES_TIDIED {
            diff.postprocess_lines(&input);
        }
        Some(diff.hunks().collect())
    }
}

impl LineDiff<'_> {
    /// The lines added and removed.
    pub fn counts(&self) -> (u64, u64) {
        let sum = |side: fn(&Hunk) -> usize| self.hunks.iter().map(side).sum::<usize>() as u64;
        (sum(|hunk| hunk.after.len()), sum(|hunk| hunk.before.len()))
    }
}

fn differing_middle(before: &[&[u8]], after: &[&[u8]]) -> Hunk {
    let start = before.iter().zip(after).take_while(|(a, b)| a == b).count();
    let ends = before[start..].iter().rev().zip(after[start..].iter().rev());
    let end = ends.take_while(|(a, b)| a == b).count();
    let middle = |lines: &[&[u8]]| start as u32..(lines.len() - end) as u32;
    Hunk { before: middle(before), after: middle(after) }
}

/// The diff library cannot be stopped, so its search is tried first with a limit. Like the library,
/// this leaves out the lines that only one side has.
fn steps_needed(input: &InternedInput<&[u8]>, allowed: u64) -> Option<u64> {
    let shared = |lines: &[Token], other: &[Token]| {
        let mut is_in_other = vec![false; input.interner.num_tokens() as usize];
        other.iter().for_each(|line| is_in_other[line.0 as usize] = true);
        Vec::from_iter(lines.iter().map(|line| line.0).filter(|line| is_in_other[*line as usize]))
    };
    let (a, b) = (shared(&input.before, &input.after), shared(&input.after, &input.before));
    let most_edits = ((2 * allowed).isqrt() as usize).min(a.len() + b.len());
    // For each diagonal, how far into `a` that many edits reach.
    let (mut reach, middle, mut steps) = (vec![0; 2 * most_edits + 3], most_edits + 1, 0);
    for edits in 0..=most_edits {
        let mut diagonal = middle - edits;
        while diagonal <= middle + edits {
            let from_left = if diagonal > middle - edits { reach[diagonal - 1] + 1 } else { 0 };
            let start = reach[diagonal + 1].max(from_left);
            let (mut x, mut y) = (start, start + middle - diagonal);
            while x < a.len() && y < b.len() && a[x] == b[y] {
                (x, y) = (x + 1, y + 1);
            }
            steps += 1 + (x - start) as u64;
            if steps > allowed {
                return None;
            }
            if x >= a.len() && y >= b.len() {
                return Some(steps);
            }
            reach[diagonal] = x;
            diagonal += 2;
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::config::seeded(256))]

        #[test]
        fn the_hunks_lead_to_the_new_text_whatever_is_left_to_spend(
            old in "([abc]\n){0,30}", new in "([abd]\n){0,30}x?", steps in 0..2000u64,
        ) {
            let diff = Differ { steps }.diff(old.as_bytes(), new.as_bytes());
            let mut lines = diff.before.clone();
            for Hunk { before, after } in diff.hunks.iter().rev() {
                let added = &diff.after[after.start as usize..after.end as usize];
                lines.splice(before.start as usize..before.end as usize, added.iter().copied());
            }
            prop_assert_eq!(lines.concat(), new.as_bytes());
        }
    }

    #[test]
    fn a_few_edits_in_a_long_repetitive_text_stay_few() {
        let half = "a\nb\nc\n".repeat(100_000);
        let (old, new) = (format!("a\n{half}x\n{half}"), format!("b\n{half}{half}c\n"));
        assert_eq!(Differ::default().diff(old.as_bytes(), new.as_bytes()).counts(), (2, 2));
    }
}
