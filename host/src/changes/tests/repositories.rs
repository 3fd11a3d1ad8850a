use std::time::Duration;

use super::support::{Lab, assert_warns, lines, picture};
use crate::changes::storage::Stored;

#[test]
fn committing_hides_nothing_and_a_moved_head_is_reported() {
    let lab = Lab::repository(&[("a", "1\n")]);
    let changes = lab.round_trip("r", "echo 2 >> a; commit");
    assert_eq!(lines(&changes), ["M a (modified) +1"]);
    let head = lab.sh("git rev-parse --short=12 HEAD");
    assert_warns(&changes, &["HEAD moved from main", head.trim(), "not commits"]);
    assert_warns(&lab.run("branch", "git checkout -qb other"), &["HEAD moved", "to other"]);
}

#[test]
fn a_commit_is_reported_where_references_are_in_a_reftable() {
    let lab = Lab::plain(&[("a", "1\n")]);
    // Git before 2.45 ignores the variable.
    lab.sh("GIT_DEFAULT_REF_FORMAT=reftable git init -q; commit");
    assert_eq!(lab.run("idle", "git status").warnings, [""; 0]);
    assert_warns(&lab.round_trip("r", "echo 2 >> a; commit"), &["HEAD", "moved", "not commits"]);
    assert_eq!(lab.stored_bytes(Stored::Pack), 0);
}

#[test]
fn every_removed_or_rewound_reference_is_reported_with_its_way_back() {
    for (format, packing) in [("files", "true"), ("files", "git gc -q"), ("reftable", "true")] {
        let lab = Lab::plain(&[("a", "1\n")]);
        lab.sh(&format!(
            "GIT_DEFAULT_REF_FORMAT={format} git init -qb main; commit; git branch ahead
             seq 300 | sed 's|.*|create refs/tags/many/& HEAD|' | git update-ref --stdin
             echo 2 > a; commit; git branch 'it$s'; git branch back; git tag -am release v1
             for n in 3 4 5; do echo $n > a; git stash -qm work-$n; done; {packing}"
        ));
        let state = "git for-each-ref | grep -v 'stash\\|ahead'; git stash list --format=%H | sort";
        let before = lab.sh(state);
        let changes = lab.run(
            "r",
            "git stash drop -q 'stash@{2}'; git stash pop -q; git reset -q --hard; git tag -d v1
             git branch -D 'it$s'; git branch -f back HEAD~; git branch -f ahead",
        );
        assert_eq!((changes.files.len(), changes.alarms.len()), (0, 5), "{format} {changes:#?}");
        assert_warns(&changes, &["stash was dropped", "work-3"]);
        assert_warns(&changes, &["refs/heads/back was rewound"]);
        assert_warns(&lab.undo("r"), &["refs/tags/v1 was removed"]);
        changes.alarms.iter().for_each(|line| drop(lab.sh(line.split('`').nth(1).unwrap())));
        assert_eq!(lab.sh(state), before);
    }
}

#[test]
fn hooks_and_config_are_watched() {
    let lab = Lab::repository(&[(".gitignore", ".husky\n"), (".husky/pre-push", "true")]);
    lab.sh("git config core.hooksPath .husky; mkdir -p .git/hooks");
    assert_eq!(lab.run("idle", "git status; touch .git/config").warnings, [""; 0]);
    let script = "echo x > .git/hooks/pre-commit; chmod +x .husky/pre-push; git config alias.a b";
    let changes = lab.run("r", script);
    assert_warns(&changes, &["git hooks changed", "pre-commit, pre-push"]);
    assert_warns(&changes, &["git config changed"]);
    assert_warns(&lab.undo("r"), &["git hooks changed"]);
}

#[test]
fn creating_and_removing_a_repository_is_reported() {
    let lab = Lab::plain(&[("a", "1\n")]);
    assert_warns(&lab.run("init", "git init -q; commit"), &["repository was created", ".git"]);
    let changes = lab.run("remove", "rm -rf .git; echo 2 >> a");
    assert_warns(&changes, &["repository was removed"]);
    assert_warns(&changes, &["cannot be undone", ": a"]);
    assert!(lab.refusal("remove").contains("earlier version can no longer be had"));
    assert_eq!(lines(&lab.round_trip("next", "echo 3 >> a")), ["M a (modified) +1"]);
}

#[test]
fn a_clean_checkout_is_not_copied() {
    for (format, after) in [("sha1", "true"), ("sha256", "git gc -q"), ("sha1", "touch a d/b")] {
        let lab = Lab::plain(&[("a", "1\n"), ("d/b", "\0\n"), (".gitattributes", "* text=auto")]);
        lab.sh(&format!("ln -s a l; git init -q --object-format={format}; commit; {after}"));
        for run in ["first", "second"] {
            lab.run(run, "true");
            assert_eq!(lab.stored_bytes(Stored::Pack), 0, "{format} {after}");
        }
        assert_eq!(lab.round_trip("r", "echo 2 | tee -a a d/b; rm l").files.len(), 3);
    }
}

#[test]
fn every_form_of_index_is_read() {
    for form in [
        "git update-index --index-version 4",
        "git update-index --split-index",
        "git sparse-checkout set --sparse-index d",
    ] {
        let lab = Lab::repository(&[("d/a", "1\n"), ("e/b", "2\n")]);
        lab.sh(form);
        let changes = lab.round_trip("r", "echo 2 >> d/a");
        assert_eq!((changes.files.len(), changes.warnings.len()), (1, 0), "{form}");
        assert_eq!(lab.stored_bytes(Stored::Pack), 0, "{form}");
    }
}

#[test]
fn a_checkout_that_differs_from_gits_bytes_is_restored_exactly() {
    let rot13 = "'tr a-z n-za-m'";
    let filter = format!("git config filter.r.clean {rot13}; git config filter.r.smudge {rot13}");
    for (setup, checkout) in [
        ("git config core.autocrlf true", "git"),
        ("true", "git -c core.autocrlf=true"),
        ("echo 'a text eol=crlf' > d/.gitattributes", "git"),
        ("echo 'a ident' > .gitattributes", "git"),
        ("echo 'a working-tree-encoding=IBM037' > d/.gitattributes", "git"),
        (&format!("{filter}; echo 'd/* filter=r' > .gitattributes"), "git"),
        (&format!("{filter}; echo 'a filter=r' > .git/info/attributes"), "git"),
        (&format!("{filter}; printf '[attr]m filter=r\\na m' > .gitattributes"), "git"),
    ] {
        let lab = Lab::repository(&[("d/a", "text $Id$\nmore\n")]);
        let refresh = format!("sleep 0.02; {checkout} update-index --force-write-index");
        lab.sh(&format!("{setup}; rm d/a; {checkout} checkout -q d/a; {refresh}"));
        let before = picture(&lab.root);
        assert_ne!(before[b"d/a".as_slice()].content, "text $Id$\nmore\n", "{setup}");
        assert_eq!(lab.run("touch", "touch d/a").files, [], "{setup}");
        assert_eq!(lab.run("r", "echo x > d/a").files.len(), 1);
        lab.undo("r");
        assert_eq!(picture(&lab.root), before, "{setup}");
    }
}

#[test]
fn flags_in_the_index_hide_nothing() {
    for flag in ["--assume-unchanged", "--skip-worktree"] {
        let lab = Lab::repository(&[("a", "1\n"), ("b", "1\n")]);
        lab.sh(&format!("git update-index {flag} a; echo 2 > a"));
        let script = format!("git update-index {flag} b; echo 3 | tee a b");
        assert_eq!(lab.round_trip("r", &script).files.len(), 2);
    }
}

#[test]
fn an_index_that_a_run_made_lie_misleads_neither_it_nor_the_next() {
    let lab = Lab::repository(&[("a", "1\n")]);
    let lie = "echo 2 > a; sleep 0.02; echo 'a filter=f' > .git/info/attributes
               git -c filter.f.clean='tr 2 1' add a; rm .git/info/attributes";
    assert_eq!(lines(&lab.run("lie", lie)), ["M a (modified) +1 -1"]);
    assert_eq!(lab.sh("git cat-file blob :a"), "1\n");
    lab.round_trip("next", "echo 3 > a");
}

#[test]
fn tracked_files_count_even_where_rules_ignore_them() {
    let lab = Lab::repository(&[("out/deep/a", "1\n"), ("b.log", "1\n")]);
    lab.sh("printf 'out\\n*.log\\n' > .gitignore; commit; touch out/junk");
    let changes = lab.run("r", "echo 2 | tee -a out/deep/a b.log out/junk out/deep/new");
    assert_eq!(lines(&changes), ["M b.log (modified) +1", "M out/deep/a (modified) +1"]);
}

#[test]
fn rules_outside_the_work_tree_apply() {
    let lab = Lab::repository(&[]);
    lab.sh("echo a > ../rules; git config core.excludesFile ../rules; echo b > .git/info/exclude");
    let expected = ["A a (added, ignored)", "A b (added, ignored)", "A c (added)"];
    assert_eq!(lines(&lab.run("r", "touch a b c")), expected);
}

#[test]
fn a_sub_folder_takes_the_rules_from_above_and_lists_only_itself() {
    let files = [(".gitignore", "/x/y/gen\n*.o\n"), ("x/.gitignore", "y/z"), ("x/y/a", "1\n")];
    let mut lab = Lab::repository(&files);
    lab.root.push("x/y");
    assert_eq!(lines(&lab.round_trip("r", "echo 2 >> a; touch ../out")), ["M a (modified) +1"]);
    assert_eq!(lab.stored_bytes(Stored::Pack), 0);
    let changes = lab.run("rules", "mkdir gen; touch gen/g b.o z");
    assert_eq!(lines(&changes), ["A b.o (added, ignored)", "A z (added, ignored)"]);
}

#[test]
fn an_ignored_folder_can_be_the_workspace() {
    let mut lab = Lab::repository(&[(".gitignore", "*\n"), ("x/y/a", "1\n")]);
    lab.root.push("x/y");
    assert_eq!(lines(&lab.round_trip("r", "echo 2 >> a")), ["M a (modified) +1"]);
}

#[test]
fn a_linked_worktree_uses_its_own_head_and_the_shared_objects() {
    let mut lab = Lab::repository(&[("a", "1\n")]);
    lab.sh("git worktree add -q ../linked");
    lab.root.set_file_name("linked");
    let changes = lab.round_trip("r", "echo 2 >> a; commit; git config alias.a b");
    assert_eq!(lines(&changes), ["M a (modified) +1"]);
    assert_warns(&changes, &["HEAD moved from linked"]);
    assert_warns(&changes, &["config changed"]);
    assert_eq!(lab.stored_bytes(Stored::Pack), 0);
}

#[test]
fn submodules_and_nested_repositories_are_tracked_under_their_own_rules() {
    let lab = Lab::repository(&[(".gitignore", "*.txt\n")]);
    lab.sh("git init -q ../lib; (cd ../lib; echo 1 > a; echo out > .gitignore; commit)
            git -c protocol.file.allow=always submodule -q add ../lib sub; commit
            git init -q --object-format=sha256 nested; (cd nested; echo 1 > b; commit)");
    let script = "echo 2 | tee -a sub/a sub/new.txt nested/b; (cd sub; commit)";
    let changes = lab.round_trip("r", script);
    let expected =
        ["M nested/b (modified) +1", "M sub/a (modified) +1", "A sub/new.txt (added) +1"];
    assert_eq!(lines(&changes), expected);
    assert_warns(&changes, &["HEAD in sub moved"]);
    assert_eq!(lab.run("rules", "mkdir sub/out; touch sub/out/x").files, []);
}

#[test]
fn tracking_neither_writes_to_the_repository_nor_runs_what_it_names() {
    let lab = Lab::repository(&[("a", "1\n"), (".gitattributes", "* filter=f diff=f\n")]);
    lab.sh(r#"printf '#!/bin/sh\ntouch "%s/ran"\n' "$HOME" > ../program; chmod +x ../program
        for key in core.fsmonitor core.pager core.sshCommand core.alternateRefsCommand diff.external \
            diff.f.textconv filter.f.clean filter.f.smudge filter.f.process
        do git config $key "$HOME/program"; done
        mkdir -p .git/hooks; cp ../program .git/hooks/post-index-change; touch a ../mark; sleep 0.02"#);
    let before = picture(&lab.root.join(".git"));
    lab.run("r", "echo 2 > a");
    assert!(lab.patch("r").contains("+2"));
    lab.undo("r");
    assert_eq!(picture(&lab.root.join(".git")), before);
    assert_eq!(lab.sh("find .git -newer ../mark"), "");
    assert!(!lab.scratch.join("ran").exists());
}

#[test]
fn a_broken_repository_leaves_the_files_tracked() {
    for damage in [
        "echo nonsense > .git/index",
        "echo '[oops' >> .git/config",
        "rm .git/index; mkfifo .git/index",
        "rm .git/config; mkfifo .git/config",
    ] {
        let mut lab = Lab::repository(&[("a", "1\n")]);
        lab.store.storage.limits.git_patience = Duration::from_millis(200);
        lab.sh(damage);
        let changes = lab.run("r", "echo 2 >> a");
        assert_eq!(lines(&changes), ["M a (modified) +1"], "{damage}");
        assert_warns(&changes, &["not readable as a git repository", ".git"]);
    }
}

#[test]
fn warnings_stay_few_however_many_repositories_change() {
    let lab = Lab::plain(&[]);
    lab.sh("for n in $(seq 12); do git init -q --template= r$n; done");
    let changes = lab.run("r", "for r in *; do echo '#' >> $r/.git/config; done");
    assert_eq!(changes.warnings.len(), 10);
    assert_warns(&changes, &["3 more changes"]);
}
