//! Undo never removes content that existed before the run and that it cannot restore.

use super::support::{Lab, assert_warns, lines, picture};

const SECRET: &str = "TOKEN=the-only-copy-of-this\n";

fn lab(in_git: bool) -> Lab {
    let ignored = [".env", "data/deep/rows", "app/local", "app/out/made", "node_modules/a/patched"];
    let lab =
        Lab::plain(&[("app/main", "1\n"), ("app/.gitignore", "local\nout/\n"), ("note", "n\n")]);
    for (number, path) in ignored.iter().enumerate() {
        lab.sh(&format!("mkdir -p $(dirname {path}); printf '{SECRET}{number}' > {path}"));
    }
    lab.sh("printf '.env\\ndata/\\nnode_modules/\\n' > .gitignore; chmod 700 data");
    lab.sh(if in_git { "git init -q; commit; sleep 0.03" } else { "sleep 0.05" });
    lab
}

#[test]
fn a_moved_ignored_file_is_neither_stored_nor_shown_and_is_moved_back() {
    for (script, listed) in [
        ("mkdir tests; mv data tests/fixtures", "R data/deep/rows -> tests/fixtures/deep/rows"),
        ("mv .env .env.bak", "R .env -> .env.bak"),
        ("cp .env .env.bak; rm .env", "R .env -> .env.bak"),
        ("mv app web", "R app/local -> web/local"),
        ("mv app web", "R app/out/made -> web/out/made"),
        ("mv node_modules vendor", "R node_modules/a/patched -> vendor/a/patched"),
        ("mv data/deep/rows .", "R data/deep/rows -> rows"),
        ("mv .env note", "R .env -> note"),
    ] {
        for lab in [lab(false), lab(true)] {
            let before = picture(&lab.root);
            let changes = lines(&lab.run("r", script));
            assert!(changes.contains(&format!("{listed} (renamed, ignored)")), "{changes:?}");
            let after = picture(&lab.root);
            lab.undo("r");
            assert_eq!(picture(&lab.root), before, "{script}");
            lab.undo("r-undo");
            assert_eq!(picture(&lab.root), after, "{script}");
            assert!(!lab.has_stored(SECRET) && !lab.patch("r").contains("TOKEN"), "{script}");
        }
    }
}

#[test]
fn a_usual_folder_of_a_plain_workspace_is_moved_back() {
    let lab = Lab::plain(&[("build/release.sh", "by hand\n")]);
    let before = picture(&lab.root);
    lab.run("r", "mv build scripts");
    lab.undo("r");
    assert_eq!(picture(&lab.root), before);
}

#[test]
fn a_move_that_cannot_be_reversed_leaves_the_file_and_says_so() {
    for (script, later, path) in [
        ("mv .env old; echo new > .env", "true", "old"),
        ("cp .env old; echo new > .env", "true", "old"),
        ("mv .env old", "echo mine > .env", "old"),
        ("mv node_modules/a/patched here", "true", "here"),
        ("mv ../outside here", "true", "here"),
    ] {
        let lab = lab(true);
        lab.sh(&format!("printf '{SECRET}' > ../outside; sleep 0.03"));
        lab.run("r", script);
        lab.sh(later);
        assert_warns(&lab.undo("r"), &[path]);
        assert!(lab.sh(&format!("cat {path}")).starts_with(SECRET), "{script}");
        assert!(!lab.has_stored(SECRET), "{script}");
    }
}

#[test]
fn what_may_have_been_made_of_lost_content_is_left() {
    for (script, path) in [
        ("gzip large", "large.gz"),
        ("gzip -k large; : > large", "large.gz"),
        ("split -b 3000 large part; rm large", "partaa"),
        ("tar czf data.tgz data; rm -r data", "data.tgz"),
        ("cp data/deep/rows rows; rm data/deep/rows", "rows"),
        ("sed s/=/:/ .env > env.yml; rm .env", "env.yml"),
        ("cat .env >> note; rm .env", "note"),
    ] {
        let mut lab = lab(true);
        lab.store.storage.limits.kept_file = 4000;
        lab.sh("yes row | head -2000 > large");
        let warning = [&format!("undo leaves these as the run made them: {path}"), "last copy"];
        assert_warns(&lab.run("r", &format!("{script}; echo 2 >> app/main")), &warning);
        let made = std::fs::read(lab.root.join(path)).unwrap();
        assert_warns(&lab.undo("r"), &warning);
        assert_eq!(std::fs::read(lab.root.join(path)).unwrap(), made);
        assert_eq!(lab.sh("cat app/main"), "1\n");
    }
}

#[test]
fn ordinary_work_on_ignored_files_does_not_hold_undo_back() {
    for script in
        ["rm -r node_modules", "echo x >> .env; touch data/new", "cp -p .env copy", "rm large"]
    {
        let mut lab = lab(true);
        lab.store.storage.limits.kept_file = 4000;
        lab.sh("yes row | head -2000 > large");
        lab.run("r", &format!("{script}; echo new > added; echo 2 >> note"));
        lab.undo("r");
        assert_eq!(lab.sh("cat note; test ! -e added; test ! -e copy"), "n\n", "{script}");
    }
}

#[test]
fn a_change_to_a_folder_too_full_to_note_counts_as_a_loss() {
    let mut lab = lab(true);
    lab.store.storage.limits.inventory = 0;
    lab.run("r", "cp app/out/made kept; rm app/out/made");
    assert_warns(&lab.undo("r"), &["kept", "app/out"]);
    assert!(lab.sh("cat kept").starts_with(SECRET));
}
