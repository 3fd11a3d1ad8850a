//! What differs between systems, with no shell and no git.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::changes::ChangeStore;

struct Folder {
    _guard: tempfile::TempDir,
    root: PathBuf,
    store: ChangeStore,
}

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let guard = tempfile::tempdir().unwrap();
        let root = dunce::canonicalize(&guard).unwrap().join("work");
        for (path, content) in files {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), content).unwrap();
        }
        Self { store: ChangeStore::new(&guard.path().join("data")), _guard: guard, root }
    }

    /// Each name as the disk spells it, with its content or target.
    fn picture(&self) -> BTreeMap<PathBuf, String> {
        let paths = walkdir::WalkDir::new(&self.root).into_iter().map(|it| it.unwrap().into_path());
        let node = |path: PathBuf| {
            let is_locked = path.symlink_metadata().unwrap().permissions().readonly();
            let node = format!(
                "{:?} {:?} {is_locked}",
                path.read_link().ok(),
                fs::read_to_string(&path).ok()
            );
            (path, node)
        };
        paths.map(node).collect()
    }

    fn run(&self, work: impl FnOnce(&Path)) -> Vec<String> {
        let tracker = self.store.begin("r", &self.root).unwrap();
        work(&self.root);
        tracker.finish().unwrap().files.iter().map(ToString::to_string).collect()
    }

    /// Undoes and redoes it, and returns its changes.
    fn round_trip(&self, work: impl FnOnce(&Path)) -> Vec<String> {
        let before = self.picture();
        let changes = self.run(work);
        let after = self.picture();
        assert_ne!(before, after);
        assert_eq!(self.store.undo("r", "u").unwrap().warnings, [""; 0]);
        assert_eq!(self.picture(), before);
        self.store.undo("u", "redo").unwrap();
        assert_eq!(self.picture(), after);
        changes
    }
}

#[test]
fn a_rename_that_changes_only_case_is_undone() {
    let folder = Folder::with(&[
        ("same.txt", "1\n"),
        ("edited", "2\n"),
        ("empty", ""),
        ("src/deep/a", "3\n"),
    ]);
    let changes = folder.round_trip(|root| {
        for name in ["same.txt", "edited", "empty", "src"] {
            // Wine ignores a direct one.
            fs::rename(root.join(name), root.join("between")).unwrap();
            fs::rename(root.join("between"), root.join(name.to_uppercase())).unwrap();
        }
        fs::write(root.join("EDITED"), "quite another text\n").unwrap();
    });
    assert!(changes.iter().any(|line| line.contains("SRC/deep/a")), "{changes:?}");
}

fn set_read_only(path: &Path, is_read_only: bool) {
    let mut permissions = path.metadata().unwrap().permissions();
    permissions.set_readonly(is_read_only);
    fs::set_permissions(path, permissions).unwrap();
}

#[test]
fn read_only_files_are_replaced_removed_and_restored() {
    let folder = Folder::with(&[("edited", "1\n"), ("gone", "")]);
    ["edited", "gone"].iter().for_each(|name| set_read_only(&folder.root.join(name), true));
    folder.round_trip(|root| {
        ["edited", "gone"].iter().for_each(|name| set_read_only(&root.join(name), false));
        fs::remove_file(root.join("gone")).unwrap();
        for name in ["edited", "new"] {
            fs::write(root.join(name), "longer\n").unwrap();
            set_read_only(&root.join(name), true);
        }
    });
}

#[cfg(windows)]
#[test]
fn a_file_that_is_held_open_stops_the_whole_undo_until_it_is_closed() {
    use std::os::windows::fs::OpenOptionsExt;
    const OTHERS_MAY_READ: u32 = 1;
    let folder = Folder::with(&[("a", "1\n"), ("held", "1\n")]);
    let before = folder.picture();
    folder.run(|root| {
        ["a", "held"].iter().for_each(|name| fs::write(root.join(name), "22\n").unwrap())
    });
    let after = folder.picture();
    let held =
        fs::File::options().read(true).share_mode(OTHERS_MAY_READ).open(folder.root.join("held"));
    let error = format!("{:#}", folder.store.undo("r", "u").unwrap_err());
    assert!(error.contains("cannot change held: close the program"), "{error}");
    assert_eq!(folder.picture(), after);
    drop(held);
    folder.store.undo("r", "u").unwrap();
    assert_eq!(folder.picture(), before);
}

#[cfg(windows)]
#[test]
fn junctions_and_folder_links_are_made_and_removed_and_what_they_lead_to_stays() {
    let folder = Folder::with(&[("real/kept", "1\n")]);
    let link = |name: &str| {
        junction::create(folder.root.join("real"), folder.root.join(format!("{name} junction")))
            .unwrap();
        std::os::windows::fs::symlink_dir("real", folder.root.join(format!("{name} link")))
            .unwrap();
    };
    link("old");
    let changes = folder.round_trip(|root| {
        ["old junction", "old link"]
            .iter()
            .for_each(|name| fs::remove_dir(root.join(name)).unwrap());
        link("new");
    });
    assert!(!changes.concat().contains("kept"), "{changes:?}");
    assert_eq!(fs::read_to_string(folder.root.join("new junction/kept")).unwrap(), "1\n");
}
