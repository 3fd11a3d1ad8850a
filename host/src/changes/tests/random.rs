//! Random trees and random edits, checked against a full comparison that shares no code with ours.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use bstr::BString;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};

use super::support::{FOLDER, Lab, Picture, TYPE, as_git_sees, picture};
use crate::changes::{ChangeKind, Changes};

#[derive(Debug, Clone)]
enum Action {
    Write(PathBuf, Vec<u8>),
    Link(PathBuf, PathBuf),
    Folder(PathBuf),
    /// The rest act on something that exists.
    Append(Index, Vec<u8>),
    /// Changes a byte, and neither the size nor the modification time.
    Tamper(Index),
    Rewrite(Index),
    Remove(Index),
    Rename(Index, PathBuf),
    Mode(Index, u32),
    Copy(Index, PathBuf),
}

/// Few names, so that files, links and folders often take each other's place.
fn path() -> impl Strategy<Value = PathBuf> {
    let name = select(&["a", "b", ".c", "d e", "f\n\"", "日"][..]);
    vec(name, 1..4).prop_map(PathBuf::from_iter)
}

fn content() -> impl Strategy<Value = Vec<u8>> {
    let text = select(&["one\n", "two\n", "three\r\n", "\n", "-- \n", "é", "a longer line\n"][..]);
    prop_oneof![
        4 => vec(text, 0..24).prop_map(|lines| lines.concat().into_bytes()),
        1 => vec(any::<u8>(), 0..200),
    ]
}

fn action() -> impl Strategy<Value = Action> {
    let some = any::<Index>;
    prop_oneof![
        6 => (path(), content()).prop_map(|(path, content)| Action::Write(path, content)),
        1 => (path(), path()).prop_map(|(path, target)| Action::Link(path, target)),
        1 => path().prop_map(Action::Folder),
        2 => (some(), content()).prop_map(|(at, content)| Action::Append(at, content)),
        1 => some().prop_map(Action::Tamper),
        1 => some().prop_map(Action::Rewrite),
        1 => some().prop_map(Action::Remove),
        2 => (some(), path()).prop_map(|(at, path)| Action::Rename(at, path)),
        1 => (some(), select(&[0o600, 0o644, 0o750, 0o755][..]))
            .prop_map(|(at, mode)| Action::Mode(at, mode)),
    ]
}

fn remove(path: &Path) {
    let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
}

/// Clears the way to `path`, and whatever is there.
fn make_room(root: &Path, path: &Path) -> PathBuf {
    let mut full = root.to_owned();
    for name in path {
        if !full.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            remove(&full);
            fs::create_dir(&full).unwrap();
        }
        full.push(name);
    }
    remove(&full);
    full
}

fn act(root: &Path, action: &Action) -> Option<()> {
    let existing = |at: &Index, wanted: fn(&fs::Metadata) -> bool| {
        let paths = picture(root).into_keys().skip(1).map(|path| root.join(path.to_string()));
        let paths: Vec<_> =
            paths.filter(|path| wanted(&path.symlink_metadata().unwrap())).collect();
        (!paths.is_empty()).then(|| at.get(&paths).clone())
    };
    let rewrite = |at: &Index, edit: &dyn Fn(&mut Vec<u8>)| {
        let path = existing(at, fs::Metadata::is_file)?;
        let (mut content, time) = (fs::read(&path).unwrap(), path.metadata().unwrap().modified());
        edit(&mut content);
        fs::write(&path, content).unwrap();
        fs::File::open(path).unwrap().set_modified(time.unwrap()).unwrap();
        Some(())
    };
    match action {
        Action::Write(path, content) => fs::write(make_room(root, path), content).unwrap(),
        Action::Link(path, target) => symlink(target, make_room(root, path)).unwrap(),
        Action::Folder(path) => fs::create_dir(make_room(root, path)).unwrap(),
        Action::Append(at, more) => rewrite(at, &|content| content.extend(more))?,
        Action::Tamper(at) => {
            rewrite(at, &|content| content.iter_mut().take(1).for_each(|b| *b ^= 1))?
        }
        Action::Rewrite(at) => rewrite(at, &|_| ())?,
        Action::Remove(at) => remove(&existing(at, |_| true)?),
        Action::Rename(at, path) => {
            let aside = root.with_file_name("aside");
            fs::rename(existing(at, |_| true)?, &aside).unwrap();
            fs::rename(aside, make_room(root, path)).unwrap();
        }
        Action::Copy(at, path) => {
            let content = fs::read(existing(at, fs::Metadata::is_file)?).unwrap();
            fs::write(make_room(root, path), content).unwrap();
        }
        Action::Mode(at, mode) => {
            let path = existing(at, |found| !found.is_symlink())?;
            let mode = if path.is_dir() { mode | 0o700 } else { *mode };
            fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
        }
    }
    Some(())
}

fn act_all(lab: &Lab, actions: &[Action]) -> Picture {
    for action in actions {
        act(&lab.root, action);
    }
    picture(&lab.root)
}

fn check_list(changes: &Changes, before: &Picture, after: &Picture) {
    let file = |picture: &Picture, path: &[u8]| {
        picture.get(path).filter(|node| node.mode & TYPE != FOLDER).cloned()
    };
    let expected = before.keys().chain(after.keys()).filter_map(|path| {
        let kind = match (file(before, path), file(after, path)) {
            (old, new) if old == new => return None,
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        };
        Some((path.to_string(), kind))
    });
    let mut listed = BTreeMap::new();
    for change in &changes.files {
        let kind = if let Some(from) = &change.from {
            assert_eq!(listed.insert(from.clone(), ChangeKind::Deleted), None);
            ChangeKind::Added
        } else {
            change.kind
        };
        assert_eq!(listed.insert(change.path.clone(), kind), None);

        let lines = |picture, path: &str| {
            let content = file(picture, path.as_bytes()).map(|node| node.content);
            content.unwrap_or_default().split_inclusive(|byte| *byte == b'\n').count() as u64
        };
        let old = lines(before, change.from.as_ref().unwrap_or(&change.path));
        match change.lines_added.zip(change.lines_removed) {
            Some((added, removed)) => assert_eq!(old + added - removed, lines(after, &change.path)),
            None => assert!(change.binary),
        }
    }
    assert_eq!(listed, expected.collect());
}

/// Mostly moves and copies, which take content across the ignore rules.
fn relocation() -> impl Strategy<Value = Action> {
    let some = any::<Index>;
    prop_oneof![
        3 => (some(), path()).prop_map(|(at, path)| Action::Rename(at, path)),
        2 => (some(), path()).prop_map(|(at, path)| Action::Copy(at, path)),
        2 => some().prop_map(Action::Remove),
        3 => action(),
    ]
}

fn contents(picture: &Picture) -> BTreeSet<&BString> {
    let files = picture.values().filter(|node| node.mode & TYPE != FOLDER);
    files.map(|node| &node.content).filter(|content| !content.is_empty()).collect()
}

/// `git apply` cannot put a file where a folder holds empty folders, which no patch describes.
fn remove_empty_folders(lab: &Lab) {
    let folders = picture(&lab.root).into_keys().skip(1).rev();
    folders.for_each(|path| drop(fs::remove_dir(lab.root.join(path.to_string()))));
}

/// `git apply` gives up on any path that led through a link that loops, even one that it removes.
fn has_looping_link(lab: &Lab) -> bool {
    let errors = picture(&lab.root).into_keys();
    let mut errors = errors.filter_map(|path| lab.root.join(path.to_string()).metadata().err());
    errors.any(|error| error.raw_os_error() == Some(rustix::io::Errno::LOOP.raw_os_error()))
}

proptest! {
    #![proptest_config(crate::config::seeded(48))]

    #[test]
    fn the_list_the_patch_and_the_undo_are_exact(
        tree in vec(action(), 0..30),
        in_git: bool,
        runs in vec((vec(action(), 0..4), vec(action(), 1..12), any::<bool>()), 1..4),
    ) {
        let lab = Lab::plain(&[]);
        act_all(&lab, &tree);
        lab.sh(if in_git { "git init -q --template=; commit" } else { "sleep 0.03" });
        for (number, (users, agents, commits)) in runs.iter().enumerate() {
            let run = format!("r{number}");
            let before = act_all(&lab, users);
            let looped = has_looping_link(&lab);
            let tracker = lab.begin(&run);
            let after = act_all(&lab, agents);
            if in_git && *commits {
                lab.sh("commit");
            }
            check_list(&tracker.finish().unwrap(), &before, &after);

            check_list(&lab.undo(&run), &after, &before);
            assert_eq!(picture(&lab.root), before);
            lab.undo(&format!("{run}-undo"));
            assert_eq!(picture(&lab.root), after);

            if looped || has_looping_link(&lab) {
                continue;
            }
            for (run, expected) in [(format!("{run}-undo"), before), (run, after)] {
                remove_empty_folders(&lab);
                lab.apply(&run, "");
                assert_eq!(as_git_sees(picture(&lab.root)), as_git_sees(expected));
            }
        }
    }
}

proptest! {
    #![proptest_config(crate::config::seeded(160))]

    #[test]
    fn undo_never_removes_the_last_copy_of_earlier_content(
        files in vec((path(), 0..12usize), 4..20),
        rules in subsequence(&["a/", "/b", ".c", "日/", "b/a"][..], 1..4),
        inner_rules: bool,
        kept_file in select(&[40, 1000][..]),
        in_git: bool,
        agents in vec(relocation(), 1..8),
    ) {
        let mut lab = Lab::plain(&[(".gitignore", &rules.join("\n"))]);
        lab.store.storage.limits.kept_file = kept_file;
        let files = files.into_iter().enumerate().map(|(number, (path, length))| {
            Action::Write(path, format!("file {number}\n{}", "text\n".repeat(length)).into())
        });
        let inner = inner_rules.then(|| Action::Write("d e/.gitignore".into(), "b\nd e/".into()));
        let before = act_all(&lab, &Vec::from_iter(files.chain(inner)));
        lab.sh(if in_git { "git init -q --template=; commit" } else { "sleep 0.03" });
        let tracker = lab.begin("r");
        let after = act_all(&lab, &agents);
        tracker.finish().unwrap();

        let undone = lab.store.undo("r", "u");
        let now = picture(&lab.root);
        prop_assert!(undone.is_ok() || now == after);
        let survivors = &contents(&before) & &contents(&after);
        prop_assert_eq!(&survivors - &contents(&now), BTreeSet::new());
    }
}
