//! What callers are told about a run's changes.

use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Changes {
    /// Sorted by path.
    pub files: Vec<FileChange>,
    /// What changed meanwhile, and not by the run.
    pub by_others: Vec<FileChange>,
    /// What the user may have lost for good, a line each. A report shows these before all else.
    pub alarms: Vec<String>,
    /// One line each, and few.
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct FileChange {
    /// Relative to the workspace, with `/`. A byte that is not UTF-8 is written `\xNN`.
    pub path: String,
    pub kind: ChangeKind,
    /// The earlier path of a renamed file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    pub ignored: bool,
    /// Absent for a binary file and where a version was not kept.
    pub lines_added: Option<u64>,
    pub lines_removed: Option<u64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub binary: bool,
    /// It is a symbolic link, or was one.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub symlink: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<ModeChange>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ChangeKind {
    Added,
    #[default]
    Modified,
    Deleted,
    Renamed,
}

/// Each side is octal permissions, such as `755`, or `symlink`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModeChange {
    pub from: String,
    pub to: String,
}

impl fmt::Display for FileChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (letter, word) = match self.kind {
            ChangeKind::Added => ('A', "added"),
            ChangeKind::Modified => ('M', "modified"),
            ChangeKind::Deleted => ('D', "deleted"),
            ChangeKind::Renamed => ('R', "renamed"),
        };
        write!(f, "{letter} ")?;
        if let Some(from) = &self.from {
            write!(f, "{} -> ", escaped(from))?;
        }
        write!(f, "{} ({word}", escaped(&self.path))?;
        match &self.mode {
            Some(ModeChange { from, to }) => write!(f, ", mode {from} -> {to}")?,
            None if self.symlink => f.write_str(", symlink")?,
            None => {}
        }
        if self.binary {
            f.write_str(", binary")?;
        }
        if self.ignored {
            f.write_str(", ignored")?;
        }
        f.write_char(')')?;
        for (sign, lines) in [('+', self.lines_added), ('-', self.lines_removed)] {
            if let Some(lines @ 1..) = lines {
                write!(f, " {sign}{lines}")?;
            }
        }
        Ok(())
    }
}

pub(super) fn path_text(path: &[u8]) -> String {
    let chunks = path.utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

/// Escapes whatever could end a line, drive a terminal or reverse the text around it.
pub(super) fn escaped(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    line
}

/// A path as a message shows it.
pub(super) fn shown(path: &[u8]) -> String {
    if path.is_empty() { ".".into() } else { escaped(&path_text(path)) }
}

/// `WHAT: a, b, c and 7 more`, or nothing if there are no paths.
pub(super) fn naming<P: AsRef<[u8]>>(
    what: &str,
    paths: impl IntoIterator<Item = P>,
) -> Option<String> {
    const NAMED: usize = 5;
    const LONGEST_NAME: usize = 120;
    let mut paths = paths.into_iter();
    let names: Vec<String> = (paths.by_ref().take(NAMED))
        .map(|path| {
            let name = shown(path.as_ref());
            let start = name.ceil_char_boundary(name.len().saturating_sub(LONGEST_NAME));
            if start == 0 { name } else { format!("…{}", &name[start..]) }
        })
        .collect();
    let rest = match paths.count() {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    (!names.is_empty()).then(|| format!("{what}: {}{rest}", names.join(", ")))
}
