//! The policy, as it binds file and search tools. Every call blocks.

use std::collections::{HashMap, HashSet};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::ensure;
use serde_json::Value;

use super::veil::Veil;
use crate::config::{MASK, lock, real_path};
use crate::sandbox::{Policy, Refusal};

pub struct FileGuard {
    policy: Arc<Policy>,
    pub veil: Veil,
    /// A `.env` that the agent has made holds no secret from it.
    created: Mutex<HashSet<PathBuf>>,
}

impl FileGuard {
    pub fn new(policy: Arc<Policy>, veil: Veil) -> Self {
        Self { policy, veil, created: Mutex::default() }
    }

    /// `path` is a real one, here and in `write`.
    pub fn read(&self, path: &Path) -> Result<(), Refusal> {
        if lock(&self.created).contains(path) { Ok(()) } else { self.policy.may_read(path) }
    }

    /// The text to write, if it is another.
    pub fn write(
        &self,
        path: &Path,
        text: &str,
        is_let_out: bool,
    ) -> anyhow::Result<Option<String>> {
        if !is_let_out {
            self.policy.may_write(path)?;
        }
        if !path.exists() {
            lock(&self.created).insert(path.into());
        }
        if !text.contains(MASK) {
            return Ok(None);
        }
        let old = if path.is_file() {
            std::fs::read_to_string(path).unwrap_or_default()
        } else {
            String::new()
        };
        Ok(Some(self.veil.unmask(text, &old)?))
    }

    pub fn search(&self, folder: &Path, path: &str) -> anyhow::Result<()> {
        // DSH would fold it in the paths that it reports, though a link may stand before it.
        let climbs = Path::new(path).is_absolute()
            && Path::new(path).components().any(|it| it == Component::ParentDir);
        ensure!(!climbs, "give `path` without `..`");
        Ok(self.read(&real_path(&folder.join(path)))?)
    }

    /// Takes out of a search's result what the agent may not have, and returns the first reason.
    pub fn filter(&self, folder: &Path, result: &mut Value) -> Option<Refusal> {
        let (mut folders, mut verdicts, mut first) = (HashMap::new(), HashMap::new(), None);
        // A search follows no link but the one that it starts at.
        let mut real = |path: &str| {
            let path = folder.join(path);
            let parent = path.parent().unwrap_or(&path).to_owned();
            let parent = folders.entry(parent).or_insert_with_key(|parent| real_path(parent));
            parent.join(path.file_name().unwrap_or_default())
        };
        let mut is_allowed = |verdict: Result<(), Refusal>| {
            verdict.map_err(|refusal| _ = first.get_or_insert(refusal)).is_ok()
        };
        if let Some(Value::Array(matches)) = result.get_mut("matches") {
            matches.retain(|found| {
                let Some(path) = found["path"].as_str() else { return false };
                *verdicts
                    .entry(path.to_owned())
                    .or_insert_with(|| is_allowed(self.read(&real(path))))
            });
        }
        if let Some(Value::Array(paths)) = result.get_mut("paths") {
            paths.retain(|path| {
                path.as_str().is_some_and(|path| is_allowed(self.policy.may_see(&real(path))))
            });
        }
        first
    }
}
