//! The user goes on editing while the agent works.

use crate::support::*;

on_each_dsh!(what_the_user_writes_meanwhile_is_not_the_runs);

async fn what_the_user_writes_meanwhile_is_not_the_runs(world: World) {
    world.write("shared.txt", "1\n2\n3\n4\n");
    world.write("mine.txt", "old\n");
    world.commit_all().await;
    let client = world.serve().await;
    let edit =
        tool("edit", json!({"file_path": "shared.txt", "old_string": "3", "new_string": "agent"}));
    let steps = [
        gate("first", bash("perl -pi -e s/1/agent/ shared.txt; echo new > made.txt")),
        gate("second", read("shared.txt")),
        edit,
        gate("last", say("Done.")),
    ];
    let id = client.begin("delegate_to_dsh", steps).await;
    let user = async |gate, path, from, to| {
        world.model.reached(gate).await;
        world.write(path, world.read(path).replace(from, to));
        world.write(format!("{gate}.txt"), "notes\n");
        world.model.open(gate);
    };
    user("first", "mine.txt", "old", "user").await;
    world.model.reached("second").await;
    let so_far = async || client.call("dsh_result", json!({"runId": id, "waitMs": 0})).await;
    eventually("the command's changes showed", async || {
        so_far().await.find("changedFiles") == Some("2")
    })
    .await;
    so_far().await.has(&["state: running", "commands: 1", "tokens: 100 in"]);
    world.cli(&["runs", "diff", &id]).await.ok(&["-1\n+agent\n"]);
    user("second", "shared.txt", "2", "user").await;
    user("last", "shared.txt", "4", "user").await;

    let report = client.result(&id).await;
    report.completed().has(&[
        "changedFiles: 2\n",
        "M shared.txt (modified) +2 -2",
        "changedByOthers: 5 ",
        "A last.txt",
    ]);
    assert_lacks(&client.part(&id, "diff").await, &["+user", "notes"]);
    client.call("dsh_undo", json!({"runId": id})).await.completed();
    assert_eq!(
        (&*world.read("shared.txt"), &*world.read("mine.txt")),
        ("1\nuser\n3\nuser\n", "user\n")
    );
    assert!(world.exists("first.txt") && world.exists("last.txt") && !world.exists("made.txt"));
}

#[tokio::test]
async fn a_conversation_has_one_diff_and_undo_and_the_agent_hears_of_an_undo() {
    let world = World::new().await;
    world.write("a", "1\n2\n3\n");
    let client = world.serve().await;
    let first = client
        .play("delegate_to_dsh", [bash("perl -pi -e s/1/one/ a; echo b > b"), say("Done.")])
        .await;
    let id = first.completed().id();
    client
        .call("dsh_undo", json!({"runId": id, "paths": ["c"]}))
        .await
        .failed("UNDO_FAILED")
        .has(&["\"c\""]);
    world.cli(&["runs", "undo", id, "b"]).await.ok(&["changedFiles: 1\n", "D b"]);
    world.write("a", "one\nuser\n3\n");

    let next = script([bash("perl -pi -e s/3/three/ a"), say("Done.")]);
    client.call("dsh_continue", json!({"runId": id, "task": next})).await.completed();
    assert_has(&world.model.last_prompt(), &["changes of yours were undone", "D b (deleted)"]);
    let whole = json!({"runId": id, "part": "diff", "conversation": true});
    client.call("dsh_result", whole).await.has(&["-1\n+one\n user\n-3\n+three\n"]).lacks(&["b/b"]);
    client.call("dsh_undo", json!({"runId": id, "conversation": true})).await.completed();
    assert_eq!(world.read("a"), "1\nuser\n3\n");
}

#[tokio::test]
async fn what_a_background_job_writes_is_the_runs() {
    let world = World::new().await;
    world.configure("allow_full = true");
    let mut job = bash("until [ -e go ]; do sleep 0.05; done; echo late > late.txt; sleep 600");
    job["input"]["run_in_background"] = true.into();
    let task = script([job, write("go", ""), gate("end", say("Done."))]);
    let client = world.serve().await;
    let run =
        client.call("delegate_to_dsh", json!({"task": task, "preset": "full", "waitMs": 0})).await;
    eventually("the job wrote", async || world.exists("late.txt")).await;
    world.model.open("end");
    client.result(run.id()).await.has(&["A late.txt"]).lacks(&["changedByOthers"]);
}
