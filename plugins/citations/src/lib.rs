//! Notes each `path:line` in an answer that the workspace does not have.
//!
//! A false alarm costs the caller more than a miss, so whatever is in doubt passes.

mod files;
mod scan;
mod shape;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use bindings::exports::dsh::plugin::post_processor::{Guest, Outcome, Verdict};
use files::{Entry, Files, Workspace};
use scan::Citation;
use shape::Shape;

common::plugin!("post-processor-plugin", "dsh:plugin/workspace@0.1.1" => workspace, "dsh:plugin/run@0.1.1" => run);
common::about_this_crate!();

const MAX_CHECKED: usize = 300;
/// An answer can name the same few places over and over.
const MAX_MENTIONS: usize = 5_000;
const MAX_NOTES: usize = 8;
/// With more files of one name than this, one of them is taken to have the line.
const MAX_NAMESAKES: usize = 50;

impl Guest for Plugin {
    fn process(outcome: Outcome) -> Result<Verdict, String> {
        common::log_panics();
        let notes = notes(&outcome.answer, &outcome.call.cwd, &files::Host);
        Ok(Verdict {
            answer: None,
            notes,
            warnings: Vec::new(),
            checks: Vec::new(),
            follow_up: None,
        })
    }
}

fn notes(answer: &str, cwd: &str, workspace: &dyn Workspace) -> Vec<String> {
    let mut files = Files::new(workspace);
    let mut seen = HashSet::new();
    let mut mentions = scan::citations(answer, cwd);
    let mut citations = mentions
        .by_ref()
        .take(MAX_MENTIONS)
        .filter_map(|citation| Some((shape::of(&citation.path, citation.line)?, citation)))
        .filter(|(_, citation)| seen.insert((citation.path.clone(), citation.lines)));
    let faults: Vec<_> = citations
        .by_ref()
        .take(MAX_CHECKED)
        .filter_map(|(shape, citation)| {
            let fault = fault(&citation, shape, &mut files)?;
            Some(format!("{}:{} ({fault})", citation.path, citation.lines))
        })
        .collect();
    let mut notes = common::listed_in_lines("cited, but not in the workspace:", &faults);
    if notes.len() > MAX_NOTES {
        notes.truncate(MAX_NOTES);
        notes.push(format!("and more: {} citations in all are not in the workspace", faults.len()));
    }
    if citations.next().is_some() || mentions.next().is_some() {
        let checked = seen.len().min(MAX_CHECKED);
        notes.push(format!("only the first {checked} citations were checked"));
    }
    notes
}

fn fault(citation: &Citation, shape: Shape, files: &mut Files) -> Option<String> {
    let readings = citation.readings();
    let mut longest = None;
    let mut holds_line = |files: &mut Files, path: &str| match files.entry(path) {
        Entry::Missing | Entry::Folder => false,
        Entry::Unknown => true,
        Entry::File { lines } => {
            longest = longest.max(Some(lines));
            citation.line <= lines
        }
    };
    if readings.iter().any(|path| holds_line(files, path)) {
        return None;
    }
    // `cart.rs` or `src/cart.rs` may be short for `shop/src/cart.rs`.
    let namesakes: Vec<_> = match shape {
        Shape::Path => readings.iter().flat_map(|path| files.ending_in(path)).collect(),
        Shape::Doubtful => Vec::new(),
    };
    if namesakes.len() > MAX_NAMESAKES || namesakes.iter().any(|path| holds_line(files, path)) {
        return None;
    }
    if let Some(lines) = longest {
        return Some(format!("the file has {lines} line{}", if lines == 1 { "" } else { "s" }));
    }
    let (folder, name) = citation.path.rsplit_once('/').unwrap_or(("", &citation.path));
    let mut folder_exists = || !folder.is_empty() && files.entry(folder) == Entry::Folder;
    let is_sure = match shape {
        Shape::Path => folder_exists() || files.all_are_known(),
        Shape::Doubtful => shape::extension(name).is_some() && folder_exists(),
    };
    is_sure.then(|| "no such file".into())
}
