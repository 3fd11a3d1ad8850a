//! Runs with a process of their own.

use sysinfo::Signal;

use crate::support::*;

fn detached(steps: impl IntoIterator<Item = Value>) -> Value {
    json!({"task": script(steps), "detach": true})
}

fn instructions(client: &Client) -> String {
    client.mcp.peer_info().unwrap().instructions.clone().unwrap()
}

#[tokio::test]
async fn a_detached_run_outlives_its_server_and_is_like_any_other() {
    let world = World::new().await;
    let first = world.serve().await;
    let report = first
        .call("delegate_to_dsh", detached([gate("held", write("a", "1\n")), say("Done.")]))
        .await;
    let id = report.ok().has(&["next: dsh_result"]).id();
    world.model.reached("held").await;
    first.kill().await;

    let second = world.serve().await;
    assert_has(&instructions(&second), &[&format!("DSH run {id} (delegate_to_dsh"), "running"]);
    let queued = second.begin("delegate_to_dsh", [bash("cp a b"), say("Copied.")]).await;
    second.call("dsh_result", json!({"runId": queued, "waitMs": 0})).await.has(&["state: queued"]);
    second
        .call("dsh_continue", json!({"runId": id, "task": "Mind the gap.", "waitMs": 0}))
        .await
        .ok();
    world.model.open("held");
    second.result(&queued).await.completed().has(&["A b"]);
    assert_has(&json!(world.model.requests()).to_string(), &["Mind the gap."]);
    second.close().await;
    world.nothing_is_left().await;

    let third = world.serve_as(Options { stateless: true, ..Options::default() }).await;
    assert_has(&instructions(&third), &[id, "completed"]);
    third.result(id).await.completed().has(&["A a"]);
    assert_lacks(&instructions(&world.serve().await), &["DSH run"]);
}

#[tokio::test]
async fn a_detached_run_can_be_cancelled_and_reads_interrupted_if_killed() {
    let world = World::new().await;
    for (is_killed, state) in [(false, "CANCELLED"), (true, "INTERRUPTED")] {
        let started = world.cli(&["run", "--detach", &script([bash("sleep 987")])]).await;
        let id = started.ok(&["next: `dsh-mcp runs show r-"]).report().id().to_owned();
        eventually("the command started", async || !world.running("sleep 987").is_empty()).await;
        if is_killed {
            assert!(signal(world.running("detached-run")[0], Signal::Kill));
        } else {
            world.cli(&["runs", "cancel", "last"]).await.ok(&[]);
        }
        world.nothing_is_left().await;
        world.cli(&["runs", "show", &id]).await.failed(&[state]);
    }
}

#[tokio::test]
async fn a_batch_is_confirmed_before_it_detaches() {
    let world = World::new().await;
    world.configure("confirm = 'writes'");
    let mut batch = detached([write("{item}", "1\n"), say("Done.")]);
    batch["items"] = json!(["a", "b"]);
    let serve =
        |approves| world.serve_as(Options { approves: Some(approves), ..Options::default() });
    serve(false).await.call("dsh_batch", batch.clone()).await.refused(&["not approved"]);
    assert!(world.running("detached-run").is_empty());
    let client = serve(true).await;
    let report = client.call("dsh_batch", batch).await;
    assert_eq!(client.seen().questions.lock().unwrap().len(), 1);
    client.close().await;
    world.cli(&["runs", "show"]).await.ok(&[report.id(), "2 of 2"]);
    world.nothing_is_left().await;
}

#[tokio::test]
async fn nothing_detaches_without_a_store() {
    let world = World::new().await;
    std::fs::create_dir_all(world.own.join("data/runs.db")).unwrap();
    world.cli(&["run", "--detach", "Hello"]).await.failed(&["nobody could collect it"]);
    world.nothing_is_left().await;
    assert!(world.model.requests().is_empty());
}
