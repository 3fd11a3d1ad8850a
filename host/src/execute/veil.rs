//! Keeps known secrets from the model, and what it sees in their place out of files. Every call blocks.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::Value;

use crate::config::{Config, MASK, rewrite_texts};

#[derive(Debug, thiserror::Error)]
#[error(
    "{MASK} stands for a secret that you are not shown, and must not be written. Leave such a \
     line as it is, or refer to the variable or file that holds the secret"
)]
pub struct WritesMask;

pub struct Veil {
    config: Arc<Config>,
    workspace: PathBuf,
    /// An earlier run's masking shows only in the conversation's text.
    continues: bool,
    /// Until then the marker is a word like any other.
    has_masked: AtomicBool,
}

impl Veil {
    pub fn new(config: Arc<Config>, workspace: PathBuf, continues: bool) -> Self {
        Self { config, workspace, continues, has_masked: false.into() }
    }

    /// None if it can be sent as it is.
    pub fn mask_part(&self, mut part: Value) -> Option<Value> {
        let mut has_changed = false;
        rewrite_texts(&mut part, &mut |text| {
            let masked = self.mask(text);
            has_changed |= masked != text;
            self.has_masked.fetch_or(has_changed || self.continues && text.contains(MASK), Relaxed);
            masked.into()
        });
        has_changed.then_some(part)
    }

    /// The agent could not open a file whose name was masked.
    fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let secrets = &self.config.secrets;
        if !secrets.appear_in(text) {
            return text.into();
        }
        let words = text.split(|c: char| c.is_whitespace() || "\"'`:,;()<>[]\\=".contains(c));
        let paths =
            words.filter(|word| secrets.appear_in(word) && self.workspace.join(word).exists());
        let spared = paths.map(str::to_owned).chain([self.workspace.to_string_lossy().into()]);
        secrets.mask_outside(text, &Vec::from_iter(spared))
    }

    pub fn check_command(&self, line: &str) -> Result<(), WritesMask> {
        if line.contains(MASK) && self.has_masked.load(Relaxed) { Err(WritesMask) } else { Ok(()) }
    }

    /// `new`, with each line that is a masked line of the file as the file has it.
    pub fn unmask(&self, new: &str, old: &str) -> Result<String, WritesMask> {
        let mut originals = HashMap::<_, VecDeque<_>>::new();
        for line in old.lines() {
            originals.entry(self.mask(line)).or_default().push_back(line);
        }
        let restore = |line: &str| {
            let text = line.trim_end_matches(['\r', '\n']);
            match originals.get_mut(text).and_then(VecDeque::pop_front) {
                Some(original) => Ok(format!("{original}{}", &line[text.len()..])),
                None => self.check_command(line).map(|()| line.into()),
            }
        };
        new.split_inclusive('\n').map(restore).collect()
    }
}
