//! `dsh_batch`, and the same in packs.

use super::*;

#[tokio::test]
async fn thirty_items_take_one_call_and_a_short_report() {
    let world = World::new().await;
    let items = Vec::from_iter((0..30).map(|number| format!("packages/name-{number}")));
    items.iter().for_each(|item| drop(world.write(format!("{item}/version"), "1\n")));
    world.write("packages/name-7/frozen", "");
    let client = world.serve().await;
    let task = script([bash("echo 2 > {item}/version"), say("Done.")]);
    let verify =
        "grep -q 2 {item}/version && if [ -e {item}/frozen ]; then echo it is frozen; exit 1; fi";
    let report =
        client.call("dsh_batch", json!({"task": task, "items": items, "verify": verify})).await;
    report.failed("ITEMS_FAILED").has(&[
        "29 of 30 items passed",
        "VERIFY_FAILED: it is frozen",
        "changedFiles: 29\n",
        "runs: 30",
    ]);
    assert!(report.text.chars().count() <= 4000, "{}", report.text);
    assert_has(report.fact("tokens"), &[&format!("{} in", world.model.requests().len() * 100)]);
    let versions =
        || items.iter().filter(|item| world.read(format!("{item}/version")) == "2\n").count();
    assert_eq!(versions(), 29);
    assert_eq!(client.part(report.id(), "diff").await.matches("\n+2\n").count(), 29);
    on_run(&client, "dsh_undo", report.id()).await.completed();
    assert_eq!(versions(), 0);
}

#[tokio::test]
async fn an_item_stays_text_and_a_bad_list_is_refused() {
    let world = World::new().await;
    let items = ["a b", "$(touch harm)", "it's; touch harm", "{item}"];
    items.iter().for_each(|item| drop(world.write(item, "")));
    let client = world.serve().await;
    let call = |items: Value| json!({"task": script([say("Fine.")]), "items": items, "verify": r#"test -e {item} -a -e "./{item}""#});
    client
        .call("dsh_batch", call(json!(items)))
        .await
        .completed()
        .has(&["4 of 4", "changedFiles: 0"]);
    let many = Vec::from_iter((0..501).map(|number| number.to_string()));
    for (items, cause) in [
        (json!([]), "`items`"),
        (json!(many), "limit is 500"),
        (json!(["a", "a"]), "`a` twice"),
        (json!([" "]), "blank"),
    ] {
        client.call("dsh_batch", call(items)).await.refused(&[cause]);
    }
}

#[tokio::test]
async fn a_batch_is_cancelled_and_limited_as_one() {
    let world = World::new().await;
    world.configure("max_concurrency = 1");
    let client = world.serve().await;
    let call = |steps: &[Value]| json!({"task": script(steps.to_vec()), "items": ["a", "b", "c"]});
    let held = [write("{item}", "1\n"), gate("{item}", say("Done."))];
    let id = client.call("dsh_batch", with(call(&held), "waitMs", 0)).await.id().to_owned();
    world.model.open("a");
    world.model.reached("b").await;
    on_run(&client, "dsh_cancel", &id)
        .await
        .failed("CANCELLED")
        .has(&["changedFiles: 1\n", "- c: not started"]);
    assert!(world.exists("a") && !world.exists("b"));

    world.model.take_requests();
    let spent = client.call("dsh_batch", with(call(&[say("Done.")]), "maxTokens", 200)).await;
    spent.failed("ITEMS_FAILED").has(&["2 of 3", "- c: not started: "]);
    assert_eq!(world.model.requests().len(), 2);
}

#[tokio::test]
async fn a_killed_batch_tells_what_landed_and_can_be_undone() {
    let world = World::new().await;
    world.configure("max_concurrency = 1");
    let client = world.serve().await;
    let task = script([write("{item}", "1\n"), gate("{item}", say("Done."))]);
    let started =
        client.call("dsh_batch", json!({"task": task, "items": ["a", "b"], "waitMs": 0})).await;
    world.model.open("a");
    world.model.reached("b").await;
    client.kill().await;
    world.nothing_is_left().await;
    assert!(world.exists("a"));
    world.cli(&["runs", "undo", started.id()]).await.ok(&["D a"]);
    world.cli(&["runs", "show", started.id()]).await.failed(&["A a", "did not complete: b (r-"]);
}

#[tokio::test]
async fn a_pack_fans_out_with_the_output_of_fixed_commands() {
    let world = World::new().await;
    let pack = r#"[[tool]]
        name = "shout"
        description = "Shouts."
        access = "write"
        for_each = "files"
        verify = "grep -q LOUD {item}"
        before = { text = 'cat "$item"' }
        prompt = "{{ item }} holds <{{ text }}>. {{ task | replace('FILE', item) }}"
        params = { files = { type = "array" }, task = { type = "string" } }"#;
    let file = world.write(world.own.join("plugins/shout.toml"), pack);
    world.write("a", "first\n");
    world.write("b c", "second\n");
    let call = json!({"files": ["a", "b c", "missing"], "task": script([bash("echo LOUD >> 'FILE'"), say("Done.")])});
    let check =
        ["plugin", "check", file.to_str().unwrap(), "--arg", &format!("files={}", call["files"])];
    world
        .cli(&check)
        .await
        .ok(&["run 2 (isolated, then merged): b c", "the output of `item='b c'; cat"]);
    assert!(world.model.requests().is_empty());

    world
        .serve()
        .await
        .call("shout", call)
        .await
        .failed("ITEMS_FAILED")
        .has(&["2 of 3", "No such file"]);
    assert_has(
        &json!(world.model.requests()).to_string(),
        &["a holds <first>", "b c holds <second>"],
    );
    assert_eq!(world.read("b c"), "second\nLOUD\n");
}

#[tokio::test]
async fn the_starter_pack_reviews_uncommitted_work_a_branch_and_a_commit() {
    let world = World::new().await;
    world.write(
        world.own.join("plugins/starter.toml"),
        include_str!("../../../examples/packs/starter.toml"),
    );
    world.write("a.txt", "first\n");
    world.commit_all().await;
    world.git(&["checkout", "-qb", "topic"]).await;
    world.write("a.txt", "on-the-branch\n");
    world.git(&["commit", "-qam", "second"]).await;
    world.git(&["checkout", "-q", "-"]).await;
    world.write("a.txt", "uncommitted\n");
    world.write("fresh", "");
    let client = world.serve().await;
    let focus = script([say("high: a.txt:1 and a.txt:99")]);
    for (what, shown) in [
        (json!({}), ["+uncommitted", "fresh"]),
        (json!({"branch": "topic"}), ["+on-the-branch", "-first"]),
        (json!({"commit": "topic"}), ["+on-the-branch", "second"]),
    ] {
        client
            .call("dsh_review", with(what, "focus", &*focus))
            .await
            .completed()
            .has(&["not in the workspace: a.txt:99"]);
        assert_has(&world.model.last_prompt(), &shown);
    }
    client.call("dsh_review", json!({"commit": "--output=harm"})).await.failed("PLUGIN_FAILED");
    assert!(!world.exists("harm"));
}

#[tokio::test]
async fn a_purge_spares_what_a_live_batch_has_landed() {
    let world = World::new().await;
    let client = world.serve().await;
    let task = script([write("{item}", "1\n"), gate("{item}", say("Done."))]);
    let call = json!({"task": task, "items": ["early", "late"], "waitMs": 0, "effort": ""});
    let id = client.call("dsh_batch", call).await.id().to_owned();
    world.model.open("early");
    eventually("an item had ended", async || {
        let store = rusqlite::Connection::open(world.own.join("data/runs.db")).unwrap();
        store.prepare("SELECT 1 FROM runs WHERE state = 'completed'").unwrap().exists([]).unwrap()
    })
    .await;
    world.model.reached("late").await;
    world.cli(&["runs", "purge"]).await.ok(&["Removed 0 runs"]);
    world.model.open("late");
    client.result(&id).await.completed().has(&["changedFiles: 2\n"]);
}
