//! The policy, as it binds file and search tools. Every call blocks.

use std::collections::{HashMap, HashSet};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::ensure;
use serde_json::Value;

use super::veil::Veil;
use crate::config::{MASK, lock};
use crate::sandbox::{Enclosure, Overlay, Policy, Refusal};

pub struct FileGuard {
    policy: Arc<Policy>,
    layers: Arc<Mutex<Vec<Overlay>>>,
    pub veil: Veil,
    /// A `.env` that the agent has made holds no secret from it.
    created: Mutex<HashSet<PathBuf>>,
}

impl FileGuard {
    pub fn new(enclosure: &Enclosure, veil: Veil) -> Self {
        Self {
            policy: enclosure.policy.clone(),
            layers: enclosure.layers.clone(),
            veil,
            created: Mutex::default(),
        }
    }

    /// Where a file tool is to find what DSH has resolved in the workspace itself.
    pub fn open(&self, [real, named]: [PathBuf; 2]) -> Result<PathBuf, Refusal> {
        let site = &self.policy.site;
        let path = if site.replica.is_some() { site.resolve(&named) } else { real };
        self.read(&path)?;
        let written = lock(&self.layers).iter().find_map(|layer| layer.written(&path));
        // A link there would be followed outside the copy, past the policy.
        let is_own = |written: &PathBuf| {
            !written.is_dir() && dunce::canonicalize(written).is_ok_and(|it| it == *written)
        };
        Ok(written.filter(is_own).unwrap_or_else(|| site.physical(&path)))
    }

    fn read(&self, path: &Path) -> Result<(), Refusal> {
        if lock(&self.created).contains(path) { Ok(()) } else { self.policy.may_read(path) }
    }

    /// `path` is one that `open` gave. Returns the text to write, if it is another.
    pub fn write(
        &self,
        path: &Path,
        text: &str,
        is_let_out: bool,
    ) -> anyhow::Result<Option<String>> {
        let logical = self.policy.site.logical(path);
        if !is_let_out {
            self.policy.may_write(&logical)?;
        }
        if !path.exists() {
            lock(&self.created).insert(logical);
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
        Ok(self.read(&self.policy.site.resolve(&folder.join(path)))?)
    }

    /// Takes out of a search's result what the agent may not have, and returns the first reason.
    pub fn filter(&self, folder: &Path, result: &mut Value) -> Option<Refusal> {
        let (mut folders, mut verdicts, mut first) = (HashMap::new(), HashMap::new(), None);
        // A search follows no link but the one that it starts at.
        let mut real = |path: &str| {
            let path = folder.join(path);
            let parent = path.parent().unwrap_or(&path).to_owned();
            let parent =
                folders.entry(parent).or_insert_with_key(|parent| self.policy.site.resolve(parent));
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
