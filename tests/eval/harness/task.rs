//! A task is one TOML file: a project, a prompt, a hidden check and a reference fix.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path};

use anyhow::{Context, ensure};
use serde::Deserialize;

pub const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/eval/tasks");

/// Contents by relative path.
pub type Files = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Task {
    #[serde(skip)]
    pub name: String,
    pub prompt: String,
    /// Python that defines the `TestCase` named `Check`.
    pub check: String,
    pub files: Files,
    fix: Fix,
}

/// Applied in this order.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Fix {
    #[serde(rename = "move")]
    moves: BTreeMap<String, String>,
    remove: Vec<String>,
    /// A path, a text, and what replaces each occurrence of it.
    replace: Vec<(String, String, String)>,
    write: Files,
}

impl Task {
    /// By name. With `only`, those whose names hold one of its texts.
    pub fn load_all(folder: &Path, only: &[String]) -> anyhow::Result<Vec<Self>> {
        let mut tasks = Vec::new();
        for entry in folder.read_dir().with_context(|| format!("reading {}", folder.display()))? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "toml") {
                tasks.push(Self::load(&path).with_context(|| path.display().to_string())?);
            }
        }
        for text in only {
            let is_known = tasks.iter().any(|task| task.name.contains(text));
            ensure!(is_known, "no task in {} has {text:?} in its name", folder.display());
        }
        tasks.retain(|task| only.is_empty() || only.iter().any(|text| task.name.contains(text)));
        ensure!(!tasks.is_empty(), "{} holds no task", folder.display());
        tasks.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(tasks)
    }

    fn load(path: &Path) -> anyhow::Result<Self> {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into();
        let task = Self { name, ..toml::from_str(&fs::read_to_string(path)?)? };
        for path in task.files.keys().chain(task.fixed()?.keys()) {
            let is_inside =
                Path::new(path).components().all(|it| matches!(it, Component::Normal(_)));
            ensure!(is_inside, "{path} is not a plain relative path");
        }
        Ok(task)
    }

    /// The project after the reference fix.
    pub fn fixed(&self) -> anyhow::Result<Files> {
        let mut files = self.files.clone();
        let missing = |path: &str| format!("the fix names {path}, which is not there");
        for (from, to) in &self.fix.moves {
            let content = files.remove(from).with_context(|| missing(from))?;
            files.insert(to.clone(), content);
        }
        for path in &self.fix.remove {
            files.remove(path).with_context(|| missing(path))?;
        }
        for (path, old, new) in &self.fix.replace {
            let content = files.get_mut(path).with_context(|| missing(path))?;
            ensure!(content.contains(old), "the fix replaces {old:?}, which is not in {path}");
            *content = content.replace(old, new);
        }
        files.extend(self.fix.write.clone());
        Ok(files)
    }
}
