//! A change set as a patch in git's format. It is always UTF-8, so that it survives a trip through
//! JSON: names are quoted, and text in another encoding is written as binary.

use std::borrow::Cow;
use std::io::Write;
use std::ops::Range;

use anyhow::Context;
use bstr::ByteSlice;
use flate2::{Compression, write::ZlibEncoder};

use super::change_set::{ChangeSet, Edit, Side, Workspace};
use super::contents::Contents;
use super::limits::Limits;
use super::lines::{Differ, LineDiff};
use super::listing::shown;

const CONTEXT_LINES: u32 = 3;
const BASE85: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

/// Hides secrets in the text of hunks. Paths are left alone.
pub type Mask<'a> = &'a dyn Fn(&str) -> Cow<'_, str>;

pub fn patch(
    change_set: &ChangeSet,
    contents: &mut Contents,
    limits: &Limits,
    mask: Mask,
) -> anyhow::Result<String> {
    let mut patch = Patch {
        out: Vec::new(),
        workspace: &change_set.workspace,
        differ: Differ::default(),
        mask,
    };
    for edit in change_set.edits.iter().filter(|edit| edit.has_content(limits)) {
        let [old, new] = both_versions(edit, contents)
            .with_context(|| format!("a version of {} can no longer be had", shown(edit.path())))?;
        match (edit.before.as_ref(), edit.after.as_ref()) {
            // Git has no way to say that a file became a link.
            (Some(before), Some(after))
                if before.version.stamp.link != after.version.stamp.link =>
            {
                patch.file(Some(before), None, &old, b"")?;
                patch.file(None, Some(after), b"", &new)?;
            }
            (before, after) => patch.file(before, after, &old, &new)?,
        }
    }
    Ok(String::from_utf8(patch.out)?)
}

/// A side that does not exist is empty.
pub fn both_versions(edit: &Edit, contents: &mut Contents) -> anyhow::Result<[Vec<u8>; 2]> {
    let mut read = |side: &Option<Side>| match side {
        Some(side) => contents.read(&side.version),
        None => Ok(Vec::new()),
    };
    Ok([read(&edit.before)?, read(&edit.after)?])
}

struct Patch<'a> {
    out: Vec<u8>,
    workspace: &'a Workspace,
    differ: Differ,
    mask: Mask<'a>,
}

impl Patch<'_> {
    fn file(
        &mut self,
        before: Option<&Side>,
        after: Option<&Side>,
        old: &[u8],
        new: &[u8],
    ) -> std::io::Result<()> {
        let (Some(from), Some(to)) = (before.or(after), after.or(before)) else { return Ok(()) };
        let (old_mode, new_mode) = (git_mode(from), git_mode(to));
        let same_content = before.is_some() && after.is_some() && old == new;
        if same_content && old_mode == new_mode && from.path == to.path {
            return Ok(());
        }
        // In a sub-folder of a repository, `git apply` silently skips paths that lack the prefix.
        let Self { out, workspace, differ, mask } = self;
        let name = |mark: &str, side: &Side| {
            quoted(&[mark.as_bytes(), &workspace.prefix, &side.path].concat())
        };
        writeln!(out, "diff --git {} {}", name("a/", from), name("b/", to))?;
        let mut unchanged_mode = String::new();
        match (before, after) {
            (None, _) => writeln!(out, "new file mode {new_mode}")?,
            (_, None) => writeln!(out, "deleted file mode {old_mode}")?,
            _ if old_mode != new_mode => writeln!(out, "old mode {old_mode}\nnew mode {new_mode}")?,
            _ => unchanged_mode = format!(" {new_mode}"),
        }
        if from.path != to.path {
            writeln!(out, "rename from {}\nrename to {}", name("", from), name("", to))?;
        }
        if same_content {
            return Ok(());
        }
        let is_text = [old, new].iter().all(|bytes| bytes.is_utf8() && !bytes.contains(&0));
        let id = |side: Option<&Side>| {
            let id = side.and_then(|side| side.version.id);
            let id = id.map_or(workspace.hash.to_git().null(), |id| id.to_git());
            if is_text { id.to_hex_with_len(7).to_string() } else { id.to_string() }
        };
        writeln!(out, "index {}..{}{unchanged_mode}", id(before), id(after))?;
        if !is_text {
            writeln!(out, "GIT binary patch")?;
            write_literal(out, new)?;
            return write_literal(out, old);
        }
        if old != new {
            for (line, mark, side) in [("---", "a/", before), ("+++", "b/", after)] {
                let name = side.map_or("/dev/null".into(), |side| name(mark, side));
                writeln!(out, "{line} {name}")?;
            }
            let mut hunks = Vec::new();
            write_hunks(&mut hunks, &differ.diff(old, new))?;
            out.extend(mask(&hunks.to_str_lossy()).as_bytes());
        }
        Ok(())
    }
}

fn git_mode(side: &Side) -> &'static str {
    match side.version.stamp {
        stamp if stamp.link => "120000",
        stamp if stamp.mode & 0o100 != 0 => "100755",
        _ => "100644",
    }
}

/// Unlike git, this quotes for a space too, which leaves no header open to two readings.
fn quoted(path: &[u8]) -> String {
    let escaped = path.iter().map(|&byte| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).into(),
        _ => format!("\\{byte:03o}"),
    });
    let escaped: String = escaped.collect();
    if escaped.contains([' ', '\\']) { format!("\"{escaped}\"") } else { escaped }
}

/// The diff library's own printer omits the mark for a missing final newline.
fn write_hunks(out: &mut Vec<u8>, input: &LineDiff) -> std::io::Result<()> {
    let write_lines = |out: &mut Vec<u8>, sign: u8, text: &[&[u8]], lines: Range<u32>| {
        for &line in &text[lines.start as usize..lines.end as usize] {
            out.push(sign);
            out.extend_from_slice(line);
            if !out.ends_with(b"\n") {
                out.extend(b"\n\\ No newline at end of file\n");
            }
        }
    };
    for group in input.hunks.chunk_by(|a, b| b.before.start - a.before.end <= 2 * CONTEXT_LINES) {
        let (first, last) = (&group[0], &group[group.len() - 1]);
        let lead = first.before.start.min(CONTEXT_LINES);
        let trail = (input.before.len() as u32 - last.before.end).min(CONTEXT_LINES);
        let span = |first: &Range<u32>, last: &Range<u32>| {
            let (start, count) = (first.start - lead, lead + last.end - first.start + trail);
            format!("{},{count}", start + u32::from(count > 0))
        };
        let spans = (span(&first.before, &last.before), span(&first.after, &last.after));
        writeln!(out, "@@ -{} +{} @@", spans.0, spans.1)?;
        let mut line = first.before.start - lead;
        for hunk in group {
            write_lines(out, b' ', &input.before, line..hunk.before.start);
            write_lines(out, b'-', &input.before, hunk.before.clone());
            write_lines(out, b'+', &input.after, hunk.after.clone());
            line = hunk.before.end;
        }
        write_lines(out, b' ', &input.before, line..line + trail);
    }
    Ok(())
}

/// Deflated, then in lines of base 85 that each start with a letter for their length.
fn write_literal(out: &mut Vec<u8>, content: &[u8]) -> std::io::Result<()> {
    writeln!(out, "literal {}", content.len())?;
    let mut deflated = ZlibEncoder::new(Vec::new(), Compression::fast());
    deflated.write_all(content)?;
    for line in deflated.finish()?.chunks(52) {
        out.push(BASE85[9 + line.len()]);
        for group in line.chunks(4) {
            let mut word = [0; 4];
            word[..group.len()].copy_from_slice(group);
            let word = u32::from_be_bytes(word);
            out.extend((0..5).rev().map(|digit| BASE85[(word / 85u32.pow(digit) % 85) as usize]));
        }
        out.push(b'\n');
    }
    writeln!(out)
}
