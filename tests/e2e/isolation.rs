//! One run's trouble is not its neighbours'.

use sysinfo::Signal;

use crate::support::*;

on_each_dsh!(
    a_huge_edit_holds_nobody_up,
    an_edit_changes_only_what_it_names,
    a_frozen_worker_is_replaced_and_ends_with_its_server
);

fn edit(path: &str, old: &str, new: &str) -> Value {
    tool(
        "edit",
        json!({"file_path": path, "old_string": old, "new_string": new, "replace_all": true}),
    )
}

async fn a_huge_edit_holds_nobody_up(world: World) {
    let lines =
        |name: &str| (0..20_000).map(|line| format!("let {name}{line} = 1;\n")).collect::<String>();
    world.write("big.js", lines("old"));
    let client = world.serve().await;
    let neighbour = client.begin("dsh_investigate", [gate("end", say("Fine."))]).await;
    client
        .play("delegate_to_dsh", [read("big.js"), edit("big.js", "old", "new"), say("Done.")])
        .await
        .completed()
        .has(&["M big.js"]);
    assert!(world.read("big.js") == lines("new"));
    world.model.open("end");
    client.result(&neighbour).await.completed();
}

async fn an_edit_changes_only_what_it_names(world: World) {
    world.write("a.cs", "\u{feff}one\r\ntwo\nthree\r\nfour");
    let steps = [
        read("a.cs"),
        edit("a.cs", "three\nfour", "3\n4"),
        edit("a.cs", "absent", "x"),
        say("$RESULT"),
    ];
    world.serve().await.play("delegate_to_dsh", steps).await.completed().has(&["not found"]);
    assert_eq!(world.read("a.cs"), "\u{feff}one\r\ntwo\n3\r\n4");
}

async fn a_frozen_worker_is_replaced_and_ends_with_its_server(world: World) {
    let client = world.serve().await;
    client.play("dsh_investigate", [say("Warm.")]).await.completed();
    let frozen = world.workers()[0];
    assert!(signal(frozen, Signal::Stop));
    client
        .call("dsh_investigate", json!({"task": script([say("Fine.")]), "timeoutMs": 30_000}))
        .await
        .completed();
    eventually("the frozen worker ended", async || !world.workers().contains(&frozen)).await;

    assert!(signal(world.workers()[0], Signal::Stop));
    client.kill().await;
    world.nothing_is_left().await;
}
