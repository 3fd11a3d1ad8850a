use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::process::{Resource, Rlimit, geteuid, getrlimit, setrlimit};

use super::support::{Lab, assert_warns, lines, picture};
use crate::changes::ChangeStore;

/// Runs `test` in a process of its own, which is not root's, since root can read anything, and in
/// which a write past the file size limit fails instead of ending the process.
fn alone(test: impl FnOnce()) {
    if std::env::var_os("TEST_IS_ALONE").is_some() {
        return test();
    }
    let scratch = tempfile::tempdir().unwrap();
    let mut command = Command::new("sh");
    // As standard input, the program is in reach even if its folder is closed to that user.
    let program = std::env::current_exe().unwrap();
    let path = if cfg!(target_os = "linux") { "/proc/self/fd/0".as_ref() } else { &*program };
    command.args(["-c", "trap '' XFSZ; exec \"$@\"", "sh"]).arg(path);
    command.args(["--exact", std::thread::current().name().unwrap()]);
    command.stdin(fs::File::open(&program).unwrap()).current_dir(scratch.path());
    command.env("TEST_IS_ALONE", "1").env("TMPDIR", scratch.path());
    if geteuid().is_root() {
        const NOBODY: u32 = 65534;
        std::os::unix::fs::chown(scratch.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        command.uid(NOBODY).gid(NOBODY);
    }
    let output = command.output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && report.contains("1 passed"), "{report}");
}

fn with_full_disk<T>(work: impl FnOnce() -> T) -> T {
    let usual = getrlimit(Resource::Fsize);
    setrlimit(Resource::Fsize, Rlimit { current: Some(1), ..usual }).unwrap();
    let result = work();
    setrlimit(Resource::Fsize, usual).unwrap();
    result
}

#[test]
fn unreadable_files_and_folders_are_named_and_never_taken_for_changes() {
    alone(|| {
        let names = ["a", "secret", "closed/x", "closing/y", "opening/deep/z"];
        let lab = Lab::plain(&names.map(|name| (name, "1\n")));
        lab.sh("chmod 0 secret closed opening");
        let changes = lab.run("r", "echo 2 >> a; chmod 600 closing; chmod 755 opening");
        assert_eq!(lines(&changes), ["M a (modified) +1"]);
        assert_warns(&changes, &["not readable", "closed, closing, opening, secret"]);
        lab.undo("r");
        assert_eq!(lab.sh("cat a opening/deep/z"), "1\n1\n");

        let changes = lab.run("s", "rm -f secret");
        assert_eq!(lines(&changes), ["D secret (deleted)"]);
        assert_warns(&changes, &["cannot be undone", "secret"]);
        lab.sh("chmod 755 closed closing");
    });
}

#[test]
fn undo_works_in_read_only_folders() {
    alone(|| {
        let lab = Lab::plain(&[("locked/a", "1\n"), ("gone/b", "2\n"), ("open/c", "3\n")]);
        lab.sh("chmod 444 gone/b; chmod 555 locked gone");
        let before = picture(&lab.root);
        lab.run(
            "r",
            "echo 2 >> locked/a; chmod 755 gone; rm -rf gone; mkdir new; touch new/d open/e
             chmod 555 new open",
        );
        lab.undo("r");
        assert_eq!(picture(&lab.root), before);
        lab.sh("chmod -R u+w .");
    });
}

#[test]
fn a_full_disk_fails_no_run_and_says_what_was_lost() {
    alone(|| {
        let lab = Lab::plain(&[("a", "1\n"), ("b", "22\n")]);
        let tracker = with_full_disk(|| lab.begin("early"));
        lab.sh("echo 2 > a; touch b");
        let changes = tracker.finish().unwrap();
        assert_eq!(lines(&changes), ["M a (modified)"]);
        assert_warns(&changes, &["the first snapshot could not be stored"]);
        assert_warns(&changes, &["copies of some files could not be stored"]);
        assert_warns(&changes, &["cannot be undone", ": a"]);

        let tracker = lab.begin("late");
        lab.sh("echo 3 > a");
        let changes = with_full_disk(|| tracker.finish().unwrap());
        assert_eq!(lines(&changes), ["M a (modified)"]);
        assert_warns(&changes, &["has no diff and cannot be undone"]);
        lab.store.resume("late").unwrap().finish().unwrap();
        assert!(with_full_disk(|| lab.refusal("late")).contains("no copy could be stored"));
        lab.undo("late");
        assert_eq!(lab.sh("cat a; ls -A"), "2\na\nb\n");
    });
}

#[test]
fn changes_are_listed_without_a_data_directory() {
    let mut lab = Lab::plain(&[("a", "1\n"), ("../blocked", "")]);
    lab.store = ChangeStore::new(&lab.scratch.join("blocked"));
    let changes = lab.run("r", "rm a");
    assert_eq!(lines(&changes), ["D a (deleted)"]);
    assert_warns(&changes, &["could not be stored", "blocked"]);
}

#[test]
fn sockets_and_pipes_are_named_and_not_opened() {
    let lab = Lab::repository(&[("a", "1\n")]);
    let _socket = std::os::unix::net::UnixListener::bind(lab.root.join("socket")).unwrap();
    lab.sh("mkfifo .gitignore .gitattributes .git/hooks/pipe");
    let changes = lab.run("r", "rm a; mkfifo a");
    assert_eq!(lines(&changes), ["D a (deleted) -1"]);
    assert_warns(&changes, &["pipes", ".gitattributes, .gitignore, a, socket"]);
    assert!(lab.refusal("r").ends_with("something else is there now: a"));
}

#[test]
fn a_name_cannot_break_its_line() {
    let lab = Lab::plain(&[(".gitignore", "*.log")]);
    let changes = lab.run("r", r#"touch "$(printf 'a\n[mcp] \033[1m\342\200\250.log')""#);
    assert_eq!(changes.files[0].path, "a\n[mcp] \x1b[1m\u{2028}.log");
    assert_eq!(lines(&changes), [r"A a\n[mcp] \u{1b}[1m\u{2028}.log (added, ignored)"]);
    assert_warns(&changes, &[r": a\n[mcp] "]);
}

#[test]
#[cfg(target_os = "linux")]
fn names_need_not_be_utf8() {
    let lab = Lab::repository(&[]);
    lab.sh(r"mkdir $(printf 'd\376'); echo 1 > $(printf 'd\376/\377'); commit");
    let changes = lab.round_trip("r", "for f in d*/*; do echo 2 >> $f; done");
    assert_eq!(lines(&changes), [r"M d\xfe/\xff (modified) +1"]);
}

#[test]
fn a_ten_gigabyte_file_is_listed_without_being_read() {
    let lab = Lab::repository(&[]);
    let huge = fs::File::create(lab.root.join("huge")).unwrap();
    huge.set_len(10 << 30).unwrap();
    assert_eq!(lab.run("idle", "true").files, []);
    let changes = lab.run("r", "echo x >> huge");
    assert_eq!(lines(&changes), ["M huge (modified)"]);
    assert_warns(&changes, &["over 16 MiB", "huge"]);
}

#[test]
fn files_that_vanish_mid_walk_fail_nothing() {
    let lab = Lab::plain(&[("steady", "1\n")]);
    let done = AtomicBool::new(false);
    let runs: Vec<_> = std::thread::scope(|threads| {
        threads.spawn(|| {
            while !done.load(Relaxed) {
                fs::create_dir_all(lab.root.join("busy/deep")).unwrap();
                (0..9).for_each(|n| fs::write(lab.root.join(format!("busy/{n}")), "x").unwrap());
                fs::remove_dir_all(lab.root.join("busy")).unwrap();
            }
        });
        let runs = (0..50).map(|n| lab.store.begin(&format!("r{n}"), &lab.root)?.finish());
        let runs = runs.collect();
        done.store(true, Relaxed);
        runs
    });
    for changes in runs.into_iter().map(Result::unwrap) {
        assert!(changes.files.iter().all(|file| file.path.starts_with("busy/")));
        assert_eq!(changes.warnings, [""; 0]);
    }
}

#[test]
fn too_many_files_are_refused_and_long_lists_are_cut() {
    let mut lab = Lab::plain(&[(".gitignore", "*.o")]);
    let changes = lab.run("r", "for n in $(seq 30); do touch $n.o; done");
    assert_eq!((changes.files.len(), changes.warnings.len()), (30, 1));
    assert_warns(&changes, &["and 25 more"]);
    lab.store.storage.limits.entries = 30;
    let error = lab.store.begin("s", &lab.root).err().unwrap();
    assert!(error.to_string().contains("more than 30 files"));
}
