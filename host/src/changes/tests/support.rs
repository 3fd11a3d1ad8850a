use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use bstr::BString;

use crate::changes::files::path_bytes;
use crate::changes::storage::Stored;
use crate::changes::{ChangeStore, Changes, Tracker};

/// A workspace at `scratch/work`, with a data directory beside it.
pub struct Lab {
    _guard: tempfile::TempDir,
    pub scratch: PathBuf,
    pub root: PathBuf,
    pub store: ChangeStore,
}

impl Lab {
    pub fn plain(files: &[(&str, &str)]) -> Self {
        let guard = tempfile::tempdir().unwrap();
        let scratch = guard.path().canonicalize().unwrap();
        let root = scratch.join("work");
        fs::create_dir(&root).unwrap();
        for (path, content) in files {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), content).unwrap();
        }
        Self { _guard: guard, store: ChangeStore::new(&scratch.join("data")), scratch, root }
    }

    pub fn repository(files: &[(&str, &str)]) -> Self {
        let lab = Self::plain(files);
        lab.sh("git init -qb main; commit");
        lab
    }

    /// Runs a script in the workspace. `commit` commits all, late enough for git to vouch for it.
    pub fn sh(&self, script: &str) -> String {
        let prelude =
            "umask 022; commit() { sleep 0.02; git add -A; git commit -qm c --allow-empty; }";
        let mut command = Command::new("sh");
        command.args(["-ec", &format!("{prelude}\n{script}")]).current_dir(&self.root);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("HOME", &self.scratch).env("GIT_CONFIG_NOSYSTEM", "1");
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "test");
            command.env(format!("GIT_{role}_EMAIL"), "test@example.invalid");
        }
        let output = command.output().unwrap();
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into()
    }

    pub fn begin(&self, run_id: &str) -> Tracker {
        self.store.begin(run_id, &self.root).unwrap()
    }

    pub fn run(&self, run_id: &str, script: &str) -> Changes {
        let tracker = self.begin(run_id);
        self.sh(script);
        tracker.finish().unwrap()
    }

    /// Also checks that undo gives back the tree, and that the patch then redoes the run.
    pub fn round_trip(&self, run_id: &str, script: &str) -> Changes {
        let before = picture(&self.root);
        let changes = self.run(run_id, script);
        let after = picture(&self.root);
        self.undo(run_id);
        assert_eq!(picture(&self.root), before);
        self.apply(run_id, "");
        assert_eq!(as_git_sees(picture(&self.root)), as_git_sees(after));
        changes
    }

    pub fn undo(&self, run_id: &str) -> Changes {
        self.store.undo(run_id, &format!("{run_id}-undo")).unwrap()
    }

    /// The reasons, having checked that nothing was touched or recorded.
    pub fn refusal(&self, run_id: &str) -> String {
        let before = picture(&self.root);
        let error = self.store.undo(run_id, "refused").unwrap_err();
        assert_eq!(picture(&self.root), before);
        assert!(!self.store.is_finished("refused"));
        format!("{error:#}")
    }

    pub fn diff(&self, run_id: &str) -> anyhow::Result<String> {
        self.store.diff(run_id, &|text| text.into())
    }

    pub fn patch(&self, run_id: &str) -> String {
        self.diff(run_id).unwrap()
    }

    pub fn apply(&self, run_id: &str, flags: &str) {
        let path = self.scratch.join("patch");
        fs::write(&path, self.patch(run_id)).unwrap();
        self.sh(&format!("git apply --allow-empty {flags} \"$HOME/patch\""));
    }

    pub fn stored(&self, kind: Stored) -> Vec<PathBuf> {
        let wanted = self.store.storage.path("any", kind);
        let paths = fs::read_dir(&self.store.storage.dir).unwrap().map(|e| e.unwrap().path());
        paths.filter(|path| path.extension() == wanted.extension()).collect()
    }

    pub fn stored_bytes(&self, kind: Stored) -> u64 {
        self.stored(kind).iter().map(|path| path.metadata().unwrap().len()).sum()
    }

    pub fn has_stored(&self, text: &str) -> bool {
        let stored = picture(&self.store.storage.dir);
        stored.values().any(|node| memchr::memmem::find(&node.content, text.as_bytes()).is_some())
    }
}

pub fn lines(changes: &Changes) -> Vec<String> {
    changes.files.iter().map(ToString::to_string).collect()
}

#[track_caller]
pub fn assert_warns(changes: &Changes, words: &[&str]) {
    let warns = |line: &String| words.iter().all(|word| line.contains(word));
    let all: Vec<_> = changes.alarms.iter().chain(&changes.warnings).collect();
    assert!(all.iter().copied().any(warns), "{words:?} not in {all:#?}");
}

#[derive(Debug, Clone, PartialEq)]
pub struct Node {
    /// With the bits that give the type.
    pub mode: u32,
    pub content: BString,
}

pub type Picture = BTreeMap<BString, Node>;

pub const TYPE: u32 = 0o170_000;
pub const FOLDER: u32 = 0o040_000;
pub const LINK: u32 = 0o120_000;

/// Every byte and mode below `root` but for `.git`, read without the code under test.
pub fn picture(root: &Path) -> Picture {
    let entries = walkdir::WalkDir::new(root).into_iter();
    let entries = entries.filter_entry(|entry| entry.depth() == 0 || entry.file_name() != ".git");
    let nodes = entries.map(|entry| {
        let path = entry.unwrap().into_path();
        let metadata = path.symlink_metadata().unwrap();
        let content = if metadata.is_file() {
            fs::read(&path).unwrap()
        } else {
            path.read_link().map(path_bytes).unwrap_or_default()
        };
        let mode = if metadata.is_symlink() { LINK } else { metadata.mode() };
        (
            path_bytes(path.strip_prefix(root).unwrap()).into(),
            Node { mode, content: content.into() },
        )
    });
    nodes.collect()
}

/// A patch holds no folders, and of a mode only the type and whether it is executable.
pub fn as_git_sees(mut picture: Picture) -> Picture {
    picture.retain(|_, node| {
        node.mode &= TYPE | 0o100;
        node.mode & TYPE != FOLDER
    });
    picture
}
