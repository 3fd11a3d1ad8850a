//! What an apply is about to do, written down before it does it. Its writer holds a lock, which the
//! system releases however it dies; a journal that nobody holds is for the next run to settle.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::script::Script;
use crate::changes::files::{Stamp, os_path};
use crate::config::create_private_dir;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Names {
    /// The run whose changes are applied or reversed.
    pub source: String,
    /// The run that does it.
    pub run_id: String,
}

/// The first entry. The stamps of the staged files follow it, and then a mark that all is swapped.
#[derive(Serialize, Deserialize)]
pub struct Intent {
    pub root: Vec<u8>,
    pub names: Names,
    pub script: Script,
}

pub enum Progress {
    Staging,
    Swapping(Vec<Stamp>),
    Swapped,
}

pub struct Journal {
    path: PathBuf,
    file: File,
}

impl Journal {
    pub fn begin(folder: &Path, intent: &Intent) -> io::Result<Self> {
        create_private_dir(folder)?;
        let path = folder.join(&intent.names.run_id);
        let mut journal = Self { file: File::create_new(&path)?, path };
        match journal.file.lock().and_then(|()| journal.append(intent)) {
            Ok(()) => Ok(journal),
            Err(error) => {
                journal.close();
                Err(error)
            }
        }
    }

    pub fn staged(&mut self, stamps: &[Stamp]) -> io::Result<()> {
        self.append(&stamps)
    }

    pub fn swapped(&mut self) -> io::Result<()> {
        self.append(&true)
    }

    /// An entry that was cut short reads as absent.
    fn append(&mut self, entry: &impl Serialize) -> io::Result<()> {
        self.file.write_all(&postcard::to_vec(entry).map_err(io::Error::other)?)
    }

    /// The journals without a writer that concern a folder in, above or below `root`.
    pub fn abandoned(folder: &Path, root: &Path) -> Vec<(Self, Intent, Progress)> {
        let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let journals = paths.filter_map(Self::take_up).filter(|(_, intent, _)| {
            let theirs = os_path(&intent.root);
            theirs.starts_with(root) || root.starts_with(theirs)
        });
        journals.collect()
    }

    fn take_up(path: PathBuf) -> Option<(Self, Intent, Progress)> {
        let (mut file, mut bytes) = (File::open(&path).ok()?, Vec::new());
        // Its writer locks it before the first entry, and removes it before letting go.
        (file.metadata().ok()?.len() > 0 && file.try_lock().is_ok() && path.exists())
            .then_some(())?;
        file.read_to_end(&mut bytes).ok()?;
        let journal = Self { path, file };
        let Ok((intent, rest)) = postcard::take_from_bytes(&bytes) else {
            journal.close();
            return None;
        };
        let progress = match postcard::take_from_bytes(rest) {
            Err(_) => Progress::Staging,
            Ok((stamps, [])) => Progress::Swapping(stamps),
            Ok(_) => Progress::Swapped,
        };
        Some((journal, intent, progress))
    }

    /// If it stays, settling it again changes nothing.
    pub fn close(self) {
        let _ = fs::remove_file(&self.path);
    }
}
