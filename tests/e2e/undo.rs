//! Taking a run back.

use std::time::Duration;

use proptest::prelude::Rng as _;
use proptest::test_runner::{RngAlgorithm, TestRng};
use sysinfo::Signal;

use crate::changes::{delegate, listed, picture};
use crate::support::*;

async fn undo(client: &Client, id: &str) -> Report {
    client.call("dsh_undo", json!({"runId": id})).await
}

#[tokio::test]
async fn undo_restores_all_or_nothing_and_can_be_undone() {
    let world = World::new().await;
    world.write(".gitattributes", "*.bat text eol=crlf\n");
    world.write("build.bat", "one\r\ntwo\r\n");
    world.write("logo.bin", b"\0\xff");
    world.write("src/cart.rs", "committed\n");
    world.write_executable("run.sh", "true\n");
    world.commit_all().await;
    world.write("src/cart.rs", "uncommitted\n");
    world.write("notes.txt", "untracked\n");
    let before = picture(&world);

    let client = world.serve().await;
    let edits = "echo x | tee build.bat logo.bin; chmod 600 run.sh; rm -r src notes.txt
        mkdir -p new/deep; echo made > new/deep/made.txt";
    let run = delegate(&client, edits).await;
    let after = picture(&world);
    let requests = world.model.requests().len();

    let undone = undo(&client, run.id()).await;
    assert_eq!(undone.completed().fact("changedFiles"), "6");
    undone.has(&["A notes.txt (added) +1", "D new/deep/made.txt (deleted) -1"]);
    assert_eq!(picture(&world), before);
    undo(&client, run.id()).await.failed("UNDO_FAILED").has(&["nothing was changed"]);
    assert_has(&client.part(undone.id(), "diff").await, &["+uncommitted\n"]);

    undo(&client, undone.id()).await.completed();
    assert_eq!(picture(&world), after);

    world.write("build.bat", "typed since\n");
    world.write("notes.txt", "new notes\n");
    let edited = picture(&world);
    let reasons = ["changed since the run: build.bat", "something else is there now: notes.txt"];
    undo(&client, run.id()).await.failed("UNDO_FAILED").has(&reasons);
    client.close().await;
    world.cli(&["runs", "undo", run.id()]).await.failed(&reasons);
    assert_eq!(picture(&world), edited);

    // It needs neither the server that ran it, nor DSH, nor git's copies.
    world.write("build.bat", "x\n");
    std::fs::remove_file(world.workspace.join("notes.txt")).unwrap();
    std::fs::remove_dir_all(world.workspace.join(".git")).unwrap();
    let mut world = world;
    world.unset("DSH_BIN").unset("DEEPSEEK_API_KEY");
    world.cli(&["runs", "undo", run.id()]).await.ok(&["[mcp] changedFiles: 6"]);
    assert_eq!(picture(&world), before);
    assert_eq!(world.model.requests().len(), requests);

    world.cli(&["runs", "undo", "r-missing"]).await.failed(&["r-missing"]);
    world.cli(&["runs", "purge"]).await.ok(&[]);
    let stored = walkdir::WalkDir::new(world.own.join("data/changes")).into_iter();
    let sizes = stored.map(|file| file.unwrap().metadata().unwrap());
    assert_eq!(sizes.filter(|found| found.is_file()).map(|file| file.len()).sum::<u64>(), 0);
}

#[tokio::test]
async fn what_cannot_be_restored_is_said_in_the_runs_own_report() {
    let world = World::new().await;
    world.write("a.txt", "only in git\n");
    world.write("b.txt", "b\n");
    world.commit_all().await;
    let client = world.serve().await;
    let run = delegate(&client, "rm -rf .git; echo new > a.txt; echo made > c.txt").await;
    assert_eq!(listed(&run), ["M a.txt (modified)", "A c.txt (added) +1"]);
    run.has(&["repository was removed", "this run cannot be undone", "kept of: a.txt"]);

    let after = picture(&world);
    undo(&client, run.id()).await.failed("UNDO_FAILED").has(&["can no longer be had", "a.txt"]);
    assert_eq!(picture(&world), after);
}

#[tokio::test]
async fn only_a_person_can_undo_the_run_of_a_killed_server() {
    let world = World::new().await;
    world.write("a.txt", "before\n");
    let before = picture(&world);
    let client = world.serve().await;
    let steps = [bash("echo after > a.txt"), gate("edited", say("Done"))];
    let id = client.begin("delegate_to_dsh", steps).await;
    world.model.reached("edited").await;
    undo(&client, &id).await.refused(&[&id, "running"]);
    client.kill().await;
    world.nothing_is_left().await;
    world.write("later.txt", "the user's\n");
    let after = picture(&world);

    let client = world.serve().await;
    assert_eq!(client.result(&id).await.failed("INTERRUPTED").fact("changedFiles"), "unknown");
    let asks = ["M a.txt (modified) +1 -1", "A later.txt (added) +1", "[y/N]"];
    for answer in ["", "n\n"] {
        let asked = world.cli_with_input(&["runs", "undo", &id], answer).await;
        asked.failed(&asks).failed(&["nothing was changed"]);
    }
    undo(&client, &id).await.refused(&["no final snapshot", &format!("dsh-mcp runs undo {id}")]);
    assert_eq!(picture(&world), after);

    let undone = world.cli_with_input(&["runs", "undo", &id], "y\n").await.ok(&asks).report();
    assert_eq!(picture(&world), before);
    undo(&client, undone.id()).await.completed();
    assert_eq!(picture(&world), after);
}

#[tokio::test]
async fn undo_moves_ignored_files_back_and_leaves_an_archive_of_a_lost_one() {
    let world = World::new().await;
    world.write(".gitignore", "data/\n.env\nbig\n");
    world.write("app/.gitignore", "local\n");
    for path in ["data/rows.csv", ".env", "app/local"] {
        world.write(path, format!("only in {path}\n"));
    }
    world.commit_all().await;
    let before = picture(&world);
    let client = world.serve().await;
    let run =
        delegate(&client, "mkdir tests; mv data tests/fixtures; mv .env .env.bak; git mv app web")
            .await;
    assert_lacks(&client.part(run.id(), "diff").await, &["only in"]);
    undo(&client, run.id()).await.completed();
    assert_eq!(picture(&world), before);

    world.write("large", "row\n".repeat(5 << 20));
    let run = delegate(&client, "gzip large").await;
    undo(&client, run.id())
        .await
        .completed()
        .has(&["undo leaves these as the run made them: large.gz"]);
    assert!(world.exists("large.gz"));
}

/// Returns once the undo has begun to write in the workspace, or has ended.
async fn begin_undo(world: &World, id: &str) -> tokio::process::Child {
    let mut child = world.command(&["runs", "undo", id]).spawn().unwrap();
    let is_temporary =
        |entry: std::fs::DirEntry| entry.file_name().to_string_lossy().starts_with(".dsh-mcp");
    while child.try_wait().unwrap().is_none()
        && !world.workspace.read_dir().unwrap().flatten().any(is_temporary)
    {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    child
}

const MANY_FILES: &str = "for n in $(seq 600); do echo new $n > $n; done; mkdir made; mv 1?? made";

#[tokio::test]
async fn an_undo_that_is_killed_at_any_moment_leaves_the_tree_before_or_after() {
    let world = World::new().await;
    (1..=500).for_each(|n| drop(world.write(n.to_string(), format!("old {n}\n"))));
    let client = world.serve().await;
    let mut trees = [picture(&world), Vec::new()];
    let mut id = delegate(&client, MANY_FILES).await.id().to_owned();
    trees[1] = picture(&world);

    let mut moments = TestRng::from_seed(RngAlgorithm::ChaCha, &[1; 32]);
    let (mut wrecked, mut longest) = (0, Duration::ZERO);
    for round in 0..16 {
        let mut child = begin_undo(&world, &id).await;
        let began = std::time::Instant::now();
        if round > 0 {
            tokio::time::sleep(longest.mul_f64(f64::from(moments.next_u32() % 900) / 1000.0)).await;
            child.id().map(|id| signal(id, Signal::Kill));
        }
        child.wait().await.unwrap();
        longest = if round == 0 { began.elapsed() } else { longest };
        wrecked += usize::from(!trees.contains(&picture(&world)));

        // The next run settles it, and so does the next undo.
        if round % 2 == 0 {
            client.play("dsh_investigate", [say("Looked.")]).await.completed();
        } else {
            undo(&client, &id).await;
            assert!(picture(&world) == trees[0], "round {round}");
        }
        assert!(trees.contains(&picture(&world)), "round {round}");
        if picture(&world) == trees[0] {
            let runs = world.cli(&["runs", "--json"]).await.json();
            let undos = runs.as_array().unwrap().iter().filter(|run| run["tool"] == "dsh_undo");
            let done = undos.filter(|run| run["state"] != "failed").map(|run| &run["runId"]).next();
            id = done.unwrap().as_str().unwrap().into();
            trees.reverse();
        }
    }
    assert!(wrecked > 0, "no kill came in time");
}

#[tokio::test]
async fn a_stopped_undo_holds_up_no_other_workspace() {
    let mut world = World::new().await;
    world.configure("allowed_roots = ['~/other']");
    let other = world.write("../other/keep", "").with_file_name("");
    (1..=500).for_each(|n| drop(world.write(n.to_string(), "old\n")));
    let before = picture(&world);
    let client = world.serve().await;
    let run = delegate(&client, MANY_FILES).await;
    let task = script([bash("touch made"), say("Done.")]);
    let elsewhere = client.call("delegate_to_dsh", json!({"task": task, "cwd": other})).await;

    let mut stopped = begin_undo(&world, run.id()).await;
    assert!(signal(stopped.id().unwrap(), Signal::Stop));
    undo(&client, elsewhere.id()).await.completed();
    // A closed terminal lets it finish.
    for next in [Signal::Hangup, Signal::Continue] {
        assert!(signal(stopped.id().unwrap(), next));
    }
    stopped.wait().await.unwrap();
    assert!(picture(&world) == before);
    world.workspace = other;
    assert!(!world.exists("made"));
}

#[tokio::test]
async fn lost_work_comes_first_in_a_report_and_every_warning_can_be_read() {
    let world = World::new().await;
    world.write("a.txt", "committed\n");
    world.commit_all().await;
    world.write("a.txt", "stashed\n");
    world.git(&["stash", "--quiet"]).await;
    let stash = world.git(&["rev-parse", "stash"]).await;
    for n in 0..40 {
        world.git(&["tag", &format!("tag-{n}")]).await;
    }
    let client = world.serve().await;
    let command = "git stash pop -q && git reset -q --hard; git tag -d $(git tag); mkfifo pipe";
    let report = client.play("delegate_to_dsh", [bash(command), http_error(401)]).await;
    assert_has(
        report.failed("AUTH").fact("warning"),
        &[&format!("`git stash store {}`", stash.trim())],
    );
    report.has(&["changedFiles: 0", r#""part":"warnings""#]).lacks(&["not tracked: pipe"]);
    let all = client.part(report.id(), "warnings").await;
    assert_eq!(all.matches("was removed").count(), 40);
    assert_has(&all, &["not tracked: pipe"]);

    let hooks = "for n in $(seq 9); do git init -q nested-with-a-long-name-$n; done";
    delegate(&client, hooks).await;
    let command = "for n in nested*; do echo >> $n/.git/config; touch $n/.git/hooks/x; done; rm \
                   -rf .git a.txt";
    let report = client.play("delegate_to_dsh", [bash(command), http_error(401)]).await;
    assert_has(report.fact("warning"), &["this run cannot be undone"]);
}
