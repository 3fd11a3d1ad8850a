use crate::support::*;

#[tokio::test]
async fn a_reader_cannot_write_and_a_writers_change_is_reported_and_undone() {
    let world = World::new().await;
    world.write("cart.txt", "total = 1\n");
    let client = world.serve().await;
    let edit = || [read("cart.txt"), write("cart.txt", "total = 2\n"), say("Done.")];

    client.play("dsh_investigate", edit()).await.completed().has(&["[mcp] denied: 1"]);
    assert_eq!(world.read("cart.txt"), "total = 1\n");

    let fixed = client.play("dsh_fix", edit()).await;
    fixed.completed().has(&["[mcp]   M cart.txt (modified) +1 -1"]);
    assert_eq!(world.read("cart.txt"), "total = 2\n");

    client.call("dsh_undo", json!({"runId": fixed.id()})).await.ok();
    assert_eq!(world.read("cart.txt"), "total = 1\n");
    client.close().await;
}

#[tokio::test]
async fn absolute_paths_with_spaces_and_chinese_are_tracked_from_the_workspace() {
    let world = World::new().await;
    world.write("旧 文件.txt", "一\r\n二\r\n");
    let client = world
        .serve_as(Options { roots: vec![world.workspace.clone()], ..Options::default() })
        .await;
    let path = |name: &str| world.workspace.join(name).to_string_lossy().into_owned();
    let edit = json!({"file_path": path("旧 文件.txt"), "old_string": "二", "new_string": "三"});
    let steps = [
        read(&path("旧 文件.txt")),
        tool("edit", edit),
        write(&path("新 目录/a.txt").replace('\\', "/"), "1\n"),
        write(&path("../outside.txt"), "1\n"),
        tool("grep", json!({"pattern": "三"})),
        say("See `新 目录/a.txt:1`. $RESULT"),
    ];
    let arguments = json!({"task": script(steps), "cwd": world.workspace});
    let report = client.call("delegate_to_dsh", arguments).await;
    report.completed().has(&["A 新 目录/a.txt", "M 旧 文件.txt (modified) +1 -1", "denied: 1"]);
    assert_has(report.answer(), &["旧 文件.txt"]);
    assert_eq!(world.read("旧 文件.txt"), "一\r\n三\r\n");
    assert!(!world.exists("../outside.txt"));

    let only =
        json!({"runId": report.id(), "paths": [std::path::Path::new("新 目录").join("a.txt")]});
    client.call("dsh_undo", only).await.completed().has(&["changedFiles: 1\n"]);
    assert!(!world.exists("新 目录/a.txt"));
}

#[tokio::test]
async fn credentials_stay_closed_however_their_names_are_typed() {
    let world = World::new().await;
    world.write(world.home.join(".ssh/id_rsa"), "the private key\n");
    world.write(".env", "PLAIN=a private setting\n");
    let client = world.serve().await;
    let typed =
        ["../.ssh/id_rsa", "../.SSH/ID_RSA", "../.ssh./id_rsa", ".ENV", ".env.", ".env::$DATA"];
    for isolate in [json!(null), json!("hold")] {
        let steps =
            typed.map(read).into_iter().chain([write(".CLAUDE/settings.json", "{}"), say("Done.")]);
        let arguments = json!({"task": script(steps), "isolate": isolate});
        client.call("delegate_to_dsh", arguments).await.completed().has(&["changedFiles: 0\n"]);
        assert_lacks(&world.model.last_prompt(), &["the private key", "a private setting"]);
    }
}

#[tokio::test]
async fn a_held_run_lands_beside_the_users_edit_and_a_batch_is_undone_whole() {
    let world = World::new().await;
    world.write("list.txt", "1\n2\n3\n4\n5\n");
    let client = world.serve().await;
    let steps = [
        read("list.txt"),
        write("list.txt", "one\n2\n3\n4\n5\n"),
        tool("grep", json!({"pattern": "one"})),
        say("$RESULT"),
    ];
    let held = client.call("dsh_fix", json!({"task": script(steps), "isolate": "hold"})).await;
    assert_has(held.completed().has(&["applied: no"]).answer(), &["list.txt"]);
    assert_eq!(world.read("list.txt"), "1\n2\n3\n4\n5\n");
    world.write("list.txt", "1\n2\n3\n4\nfive\n");
    client.call("dsh_apply", json!({"runId": held.id()})).await.completed();
    assert_eq!(world.read("list.txt"), "one\n2\n3\n4\nfive\n");

    let task = script([write("{item}/made.txt", "{item}\n"), say("Done.")]);
    let batch = client.call("dsh_batch", json!({"task": task, "items": ["a", "b c", "丙"]})).await;
    batch.completed().has(&["3 of 3", "A 丙/made.txt"]);
    client.call("dsh_undo", json!({"runId": batch.id()})).await.completed();
    assert_eq!(world.workspace.read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn each_delegation_tool_names_the_shell() {
    let world = World::new().await;
    let tools = world.serve().await.tools().await;
    let fix = tools.iter().find(|tool| tool["name"] == "dsh_fix").unwrap();
    let shell = if cfg!(windows) { "run in PowerShell" } else { "run in bash" };
    assert_has(fix["description"].as_str().unwrap(), &[shell]);
}
