//! A run lands whole or not at all.

use futures::future::join_all;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;

fn lines(count: usize) -> String {
    (1..=count).map(|number| format!("line {number}\n")).collect()
}

fn set_line(path: &str, number: u32, text: &str) -> String {
    format!("sed -i '{number}s/.*/{text}/' {path}")
}

#[tokio::test]
async fn a_conflict_gets_one_turn_on_the_current_state() {
    let world = World::new().await;
    world.write("a", lines(9));
    let client = world.serve().await;
    let first =
        |name| [bash(&format!("echo > b; {}", set_line("a", 5, "run"))), gate(name, say("Done."))];

    let stubborn = begin_until(&world, &client, "one", isolated("merge", first("one"))).await;
    let redo = [bash("sed -i '5s/$/ and run/' a"), say("Merged.")];
    let willing = begin_until(
        &world,
        &client,
        "two",
        isolated("merge", first("two").into_iter().chain(redo)),
    )
    .await;
    let users = lines(9).replace("line 5", "user");
    world.write("a", &users);
    world.model.open("one");
    client.result(&stubborn).await.failed("CONFLICT").has(&["applied: no", "changedFiles: 2\n"]);
    assert_has(&world.model.last_prompt(), &["Others have changed the workspace", "+run"]);
    assert_has(&client.part(&stubborn, "diff").await, &["-line 5\n+run\n"]);
    on_run(&client, "dsh_apply", &stubborn).await.failed("CONFLICT");
    on_run(&client, "dsh_undo", &stubborn).await.refused(&["have not landed"]);
    assert!(world.read("a") == users && !world.exists("b"));

    world.model.open("two");
    client.result(&willing).await.completed().has(&["Merged.", "applied: yes"]);
    assert!(world.read("a").contains("\nuser and run\n") && world.exists("b"));
    on_run(&client, "dsh_undo", &willing).await.completed();
    assert!(world.read("a") == users && !world.exists("b"));
}

#[tokio::test]
async fn binary_and_rename_conflicts_land_nothing() {
    let world = World::new().await;
    let client = world.serve().await;
    for (run, user) in
        [(r"printf '\0run' > bin", r"printf '\0user' > bin"), ("mv text here", "mv text there")]
    {
        world.write("bin", "\0old");
        world.write("text", lines(9));
        let held = client
            .call(
                "delegate_to_dsh",
                isolated("hold", [bash(&format!("{run}; echo > extra")), say("Done.")]),
            )
            .await;
        Output::from(world.program("sh").args(["-c", user]).output().await.unwrap()).ok(&[]);
        on_run(&client, "dsh_apply", held.completed().id()).await.failed("CONFLICT");
        assert!(!world.exists("extra") && !world.exists("here") && world.read("bin") != "\0run");
    }
}

#[tokio::test]
async fn two_runs_that_pass_only_alone_cannot_both_land() {
    let world = World::new().await;
    let client = world.serve().await;
    let mut ids = Vec::new();
    for name in ["a", "b"] {
        let call = isolated("merge", [write(name, "1\n"), gate(name, say("Done."))]);
        ids.push(
            begin_until(&world, &client, name, with(call, "verify", "test ! -e a -o ! -e b")).await,
        );
    }
    world.model.open("a");
    client.result(&ids[0]).await.completed();
    world.model.open("b");
    client.result(&ids[1]).await.failed("VERIFY_FAILED").has(&["applied: no", "verify: failed"]);
    assert!(world.exists("a") && !world.exists("b"));
}

#[tokio::test]
async fn an_unfinished_run_keeps_its_diff_for_continuing_and_applying() {
    let world = World::new().await;
    let client = world.serve().await;
    let id = begin_until(
        &world,
        &client,
        "half",
        isolated("merge", [write("a", "1\n"), gate("half", say("Done."))]),
    )
    .await;
    on_run(&client, "dsh_cancel", &id).await.failed("CANCELLED").has(&["applied: no", "A a"]);
    assert!(!world.exists("a"));
    let more = json!({"runId": id, "task": script([bash("cp a b"), say("Done.")])});
    client.call("dsh_continue", more).await.completed().has(&["applied: yes", "changedFiles: 2\n"]);
    assert_eq!([world.read("a"), world.read("b")], ["1\n", "1\n"]);

    let id = begin_until(
        &world,
        &client,
        "killed",
        isolated("merge", [write("c", "1\n"), gate("killed", say("Done."))]),
    )
    .await;
    client.kill().await;
    world.nothing_is_left().await;
    world.cli(&["runs", "apply", &id]).await.ok(&["applied: yes", "land unchecked"]);
    assert_eq!(world.read("c"), "1\n");
    world.cli(&["runs", "apply", &id]).await.failed(&["landed already"]);
}

#[tokio::test]
async fn a_workspace_that_is_gone_is_named() {
    let world = World::new().await;
    world.write("sub/a", "1\n");
    let client = world.serve().await;
    let call =
        with(isolated("merge", [write("b", "1\n"), gate("gone", say("Done."))]), "cwd", "sub");
    let id = begin_until(&world, &client, "gone", call).await;
    std::fs::remove_dir_all(world.workspace.join("sub")).unwrap();
    world.model.open("gone");
    client.result(&id).await.failed("WORKSPACE_GONE");
    assert_has(&client.part(&id, "diff").await, &["+++ b/b"]);
}

#[tokio::test]
async fn random_concurrent_runs_land_whole_or_not_at_all_and_can_be_undone() {
    let world = World::new().await;
    let (files, mut random) = (["a", "b", "c"], TestRng::from_seed(RngAlgorithm::ChaCha, &[2; 32]));
    files.iter().for_each(|file| drop(world.write(file, lines(30))));
    let client = world.serve().await;
    let mut outcomes = [0, 0];
    for round in 0..3 {
        let mut ids = Vec::new();
        for run in 0..6 {
            let name = format!("run-{round}-{run}.");
            let edits = files.map(|file| set_line(file, 1 + random.next_u32() % 30, &name));
            let steps = [bash(&edits.join("; ")), gate(&name, say("Done."))];
            ids.push((begin_until(&world, &client, &name, isolated("merge", steps)).await, name));
        }
        ids.iter().for_each(|(_, name)| world.model.open(name));
        let reports = join_all(ids.iter().map(|(id, _)| client.result(id))).await;
        let mut landed = Vec::new();
        for ((id, name), report) in ids.iter().zip(&reports) {
            let has_landed = report.fact("applied") == "yes";
            assert_eq!(
                files.map(|file| world.read(file).contains(name)),
                [has_landed; 3],
                "{}",
                report.text
            );
            assert_eq!(has_landed, !report.text.contains("CONFLICT"));
            outcomes[usize::from(has_landed)] += 1;
            landed.extend(has_landed.then_some(id));
        }
        for id in landed {
            on_run(&client, "dsh_undo", id).await.completed();
        }
        assert_eq!(files.map(|file| world.read(file)), files.map(|_| lines(30)));
    }
    assert!(outcomes[0] > 0 && outcomes[1] > 3, "{outcomes:?}");
}

#[tokio::test]
async fn a_landing_that_is_killed_is_settled_by_the_next_run() {
    let world = World::new().await;
    (1..=1500).for_each(|number| drop(world.write(number.to_string(), "old\n")));
    let client = world.serve().await;
    let steps = [bash("for file in *; do echo new > $file; done"), gate("edited", say("Done."))];
    let id = begin_until(&world, &client, "edited", isolated("merge", steps)).await;
    world.model.open("edited");
    let is_landing = || world.workspace.read_dir().unwrap().count() > 1500;
    let began = std::time::Instant::now();
    while !is_landing() {
        assert!(began.elapsed().as_secs() < 60, "it never began to land");
        tokio::task::yield_now().await;
    }
    client.kill().await;
    world.nothing_is_left().await;

    let client = world.serve().await;
    client
        .play("dsh_investigate", [say("Looked.")])
        .await
        .completed()
        .has(&["a landing that was killed"]);
    let count_new =
        || (1..=1500).filter(|number| world.read(number.to_string()) == "new\n").count();
    let has_landed = client.result(&id).await.fact("applied") == "yes";
    assert_eq!((count_new(), is_landing()), (if has_landed { 1500 } else { 0 }, false));
    assert_eq!(on_run(&client, "dsh_apply", &id).await.text.contains("landed already"), has_landed);
    assert_eq!(count_new(), 1500);
}
