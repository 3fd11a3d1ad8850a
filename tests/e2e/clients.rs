//! The real Claude Code and Codex, registered by `setup`, delegate to the real DSH.

use sysinfo::Signal;

use crate::support::*;

const PACK: &str = r#"
[[tool]]
name = "dsh_review"
description = "Review a file for bugs."
access = "read-only"
prompt = "Review this closely: {{ what }}"
params.what = { type = "string", description = "What to review.", required = true }
"#;

async fn set_up(brand: Brand, settings: &str) -> World {
    let mut world = World::new().await;
    world.install_client(brand);
    world.configure(&format!("pass_env = ['PKG_NATIVE_CACHE_PATH']\n{settings}"));
    world.write(world.own.join("plugins/review.toml"), PACK);
    world.write("cart.txt", "total = 1\n");
    world.commit_all().await;
    world.cli(&["setup", "--yes", "--hook"]).await.ok(&[&format!("ok    {}", brand.name())]);
    world
}

fn task(steps: impl IntoIterator<Item = Value>) -> Value {
    json!({"task": script(steps)})
}

async fn delegates(brand: Brand) {
    let world = set_up(brand, "").await;
    if brand == Brand::Codex {
        world.trust_codex_hooks().await;
    }
    let mut client = RealClient::start(&world, brand).await;
    assert_has(&client.request.to_string(), &["dsh_fix", "dsh_review", "Delegate to DSH"]);

    // A report of the greatest size, so that the client's own limits would show.
    let answer = json!({"text": "Fixed the total, 总计. ", "repeat": 3000});
    let fix = task([read("cart.txt"), write("cart.txt", "total = 2\n"), answer]);
    let fixed = client.call("dsh_fix", fix).await;
    fixed.completed().has(&["[mcp]   M cart.txt (modified) +1 -1"]);
    let stored = world.cli(&["runs", "show", fixed.id()]).await;
    assert_has(&fixed.text, &[stored.stdout.split("[mcp] next:").next().unwrap()]);
    assert_eq!(world.read("cart.txt"), "total = 2\n");
    assert_eq!(world.model.last_request()["apiKey"], KEY);

    let failed = client.call("dsh_fix", task([write("half.txt", "1\n"), http_error(401)])).await;
    failed.failed("AUTH").has(&["[mcp]   A half.txt (added)"]);

    let reviewed = client.call("dsh_review", json!({"what": script([say("No bugs.")])})).await;
    assert_eq!(reviewed.completed().answer(), "No bugs.");
    assert_has(&world.model.last_prompt(), &["Review this closely: "]);

    let mut slow = task([gate("slow", say("Late, but here."))]);
    slow["waitMs"] = 0.into();
    let unfinished = client.call("dsh_investigate", slow).await;
    let id = unfinished.ok().has(&["[mcp] next: dsh_result"]).id();
    world.model.open("slow");
    eventually("the run ended", async || {
        world.cli(&["runs", "--json"]).await.json()[0]["state"] == "completed"
    })
    .await;
    client.call("dsh_status", json!({})).await.ok();
    assert_has(&client.request.to_string(), &[&format!("DSH run {id} (dsh_investigate")]);
    let collected = client.call("dsh_result", json!({"runId": id})).await;
    assert_eq!(collected.completed().answer(), "Late, but here.");

    client.send("dsh_execute", task([bash("sleep 987"), write("late.txt", "1\n")]));
    eventually("the command started", async || !world.running("sleep 987").is_empty()).await;
    assert!(signal(client.child.id().unwrap(), Signal::Interrupt));
    world.nothing_is_left().await;
    assert!(!world.exists("late.txt"));
    let run = world.cli(&["runs", "--json"]).await.json()[0].take();
    assert!(run["state"] == "cancelled" || run["state"] == "interrupted", "{run}");

    // Nobody read that run's report, so the next conversation opens with it.
    let next = RealClient::start(&world, brand).await;
    let id = run["runId"].as_str().unwrap();
    assert_has(&next.request.to_string(), &[&format!("DSH run {id} (dsh_execute")]);
    next.finish().await;
}

/// With nobody to ask, as in a script, neither client may answer for the user.
async fn cannot_confirm_alone(brand: Brand) -> World {
    let world = set_up(brand, "confirm = 'writes'").await;
    let mut client = RealClient::start(&world, brand).await;
    let refused = client.call("dsh_fix", task([write("new.txt", "1\n"), say("Done.")])).await;
    refused.refused(&["[mcp] state: cancelled"]);
    assert!(world.model.requests().is_empty() && !world.exists("new.txt"));
    client.call("dsh_investigate", task([say("Only looked.")])).await.completed();
    client.finish().await;
    world.nothing_is_left().await;
    world
}

#[tokio::test]
#[ignore = "slow: drives the real Claude Code"]
async fn claude_code_delegates_collects_and_interrupts() {
    delegates(Brand::ClaudeCode).await;
}

#[tokio::test]
#[ignore = "slow: drives the real Codex"]
async fn codex_delegates_collects_and_interrupts() {
    delegates(Brand::Codex).await;
}

#[tokio::test]
#[ignore = "slow: drives the real Claude Code"]
async fn claude_code_writes_only_once_the_question_is_answered() {
    let world = cannot_confirm_alone(Brand::ClaudeCode).await;
    // A hook stands in for the person.
    let yes = json!({"hookSpecificOutput":
        {"hookEventName": "Elicitation", "action": "accept", "content": {"approve": true}}});
    let hook = json!({"type": "command", "command": format!("echo '{yes}'")});
    let settings = json!({"hooks": {"Elicitation": [{"hooks": [hook]}]}});
    world.write(world.home.join(".claude/settings.json"), settings.to_string());
    let mut client = RealClient::start(&world, Brand::ClaudeCode).await;
    client.call("dsh_fix", task([write("new.txt", "1\n"), say("Done.")])).await.completed();
    assert!(world.exists("new.txt"));
    client.finish().await;
}

#[tokio::test]
#[ignore = "slow: drives the real Codex"]
async fn codex_does_not_answer_for_the_user() {
    cannot_confirm_alone(Brand::Codex).await;
}

#[tokio::test]
#[ignore = "slow: drives the real Claude Code"]
async fn a_second_claude_code_collects_what_the_first_detached() {
    let mut world = World::new().await;
    world.install_client(Brand::ClaudeCode);
    world.cli(&["setup", "--yes"]).await.ok(&[]);
    let mut first = RealClient::start(&world, Brand::ClaudeCode).await;
    let mut call = task([gate("held", write("a.txt", "1\n")), say("Done alone.")]);
    call["detach"] = true.into();
    let report = first.call("dsh_fix", call).await;
    first.finish().await;
    world.model.open("held");
    world.nothing_is_left().await;

    let mut second = RealClient::start(&world, Brand::ClaudeCode).await;
    assert_has(&second.request.to_string(), &[&format!("DSH run {} (dsh_fix", report.id())]);
    second
        .call("dsh_result", json!({"runId": report.id()}))
        .await
        .completed()
        .has(&["Done alone.", "A a.txt"]);
    second.finish().await;
}
