//! A second writer, whose work is never the run's.

use std::collections::BTreeSet;
use std::fs;
use std::time::{Duration, SystemTime};

use proptest::collection::vec;
use proptest::prelude::*;

use super::support::{Lab, assert_warns, lines, picture};
use crate::changes::{Author, Changes, Selection, digests};

const OTHERS: Author = Author::Others;

/// Each script is by its author.
fn alternate(lab: &Lab, run: &str, scripts: &[(Author, &str)]) -> Changes {
    let mut tracker = lab.begin(run);
    for (author, script) in scripts {
        lab.sh(script);
        tracker.observe(*author).unwrap();
    }
    tracker.changes(OTHERS).unwrap();
    tracker.finish().unwrap()
}

fn numbered() -> Lab {
    Lab::repository(&[("a", "1\n2\n3\n4\n5\n"), ("b", "b\n"), (".gitignore", "node_modules/")])
}

#[test]
fn edits_to_one_file_are_told_apart_whoever_comes_first() {
    let lab = numbered();
    let changes = alternate(
        &lab,
        "r",
        &[
            (OTHERS, "perl -pi -e s/1/user/ a; mkdir notes; echo n > notes/n; rm b"),
            (Author::RUN, "perl -pi -e s/2/run/ a"),
            (OTHERS, "perl -pi -e s/3/user/ a"),
            (Author::RUN, "perl -pi -e s/4/run/ a"),
            (OTHERS, "perl -pi -e s/5/user/ a"),
        ],
    );
    assert_eq!(lines(&changes), ["M a (modified) +2 -2"]);
    let by_others: Vec<_> = changes.by_others.iter().map(ToString::to_string).collect();
    assert_eq!(by_others, ["M a (modified)", "D b (deleted)", "A notes/n (added)"]);
    assert!(!lab.patch("r").contains("+user"));
    lab.undo("r");
    assert_eq!(lab.sh("cat a notes/n; ls"), "user\n2\nuser\n4\nuser\nn\na\nnotes\n");
}

#[test]
fn lines_that_both_wrote_stop_an_undo_of_that_file_only() {
    let lab = numbered();
    let changes = alternate(
        &lab,
        "r",
        &[
            (Author::RUN, "perl -pi -e s/2/run/ a; mkdir c; echo c > c/c"),
            (OTHERS, "perl -pi -e s/run/user/ a"),
            (Author::RUN, "perl -pi -e s/4/run/ a"),
        ],
    );
    assert_warns(&changes, &["others wrote the same lines", ": a"]);
    assert!(lab.refusal("r").contains("`paths`"));
    let only = |path: &str| Selection { paths: vec![path.into()], .."r".into() };
    assert!(lab.store.undo(only("b"), "u").unwrap_err().to_string().contains("changed nothing"));
    assert_eq!(lines(&lab.store.undo(only("./c/"), "u").unwrap()), ["D c/c (deleted) -1"]);
    assert_eq!(lab.sh("ls; grep user a"), "a\nb\nuser\n");
}

#[test]
fn a_write_in_a_pause_is_not_the_runs_though_a_late_look_finds_it() {
    let lab = numbered();
    let mut tracker = lab.begin("r");
    lab.sh("echo run > b; sleep 0.02");
    let ended = SystemTime::now();
    lab.sh("sleep 0.02; echo user > a");
    let changes =
        tracker.changes(Author::Run(&[ended..ended + Duration::from_secs(3600)])).unwrap();
    assert_eq!((&*changes.files[0].path, &*changes.by_others[0].path), ("b", "a"));
}

#[test]
fn a_file_tools_write_is_listed_in_an_ignored_folder_and_as_it_goes() {
    let lab = numbered();
    lab.sh("mkdir node_modules; echo old > node_modules/x");
    let mut tracker = lab.begin("r");
    for path in ["node_modules/x", "new/file"].map(|path| lab.root.join(path)) {
        tracker.observe_file(&path, OTHERS).unwrap();
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, "written\n").unwrap();
        tracker.observe_file(&path, Author::RUN).unwrap();
    }
    tracker.publish();
    assert!(lab.patch("r").contains("+written") && lab.store.files("r").unwrap().len() == 2);
    let changes = tracker.changes(OTHERS).unwrap();
    assert_eq!(lines(&changes), ["A new/file (added) +1", "M node_modules/x (modified, ignored)"]);
    assert_eq!(changes.by_others, []);
    tracker.finish().unwrap();
    lab.undo("r");
    assert_eq!(lab.sh("ls"), "a\nb\nnode_modules\n");
}

#[test]
fn several_runs_are_one_without_what_came_between() {
    let lab = numbered();
    lab.run("r1", "perl -pi -e s/1/run/ a; echo x > gone; mv b c");
    lab.sh("perl -pi -e s/3/user/ a");
    lab.run("r2", "perl -pi -e s/5/run/ a; rm gone");
    let both = Selection { runs: vec!["r1".into(), "r2".into()], paths: Vec::new() };
    let patch = lab.store.diff(both.clone(), &|text| text.into()).unwrap();
    assert!(patch.contains("rename to c") && !patch.contains("gone") && !patch.contains("+user"));
    lab.store.undo(both, "u").unwrap();
    assert_eq!(lab.sh("ls; cat a"), "a\nb\n1\n2\nuser\n4\n5\n");
}

#[test]
fn a_glob_names_files_as_people_mean_it() {
    let files = ["a.js", "app/[id]/a.js", "node_modules/m/a.js", "tests/__pycache__/t", "tests/t"];
    let lab = Lab::plain(&files.map(|path| (path, "")));
    let absolute = format!("{}/a.js", lab.root.display());
    for (glob, expected) in [
        ("*.js", "a.js app/[id]/a.js"),
        ("./a.js", "a.js"),
        (&absolute, "a.js"),
        ("tests/", "tests/t"),
        ("tests/**", "tests/t"),
        ("app/[id]/a.js", "app/[id]/a.js"),
        ("node_modules/m", "node_modules/m/a.js"),
    ] {
        let paths = digests(&lab.root, glob).unwrap().into_iter().map(|(path, _)| path);
        assert_eq!(Vec::from_iter(paths).join(" "), expected, "{glob}");
    }
    assert!(["../x", "a[", " "].iter().all(|glob| digests(&lab.root, glob).is_err()));
}

fn all_lines(lab: &Lab, start: &str) -> BTreeSet<String> {
    let texts = picture(&lab.root).into_values().map(|node| node.content.to_string());
    let lines = texts.flat_map(|text| Vec::from_iter(text.lines().map(str::to_owned)));
    lines.filter(|line| line.starts_with(start)).collect()
}

proptest! {
    #![proptest_config(crate::config::seeded(200))]

    /// Every line that is written is unique, and says who wrote it.
    #[test]
    fn what_a_second_writer_does_between_commands_survives_undo(
        edits in vec((any::<bool>(), 0..5usize, 0..8usize, 0..30usize, any::<bool>()), 1..12),
    ) {
        let names = ["a", "b", "c/d", "e", "f/g"];
        let texts = names.map(|name| String::from_iter((0..20).map(|at| format!("old {name} {at}\n"))));
        let lab = Lab::plain(&[0, 1, 2].map(|at| (names[at], &*texts[at])));
        let mut tracker = lab.begin("r");
        let mut users = BTreeSet::new();
        for (number, &(is_run, file, act, at, by_tool)) in edits.iter().enumerate() {
            let path = lab.root.join(names[file]);
            match (is_run, by_tool) {
                (true, true) => tracker.observe_file(&path, OTHERS).unwrap(),
                (true, false) => tracker.observe(OTHERS).unwrap(),
                _ => {}
            }
            let text = fs::read_to_string(&path).unwrap_or_default();
            let mut lines: Vec<_> = text.split_inclusive('\n').collect();
            let line = format!("{} {number}\n", if is_run { "run" } else { "user" });
            let at = at % (lines.len() + 1);
            lines.splice(at..lines.len().min(at + act % 2), [&*line]);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, lines.concat()).unwrap();
            if act == 7 {
                fs::remove_file(&path).unwrap();
            }
            match (is_run, by_tool) {
                (true, true) => tracker.observe_file(&path, Author::RUN).unwrap(),
                (true, false) => tracker.observe(Author::RUN).unwrap(),
                _ => users.extend(all_lines(&lab, "user")),
            }
        }
        tracker.changes(OTHERS).unwrap();
        tracker.finish().unwrap();

        let (before, survivors) = (picture(&lab.root), all_lines(&lab, "user"));
        if lab.store.undo("r", "u").is_ok() {
            let now = all_lines(&lab, "user");
            prop_assert!(now.is_superset(&survivors) && now.is_subset(&users));
            prop_assert_eq!(all_lines(&lab, "run"), BTreeSet::new());
        } else {
            prop_assert_eq!(picture(&lab.root), before);
            let wrote = |run, file| edits.iter().any(|edit| (edit.0, edit.1) == (run, file));
            prop_assert!((0..5).any(|file| wrote(true, file) && wrote(false, file)));
        }
    }
}
