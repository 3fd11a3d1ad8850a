use std::os::unix::fs::PermissionsExt;

use super::support::{Lab, assert_warns, lines, picture};
use crate::changes::ChangeStore;
use crate::changes::limits::MIB;
use crate::changes::storage::Stored;

#[test]
fn unchanged_files_are_copied_once_and_privately() {
    let lab = Lab::plain(&[("a", "12345"), ("twin", "12345"), ("b", "1\n")]);
    lab.run("one", "true");
    lab.run("two", "touch a; echo 22 > b");
    assert_eq!(lab.stored_bytes(Stored::Pack), 7);
    lab.round_trip("three", "rm a b");
    assert_eq!(lab.stored_bytes(Stored::Pack), 10);
    assert_eq!(lab.store.storage.dir.metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn old_versions_do_not_pile_up() {
    let mut lab = Lab::plain(&[("steady", "0123456789")]);
    lab.store.storage.limits.kept_file = 10;
    for round in 10..30 {
        lab.run(&format!("r{round}"), &format!("echo {round}{round}{round} > a"));
    }
    lab.store.forget(&["r10".into()]).unwrap();
    assert!(lab.stored_bytes(Stored::Pack) <= 2 * 17 + 10 + 7);
    lab.round_trip("last", "rm steady a");
}

#[test]
fn forgetting_frees_what_no_other_run_needs() {
    let lab = Lab::plain(&[("a", "first-text\n"), ("b", "other-text\n")]);
    lab.run("one", "echo second-text > a");
    let running = lab.begin("two");
    lab.store.forget(&["one".into(), "unknown".into()]).unwrap();
    assert!(!lab.store.is_finished("one"));
    assert!(lab.refusal("one").contains("no snapshot of run one"));
    lab.sh("rm b");
    running.finish().unwrap();
    lab.undo("two");
    lab.store.forget(&["two".into(), "two-undo".into()]).unwrap();
    assert!(picture(&lab.store.storage.dir).values().all(|node| node.content.is_empty()));
}

#[test]
fn a_run_that_is_being_tracked_is_no_leftover() {
    let lab = Lab::plain(&[("a", "1\n")]);
    lab.run("done", "rm a");
    let _live = lab.begin("live");
    let soon = std::time::SystemTime::now() + std::time::Duration::from_secs(9);
    assert_eq!(lab.store.idle_runs(soon), ["done"]);
    assert_eq!(lab.store.idle_runs(std::time::UNIX_EPOCH), [""; 0]);
}

#[test]
fn the_total_cap_evicts_the_oldest_content() {
    let mut lab = Lab::plain(&[]);
    lab.store.storage.limits.total = 3 * MIB;
    for run in ["one", "two", "three"] {
        lab.sh("rm -f a");
        lab.run(run, &format!("head -c {} /dev/zero > a; sleep 0.02", MIB + 1));
    }
    assert_eq!(lab.stored(Stored::Content).len(), 2);
    assert!(lab.diff("one").is_err() && lab.diff("two").is_ok());
}

#[test]
fn past_the_allowance_small_files_are_kept_and_the_rest_still_listed() {
    let mut lab = Lab::plain(&[("large", "0123456789012345"), ("small", "01234\n")]);
    lab.store.storage.limits.snapshot = 20;
    assert_eq!(lines(&lab.round_trip("fits", "rm small")), ["D small (deleted) -1"]);
    lab.sh("echo 01234 > small");
    lab.store.forget(&["fits".into()]).unwrap();
    let changes = lab.run("r", "rm large");
    assert_eq!(lines(&changes), ["D large (deleted)"]);
    assert_warns(&changes, &["cannot be undone", ": large"]);
    assert!(lab.refusal("r").ends_with("can no longer be had (it was not kept): large"));
}

#[test]
fn a_lost_or_damaged_cache_is_rebuilt() {
    for (kind, damage) in [(Stored::Pack, "rm"), (Stored::Pack, ": >"), (Stored::Last, "echo x >>")]
    {
        let lab = Lab::plain(&[("a", "1\n")]);
        lab.sh("sleep 0.05");
        lab.run("one", "true");
        lab.sh(&format!("{damage} '{}'", lab.stored(kind)[0].display()));
        assert_eq!(lab.round_trip("two", "rm a").warnings, [""; 0]);
    }
}

#[test]
fn a_damaged_record_is_an_error_and_ids_are_not_paths() {
    let lab = Lab::plain(&[]);
    lab.run("r", "touch a");
    assert!(lab.store.begin("r", &lab.root).is_err() && lab.store.undo("r", "r").is_err());
    lab.sh(&format!("echo x >> '{}'", lab.stored(Stored::End)[0].display()));
    assert!(lab.refusal("r").ends_with("is damaged"));
    assert!(lab.refusal("../r").ends_with("is not a run id"));
}

#[test]
fn trackers_share_one_data_directory() {
    let lab = Lab::plain(&[("steady", "0\n")]);
    std::thread::scope(|threads| {
        for thread in 0..4 {
            let lab = &lab;
            threads.spawn(move || {
                let store = ChangeStore::new(&lab.scratch.join("data"));
                let name = format!("file{thread}");
                for round in 0..10 {
                    let run = format!("r{thread}-{round}");
                    std::fs::write(lab.root.join(&name), format!("{run} before\n")).unwrap();
                    let tracker = store.begin(&run, &lab.root).unwrap();
                    std::fs::write(lab.root.join(&name), format!("{run} after\n")).unwrap();
                    assert_eq!(tracker.finish().unwrap().warnings, [""; 0]);
                    assert!(lab.patch(&run).contains(&format!("-{run} before\n+{run} after\n")));
                    store.forget(&[run]).unwrap();
                }
            });
        }
    });
}

#[test]
fn a_data_directory_inside_the_workspace_is_not_tracked() {
    let mut lab = Lab::plain(&[]);
    lab.store = ChangeStore::new(&lab.root.join("data"));
    assert_eq!(lines(&lab.run("r", "echo 1 > a")), ["A a (added) +1"]);
}
