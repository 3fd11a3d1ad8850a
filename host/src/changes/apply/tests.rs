use super::*;
use crate::changes::tests::support::{Lab, assert_warns, picture};
use crate::changes::undo::Undo;

const RUN: &str = "echo x > a; rm -r gone swap; mv old new; mkdir -m 750 swap; echo y > swap/c
    mv data/big in-view; rm link; mkdir -p link/empty; chmod 555 .";
const STEPS: usize = 15;

fn lab() -> Lab {
    let names = ["a", "gone/deep/b", "swap", "old", "data/big", "real/keep"];
    let lab = Lab::plain(&names.map(|name| (name, name)));
    lab.sh("echo data/ > .gitignore; mkdir real/empty; ln -s real link; sleep 0.05");
    lab
}

/// Does what an undo of `r` does, up to where its process dies. `None` is during staging.
fn killed_after(lab: &Lab, steps: Option<usize>) {
    let storage = &lab.store.storage;
    let run: ChangeSet = storage.read("r", Stored::End).unwrap().unwrap();
    let root = open_root(&lab.root).unwrap().unwrap();
    let [mut theirs, mut ours] = ["r", "u"].map(|id| Contents::of_run(storage, id, &[]));
    let reverse = Undo::of(&run, |_| true, &mut theirs, &storage.limits).reverse;
    let checked = check::check(&root, &reverse, [&mut theirs, &mut ours], &storage.limits).unwrap();
    let names = Names { source: "r".into(), run_id: "u".into() };
    let script = Script::new(&checked, "u", &storage.limits);
    let intent = Intent { root: run.workspace.root, names, script };
    let mut journal = Journal::begin(&storage.journals(), &intent).unwrap();
    storage.write("u", Stored::End, &checked.set).unwrap();
    let stamps = intent.script.stage(&root, &mut ours).unwrap();
    assert!(lab.store.recover(&lab.root).is_empty(), "its writer is alive");
    if let Some(count) = steps {
        journal.staged(&stamps).unwrap();
        let steps = intent.script.steps(&stamps);
        assert_eq!(steps.len(), STEPS);
        steps.iter().take(count).for_each(|step| step.make(&root).unwrap());
        if count > STEPS {
            journal.swapped().unwrap();
        }
    }
    // A process that another test is starting can share the lock for a moment.
    drop(journal);
    std::fs::File::open(storage.journals().join("u")).unwrap().lock().unwrap();
}

#[test]
fn a_kill_at_any_step_is_rolled_back_and_one_after_the_last_is_finished() {
    let lab = lab();
    let before = picture(&lab.root);
    lab.run("r", RUN);
    let after = picture(&lab.root);
    for steps in [None].into_iter().chain((0..=STEPS).map(Some)) {
        killed_after(&lab, steps);
        assert_eq!(lab.store.recover(&lab.scratch.join("elsewhere")), [""; 0]);
        let said = lab.store.recover(&lab.root.join("real"));
        assert_eq!(said, ["u, an undo of r that was killed, has now been taken back"]);
        assert_eq!(picture(&lab.root), after, "after {steps:?} steps");
        assert!(!lab.store.is_finished("u"));
    }
    killed_after(&lab, Some(STEPS + 1));
    assert_warns(&lab.undo("r"), &["has now been finished"]);
    assert_eq!(picture(&lab.root), before);
    lab.undo("r-undo");
    assert_eq!(picture(&lab.root), after);
    lab.sh("chmod 755 .");
}

#[test]
fn what_is_written_after_a_kill_survives_the_roll_back() {
    let lab = lab();
    lab.run("r", RUN);
    killed_after(&lab, Some(STEPS));
    lab.sh("echo mine > a");
    let said = lab.store.recover(&lab.root);
    assert!(said[1].ends_with("the diff of u has what they held before: a"), "{said:?}");
    assert!(lab.patch("u").contains("\n-x\n"));
    assert_eq!(lab.sh("cat a; find . -name '.dsh*'; chmod 755 ."), "mine\n");
}

#[test]
fn a_write_through_a_file_that_was_open_when_it_was_set_aside_is_kept() {
    let lab = Lab::plain(&[("a", "1\n"), ("b", "1\n")]);
    lab.run("r", "echo 22 | tee a > b");
    let (storage, root) = (&lab.store.storage, open_root(&lab.root).unwrap().unwrap());
    let run: ChangeSet = storage.read("r", Stored::End).unwrap().unwrap();
    let [mut theirs, mut ours] = ["r", "u"].map(|id| Contents::of_run(storage, id, &[]));
    let reverse = Undo::of(&run, |_| true, &mut theirs, &storage.limits).reverse;
    let checked = check::check(&root, &reverse, [&mut theirs, &mut ours], &storage.limits).unwrap();
    let script = Script::new(&checked, "u", &storage.limits);
    let steps = script.steps(&script.stage(&root, &mut ours).unwrap());

    let mut open = std::fs::File::options().append(true).open(lab.root.join("b")).unwrap();
    steps.iter().for_each(|step| step.make(&root).unwrap());
    script.check_displaced(&root).unwrap();
    std::io::Write::write_all(&mut open, b"mine\n").unwrap();
    assert!(script.check_displaced(&root).unwrap_err().is::<ChangedMeanwhile>());
    script.roll_back(&root, &steps);
    assert_eq!(lab.sh("ls -A; cat a b"), "a\nb\n22\n22\nmine\n");
}
