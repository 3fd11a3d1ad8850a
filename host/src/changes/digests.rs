//! Fingerprints of the files that a glob names, whether or not they are tracked.

use std::path::Path;

use anyhow::{Context, ensure};
use globset::{GlobBuilder, GlobSet};
use rayon::prelude::*;

use super::capture;
use super::files::{ancestors, base_name, join, open_root, os_path};
use super::limits::Limits;
use super::listing::path_text;
use super::rules::is_usually_ignored;
use super::snapshot::{File, Hash};
use super::walk::{Listing, Tree};

const MOST_FILES: usize = 50_000;

/// Each file's path and digest, by path. As in `.gitignore`, a glob with no `/` before its end
/// matches at any depth, and a folder stands for all that it holds. Build and cache folders are
/// entered only where the glob names them. Blocks.
pub fn digests(root: &Path, glob: &str) -> anyhow::Result<Vec<(String, String)>> {
    let pattern = anchored(root, glob)?;
    let variants = [pattern.clone(), format!("{pattern}/**")];
    let variants = variants.iter().map(|it| GlobBuilder::new(it).literal_separator(true).build());
    let matcher = GlobSet::new(variants.collect::<Result<Vec<_>, _>>()?)?;
    // A name such as `[id]` is meant as it is written, if a file has it.
    let is_named = |path: &[u8]| ancestors(path).chain([path]).any(|it| it == pattern.as_bytes());
    let fixed: Vec<_> =
        pattern.split('/').take_while(|it| !it.contains(['*', '?', '[', '{'])).collect();
    let is_entered = |path: &[u8]| {
        let is_on_the_way = path.split(|c| *c == b'/').zip(&fixed).all(|(a, b)| a == b.as_bytes());
        let name = base_name(path);
        is_on_the_way
            && (!is_usually_ignored(name) || pattern.split('/').any(|it| it.as_bytes() == name))
    };

    let (dir, limits) = (open_root(root)?.context("the workspace is gone")?, Limits::default());
    let tree = Tree { root: &dir, skip: None, most_entries: limits.entries };
    let found = tree.walk((), |at, Listing { files, mut folders, mut folder }, ()| {
        let files = files.into_iter().filter(|(name, _)| {
            let path = join(at, name);
            matcher.is_match(os_path(&path)) || is_named(&path)
        });
        folder.files = files.map(|(name, stamp)| File::unread(name, stamp, true)).collect();
        folders.retain(|name| is_entered(&join(at, name)));
        (folder, folders.into_iter().map(|name| (name, ())).collect())
    })?;
    let files: Vec<_> = found.placed_files().collect();
    ensure!(files.len() <= MOST_FILES, "it names more than {MOST_FILES} files");
    let digests = files.into_par_iter().map(|(folder, file)| {
        let (path, stamp) = (join(folder, &file.name), file.version.stamp);
        let id = capture::read(&dir, &path, stamp, Hash::Sha1, &limits).ok().and_then(|it| it.id);
        let by_stamp = || format!("{}-{}", stamp.size, stamp.changed);
        let content = id.map_or_else(by_stamp, |id| id.to_git().to_string());
        (path_text(&path), format!("{content}-{:o}", stamp.mode & 0o100))
    });
    Ok(digests.collect())
}

fn anchored(root: &Path, glob: &str) -> anyhow::Result<String> {
    let glob = glob.trim();
    let inside = Path::new(glob).strip_prefix(root).ok().and_then(Path::to_str);
    let text = inside.unwrap_or(glob).replace(std::path::MAIN_SEPARATOR, "/");
    let steps: Vec<_> = text.split('/').filter(|step| !matches!(*step, "" | ".")).collect();
    ensure!(!glob.is_empty() && !steps.contains(&".."), "it names nothing in the workspace");
    Ok(match steps[..] {
        [] => "**".into(),
        [name] if inside.is_none() && text.starts_with(name) => format!("**/{name}"),
        _ => steps.join("/"),
    })
}
