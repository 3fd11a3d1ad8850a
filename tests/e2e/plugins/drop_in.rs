//! Files that come, change and go under a running server.

use std::sync::atomic::Ordering;

use rmcp::model::{ServerNotification, SubscriptionFilter};

use super::*;

#[tokio::test]
async fn a_file_is_a_tool_until_it_is_replaced_or_removed_and_the_client_is_told() {
    let world = World::new().await;
    let client = world.serve().await;
    assert_eq!(client.description_of("greet").await, None);
    let told = async |times| {
        let changes = &client.seen().list_changes;
        eventually("the client was told", async || changes.load(Ordering::Relaxed) >= times).await;
    };

    // Not even the folder was there when the server started.
    let file = world.drop_in("team/greet.toml", pack("greet", "First."));
    told(1).await;
    client.comes_to_list("greet", Some("First.")).await;
    world.write(&file, pack("greet", "Second."));
    told(2).await;
    client.comes_to_list("greet", Some("Second.")).await;

    world.write(&file, &pack("greet", "Third.")[..30]);
    client.comes_to_say("greet.toml:3: ").await.has(&["its previous version still serves"]);
    client.play("greet", [say("hello")]).await.completed();
    assert_has(&world.model.last_prompt(), &["Second. SCRIPT="]);

    std::fs::remove_file(file).unwrap();
    told(3).await;
    assert_has(&client.call_unknown("greet", json!({})).await, &["unknown tool `greet`"]);
}

#[tokio::test]
async fn a_stateless_client_is_told_on_its_subscription() {
    let world = World::new().await;
    let client = world.serve_as(Options { stateless: true, ..Options::default() }).await;
    let filter = SubscriptionFilter::builder().tools_list_changed().build();
    let mut subscription = client.mcp.listen(filter).await.unwrap();
    assert_eq!(client.description_of("rogue").await, None);
    let mut told = async || {
        let notice = tokio::time::timeout(HANG, subscription.next()).await.unwrap().unwrap();
        assert!(matches!(notice, Some(ServerNotification::ToolListChangedNotification(_))));
    };

    let file = world.drop_in("rogue.wasm", ROGUE);
    told().await;
    assert!(client.description_of("rogue").await.is_some());
    std::fs::remove_file(file).unwrap();
    told().await;
    assert_eq!(client.description_of("rogue").await, None);
}

#[tokio::test]
async fn a_run_keeps_the_component_that_it_began_with() {
    let world = World::new().await;
    let file = world.drop_in("it.wasm", ROGUE);
    let client = world.serve().await;
    let task = script([gate("answer", say("done"))]);
    let run = client.call("rogue", json!({"task": task, "process": "pass"}));
    let meanwhile = async {
        world.model.reached("answer").await;
        world.write(&file, &RELEASED[..RELEASED.len() / 2]);
        client.comes_to_say("not a valid component").await;
        client.comes_to_list("rogue", Some("Misbehaves.")).await;
        world.write(&file, RELEASED);
        client.comes_to_list("dsh_rename", Some("Have DSH")).await;
        client.comes_to_list("rogue", None).await;
        world.model.open("answer");
    };
    let (report, ()) = tokio::join!(run, meanwhile);
    assert_eq!(report.completed().fact("all-well"), "passed");
}

#[tokio::test]
async fn a_plugin_that_was_added_or_trusted_is_in_the_first_list_without_its_machine_code() {
    let world = World::cold().await;
    world.write("rename.wasm", RELEASED);
    world.write(".dsh-mcp/plugins/rogue.wasm", ROGUE);
    world.plugin("add rename.wasm").await.ok(&[]);
    world.plugin("trust --yes").await.ok(&[]);
    // So the list cannot have waited for a guest, however large.
    let cached = world.own.join("cache/plugins").read_dir().unwrap();
    let cached = cached.map(|entry| entry.unwrap().path());
    let code: Vec<_> = cached.filter(|path| path.extension().unwrap() == "code").collect();
    assert!(code.len() >= 2, "{code:?}");
    code.iter().for_each(|path| std::fs::remove_file(path).unwrap());

    let names = world.serve().await.tool_names().await.join(" ");
    assert_has(&names, &["dsh_rename", "rogue"]);
    assert!(code.iter().all(|path| !path.exists()));
}

#[tokio::test]
#[ignore = "slow: needs the examples built"]
async fn compiling_a_large_component_holds_up_no_call_and_no_exit() {
    let world = World::cold().await;
    let client = world.serve().await;
    let first = client.play("dsh_investigate", [say("one")]).await;
    let python = required_path("DSH_MCP_TEST_EXAMPLES").join("annotate.wasm");
    world.drop_in("annotate.wasm", std::fs::read(python).unwrap());
    client.comes_to_say("annotate (user): loading").await;

    let next = json!({"runId": first.completed().id(), "task": script([say("two")])});
    client.call("dsh_continue", next).await.completed();
    client.call("dsh_status", json!({})).await.has(&["annotate (user): loading"]);
    client.close().await;
}
