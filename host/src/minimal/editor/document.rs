//! Views and edits of a file's bytes, so that whatever an edit does not touch stays as it was.

use anyhow::{Context, bail, ensure};
use bstr::ByteSlice;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const MOST_LINES_NAMED: usize = 20;

/// As in DSH, line ends separate lines: a file that ends with one has an empty last line.
pub struct Document {
    bytes: Vec<u8>,
    /// CRLF only if every line ends so.
    line_end: &'static str,
}

impl Document {
    pub fn new(bytes: Vec<u8>) -> Self {
        let mut ends = bytes.find_iter("\n").peekable();
        let crlf = ends.peek().is_some() && ends.all(|at| bytes[..at].ends_with(b"\r"));
        Self { bytes, line_end: if crlf { "\r\n" } else { "\n" } }
    }

    fn lines(&self) -> impl Iterator<Item = &[u8]> {
        self.text().split_str(self.line_end)
    }

    fn text(&self) -> &[u8] {
        self.bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.bytes)
    }

    pub fn line_count(&self) -> usize {
        self.lines().count()
    }

    pub fn numbered(
        &self,
        range: Option<&[i64]>,
    ) -> anyhow::Result<impl Iterator<Item = String> + use<'_>> {
        let count = self.line_count() as i64;
        let (first, last) = match range {
            None => (1, count),
            Some(&[first, -1]) => (first, count),
            Some(&[first, last]) => (first, last),
            Some(other) => bail!("`view_range` is {other:?}: give two numbers, [first, last]"),
        };
        ensure!(
            1 <= first && first <= last && last <= count,
            "`view_range` is {:?}: give [first, last] in order, from 1 to {count}; -1 is the end",
            range.unwrap_or_default()
        );
        let lines = (1..=last).zip(self.lines()).skip(first as usize - 1);
        Ok(lines.map(|(number, line)| format!("{number:6}  {}", line.to_str_lossy())))
    }

    pub fn replace(&self, old: &str, new: &str) -> anyhow::Result<Vec<u8>> {
        ensure!(!old.is_empty(), "`old_str` is empty: give the text to replace, or use `insert`");
        let old = self.with_own_line_ends(old);
        let mut matches = self.bytes.find_iter(&old);
        let at = matches.next().context(
            "`old_str` occurs 0 times. It must match verbatim, whitespace included: view the file",
        )?;
        let count = 1 + matches.count();
        if count > 1 {
            let places = self.bytes.find_iter(&old).take(MOST_LINES_NAMED);
            let lines = places.map(|at| self.bytes[..at].find_iter("\n").count() + 1);
            bail!(
                "`old_str` occurs {count} times, at lines {:?}{}. Add text around it to make it \
                 unique",
                lines.collect::<Vec<_>>(),
                if count > MOST_LINES_NAMED { " and later" } else { "" }
            );
        }
        Ok(self.splice(at, old.len(), &self.with_own_line_ends(new)))
    }

    pub fn insert(&self, after: i64, new: &str) -> anyhow::Result<Vec<u8>> {
        let count = self.line_count();
        let after =
            usize::try_from(after).ok().filter(|after| *after <= count).with_context(|| {
                format!("`insert_line` is {after}: give a number from 0 to {count}")
            })?;
        let (new, end) = (self.with_own_line_ends(new), self.line_end);
        if after == count {
            return Ok(self.splice(self.bytes.len(), 0, &format!("{end}{new}")));
        }
        let before: usize = self.lines().take(after).map(|line| line.len() + end.len()).sum();
        let start = self.bytes.len() - self.text().len();
        Ok(self.splice(start + before, 0, &format!("{new}{end}")))
    }

    /// A view shows no carriage returns, so a caller cannot be asked to send them.
    fn with_own_line_ends(&self, text: &str) -> String {
        match self.line_end {
            "\n" => text.into(),
            end => text.replace(end, "\n").replace('\n', end),
        }
    }

    fn splice(&self, at: usize, removed: usize, new: &str) -> Vec<u8> {
        [&self.bytes[..at], new.as_bytes(), &self.bytes[at + removed..]].concat()
    }
}
