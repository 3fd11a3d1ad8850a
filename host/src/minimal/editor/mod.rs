//! The `str_replace_editor` tool.

mod document;
mod target;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, bail, ensure};
use serde::Deserialize;

use self::document::Document;
use self::target::Target;
use super::{bytes_to_keep, clip};
use crate::config::{Config, lock};

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Request {
    #[schemars(extend("enum" = ["view", "create", "str_replace", "insert"]))]
    pub command: String,
    /// A file or folder in the workspace.
    pub path: String,
    /// create: the new file's content.
    pub file_text: Option<String>,
    /// str_replace: text that occurs exactly once.
    pub old_str: Option<String>,
    /// str_replace: its replacement. insert: the text to add.
    pub new_str: Option<String>,
    /// insert: the line to add it after; 0 is the top.
    pub insert_line: Option<i64>,
    /// view: first and last line, from 1; -1 is the end.
    pub view_range: Option<Vec<i64>>,
}

/// Blocks. Nothing outside `dir` is read or written.
pub fn apply(config: &Config, dir: &Path, request: &Request) -> anyhow::Result<String> {
    let Request { command, path, .. } = request;
    let target = Target::resolve(dir, path)?;
    let needs = |name| format!("`{command}` needs `{name}`");
    match command.as_str() {
        "view" => view(config, &target, request.view_range.as_deref()),
        "create" => {
            target.create(request.file_text.as_ref().with_context(|| needs("file_text"))?)?;
            Ok(format!("Created {path}."))
        }
        "str_replace" => {
            let old = request.old_str.as_ref().with_context(|| needs("old_str"))?;
            let new = request.new_str.as_deref().unwrap_or_default();
            edit(&target, |document| document.replace(old, new))
        }
        "insert" => {
            let line = request.insert_line.with_context(|| needs("insert_line"))?;
            let new = request.new_str.as_ref().with_context(|| needs("new_str"))?;
            edit(&target, |document| document.insert(line, new))
        }
        _ => bail!("`command` is {command:?}: use view, create, str_replace or insert"),
    }
}

fn view(config: &Config, target: &Target, range: Option<&[i64]>) -> anyhow::Result<String> {
    if target.is_dir() {
        ensure!(range.is_none(), "{target} is a directory: leave out `view_range`");
        let heading = format!("{target}, two levels deep, without hidden entries or caches:");
        return Ok(page(config, heading, target.list()?, "To see the rest, view a subfolder."));
    }
    let document = Document::new(target.read()?);
    let heading = format!("{target} ({} lines):", document.line_count());
    Ok(page(config, heading, document.numbered(range)?, "To see the rest, give a `view_range`."))
}

fn page(
    config: &Config,
    heading: String,
    rows: impl IntoIterator<Item = String>,
    advice: &str,
) -> String {
    let mut text = heading + "\n";
    for row in rows {
        if text.len() > bytes_to_keep(config) {
            return clip(config, &text, true, advice);
        }
        text.extend([&row, "\n"]);
    }
    clip(config, &text, false, advice)
}

fn edit(
    target: &Target,
    change: impl FnOnce(&Document) -> anyhow::Result<Vec<u8>>,
) -> anyhow::Result<String> {
    // Of two edits to one file at once, the later write would undo the earlier.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = lock(&TURN);
    let changed = change(&Document::new(target.read()?));
    target
        .overwrite(&changed.map_err(|error| anyhow::anyhow!("{target} is unchanged: {error}"))?)?;
    Ok(format!("Edited {target}."))
}
