//! Components that start runs: one that misbehaves, and the example.

use super::*;

#[tokio::test]
async fn a_conductor_keeps_to_its_access_its_children_and_its_limits() {
    let world = World::new().await;
    world
        .write(world.own.join("plugins/rogue.wasm"), include_bytes!("../../components/rogue.wasm"));
    let client = world.serve().await;
    let conduct = async |act: &str, task: &str| {
        client.call("rogue", json!({"conduct": act, "task": task})).await
    };
    conduct("writing-child", "x").await.has(&["a read-only tool cannot start a run that writes"]);
    conduct("command", "touch harm").await.has(&["Code(1)"]);
    assert!(!world.exists("harm"));
    let other =
        client.call("delegate_to_dsh", isolated("hold", [write("a", ""), say("Done.")])).await;
    conduct("foreign-child", other.id()).await.has(&["no child of this run"]);
    client
        .call("rogue", json!({"render": "writing-child", "subject": "x"}))
        .await
        .refused(&["in a call that has none"]);

    let waits = script([gate("never", say("Done."))]);
    conduct("child-then-loop", &waits)
        .await
        .failed("PLUGIN_FAILED")
        .has(&["time limit", "runs: 1\n"]);
    conduct("children-without-end", &waits)
        .await
        .failed("PLUGIN_FAILED")
        .has(&["limit of 4096", "runs: 600"]);
    client.call("dsh_status", json!({})).await.lacks(&["child"]);
}

#[tokio::test]
#[ignore = "slow: needs the examples built"]
async fn the_first_attempt_of_a_race_to_pass_lands() {
    let world = World::new().await;
    let file = required_path("DSH_MCP_TEST_EXAMPLES").join("race.wasm");
    world.cli(&["plugin", "add", file.to_str().unwrap()]).await.ok(&[]);
    ["1", "2"].iter().for_each(|gate| world.model.open(gate));
    let task = script([bash("echo {attempt} > answer"), gate("{attempt}", say("Done."))]);
    let report = world
        .serve()
        .await
        .call("dsh_race", json!({"task": task, "verify": "grep -v 1 answer"}))
        .await;
    report.completed().has(&["won", "verify: passed", "changedFiles: 1\n"]);
    assert_eq!(world.read("answer"), "2\n");
}
