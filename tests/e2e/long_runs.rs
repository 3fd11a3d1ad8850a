//! Runs that outlast a call: collecting, paging, continuing, cancelling and queueing them.

use crate::support::*;

#[tokio::test]
#[cfg_attr(windows, ignore = "its commands are for bash")]
async fn an_unfinished_run_says_how_to_collect_it_from_any_server() {
    let mut world = World::new().await;
    world.write("notes.txt", "private words");
    let client = world.serve().await;
    let mut first = read("notes.txt");
    first["thought"] = "I should read the notes.".into();
    let steps = [first, bash("echo out; exit 2"), gate("end", say("Found it."))];
    let started = client.call("dsh_investigate", json!({"task": script(steps), "waitMs": 0})).await;
    let id = started.ok().lacks(&["exitCode"]).id();
    assert_eq!(started.fact("next"), format!("dsh_result {{\"runId\":\"{id}\"}}"));
    world.model.reached("end").await;

    world.workspace = world.home.clone();
    let other = world.serve().await;
    let waited = other.call("dsh_result", json!({"runId": id, "waitMs": 300})).await;
    waited.ok().has(&["state: running", "activity: thinking"]);
    other
        .call("dsh_continue", json!({"runId": id, "task": "more", "effort": "max"}))
        .await
        .refused(&["still running", "dsh_cancel"]);
    // Ending a wait does not end the run.
    client.send("dsh_result", json!({"runId": id})).await.cancel(None).await.unwrap();
    let (report, ()) = tokio::join!(other.result(id), async { world.model.open("end") });
    assert_eq!(report.completed().answer(), "Found it.");

    assert_eq!(
        other.part(id, "commands").await,
        "read notes.txt\n$ echo out; exit 2  (exit 2)\n    out\n    [exit code: 2]\n"
    );
    assert_eq!(other.part(id, "reasoning").await, "I should read the notes.");
    other.call("dsh_result", json!({})).await.has(&[&format!("{id} completed dsh_investigate")]);
    other.result("r-nope").await.refused(&["unknown runId `r-nope`", "lists recent runs"]);
    other
        .call("dsh_result", json!({"runId": id, "part": "answer", "offset": 10}))
        .await
        .refused(&["past the end", "9 bytes"]);
}

#[tokio::test]
async fn a_five_megabyte_answer_is_bounded_and_pages_back_whole() {
    let world = World::new().await;
    let client = world.serve().await;
    let line = "第 😀 line \"quoted\"\n";
    let times = 5_000_000 / line.len() + 1;
    let report = client.play("dsh_investigate", [json!({"text": line, "repeat": times})]).await;
    report.completed().has(&["[mcp] omitted: ", "[mcp] tokens: "]);
    assert!(report.text.chars().count() <= 24_000);

    let (mut whole, mut page) = (report.answer().to_owned(), report.clone());
    while let Some(next) = page.find("next") {
        let (tool, arguments) = next.split_once(' ').unwrap();
        page = client.call(tool, serde_json::from_str(arguments).unwrap()).await;
        whole.push_str(page.answer());
    }
    assert!(whole == line.repeat(times));
    assert!(world.cli(&["runs", "show", report.id(), "--part", "answer"]).await.stdout == whole);
    assert_eq!(world.model.requests().len(), 1);
}

async fn continues_after_a_kill(world: World) {
    let client = world.serve().await;
    let task =
        format!("The word is plum. {}", script([write("first", ""), gate("never", say("no"))]));
    let started = client.call("dsh_fix", json!({"task": task, "waitMs": 0})).await;
    world.model.reached("never").await;
    client.kill().await;

    let client = world.serve().await;
    client.result(started.id()).await.failed("INTERRUPTED").has(&["state: interrupted"]);
    let follow_up =
        json!({"runId": started.id(), "task": script([write("second", ""), say("Plum.")])});
    let report = client.call("dsh_continue", follow_up).await;
    report.completed().has(&["changedFiles: 1\n", "A second", "tokens: 200 in"]);
    assert_ne!(report.id(), started.id());
    assert_has(&world.model.last_prompt(), &["The word is plum."]);
}

#[tokio::test]
async fn a_killed_servers_run_reads_interrupted_and_can_be_continued() {
    continues_after_a_kill(World::new().await).await;
}

#[tokio::test]
async fn so_it_can_on_the_oldest_dsh() {
    continues_after_a_kill(World::with_old_dsh().await).await;
}

#[tokio::test]
async fn writers_take_turns_across_servers_and_any_server_can_cancel() {
    let world = World::new().await;
    world.write("sub/keep", "");
    let (one, two) = (world.serve().await, world.serve().await);
    let first = one.begin("dsh_fix", [write("first", ""), gate("never", say("no"))]).await;
    world.model.reached("never").await;

    let nested =
        json!({"task": script([write("second", ""), say("Done.")]), "cwd": "sub", "waitMs": 0});
    let second = two.call("dsh_fix", nested).await;
    second.has(&["state: queued", "position 1", "another server's run"]);
    two.play("dsh_investigate", [say("Not held up.")]).await.completed();

    let cancelled = two.call("dsh_cancel", json!({"runId": first})).await;
    cancelled.has(&["state: cancelled", "changedFiles: 1\n", "A first"]);
    two.result(second.id()).await.completed().has(&["changedFiles: 1\n", "A second"]);
    two.call("dsh_cancel", json!({"runId": second.id()})).await.has(&["state: completed"]);
}

#[tokio::test]
async fn the_queue_is_in_order_bounded_and_free_of_the_timeout() {
    let world = World::new().await;
    world.configure("max_concurrency = 2");
    let client = world.serve().await;
    for name in ["a", "b"] {
        client.begin("dsh_investigate", [gate(name, say(name))]).await;
        world.model.reached(name).await;
    }
    let patient = json!({"task": script([say("In time.")]), "timeoutMs": 4000, "waitMs": 4500});
    let patient = client.call("dsh_investigate", patient).await;
    patient.has(&["state: queued", "position 1 in the queue"]);
    let mut queued = Vec::new();
    for position in 2..=256 {
        let started = client
            .call("dsh_investigate", json!({"task": script([gate("c", say("c"))]), "waitMs": 0}))
            .await;
        queued.push(started.has(&[&format!("position {position} ")]).id().to_owned());
    }
    client.play("dsh_investigate", []).await.refused(&["queue is full", "256"]);
    client.call("dsh_cancel", json!({"runId": queued[0]})).await.has(&["state: cancelled"]);

    world.model.open("a");
    client.result(patient.id()).await.completed();
    world.model.reached("c").await;
    let state = async |id: &str| client.call("dsh_result", json!({"runId": id, "waitMs": 0})).await;
    state(&queued[1]).await.has(&["state: running"]);
    state(&queued[2]).await.has(&["position 1 "]);
    client.close().await;
    let states = world.cli(&["runs", "--limit", "0"]).await.stdout;
    assert_eq!(states.matches("\tinterrupted\t").count(), 255);
}

#[tokio::test]
#[cfg_attr(windows, ignore = "its commands are for bash")]
async fn parallel_answers_reach_their_own_callers() {
    let world = World::new().await;
    world.configure("max_concurrency = 8");
    let client = world.serve().await;
    let ask = async |n: u32| {
        let report = client
            .play("dsh_investigate", [bash(&format!("echo answer {n}")), say("$RESULT")])
            .await;
        assert_eq!(report.completed().answer().trim(), format!("answer {n}"));
    };
    futures::future::join_all((0..16).map(ask)).await;
    assert_eq!(world.workers().len(), 1);
}

#[tokio::test]
#[ignore = "slow: it waits for a client's patience to end"]
async fn an_unknown_client_is_answered_before_its_minute_is_up() {
    let world = World::new().await;
    let client = world.serve_as(Options { name: Some("another"), ..Options::default() }).await;
    client
        .play("dsh_investigate", [gate("never", say("no"))])
        .await
        .ok()
        .has(&["state: running", "next: dsh_result"]);
    let progress = client.seen().progress.lock().unwrap();
    assert!(
        progress.iter().filter(|activity| *activity == "thinking").count() >= 3,
        "{progress:?}"
    );
}
