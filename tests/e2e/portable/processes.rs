use crate::support::*;

fn held(name: &str) -> [Value; 3] {
    [write("before", "1\n"), gate(name, write("after", "1\n")), say("Done.")]
}

#[tokio::test]
async fn a_second_server_waits_its_turn_and_can_cancel_the_firsts_run() {
    let world = World::new().await;
    let (first, second) = (world.serve().await, world.serve().await);
    let going = first.begin("delegate_to_dsh", held("held")).await;
    world.model.reached("held").await;
    let queued = second.begin("delegate_to_dsh", [write("next", "1\n"), say("Done.")]).await;
    second.call("dsh_result", json!({"runId": queued, "waitMs": 0})).await.has(&["state: queued"]);

    second.call("dsh_cancel", json!({"runId": going})).await.has(&["state: cancelled", "A before"]);
    second.result(&queued).await.completed().has(&["changedFiles: 1\n", "A next"]);
    world.model.open("held");
    tokio::join!(first.close(), second.close());
    world.nothing_is_left().await;
    assert!(!world.exists("after"));
}

#[tokio::test]
async fn a_killed_server_leaves_no_worker_and_no_lock_and_its_run_goes_on_later() {
    let world = World::new().await;
    let client = world.serve().await;
    let id = client.begin("delegate_to_dsh", held("held")).await;
    world.model.reached("held").await;
    assert_eq!(world.workers().len(), 1);
    client.kill().await;
    world.nothing_is_left().await;

    world.cli(&["runs", "show", &id]).await.report().failed("INTERRUPTED");
    world.cli(&["runs", "undo", &id, "--yes"]).await.ok(&["D before"]);
    let again = script([write("later", "1\n"), say("Back.")]);
    world.cli(&["runs", "continue", &id, &again]).await.ok(&["Back.", "A later"]);
    assert!(!world.exists("before") && !world.exists("after"));
}

#[tokio::test]
async fn a_detached_run_holds_no_pipe_of_the_command_that_started_it() {
    let world = World::new().await;
    // This reads both streams to their end.
    let started = world.cli(&["run", "--detach", &script(held("held"))]).await;
    world.model.reached("held").await;
    world.model.open("held");
    let id = started.ok(&[]).report().id().to_owned();
    world.cli(&["runs", "show", &id]).await.report().completed().has(&["A after"]);
    world.nothing_is_left().await;
}
