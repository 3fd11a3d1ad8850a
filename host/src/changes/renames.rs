//! Pairing deleted files with added ones: equal content first, then text that is half the same.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use bstr::ByteSlice;

use super::change_set::{Edit, Side};
use super::contents::Contents;
use super::files::base_name;
use super::limits::MIB;

/// Beyond this many bytes of deleted or of added files, only equal content is paired.
const COMPARED_BYTES: u64 = 4 * MIB;
const COMPARED_PAIRS: usize = 250_000;
/// Over all pairs together.
const COMPARED_LINES: usize = 100_000_000;

/// Returns the edits sorted by path.
pub fn pair(edits: Vec<Edit>, contents: &mut Contents) -> Vec<Edit> {
    let mut pairing = Pairing::default();
    for edit in edits {
        // One empty file is not evidence of another.
        let telling = |side: &Side| !side.version.ignored && side.version.stamp.size > 0;
        match edit {
            Edit { before: Some(side), after: None } if telling(&side) => {
                pairing.deleted.push(Some(side));
            }
            Edit { before: None, after: Some(side) } if telling(&side) => {
                pairing.added.push(Some(side));
            }
            other => pairing.edits.push(other),
        }
    }
    let content = |side: &Side| Some((side.version.id?, side.version.stamp.link));
    pairing.pair_equal(|side| Some((content(side)?, base_name(&side.path).to_vec())));
    pairing.pair_equal(content);
    pairing.pair_similar(contents);

    let Pairing { mut edits, deleted, added } = pairing;
    edits.extend(deleted.into_iter().map(|before| Edit { before, after: None }));
    edits.extend(added.into_iter().map(|after| Edit { before: None, after }));
    edits.sort_by(|a, b| a.path().cmp(b.path()));
    edits
}

#[derive(Default)]
struct Pairing {
    edits: Vec<Edit>,
    deleted: Vec<Option<Side>>,
    added: Vec<Option<Side>>,
}

impl Pairing {
    /// Takes each pair whose files are both still free.
    fn take(&mut self, pairs: Vec<(usize, usize)>) {
        for (from, to) in pairs {
            let (before, after) = (&mut self.deleted[from], &mut self.added[to]);
            if before.is_some() && after.is_some() {
                self.edits.push(Edit { before: before.take(), after: after.take() });
            }
        }
        self.deleted.retain(Option::is_some);
        self.added.retain(Option::is_some);
    }

    fn pair_equal<K: Hash + Eq>(&mut self, key: impl Fn(&Side) -> Option<K>) {
        let mut sources: HashMap<K, Vec<usize>> = HashMap::new();
        for (from, side) in self.deleted.iter().enumerate().rev() {
            if let Some(key) = side.as_ref().and_then(&key) {
                sources.entry(key).or_default().push(from);
            }
        }
        let pairs =
            self.added.iter().enumerate().filter_map(|(to, side)| {
                Some((sources.get_mut(&key(side.as_ref()?)?)?.pop()?, to))
            });
        self.take(pairs.collect());
    }

    fn pair_similar(&mut self, contents: &mut Contents) {
        if !(1..=COMPARED_PAIRS).contains(&(self.deleted.len() * self.added.len())) {
            return;
        }
        let (sources, targets) = (texts(&self.deleted, contents), texts(&self.added, contents));
        let lines =
            |texts: &[(usize, Text)]| texts.iter().map(|(_, text)| text.lines.len()).sum::<usize>();
        if sources.len() * lines(&targets) + targets.len() * lines(&sources) > COMPARED_LINES {
            return;
        }
        let mut scored = Vec::new();
        for (from, source) in &sources {
            let scores = targets.iter().map(|(to, target)| (source.percent_shared(target), *to));
            scored.extend(scores.filter(|(score, _)| *score >= 50).map(|(s, to)| (s, *from, to)));
        }
        scored.sort_by_key(|(score, ..)| Reverse(*score));
        self.take(scored.into_iter().map(|(_, from, to)| (from, to)).collect());
    }
}

fn texts(sides: &[Option<Side>], contents: &mut Contents) -> Vec<(usize, Text)> {
    let mut room = COMPARED_BYTES;
    let texts = sides.iter().enumerate().filter_map(|(at, side)| {
        let version = side.as_ref().map(|side| &side.version).filter(|v| !v.stamp.link)?;
        room = room.checked_sub(version.stamp.size)?;
        let content = contents.read(version).ok().filter(|content| !content.contains(&0))?;
        Some((at, Text::of(&content)))
    });
    texts.collect()
}

struct Text {
    size: usize,
    /// The hash of each distinct line, sorted, with the bytes that such lines take up.
    lines: Vec<(u64, usize)>,
}

impl Text {
    fn of(content: &[u8]) -> Self {
        let mut lines: HashMap<u64, usize> = HashMap::new();
        for line in content.lines_with_terminator() {
            let mut hasher = DefaultHasher::new();
            hasher.write(line);
            *lines.entry(hasher.finish()).or_default() += line.len();
        }
        let mut lines: Vec<_> = lines.into_iter().collect();
        lines.sort_unstable();
        Self { size: content.len(), lines }
    }

    fn percent_shared(&self, other: &Self) -> usize {
        let mut theirs = other.lines.iter().peekable();
        let shared = self.lines.iter().filter_map(|(line, bytes)| {
            while theirs.next_if(|(their, _)| their < line).is_some() {}
            theirs.next_if(|(their, _)| their == line).map(|(_, their)| *bytes.min(their))
        });
        shared.sum::<usize>() * 100 / self.size.max(other.size).max(1)
    }
}
