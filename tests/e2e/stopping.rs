//! However a run or its server is stopped, the agent stops too.

use sysinfo::Signal;

use crate::support::*;

const COMMAND: &str = "sleep 987";

fn busy() -> [Value; 4] {
    [bash("touch before"), bash(COMMAND), bash("touch after"), say("Done.")]
}

async fn is_busy(world: &World) {
    eventually("the command started", async || {
        world.running(COMMAND).iter().any(|id| !world.running("--tool").contains(id))
    })
    .await;
}

async fn has_stopped(world: &World) {
    eventually("the command ended", async || world.running(COMMAND).is_empty()).await;
    assert!(!world.exists("after"));
}

async fn cancelling_stops_the_agent(world: World) {
    let client = world.serve().await;
    let request = client.send("delegate_to_dsh", json!({"task": script(busy())})).await;
    is_busy(&world).await;
    eventually("progress came", async || {
        client.seen().progress.lock().unwrap().contains(&format!("running {COMMAND}"))
    })
    .await;
    request.cancel(None).await.unwrap();
    has_stopped(&world).await;

    let runs = client.call("dsh_result", json!({"format": "json"})).await;
    let id = runs.json["runs"][0]["runId"].as_str().unwrap();
    client.result(id).await.failed("CANCELLED").has(&["state: cancelled", "A before"]);
    client
        .call("dsh_continue", json!({"runId": id, "task": script([say("Back.")])}))
        .await
        .completed();
    assert_has(&world.model.last_prompt(), &["touch before"]);
}

#[tokio::test]
async fn cancelling_the_request_stops_the_agent() {
    cancelling_stops_the_agent(World::new().await).await;
}

#[tokio::test]
async fn cancelling_stops_the_oldest_dsh_too() {
    cancelling_stops_the_agent(World::with_old_dsh().await).await;
}

#[tokio::test]
async fn a_timeout_stops_the_agent_and_the_run_can_be_continued() {
    let world = World::new().await;
    let client = world.serve().await;
    client.play("delegate_to_dsh", [bash("true"), say("Warm.")]).await.completed();
    let report =
        client.call("delegate_to_dsh", json!({"task": script(busy()), "timeoutMs": 6000})).await;
    report.failed("TIMEOUT").has(&["state: timeout", "A before", "dsh_continue"]);
    has_stopped(&world).await;
    let follow_up = json!({"runId": report.id(), "task": script([say("Back.")])});
    client
        .call("dsh_continue", follow_up)
        .await
        .completed()
        .has(&["changedFiles: 0\n", "tokens: 100 in"]);
}

#[tokio::test]
async fn a_background_job_ends_with_its_run() {
    let world = World::new().await;
    world.configure("allow_full = true");
    let client = world.serve().await;
    let mut job = bash(&format!("{COMMAND}; touch after"));
    job["input"]["run_in_background"] = true.into();
    let arguments =
        json!({"task": script([job, gate("end", say("Done."))]), "preset": "full", "waitMs": 0});
    let started = client.call("delegate_to_dsh", arguments).await;
    is_busy(&world).await;
    world.model.open("end");
    client.result(started.id()).await.completed();
    has_stopped(&world).await;
}

#[tokio::test]
async fn nothing_outlives_the_server() {
    let mut world = World::new().await;
    // With no sandbox to die with, a command is the hardest to end.
    world.set("DSH_MCP_WRITE_ACCESS", "danger-full-access");
    for ending in [Signal::Interrupt, Signal::Term, Signal::Hangup, Signal::Kill]
        .map(Some)
        .into_iter()
        .chain([None])
    {
        let client = world.serve().await;
        let id = client.begin("delegate_to_dsh", busy()).await;
        is_busy(&world).await;
        match ending {
            None => client.close().await,
            Some(ending) => {
                assert!(signal(client.server().id, ending));
                world.nothing_is_left().await;
            }
        }
        world.nothing_is_left().await;
        assert!(!world.exists("after"));
        let report = world.cli(&["runs", "show", &id]).await.report();
        report.failed("INTERRUPTED").has(&["state: interrupted"]);
        report.has(&[if ending == Some(Signal::Kill) {
            "changedFiles: unknown"
        } else {
            "A before"
        }]);
        std::fs::remove_file(world.workspace.join("before")).unwrap();
    }
}

#[tokio::test]
async fn a_crashed_worker_fails_its_runs_reruns_nothing_and_is_replaced() {
    let world = World::new().await;
    let client = world.serve().await;
    let id = client.begin("delegate_to_dsh", busy()).await;
    is_busy(&world).await;
    assert!(signal(world.workers()[0], Signal::Kill));
    client.result(&id).await.failed("CHILD_EXIT").has(&["SIGKILL", "A before"]);
    has_stopped(&world).await;
    assert_eq!(world.model.requests().len(), 2);

    client
        .call("dsh_continue", json!({"runId": id, "task": script([say("Back.")])}))
        .await
        .completed();
    assert_has(&world.model.last_prompt(), &["touch before"]);

    // One that died while idle costs no run.
    assert!(signal(world.workers()[0], Signal::Kill));
    eventually("it was missed", async || {
        client.call("dsh_status", json!({})).await.text.contains("0 workers")
    })
    .await;
    client.play("delegate_to_dsh", [say("Fine.")]).await.completed();
}

#[tokio::test]
async fn ctrl_c_in_a_terminal_cancels_and_reports() {
    let world = World::new().await;
    let run = world.command(&["run", "--tool", "dsh_fix", &script(busy())]).spawn().unwrap();
    is_busy(&world).await;
    assert!(signal(run.id().unwrap(), Signal::Interrupt));
    let output = Output::from(run.wait_with_output().await.unwrap());
    output.failed(&["state: cancelled", "A before"]);
    assert_has(&output.stderr, &["running touch before"]);
    world.nothing_is_left().await;
}

#[tokio::test]
async fn under_nohup_a_closed_terminal_stops_nothing() {
    let world = World::new().await;
    let mut run = world.program("nohup");
    let run =
        run.arg(&world.binary).args(["run", &script([gate("end", say("Done."))])]).spawn().unwrap();
    world.model.reached("end").await;
    assert!(signal(run.id().unwrap(), Signal::Hangup));
    world.model.open("end");
    Output::from(run.wait_with_output().await.unwrap()).report().completed();
}
