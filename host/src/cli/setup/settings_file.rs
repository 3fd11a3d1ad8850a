//! Edits to one of the user's JSON or TOML files: planned, shown, and only then written.
//!
//! A place in a file is its keys and array indexes, joined by dots.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use serde_json::Value;

use super::syntax::Syntax;
use super::{json_file::JsonFile, toml_file::TomlFile};
use crate::config::{read_if_present, write_atomically};

const BYTE_ORDER_MARK: &str = "\u{feff}";

pub struct SettingsFile {
    pub path: PathBuf,
    /// One line for each edit. Unlike a diff, they cannot show another server's token.
    pub edits: Vec<String>,
    before: Option<String>,
    syntax: Box<dyn Syntax>,
}

impl SettingsFile {
    /// A missing file is an empty one.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let before =
            read_if_present(path).with_context(|| format!("cannot read {}", path.display()))?;
        let text = before.as_deref().unwrap_or_default().trim_start_matches(BYTE_ORDER_MARK);
        let parsed = if path.extension().is_some_and(|extension| extension == "toml") {
            TomlFile::parse(text).map(|file| Box::new(file) as Box<dyn Syntax>)
        } else {
            JsonFile::parse(text).map(|file| Box::new(file) as _)
        };
        let syntax = parsed.map_err(|error| {
            anyhow!(
                "cannot parse {}, so it is left alone: {error}. Fix it and try again",
                path.display()
            )
        })?;
        Ok(Self { path: path.into(), edits: Vec::new(), before, syntax })
    }

    /// Fails on the comments and trailing commas that `open` lets pass.
    pub fn check_plain_json(&self) -> serde_json::Result<()> {
        let text = self.before.as_deref().unwrap_or("{}").trim_start_matches(BYTE_ORDER_MARK);
        serde_json::from_str::<serde::de::IgnoredAny>(text).map(drop)
    }

    pub fn get(&self, place: &str) -> Option<Value> {
        self.syntax.get(&keys(place))
    }

    pub fn set(&mut self, place: &str, value: &Value) -> anyhow::Result<()> {
        if self.get(place).as_ref() == Some(value) {
            return Ok(());
        }
        let done = self.syntax.set(&keys(place), value);
        self.record(done, place, format!("set {place} = {value}"))
    }

    /// Adds `value` to the array at `place`, unless it is there.
    pub fn add(&mut self, place: &str, value: &Value) -> anyhow::Result<()> {
        let done = match self.get(place) {
            Some(Value::Array(items)) if items.contains(value) => return Ok(()),
            Some(_) => self.syntax.push(&keys(place), value),
            None => self.syntax.set(&keys(place), &Value::Array(vec![value.clone()])),
        };
        self.record(done, place, format!("add {value} to {place}"))
    }

    pub fn remove(&mut self, place: &str) -> anyhow::Result<()> {
        let done = self.syntax.remove(&keys(place));
        self.record(done, place, format!("remove {place}"))
    }

    fn record(&mut self, done: Option<()>, place: &str, edit: String) -> anyhow::Result<()> {
        done.with_context(|| {
            let path = self.path.display();
            format!("{path} is left alone: `{place}` has an unexpected shape. Fix it and try again")
        })?;
        self.edits.push(edit);
        Ok(())
    }

    /// Gives the backup's path, if there was a file to back up.
    pub fn write(&self) -> anyhow::Result<Option<PathBuf>> {
        let before = self.before.as_deref().unwrap_or_default();
        let mut after = self.syntax.to_string();
        if before.contains("\r\n") && !after.contains('\r') {
            after = after.replace('\n', "\r\n");
        }
        if before.starts_with(BYTE_ORDER_MARK) {
            after.insert_str(0, BYTE_ORDER_MARK);
        }
        let write = |path: &Path, text: &str| {
            write_atomically(path, text.as_bytes())
                .with_context(|| format!("cannot write {}", path.display()))
        };
        let mut backups = (1..).map(|n| self.path.with_added_extension(format!("dsh-mcp-{n}.bak")));
        let backup = backups.find(|backup| !backup.exists()).filter(|_| self.before.is_some());
        if let Some(backup) = &backup {
            write(backup, before)?;
        }
        write(&self.path, &after)?;
        Ok(backup)
    }
}

fn keys(place: &str) -> Vec<&str> {
    place.split('.').collect()
}
