use super::support::{Lab, assert_warns, lines};
use crate::changes::{ChangeStore, Changes, Tracker};

const POEM: &str = "one\ntwo\nthree\nfour\nfive\nsix\n";

fn both(files: &[(&str, &str)]) -> [Lab; 2] {
    [Lab::plain(files), Lab::repository(files)]
}

#[test]
fn every_kind_of_change_is_listed_with_its_lines() {
    let files = [
        ("edit", "a\nb\n"),
        ("gone", "x\ny\n"),
        ("moved", "same\n"),
        ("poem", POEM),
        ("run.sh", "true\n"),
        ("typed", "t\n"),
        (".github/ci.yml", "on: push\n"),
    ];
    for lab in both(&files) {
        lab.sh("ln -s edit link; chmod 644 run.sh typed");
        let changes = lab.round_trip(
            "r",
            r"printf 'a\nc\nd\n' > edit; rm gone; mkdir d; mv moved d/there; mv poem verse
              echo seven >> verse; chmod 755 run.sh; ln -sf verse link; ln -sf edit typed
              echo jobs: >> .github/ci.yml; printf '\0\1' > blob; seq 20 > new; : > empty",
        );
        let expected = [
            "M .github/ci.yml (modified) +1",
            "A blob (added, binary)",
            "R moved -> d/there (renamed)",
            "M edit (modified) +2 -1",
            "A empty (added)",
            "D gone (deleted) -2",
            "M link (modified, symlink) +1 -1",
            "A new (added) +20",
            "M run.sh (modified, mode 644 -> 755)",
            "M typed (modified, mode 644 -> symlink) +1 -1",
            "R poem -> verse (renamed) +1",
        ];
        assert_eq!(lines(&changes), expected);
        assert_eq!(changes.warnings, [""; 0]);
    }
}

#[test]
fn changes_survive_json() {
    let changes = Lab::plain(&[("a", POEM)]).run("r", "mv a b; echo 7 >> b");
    let json = serde_json::to_value(&changes.files).unwrap();
    let file = serde_json::json!({
        "path": "b", "kind": "renamed", "from": "a", "ignored": false, "linesAdded": 1, "linesRemoved": 0,
    });
    assert_eq!(json[0], file);
    assert_eq!(
        serde_json::from_value::<Vec<crate::changes::FileChange>>(json).unwrap(),
        changes.files
    );
}

#[test]
fn the_calls_can_move_between_threads() {
    fn shared<T: Send + Sync>(value: T) -> T {
        value
    }
    let lab = Lab::plain(&[]);
    let store: ChangeStore = shared(lab.store.clone());
    assert!(!lab.scratch.join("data").exists());
    let tracker: Tracker = store.begin("r", &lab.root).unwrap();
    assert_eq!(std::thread::spawn(|| tracker.finish()).join().unwrap().unwrap().files, []);
}

#[test]
fn equal_files_are_paired_by_name_and_unlike_ones_not_at_all() {
    let lab = Lab::plain(&[("a/x", "same"), ("a/y", "same"), ("old", POEM), ("void", "")]);
    let changes =
        lab.run("r", "mkdir b c; mv a/y b; mv a/x c; rm old void; echo one > new; : > nil");
    let expected = [
        "R a/y -> b/y (renamed)",
        "R a/x -> c/x (renamed)",
        "A new (added) +1",
        "A nil (added)",
        "D old (deleted) -6",
        "D void (deleted)",
    ];
    assert_eq!(lines(&changes), expected);
}

#[test]
fn uncommitted_work_is_not_the_runs() {
    let lab = Lab::repository(&[("dirty", "1\n"), ("staged", "1\n"), ("removed", "1\n")]);
    lab.sh("echo 2 >> dirty; echo 2 >> staged; git add staged; rm removed; echo u > untracked");
    assert_eq!(lab.run("idle", "true").files, []);
    let changes = lab.round_trip("r", "echo 3 >> dirty; git checkout -q HEAD staged");
    assert_eq!(lines(&changes), ["M dirty (modified) +1", "M staged (modified) -1"]);
}

#[test]
fn a_file_that_was_only_touched_is_not_listed() {
    let files = [("a", "1"), ("b", "2"), ("large", POEM), (".env", "K=1"), (".gitignore", ".env")];
    for mut lab in both(&files) {
        lab.store.storage.limits.kept_file = 10;
        let changes = lab.run("r", "touch -t 200101010000 a .env large; cp -p b c; mv c b");
        assert_eq!(changes, Changes::default());
    }
}

#[test]
fn an_edit_that_keeps_size_and_time_is_seen() {
    for lab in both(&[("a", "1\n")]) {
        lab.sh("sleep 0.05");
        for (run, digit) in [("first", 2), ("later", 3)] {
            let script = format!("cp -p a ../was; echo {digit} > a; touch -r ../was a; sleep 0.05");
            assert_eq!(lines(&lab.run(run, &script)), ["M a (modified) +1 -1"]);
        }
    }
}

#[test]
fn a_stamp_as_young_as_the_snapshot_is_not_trusted() {
    use crate::changes::files::{SECOND, Stamp};
    let at = |millis| std::time::UNIX_EPOCH + std::time::Duration::from_millis(millis);
    let stamp = |changed| Stamp { size: 0, modified: 0, changed, inode: 0, mode: 0, link: false };
    assert!(!stamp(10 * SECOND + 1).is_settled(at(10_010)));
    assert!(stamp(10 * SECOND + 1).is_settled(at(10_100)));
    assert!(!stamp(10 * SECOND).is_settled(at(11_900)));
    assert!(stamp(10 * SECOND).is_settled(at(12_100)));

    let lab = Lab::plain(&[]);
    for round in 0..20 {
        std::fs::write(lab.root.join("a"), "1").unwrap();
        let tracker = lab.begin(&format!("r{round}"));
        std::fs::write(lab.root.join("a"), "2").unwrap();
        assert_eq!(tracker.finish().unwrap().files.len(), 1);
    }
}

#[test]
fn ignored_folders_are_skipped_and_ignored_files_are_listed_but_not_kept() {
    let files = [(".gitignore", "out/\n.env\n*.log\n!keep.log\n"), (".env", "old-secret")];
    for lab in both(&files) {
        let script = "echo new-secret > .env; mkdir out; echo x | tee out/x a.log keep.log";
        let changes = lab.run("r", script);
        let expected =
            ["M .env (modified, ignored)", "A a.log (added, ignored)", "A keep.log (added) +1"];
        assert_eq!(lines(&changes), expected);
        assert_warns(&changes, &["ignored", "undo does not restore", ".env, a.log"]);
        assert!(!lab.has_stored("secret") && !lab.patch("r").contains(".env"));

        let undone = lab.undo("r");
        assert_eq!(lines(&undone), ["D keep.log (deleted) -1"]);
        assert_warns(&undone, &["undo does not restore", ".env"]);
        assert_eq!(lab.sh("cat .env a.log out/x"), "new-secret\nx\nx\n");
    }
}

#[test]
fn the_usual_folders_are_skipped_only_outside_a_repository() {
    let script = "mkdir -p node_modules app/target; echo x | tee node_modules/x app/target/y dist";
    let [plain, repository] = both(&[]).map(|lab| lab.run("r", script));
    assert_eq!(lines(&plain), ["A dist (added) +1"]);
    assert_eq!(repository.files.len(), 3);
}

#[test]
fn ignore_files_may_have_a_byte_order_mark_and_crlf() {
    let lab = Lab::plain(&[(".gitignore", "\u{feff}größe/\r\n*.tmp\r\n")]);
    let changes = lab.run("r", "mkdir größe; touch größe/x y.tmp");
    assert_eq!(lines(&changes), ["A y.tmp (added, ignored)"]);
}

#[test]
fn editing_ignore_rules_hides_nothing_and_reveals_nothing() {
    let lab = Lab::repository(&[(".gitignore", "out/\n"), ("out/old", "x"), ("src/a", "1\n")]);
    let changes = lab.round_trip(
        "r",
        "echo src > .gitignore; echo hid >> .git/info/exclude; echo 2 >> src/a; echo x > src/b
         mkdir hid; echo '*' > hid/.gitignore; echo y > hid/c",
    );
    let paths: Vec<_> = changes.files.iter().map(|file| file.path.as_str()).collect();
    assert_eq!(paths, [".gitignore", "hid/.gitignore", "hid/c", "src/a", "src/b"]);
    assert!(changes.files.iter().all(|file| !file.ignored));
}

#[test]
fn each_turn_is_compared_with_the_start_and_finish_keeps_the_last() {
    let lab = Lab::plain(&[("a", "1\n")]);
    let mut tracker = lab.begin("r");
    lab.sh("echo 2 >> a; touch scratch");
    assert_eq!(tracker.changes(crate::changes::Author::RUN).unwrap().files.len(), 2);
    lab.sh("echo 3 >> a; rm scratch");
    let last = tracker.changes(crate::changes::Author::RUN).unwrap();
    assert_eq!(lines(&last), ["M a (modified) +2"]);
    lab.sh("touch late");
    assert_eq!(tracker.finish().unwrap(), last);
}
