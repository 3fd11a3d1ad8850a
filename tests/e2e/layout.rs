//! The rules of `docs/architecture.md` that the compiler does not keep.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex::Regex;

/// Each file of the host by its path under `host/src`, without tests.
fn sources() -> BTreeMap<PathBuf, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("host/src");
    let paths = walkdir::WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
    let code = paths.filter(|path| path.extension().is_some_and(|it| it == "rs")).map(|path| {
        let text = std::fs::read_to_string(&path).unwrap();
        (
            path.strip_prefix(&root).unwrap().to_owned(),
            text.split("#[cfg(test)]\nmod tests {").next().unwrap().into(),
        )
    });
    code.filter(|(path, _)| !path.with_extension("").iter().any(|part| part == "tests")).collect()
}

fn captures(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].into()).collect()
}

fn module(path: &Path) -> String {
    path.with_extension("").iter().next().unwrap().to_string_lossy().into()
}

#[test]
fn imports_point_down_the_list_of_modules() {
    let sources = sources();
    let order = captures(r"pub mod (\w+);", &sources[Path::new("lib.rs")]);
    let place = |name: &str| order.iter().position(|module| module == name);
    for (path, text) in &sources {
        for used in captures(r"\bcrate::(\w+)", text) {
            assert!(place(&module(path)) <= place(&used), "{} imports {used}", path.display());
        }
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let sources = sources();
    let siblings = |(path, text): (&PathBuf, &String)| {
        let names = captures(r"use super::([^;]+);", text).join(" ");
        let paths = captures(r"\b([a-z_]+)\b", &names)
            .into_iter()
            .map(|name| path.with_file_name(name + ".rs"));
        (path.clone(), paths.filter(|other| other != path && sources.contains_key(other)).collect())
    };
    let mut imports: BTreeMap<_, Vec<_>> = sources.iter().map(siblings).collect();
    while let Some(leaf) = imports
        .iter()
        .find(|(_, used)| used.iter().all(|it| !imports.contains_key(it)))
        .map(|(path, _)| path.clone())
    {
        imports.remove(&leaf);
    }
    assert!(imports.is_empty(), "{imports:#?}");
}

#[test]
fn no_type_has_methods_in_more_than_three_files() {
    let mut files = BTreeMap::<_, BTreeSet<_>>::new();
    for (path, text) in sources() {
        for name in captures(r"(?m)^impl(?:<[^>]*>)? (\w+)(?:<[^>]*>)? \{", &text) {
            files.entry((module(&path), name)).or_default().insert(path.clone());
        }
    }
    assert!(files.len() > 50);
    files.retain(|_, paths| paths.len() > 3);
    assert!(files.is_empty(), "{files:#?}");
}
