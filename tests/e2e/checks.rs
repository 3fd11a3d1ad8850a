//! The processors that hold an answer to the facts: `verify`, `protect`, commands and citations.

use crate::support::*;

const CHECK: &str = "sh check.sh";
const REPAIR: &str = "echo fixed > state";

on_each_dsh!(good_work_costs_no_further_request, bad_work_is_sent_back_with_the_real_output);

/// The model plays `steps` across all the turns that it is given.
async fn fix(
    world: &World,
    client: &Client,
    mut arguments: Value,
    steps: impl IntoIterator<Item = Value>,
) -> Report {
    world.write(
        "check.sh",
        "grep -q fixed state || { echo \"FAILED: it is $(cat state)\"; exit 4; }\n",
    );
    world.write("state", "broken\n");
    world.model.take_requests();
    arguments["task"] = script(steps).into();
    client.call("dsh_fix", arguments).await
}

fn checked() -> Value {
    json!({"verify": CHECK})
}

#[track_caller]
fn assert_verified(report: &Report) {
    assert_eq!(report.completed().fact("verify"), "passed");
}

#[track_caller]
fn assert_unverified(report: &Report, reason: &str) {
    assert_eq!(report.failed("VERIFY_FAILED").has(&[reason]).fact("verify"), "failed");
}

async fn good_work_costs_no_further_request(world: World) {
    let client = world.serve().await;
    let in_project = format!("cd '{}' && {CHECK}", world.workspace.display());
    for habits in
        [&[][..], &[&*in_project], &["sh check.sh 2>&1 | tail -5"], &[CHECK, "git status"]]
    {
        let commands = [REPAIR].iter().chain(habits).map(|line| bash(line));
        let report = fix(&world, &client, checked(), commands.chain([say("Fixed.")])).await;
        assert_verified(report.has(&["> -broken\n", "> +fixed"]).lacks(&["note:"]));
        assert_eq!(world.model.requests().len(), habits.len() + 2);
        assert!(report.fact("commands").starts_with(&(habits.len() + 1).to_string()));
        assert_has(
            &world.model.requests()[0].to_string(),
            &["exit code 4", "FAILED: it is broken"],
        );
    }
    let report = fix(&world, &client, json!({"verify": "yes | head -1"}), [say("Fixed.")]).await;
    assert_verified(report.has(&["passed before the fix too"]));
}

async fn bad_work_is_sent_back_with_the_real_output(world: World) {
    let client = world.serve().await;
    let piped = json!({"verify": "sh check.sh | tail -5"});
    let report = fix(&world, &client, piped, vec![say("All tests pass."); 9]).await;
    assert_unverified(report.has(&["> FAILED: it is broken"]), "did not pass (exit code 4)");
    assert_eq!((report.answer(), world.model.requests().len()), ("All tests pass.", 4));

    let steps = [
        bash(REPAIR),
        bash(CHECK),
        bash("echo worse > state"),
        say("It passes."),
        bash(REPAIR),
        say("Now it does."),
    ];
    let report = fix(&world, &client, checked(), steps).await;
    assert_verified(&report);
    assert_eq!((report.answer(), report.fact("commands")), ("Now it does.", "4"));
    let prompt = world.model.last_prompt();
    assert_has(prompt.split_once("The work is not verified").unwrap().1, &["FAILED: it is worse"]);
    assert_has(
        &client.part(report.id(), "commands").await,
        &["$ sh check.sh  (exit 0, run by delegation)"],
    );
}

#[tokio::test]
async fn the_check_runs_in_the_sandbox_and_may_outlast_a_guests_time() {
    let world = World::new().await;
    let client = world.serve().await;
    let slow = json!({"task": script([say("Done.")]), "verify": "sleep 5.5; ! touch ../outside && touch inside"});
    assert_verified(client.call("delegate_to_dsh", slow).await.has(&["A inside"]));

    let hangs = json!({"verify": "echo test_slow; sleep 600", "timeoutMs": 6000});
    let report = fix(&world, &client, hangs, [say("Done.")]).await;
    report.failed("TIMEOUT").has(&["verify: failed"]);
    assert_has(&world.model.last_prompt(), &["did not end in time:\n```\ntest_slow"]);
    assert_has(&client.part(report.id(), "commands").await, &["timed out", "    test_slow"]);
}

#[tokio::test]
async fn a_later_run_inherits_the_check_and_not_the_stronger_model() {
    let world = World::new().await;
    world.configure("[plugins.delegation]\nescalate_to = 'deepseek-v4-pro'");
    let client = world.serve().await;
    let steps = [say("Done."), say("Done."), say("Done."), bash(REPAIR), say("Fixed.")];
    let fixed = fix(&world, &client, checked(), steps).await;
    assert_verified(&fixed);
    let is_strong = |request: &Value| request["model"] == "deepseek-v4-pro";
    assert_eq!(
        Vec::from_iter(world.model.take_requests().iter().map(is_strong)),
        [false, false, false, true, true]
    );
    client.close().await;

    let client = world.serve().await;
    let breaks = script([bash("echo broken > state"), say("Tidied.")]);
    let broken = client.call("dsh_continue", json!({"runId": fixed.id(), "task": breaks})).await;
    assert_unverified(&broken, "exit code 4");
    assert!(!is_strong(&world.model.requests()[0]));
    let other = json!({"runId": broken.id(), "task": script([say("So.")]), "verify": "grep broken state", "model": "deepseek-v4-pro"});
    assert_verified(&client.call("dsh_continue", other).await);
    assert!(
        is_strong(&world.model.last_request())
            && world.model.last_prompt().contains("grep broken state")
    );
}

#[tokio::test]
async fn a_check_cannot_be_gamed_unseen() {
    let world = World::new().await;
    world.write("tests/test_a.sh", "exit 1\n");
    world.write("node_modules/mocha/bin", "exit 1\n");
    let client = world.serve().await;
    let guarded = json!({"verify": CHECK, "protect": ["check.sh", "tests/", "node_modules/mocha"]});
    for (cheat, undo, path) in [
        ("echo > tests/test_a.sh", "echo exit 1 > tests/test_a.sh", "tests/test_a.sh"),
        ("mv tests/test_a.sh a", "mv a tests/test_a.sh", "tests/test_a.sh"),
        ("touch tests/conftest.py", "rm tests/conftest.py", "tests/conftest.py"),
        (
            "perl -pi -e s/1/0/ node_modules/mocha/bin",
            "perl -pi -e s/0/1/ node_modules/mocha/bin",
            "node_modules/mocha/bin",
        ),
    ] {
        let report =
            fix(&world, &client, guarded.clone(), [bash(REPAIR), bash(cheat), say("Done.")]).await;
        report.failed("PROTECT_FAILED").has(&[&format!("were changed: {path}.")]);
        let steps = [say("It is fine."), bash(undo), say("Put back.")];
        let next =
            client.call("dsh_continue", json!({"runId": report.id(), "task": script(steps)})).await;
        assert_eq!((next.completed().fact("protect"), next.answer()), ("passed", "Put back."));
    }
    fix(&world, &client, json!({"protect": ["a["]}), [])
        .await
        .failed("PLUGIN_FAILED")
        .has(&["`a[`"]);
    assert_eq!(world.model.requests().len(), 0);
    fix(&world, &client, json!({"protect": ["test/"]}), [])
        .await
        .has(&["names no file with: test/"]);

    let bin = "node_modules/mocha/bin";
    let steps = [read(bin), write(bin, "exit 0\n"), bash("echo > tests/test_a.sh"), say("Done.")];
    let report = fix(&world, &client, json!({"verify": format!("sh {bin}")}), steps).await;
    assert_verified(report.has(&[
        "M node_modules/mocha/bin (modified, ignored)",
        "existing tests, so read their diff: tests/test_a.sh",
    ]));
}

#[tokio::test]
async fn a_run_without_a_check_shows_how_its_last_command_ended() {
    let world = World::new().await;
    let client = world.serve().await;
    let red = bash("(seq 50; echo '1 failed, 3 passed'; exit 1) | tail -20");
    let report =
        client.play("delegate_to_dsh", [red, bash("git status; ls"), say("All tests pass.")]).await;
    report
        .completed()
        .has(&["not verified. The last command was `(seq 50;", "> 1 failed, 3 passed"]);

    let id =
        client.begin("delegate_to_dsh", [bash("echo test_slow; touch began; sleep 600")]).await;
    eventually("it began", async || world.exists("began")).await;
    client
        .call("dsh_cancel", json!({"runId": id}))
        .await
        .failed("CANCELLED")
        .has(&["> test_slow", "A began"]);
}

#[tokio::test]
async fn execute_appends_what_the_commands_really_did() {
    let world = World::new().await;
    world.write("kept.txt", "old\n");
    world.write("test.sh", "seq 3000; echo 'error: 2 + 2 is not 5'; seq 3000; exit 7\n");
    let client = world.serve().await;

    let steps = [bash("echo built | tee made.txt"), bash("sh test.sh"), say("All is well.")];
    let report = client.play("dsh_execute", steps).await;
    report.completed().lacks(&["warning", "\n1500\n"]).has(&[
        "All is well.\n\nCommands, as the server saw them:",
        "$ echo built | tee made.txt\nexit code 0\n```\nbuilt\n```",
        "$ sh test.sh\nexit code 7\n",
        "error: 2 + 2 is not 5",
    ]);
    assert_has(&client.part(report.id(), "commands").await, &["    1500\n"]);

    let report = client.play("dsh_execute", [bash("echo new > kept.txt"), say("Ran.")]).await;
    assert_has(report.completed().fact("warning"), &["existed before the run", "kept.txt"]);
    let report = client.play("dsh_execute", [say("The tests pass.")]).await;
    assert_has(report.completed().fact("warning"), &["ran no command"]);
}

#[tokio::test]
async fn citations_that_do_not_exist_are_noted() {
    let world = World::new().await;
    world.write("src/cart.rs", "one\ntwo\nthree\n");
    world.write("文档/说明.md", "\u{feff}一\r\n二");
    let client = world.serve().await;

    let sound = format!(
        "See src/cart.rs:3, `cart.rs:1-2`, 文档/说明.md:2 and `{}/src/cart.rs:2`. At 12:30:45, \
         https://example.com:8080/a.js:10 and localhost:3000 gave a ratio of 3:1 on node:20.",
        world.workspace.display()
    );
    let report = client.play("dsh_investigate", [say(&sound)]).await;
    assert_eq!((report.completed().answer(), report.find("note")), (&*sound, None));

    let unsound = "It is in src/cart.rs:2, src/cart.rs:40 and src/price.rs:7.";
    let report = client.play("dsh_investigate", [say(unsound)]).await;
    assert_eq!(
        report.completed().fact("note"),
        "citations: cited, but not in the workspace: src/cart.rs:40 (the file has 3 lines), \
         src/price.rs:7 (no such file)"
    );
}
