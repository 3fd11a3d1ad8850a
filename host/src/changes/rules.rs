//! Ignore rules, kept as text so that the first snapshot's can be applied to every later one.
//!
//! Paths here start at the top of the repository that holds the workspace, since its rules do.

use std::sync::Arc;

use bstr::ByteSlice;
use gix::glob::pattern::Case;
use gix::glob::{Pattern, wildmatch};
use serde::{Deserialize, Serialize};

/// Skipped where no repository says what to ignore.
const USUAL_FOLDERS: &str = "\
    node_modules/\nbower_components/\ntarget/\nbuild/\ndist/\n.venv/\nvenv/\n__pycache__/\n.tox/\n\
    .mypy_cache/\n.pytest_cache/\n.ruff_cache/\n.gradle/\n.next/\n.nuxt/\n.turbo/\n.terraform/\n\
    .hg/\n.svn/\n.jj/\n";

/// A tool fills this folder, and can do so again. People keep things of their own in the others.
pub fn is_cache(name: &[u8]) -> bool {
    const MAY_HOLD_WORK: [&[u8]; 5] = [b"build", b"dist", b".hg", b".svn", b".jj"];
    !MAY_HOLD_WORK.contains(&name) && is_usually_ignored(name)
}

pub fn is_usually_ignored(folder_name: &[u8]) -> bool {
    USUAL_FOLDERS.lines().any(|line| line.trim_end_matches('/').as_bytes() == folder_name)
}

/// The rules that one folder adds.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Rules {
    /// A repository starts here, and outer rules do not reach into it.
    pub fresh: bool,
    pub ignore_case: bool,
    /// Each text with the length of the path that it is relative to. Later ones win.
    texts: Vec<(usize, Vec<u8>)>,
}

impl Rules {
    pub fn of_plain_folder(base: usize) -> Self {
        Self { fresh: true, ignore_case: false, texts: vec![(base, USUAL_FOLDERS.into())] }
    }

    pub fn of_repository(ignore_case: bool) -> Self {
        Self { fresh: true, ignore_case, texts: Vec::new() }
    }

    pub fn add(&mut self, base: usize, text: Vec<u8>) {
        if !text.is_empty() {
            self.texts.push((base, text));
        }
    }
}

#[derive(Clone, Default)]
pub struct Matcher {
    lists: Vec<(usize, Arc<[Pattern]>)>,
    ignore_case: bool,
}

impl Matcher {
    pub fn new(ignore_case: bool) -> Self {
        Self { lists: Vec::new(), ignore_case }
    }

    pub fn add_ignores(&mut self, rules: &Rules) {
        if rules.fresh {
            *self = Self::new(rules.ignore_case);
        }
        for (base, text) in &rules.texts {
            let patterns = gix::ignore::parse(text, false).map(|(pattern, ..)| pattern);
            self.lists.push((*base, patterns.collect()));
        }
    }

    /// Matches the files whose bytes git may store as others of the same length. It errs towards
    /// matching, which only costs a read: nothing unsets an attribute, and a macro covers all files.
    pub fn add_filtered(&mut self, base: usize, attributes: &[u8]) {
        use gix::attrs::parse::Kind;
        let lines = gix::attrs::parse(attributes).flatten();
        let patterns = lines.filter_map(|(kind, assignments, _)| {
            let filtered = assignments.flatten().any(|assignment| {
                ["filter", "ident", "working-tree-encoding"].contains(&assignment.name.as_str())
            });
            match kind {
                _ if !filtered => None,
                Kind::Pattern(pattern) => Some(pattern),
                Kind::Macro(_) => Pattern::from_bytes(b"*"),
            }
        });
        let patterns: Arc<[Pattern]> = patterns.collect();
        if !patterns.is_empty() {
            self.lists.push((base, patterns));
        }
    }

    /// `path` lies below every folder whose rules were added.
    pub fn matches(&self, path: &[u8], is_folder: bool) -> bool {
        let case = if self.ignore_case { Case::Fold } else { Case::Sensitive };
        let last = self.lists.iter().rev().find_map(|(base, patterns)| {
            let path = path[*base..].as_bstr();
            let name = path.rfind_byte(b'/').map(|slash| slash + 1);
            let mode = wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
            let mut patterns = patterns.iter().rev();
            patterns.find(|p| p.matches_repo_relative_path(path, name, Some(is_folder), case, mode))
        });
        last.is_some_and(|pattern| !pattern.is_negative())
    }
}
