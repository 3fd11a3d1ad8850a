//! Merging two edits of a text. Edits to neighbouring lines merge: only those to the same lines do not.

use std::ops::Range;

use super::lines::{Differ, LineDiff};

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("both sides changed the same lines")]
pub struct Overlap;

/// Lines of the base, and what takes their place.
type Replacement<'a> = (Range<usize>, &'a [&'a [u8]]);

fn replacements<'a>(diff: &'a LineDiff) -> impl Iterator<Item = Replacement<'a>> {
    let lines = |range: &Range<u32>| range.start as usize..range.end as usize;
    diff.hunks.iter().map(move |hunk| (lines(&hunk.before), &diff.after[lines(&hunk.after)]))
}

pub fn texts(base: &[u8], ours: &[u8], theirs: &[u8]) -> Result<Vec<u8>, Overlap> {
    if base == ours || base == theirs || ours == theirs {
        return Ok(if base == ours { theirs } else { ours }.into());
    }
    if [base, ours, theirs].iter().any(|text| text.contains(&0)) {
        return Err(Overlap);
    }
    let [ours, theirs] = [ours, theirs].map(|text| Differ::default().diff(base, text));
    let mut all: Vec<_> = replacements(&ours).chain(replacements(&theirs)).collect();
    all.sort_by_key(|(lines, _)| (lines.start, lines.end));
    all.dedup();
    // Two insertions at one place have no order.
    if all.windows(2).any(|pair| pair[0].0.end > pair[1].0.start || pair[0].0 == pair[1].0) {
        return Err(Overlap);
    }
    let (mut merged, mut done) = (Vec::<&[u8]>::new(), 0);
    for (lines, new) in all {
        merged.extend(ours.before[done..lines.start].iter().chain(new));
        done = lines.end;
    }
    merged.extend(&ours.before[done..]);
    let joins_lines = merged.iter().rev().skip(1).any(|line| !line.ends_with(b"\n"));
    if joins_lines { Err(Overlap) } else { Ok(merged.concat()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_edits_to_the_same_lines_overlap() {
        for (ours, theirs, merged) in [
            ("A\nb\nc\n", "a\nB\nc\n", Some("A\nB\nc\n")),
            ("a\nx\nb\nc\n", "a\nc\n", Some("a\nx\nc\n")),
            ("A\nb\nC\n", "A\nb\nc\n", Some("A\nb\nC\n")),
            ("a\nX\nc\n", "a\nY\nc\n", None),
            ("a\nb\nc\nx\n", "a\nb\nc\ny\n", None),
            ("a\nx\nb\nc\n", "c\n", None),
            ("a\nb\nc", "a\nb\nc\nd\n", None),
            ("\0\nb\nc\n", "a\nb\nC\n", None),
        ] {
            for (ours, theirs) in [(ours, theirs), (theirs, ours)] {
                let found = texts(b"a\nb\nc\n", ours.as_bytes(), theirs.as_bytes()).ok();
                assert_eq!(found.as_deref(), merged.map(str::as_bytes), "{ours:?} {theirs:?}");
            }
        }
    }
}
