//! From the files on disk to the guests that may run. Nothing here compiles or runs one.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::Context;

use super::bindings::host::SourceFile;
use super::cache::Cache;
use super::code::Code;
use super::content::{self, ContentHash, Format, Stamp};
use super::folders::{Folder, name_of};
use super::guest::Guest;
use super::limits::MAX_FILES_IN_FOLDER;
use super::records::Records;
use super::status::{Origin, PluginState};
use super::validate;
use crate::config::Config;

/// The plugins for which start-up waits.
pub const WITH_TOOLS: [&str; 2] = ["delegation", "batch"];

const BUILT_IN: [(&str, &[u8]); 4] = [
    ("delegation", include_bytes!("../../builtin/delegation.wasm")),
    ("batch", include_bytes!("../../builtin/batch.wasm")),
    ("citations", include_bytes!("../../builtin/citations.wasm")),
    ("locator", include_bytes!("../../builtin/locator.wasm")),
];
const PACK_READER: &[u8] = include_bytes!("../../builtin/pack.wasm");

/// One plugin file, or one built-in.
#[derive(Clone)]
pub struct Slot {
    pub name: String,
    pub origin: Origin,
    pub path: Option<PathBuf>,
    pub guest: Result<Arc<Guest>, Skipped>,
    /// The last version that worked. It serves while `guest` is loading or broken.
    pub previous: Option<Arc<Guest>>,
    /// The version that the user allowed to act as a locator.
    pub locator: Option<ContentHash>,
    stamp: Option<Stamp>,
}

#[derive(Clone)]
pub struct Skipped {
    pub state: PluginState,
    pub reason: String,
}

impl Slot {
    pub fn new(
        name: &str,
        origin: Origin,
        path: Option<&Path>,
        guest: Result<Arc<Guest>, Skipped>,
    ) -> Self {
        let (name, path) = (name.into(), path.map(Into::into));
        Self { name, origin, path, guest, previous: None, locator: None, stamp: None }
    }

    /// The newest version that is known to work.
    fn working(&self) -> Option<&Arc<Guest>> {
        self.ready().or(self.previous.as_ref())
    }

    /// Frees the previous version once the new one works.
    pub fn forget_replaced(&mut self) {
        if self.ready().is_some() {
            self.previous = None;
        }
    }

    fn ready(&self) -> Option<&Arc<Guest>> {
        self.guest.iter().find(|guest| matches!(guest.description(), Some(Ok(_))))
    }

    pub fn loading(&self) -> Option<&Arc<Guest>> {
        self.guest.iter().find(|guest| guest.description().is_none())
    }
}

fn skipped(state: PluginState, reason: impl Into<String>) -> Result<Arc<Guest>, Skipped> {
    Err(Skipped { state, reason: reason.into() })
}

pub struct Scanner {
    pub config: Arc<Config>,
    cache: Cache,
    built_in: Vec<Slot>,
    pack_reader: OnceLock<Arc<Code>>,
}

impl Scanner {
    pub fn new(config: Arc<Config>) -> Self {
        let cache = Cache::new(&config.dirs);
        let built_in = BUILT_IN.map(|(name, bytes)| {
            let guest = Guest::new(&config, name, Code::embedded(bytes, &cache), None);
            let locator = (name == "locator").then(|| guest.hash.clone());
            let guest = disabled(&config, name).unwrap_or(Ok(guest));
            Slot { locator, ..Slot::new(name, Origin::BuiltIn, None, guest) }
        });
        Self { config, cache, built_in: built_in.into(), pack_reader: OnceLock::new() }
    }

    pub fn built_in(&self, name: &str) -> Option<&Arc<Guest>> {
        self.built_in.iter().find(|slot| slot.name == name)?.guest.as_ref().ok()
    }

    pub fn pack_reader(&self) -> &Arc<Code> {
        self.pack_reader.get_or_init(|| Code::embedded(PACK_READER, &self.cache))
    }

    /// Every plugin in order of precedence. Those unchanged since `before` are not read again.
    pub fn scan(&self, project: Option<&Path>, before: &[Slot]) -> Vec<Slot> {
        let records = Records::load(&self.config.dirs).unwrap_or_else(|error| {
            tracing::warn!("{error:#}");
            Records::default()
        });
        let before: HashMap<_, _> =
            before.iter().map(|slot| (slot.path.as_deref(), slot)).collect();
        let mut slots = self.built_in.clone();
        for folder in Folder::all(&self.config.dirs, project) {
            let mut files = folder.files();
            let whole = |guest| Slot::new("*", folder.origin, Some(&folder.path), guest);
            if files.len() > MAX_FILES_IN_FOLDER {
                files.pop();
                let reason = format!("only the first {MAX_FILES_IN_FOLDER} are read. Remove some");
                slots.push(whole(skipped(PluginState::Failed, reason)));
            }
            // These are only counted: even a file's name is the repository's own text.
            let unknown = |path: &mut PathBuf| {
                folder.origin == Origin::Project && !records.trusted.contains_key(path)
            };
            let waiting = files.extract_if(.., unknown).count();
            slots.extend(files.iter().map(|path| {
                self.slot(folder.origin, path, &records, before.get(&Some(path.as_path())).copied())
            }));
            if waiting > 0 {
                let files = if waiting == 1 { "file waits" } else { "files wait" };
                let reason = format!("{waiting} plugin {files} for trust. {TRUST_REMEDY}");
                slots.push(whole(skipped(PluginState::Untrusted, reason)));
            }
        }
        slots
    }

    fn slot(&self, origin: Origin, path: &Path, records: &Records, before: Option<&Slot>) -> Slot {
        let name = name_of(path);
        let slot = |guest| Slot::new(&name, origin, Some(path), guest);
        if let Some(disabled) = disabled(&self.config, &name) {
            return slot(disabled);
        }
        let stamp = Stamp::of(path).ok();
        let unchanged = before.filter(|before| before.stamp == stamp);
        let guest = match unchanged.and_then(|before| before.guest.as_ref().ok()) {
            Some(guest) => Ok(guest.clone()),
            None => self.open(path),
        };
        let trusted = |guest: &Arc<Guest>| {
            origin != Origin::Project || records.trusted.get(path) == Some(&guest.hash)
        };
        let guest = match guest {
            Ok(guest) if trusted(&guest) => Ok(guest),
            Ok(_) => {
                let reason = format!("it has changed since it was trusted. {TRUST_REMEDY}");
                return slot(skipped(PluginState::Untrusted, reason));
            }
            Err(error) => skipped(PluginState::Failed, format!("{error:#}")),
        };
        let previous = before.and_then(Slot::working).cloned().filter(trusted);
        let locator = records.locators.get(&name).filter(|_| origin == Origin::User).cloned();
        Slot { previous, locator, stamp, ..slot(guest) }
    }

    /// The guest for the file as it is now, whoever may or may not trust it.
    pub fn open(&self, path: &Path) -> anyhow::Result<Arc<Guest>> {
        let (format, name) = (Format::required(path)?, name_of(path));
        validate::name(&name)?;
        if format == Format::Pack {
            let text = String::from_utf8(content::read(path)?).ok();
            let text = text.context("it is not UTF-8 text. Save it as UTF-8")?;
            let source = SourceFile { name: format!("{name}.toml"), text };
            return Ok(Guest::new(&self.config, &name, self.pack_reader().clone(), Some(source)));
        }
        let code = Code::file(path.into(), self.component_hash(path)?, &self.cache);
        Ok(Guest::new(&self.config, &name, code, None))
    }

    fn component_hash(&self, path: &Path) -> anyhow::Result<ContentHash> {
        let stamp = Stamp::of(path)?;
        let entry = self.cache.entry("hash", &format!("{:?}", dunce::canonicalize(path)?));
        if let Some((_, hash)) = entry.load::<(Stamp, _)>().filter(|(seen, _)| *seen == stamp) {
            return Ok(hash);
        }
        let hash = ContentHash::of(&content::read(path)?);
        entry.store(&(stamp, &hash));
        Ok(hash)
    }
}

const TRUST_REMEDY: &str =
    "To review and load, the user runs `dsh-mcp plugin trust` in the project";

pub fn disabled(config: &Config, name: &str) -> Option<Result<Arc<Guest>, Skipped>> {
    let disabled = config.settings.plugins.get(name)?.enabled == Some(false);
    disabled
        .then(|| skipped(PluginState::Disabled, format!("[plugins.{name}] has enabled = false")))
}
