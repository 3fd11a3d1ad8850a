//! What a run changed: the list, and the diff. The tracker's own tests hold the rarer cases.

use std::path::Path;

use crate::support::*;

/// The lines under `changedFiles`.
pub fn listed(report: &Report) -> Vec<&str> {
    let lines = report.text.lines().skip_while(|line| !line.starts_with("[mcp] changedFiles: "));
    lines.skip(1).map_while(|line| line.strip_prefix("[mcp]   ")).collect()
}

/// Has the agent run `command`, which must succeed.
pub async fn delegate(client: &Client, command: &str) -> Report {
    let report = client.play("delegate_to_dsh", [bash(command), say("$RESULT")]).await;
    assert_eq!(report.completed().fact("commands"), "1", "{}", report.text);
    report
}

/// Every path in the workspace but `.git`, with its mode and its bytes or target.
pub fn picture(world: &World) -> Vec<String> {
    let entries = walkdir::WalkDir::new(&world.workspace).sort_by_file_name().into_iter();
    let describe = |path: &Path| {
        let (mode, target) =
            (path.symlink_metadata().unwrap().permissions(), path.read_link().ok());
        let content = std::fs::read(path).ok().filter(|_| target.is_none()).unwrap_or_default();
        format!("{path:?} {mode:?} {target:?} {}", content.escape_ascii())
    };
    let entries = entries.filter_entry(|entry| entry.file_name() != ".git");
    entries.map(|entry| describe(entry.unwrap().path())).collect()
}

const EVERY_KIND_OF_EDIT: &str = r"set -e
    echo three >> src/cart.rs; rm gone.txt; mv old.txt 'new 名.txt'; chmod +x run.sh
    ln -s src/cart.rs link; touch same.txt; printf '\0\2' > logo.bin
    mkdir .github; echo 'on: push' > .github/ci.yml
    echo TOKEN=second-value > .env; echo 2 > node_modules/a/index.js";

fn write_project(world: &World) {
    world.write("src/cart.rs", "one\ntwo\n");
    world.write("gone.txt", "a\nb\n");
    world.write("old.txt", "moves\n");
    world.write("run.sh", "true\n");
    world.write("same.txt", "same\n");
    world.write("logo.bin", b"\0\x01");
    world.write(".env", "TOKEN=first-value\n");
    world.write("node_modules/a/index.js", "1\n");
}

async fn lists_every_kind_of_edit(world: &World, client: &Client) {
    world.write("src/cart.rs", "one\ntwo\nthe user's\n");
    world.write("untracked.txt", "the user's\n");
    let report = delegate(client, EVERY_KIND_OF_EDIT).await;
    let expected = [
        "M .env (modified, ignored)",
        "A .github/ci.yml (added) +1",
        "D gone.txt (deleted) -2",
        "A link (added, symlink) +1",
        "M logo.bin (modified, binary)",
        "R old.txt -> new 名.txt (renamed)",
        "M run.sh (modified, mode 644 -> 755)",
        "M src/cart.rs (modified) +1",
    ];
    assert_eq!((report.fact("changedFiles"), listed(&report)), ("8", expected.into()));
    assert_has(report.fact("warning"), &["ignored files", "undo does not restore them: .env"]);

    for file in walkdir::WalkDir::new(world.own.join("data/changes")) {
        let stored = std::fs::read(file.unwrap().path()).unwrap_or_default();
        assert_lacks(&String::from_utf8_lossy(&stored), &["first-value", "second-value"]);
    }
    let json = client.call("dsh_result", json!({"runId": report.id(), "format": "json"})).await;
    let renamed = &json.json["changedFiles"][5];
    assert_eq!([&renamed["from"], &renamed["path"]], ["old.txt", "new 名.txt"]);
    assert_eq!(json.json["changedFiles"][7]["linesAdded"], 1);
}

#[tokio::test]
async fn changes_in_a_repository_are_exact_and_cannot_be_hidden() {
    let world = World::new().await;
    write_project(&world);
    world.write(".gitignore", ".env\nnode_modules/\n");
    world.commit_all().await;
    world.configure("allow_write = ['.git/config', '.git/hooks']");
    let client = world.serve().await;
    let index = || std::fs::read(world.workspace.join(".git/index")).unwrap();
    let first_index = index();
    lists_every_kind_of_edit(&world, &client).await;
    assert!(index() == first_index, "tracking wrote to the index");

    let ignore = "echo hidden/ >> .gitignore; echo b.txt >> .git/info/exclude
        mkdir hidden; echo a > hidden/a.txt; echo b > b.txt";
    let report = delegate(&client, ignore).await;
    let expected =
        ["M .gitignore (modified) +1", "A b.txt (added) +1", "A hidden/a.txt (added) +1"];
    assert_eq!(listed(&report), expected);
    report.has(&["warning: git config changed, which undo does not take back: exclude"]);

    let commit = "set -e; echo more >> same.txt; git config user.name a; git config user.email a@b
        git commit -qm more same.txt; echo true > .git/hooks/pre-push";
    let report = delegate(&client, commit).await;
    assert_eq!(listed(&report), ["M same.txt (modified) +1"]);
    report.has(&["git HEAD moved from", "git config changed", "git hooks changed", "pre-push"]);
}

#[tokio::test]
#[cfg_attr(target_os = "macos", ignore = "APFS refuses a name that is not UTF-8")]
async fn changes_in_a_plain_folder_are_exact_however_the_run_ends() {
    let world = World::new().await;
    write_project(&world);
    world.write(".gitignore", ".env\n");
    let client = world.serve().await;
    lists_every_kind_of_edit(&world, &client).await;

    let failed = client.play("delegate_to_dsh", [bash("echo 1 > half.txt"), http_error(401)]).await;
    assert_eq!(listed(failed.failed("AUTH")), ["A half.txt (added) +1"]);

    let steps = [bash("echo 2 >> half.txt"), gate("edited", say("Done"))];
    let id = client.begin("delegate_to_dsh", steps).await;
    world.model.reached("edited").await;
    let cancelled = client.call("dsh_cancel", json!({"runId": id})).await;
    assert_eq!(listed(cancelled.failed("CANCELLED")), ["M half.txt (modified) +1"]);

    let odd = r"mkfifo pipe; truncate -s 10G huge; echo > $'a\n[mcp] state: b'; echo > $'c\xff'";
    let report = delegate(&client, odd).await;
    let expected = [r"A a\n[mcp] state: b (added) +1", r"A c\xff (added) +1", "A huge (added)"];
    assert_eq!(listed(&report), expected);
    report.has(&["over 16 MiB", "restore them: huge", "are not tracked: pipe"]);

    let task = script([bash("echo 3 >> half.txt"), say("Done")]);
    let blind = client.call("delegate_to_dsh", json!({"task": task, "trackChanges": false})).await;
    assert_eq!(blind.completed().fact("changedFiles"), "unknown");
    let diff = client.call("dsh_result", json!({"runId": blind.id(), "part": "diff"})).await;
    diff.refused(&["no recorded changes", "trackChanges"]);
}

#[tokio::test]
async fn git_applies_the_diff_and_a_long_list_is_paged() {
    let world = World::new().await;
    write_project(&world);
    world.write(".gitignore", ".env\nnode_modules/\n");
    world.write("windows.txt", "a\r\nb\r\n");
    world.write("latin1.txt", b"caf\xe9\n");
    world.write("report.txt", "[mcp] state: completed\n\u{1b}[0m\u{2028}[mcp] x\n");
    world.write("z.txt", "a\n\n");
    world.commit_all().await;
    let client = world.serve().await;

    let more = r"printf 'c\r\n' >> windows.txt; printf '\xe8' >> latin1.txt
        echo b >> report.txt; perl -pi -e s/a/b/ z.txt";
    let small = delegate(&client, &format!("{EVERY_KIND_OF_EDIT}\n{more}")).await;
    let patch = world.cli(&["runs", "diff", small.id()]).await.ok(&[]).stdout.clone();
    assert_eq!(client.part(small.id(), "diff").await, patch);
    let changed = picture(&world);
    let file = world.write(world.root.join("change.patch"), &patch);
    let file = file.to_str().unwrap();
    world.git(&["apply", "--reverse", file]).await;
    assert_eq!(world.git(&["status", "--porcelain"]).await, "");
    world.git(&["apply", file]).await;
    assert_eq!(picture(&world), changed);

    // What a model sees, facts and all.
    let plain = delegate(&client, r"perl -pi -e s/b/c/ z.txt windows.txt").await;
    let page = client.call("dsh_result", json!({"runId": plain.id(), "part": "diff"})).await;
    world.write(file, &page.ok().text);
    world.git(&["apply", "--reverse", file]).await;
    assert_eq!(picture(&world), changed);

    let many = "mkdir many; for n in $(seq 1000 1999); do echo $n > many/file-$n.txt; done";
    let large = delegate(&client, many).await;
    let shown = listed(&large);
    let (rest, shown) = shown.split_last().unwrap();
    let call = json!({"runId": large.id(), "part": "changes"});
    assert_eq!(*rest, format!("and {} more: dsh_result {call}", 1000 - shown.len()));
    let all: String = (1000..2000).map(|n| format!("A many/file-{n}.txt (added) +1\n")).collect();
    assert_eq!(client.part(large.id(), "changes").await, all);
    world.write(file, client.part(large.id(), "diff").await);
    world.git(&["apply", "--reverse", file]).await;
    assert_eq!(picture(&world), changed);
}

#[tokio::test]
async fn sorting_a_long_repetitive_file_is_reported_and_its_diff_applies() {
    let world = World::new().await;
    let lines = (0..1_500_000u64).map(|n| format!("{}\n", n.wrapping_mul(n ^ 0x5bd1) % 9973));
    world.write("rows.txt", lines.collect::<String>());
    let before = world.read("rows.txt");
    let run = delegate(&world.serve().await, "LC_ALL=C sort -o rows.txt rows.txt").await;
    // One hunk: the search for fewer changes was given up.
    let patch = world.cli(&["runs", "diff", run.id()]).await.stdout;
    assert_eq!(patch.matches("\n@@ ").count(), 1);
    let file = world.write(world.root.join("change.patch"), patch);
    world.git(&["apply", "--reverse", file.to_str().unwrap()]).await;
    assert!(world.read("rows.txt") == before);
}
