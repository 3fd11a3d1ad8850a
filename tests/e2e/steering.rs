//! Runs that must be stopped, corrected or steered, and what they cost.

use crate::support::*;

on_each_dsh!(
    #[cfg_attr(windows, ignore = "its commands are for bash")]
    a_loop_is_warned_once_and_then_ended,
    a_message_reaches_a_live_runs_next_request
);

async fn a_loop_is_warned_once_and_then_ended(world: World) {
    let client = world.serve().await;
    let failing = bash("echo \"1 failed in 0.$RANDOM s\"; exit 1");
    let steps = [write("kept.txt", "x")].into_iter().chain(vec![failing; 150]);
    let report = client.play("delegate_to_dsh", steps).await;
    report.failed("LOOP").has(&["A kept.txt"]);
    assert!(world.model.requests().len() <= 20);
    assert_eq!(world.model.last_prompt().matches("the run will be ended").count(), 1);

    let polls = vec![bash("sleep 0.15; echo pending"); 24].into_iter().chain([say("Ready.")]);
    let polled =
        client.call("dsh_continue", json!({"runId": report.id(), "task": script(polls)})).await;
    let commands = client.part(polled.completed().id(), "commands").await;
    assert_eq!(
        commands,
        "$ sleep 0.15; echo pending  (exit 0)\n    pending\n(repeated 23 more times)\n"
    );
    let end = json!({"runId": polled.id(), "part": "commands", "offset": -30});
    assert_eq!(client.call("dsh_result", end).await.answer().trim(), "(repeated 23 more times)");
}

async fn a_message_reaches_a_live_runs_next_request(world: World) {
    let (client, other) = (world.serve().await, world.serve().await);
    let id = client
        .begin("delegate_to_dsh", [gate("first", write("a", "")), gate("last", say("Done."))])
        .await;
    let steer = async |client: &Client, task: &str| {
        let report =
            client.call("dsh_continue", json!({"runId": id, "task": task, "waitMs": 0})).await;
        assert_eq!((report.id(), report.fact("state")), (&*id, "running"));
    };
    world.model.reached("first").await;
    steer(&client, "Use tabs.").await;
    steer(&other, "Keep the tests.").await;
    let rewired = json!({"runId": id, "task": "x", "model": "deepseek-v4-pro"});
    client.call("dsh_continue", rewired).await.refused(&["takes only `task`"]);
    world.model.open("first");
    world.model.reached("last").await;
    assert_has(&world.model.last_prompt(), &["Use tabs.", "Keep the tests."]);

    steer(&other, &script([say("Heard, though late.")])).await;
    world.model.open("last");
    assert_eq!(client.result(&id).await.completed().answer(), "Heard, though late.");
    assert_eq!(world.model.requests().len(), 3);
}

#[tokio::test]
async fn a_budget_ends_a_run_before_its_next_request() {
    let world = World::new().await;
    world.configure("max_tokens = 400");
    let client = world.serve().await;
    let steps = || script((0..9).map(|n| write(&n.to_string(), "")).chain([say("Done.")]));
    let report = client.call("delegate_to_dsh", json!({"task": steps()})).await;
    report
        .failed("BUDGET")
        .has(&["stopped at 471 tokens", "changedFiles: 3\n"])
        .lacks(&["not counting"]);
    assert_eq!(world.model.take_requests().len(), 3);
    let more = |limit: u32| json!({"runId": report.id(), "task": steps(), "maxTokens": limit});
    client.call("dsh_continue", more(157)).await.failed("BUDGET");
    assert_eq!(world.model.take_requests().len(), 1);
    client.call("dsh_continue", more(0)).await.completed();
}

#[tokio::test]
async fn a_tool_call_written_as_text_is_never_an_answer() {
    let world = World::new().await;
    let client = world.serve().await;
    let garbled = say("Let me look.\n<｜DSML｜tool_calls>\n<｜DSML｜invoke name=\"bash\">");
    let quoting = "The parser splits at `<｜DSML｜tool_calls>`.";
    let report = client.play("dsh_investigate", [garbled.clone(), say(quoting)]).await;
    assert_eq!(report.completed().answer(), quoting);
    client.play("delegate_to_dsh", vec![garbled; 9]).await.failed("EMPTY_ANSWER");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "its commands are for bash")]
async fn an_investigation_becomes_a_fix_under_the_rules_of_any_write() {
    let world = World::new().await;
    world.configure("confirm = 'writes'");
    let client = world.serve_as(Options { approves: Some(true), ..Options::default() }).await;
    let fix = |id: &str| json!({"runId": id, "task": script([bash("touch fixed"), say("Fixed.")]), "access": "write", "verify": "test -e fixed"});
    let outside = json!({"task": script([say("Found.")]), "cwd": world.root});
    let outside = client.call("dsh_investigate", outside).await;
    client.call("dsh_continue", fix(outside.id())).await.refused(&["may not write"]);

    let found = client.play("dsh_investigate", [say("Found.")]).await;
    client
        .call("dsh_continue", fix(found.id()))
        .await
        .completed()
        .has(&["A fixed", "verify: passed"]);
    assert_has(&client.seen().questions.lock().unwrap().concat(), &["workspace-write access"]);
}

#[tokio::test]
async fn cost_follows_the_price_of_each_model() {
    let world = World::new().await;
    world.configure("[prices.own]\nin = 1000\ncached = 100\nout = 10000");
    let client = world.serve().await;
    let costly = json!({"text": "Done.", "tokensIn": 3000});
    for (model, cost) in [
        ("deepseek-v4-pro", Some("about $0.0040")),
        ("own", Some("about $3.08")),
        ("unpriced", None),
        ("", Some("about $0.00091")),
    ] {
        let report = client
            .call("dsh_investigate", json!({"task": script([costly.clone()]), "model": model}))
            .await;
        assert_eq!(report.completed().find("cost"), cost, "{model}");
        assert_eq!(world.cli(&["runs", "show", report.id()]).await.report().find("cost"), cost);
    }
}
