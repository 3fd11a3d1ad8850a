use super::support::{Lab, assert_warns, lines, picture};
use crate::changes::storage::Stored;

#[test]
fn an_undo_is_a_run_with_a_diff_that_can_be_undone() {
    let lab = Lab::repository(&[("a", "1\n"), ("d/b", "b\n")]);
    lab.sh("chmod 700 d; mkdir void; echo mine > untracked; chmod 640 untracked");
    let before = picture(&lab.root);
    lab.run("r", "echo 2 >> a; rm -r d void untracked; mkdir -p n/e/w; echo n > n/f");
    let after = picture(&lab.root);

    let expected =
        ["M a (modified) -1", "A d/b (added) +1", "D n/f (deleted) -1", "A untracked (added) +1"];
    assert_eq!(lines(&lab.undo("r")), expected);
    assert_eq!(picture(&lab.root), before);
    assert!(lab.refusal("r").contains("the files are that way already"));

    lab.store.forget(&["r".into()]).unwrap();
    assert!(lab.patch("r-undo").contains("\n-2\n"));
    lab.undo("r-undo");
    assert_eq!(picture(&lab.root), after);
}

#[test]
fn every_reason_is_named_and_nothing_is_touched() {
    let names = ["edited", "mode", "fine", "back", "removed", "swap", "d/inner"];
    let lab = Lab::plain(&names.map(|name| (name, name)));
    lab.run("r", "echo 2 | tee -a edited mode fine removed; rm back swap d/inner; mkdir swap");
    lab.sh("echo 3 >> edited; chmod +x mode; rm removed; rmdir d; touch back swap/mine d");
    let expected = "nothing was changed:\n- a folder is there now, with files that undo does not \
                    remove: swap\n- changed since the run: edited\n- deleted since the run: \
                    removed\n- something else is there now: back, d";
    assert_eq!(lab.refusal("r"), expected);
}

#[test]
fn later_work_on_other_files_is_left_alone() {
    let lab = Lab::plain(&[("a", "1\n"), ("b", "1\n"), ("d/c", "1\n")]);
    lab.run("r", "echo 2 >> a; rm d/c; mkdir new; echo 2 > new/theirs");
    lab.sh("touch a; echo mine | tee b new/mine; rmdir d");
    lab.undo("r");
    assert_eq!(lab.sh("cat a b d/c new/*"), "1\nmine\n1\nmine\n");
}

#[test]
fn a_lost_or_damaged_earlier_version_stops_the_undo_and_the_diff() {
    for damage in ["rm $f", ": > $f", "tr 1 7 < $f > ../x; mv ../x $f"] {
        let lab = Lab::plain(&[("a", "1\n")]);
        lab.run("r", "echo 2 > a; touch b");
        lab.sh(&format!("f='{}'; {damage}", lab.stored(Stored::Content)[0].display()));
        assert!(lab.refusal("r").contains("the earlier version can no longer be had"), "{damage}");
        assert!(lab.diff("r").unwrap_err().to_string().contains("of a can no longer"));
    }
}

#[test]
fn a_killed_run_is_refused_until_it_is_resumed() {
    let lab = Lab::repository(&[("a", "1\n")]);
    lab.sh("echo mine > untracked");
    let before = picture(&lab.root);
    drop(lab.begin("r"));
    lab.sh("echo 2 >> a; rm untracked");
    assert!(!lab.store.is_finished("r"));
    assert!(lab.refusal("r").contains("`dsh-mcp runs undo r`"));
    lab.run("other", "true");
    lab.store.forget(&["other".into()]).unwrap();

    let mut tracker = lab.store.resume("r").unwrap();
    let expected = ["M a (modified) +1", "D untracked (deleted) -1"];
    assert_eq!(lines(&tracker.changes(crate::changes::Author::RUN).unwrap()), expected);
    tracker.finish().unwrap();
    assert!(lab.store.is_finished("r") && lab.store.resume("r").is_err());
    lab.undo("r");
    assert_eq!(picture(&lab.root), before);
}

#[test]
fn large_files_are_announced_and_only_moved_back() {
    let mut lab = Lab::plain(&[("small", "1\n"), ("large", "0123456789")]);
    lab.store.storage.limits.kept_file = 8;
    let changes = lab.run("r", "echo 2 >> small; mv large moved; seq 9 > new");
    let expected = ["R large -> moved (renamed)", "A new (added)", "M small (modified) +1"];
    assert_eq!(lines(&changes), expected);
    assert_warns(&changes, &["files over", "undo does not restore them: new"]);
    assert_eq!(lines(&lab.undo("r")), ["R moved -> large (renamed)", "M small (modified) -1"]);
    assert_eq!(lab.sh("ls"), "large\nnew\nsmall\n");
}

#[test]
fn links_are_never_followed_out_of_the_workspace() {
    let lab = Lab::plain(&[("d/a", "inside\n"), ("../outside/a", "private\n")]);
    let outside = picture(&lab.scratch.join("outside"));
    lab.sh("ln -s ../outside/a .gitignore; ln -s . loop");
    let changes = lab.round_trip("r", "rm -r d; ln -s ../outside d; ln -s $HOME/outside/a private");
    let expected =
        ["A d (added, symlink) +1", "D d/a (deleted) -1", "A private (added, symlink) +1"];
    assert_eq!(lines(&changes), expected);

    lab.sh("mkdir e; echo 1 > e/a");
    lab.run("second", "rm e/a");
    lab.sh("rmdir e; ln -s ../outside e");
    assert!(lab.refusal("second").ends_with("something else is there now: e"));

    let mut tracker = lab.begin("third");
    lab.sh("cd ..; mv work away; ln -s outside work");
    assert!(
        tracker
            .changes(crate::changes::Author::RUN)
            .unwrap_err()
            .to_string()
            .contains("now a link")
    );
    assert!(lab.store.undo("second", "u").unwrap_err().to_string().contains("now a link"));
    assert_eq!(picture(&lab.scratch.join("outside")), outside);
    assert!(!lab.has_stored("private\n"));
}

#[test]
fn a_hard_link_is_not_written_through() {
    let lab = Lab::plain(&[("a", "1\n"), ("b", "2\n"), ("../outside", "private\n")]);
    lab.round_trip("r", "ln -f ../outside a; ln -f ../outside b");
    assert_eq!(lab.sh("cat ../outside"), "private\n");
}

#[test]
fn a_deleted_workspace_comes_back() {
    let lab = Lab::plain(&[("d/a", "1\n")]);
    let before = picture(&lab.root.join("d"));
    assert_eq!(lines(&lab.run("r", "rm -r ../work")), ["D d/a (deleted) -1"]);
    assert!(lab.store.undo("r", "u").unwrap_err().to_string().contains("create that folder"));
    std::fs::create_dir(&lab.root).unwrap();
    lab.undo("r");
    assert_eq!(picture(&lab.root.join("d")), before);
}
