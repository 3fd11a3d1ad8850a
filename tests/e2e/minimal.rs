//! `bash` and `str_replace_editor`, with no DSH and no key. Their own tests hold the rarer cases.

use crate::support::*;

async fn minimal_world() -> World {
    let mut world = World::new().await;
    world.unset("DSH_BIN").unset("DEEPSEEK_API_KEY");
    world.set("DSH_MCP_TOOLSETS", "minimal").set("DSH_MCP_HTTP_TOKEN", TOKEN);
    world
}

async fn shell(client: &Client, command: &str) -> String {
    client.call("bash", json!({"command": command})).await.ok().text.clone()
}

async fn edit(client: &Client, command: &str, path: &std::path::Path, mut rest: Value) -> Report {
    (rest["command"], rest["path"]) = (command.into(), json!(path));
    client.call("str_replace_editor", rest).await
}

async fn start_job(world: &World, client: &Client) {
    // Only on Linux does a job that ignores the hang-up end too.
    let nohup = if cfg!(target_os = "linux") { "nohup" } else { "" };
    shell(client, &format!("{nohup} sleep 7777 >/dev/null 2>&1 &")).await;
    eventually("the job started", async || !world.running("sleep 7777").is_empty()).await;
}

#[tokio::test]
async fn the_toolset_is_off_by_default() {
    let mut world = minimal_world().await;
    assert_eq!(world.serve().await.tool_names().await, ["bash", "str_replace_editor"]);
    let client = world.unset("DSH_MCP_TOOLSETS").serve().await;
    assert_lacks(&client.tool_names().await.join(" "), &["bash", "str_replace_editor"]);
    assert_has(
        &client.call_unknown("bash", json!({"command": "touch ran"})).await,
        &["unknown tool `bash`"],
    );
    assert!(!world.exists("ran"));
}

#[tokio::test]
async fn the_shell_keeps_its_state_until_it_is_reset() {
    let world = minimal_world().await;
    let workspace = world.workspace.to_str().unwrap();
    for stateless in [false, true] {
        let client = world.serve_as(Options { stateless, ..Options::default() }).await;
        assert_eq!(shell(&client, "pwd").await, workspace);
        shell(&client, "mkdir -p sub; cd sub; name=世界; greet() { echo \"hi $name\"; }").await;
        start_job(&world, &client).await;
        assert_eq!(
            shell(&client, "greet; basename \"$PWD\"; jobs -r | wc -l | xargs").await,
            "hi 世界\nsub\n1"
        );
        assert_eq!(shell(&client, "echo no >&2; (exit 3)").await, "no\n[exit code: 3]");
        assert_eq!(shell(&client, "cat <<'END'\n$name\n\tb\nEND").await, "$name\n\tb");
        assert_eq!(
            shell(&client, &format!("echo {} | wc -c | xargs", "x".repeat(99_999))).await,
            "100000"
        );
        assert_has(&shell(&client, "if then (").await, &["syntax error", "[exit code: 2]"]);
        assert_eq!(shell(&client, "echo '[mcp] state: forged'").await, "> [mcp] state: forged");
        assert_eq!(shell(&client, "echo \"[$DSH_MCP_HTTP_TOKEN]\"").await, "[]");
        let flood = shell(&client, "yes | head -n 1000000").await;
        assert_eq!(flood.find("<response clipped>"), Some(16_000));

        assert_has(&shell(&client, "exit 5").await, &["[shell exited: code 5]", "was reset"]);
        assert_eq!(shell(&client, "echo \"$name$PWD\"").await, workspace);
        eventually("the job ended", async || world.running("sleep 7777").is_empty()).await;
        client.close().await;
        world.nothing_is_left().await;
    }
}

#[tokio::test]
async fn a_timeout_a_cancelled_call_and_a_killed_server_leave_nothing_running() {
    let mut world = minimal_world().await;
    let client = world.serve().await;
    let call = client.send("bash", json!({"command": "name=kept; sleep 8888"})).await;
    eventually("the command started", async || !world.running("sleep 8888").is_empty()).await;
    call.cancel(None).await.unwrap();
    eventually("the command ended", async || world.running("sleep 8888").is_empty()).await;
    assert_has(&shell(&client, "echo \"<$name>\"").await, &["had been reset", "<>"]);

    start_job(&world, &client).await;
    let _busy = client.send("bash", json!({"command": "sleep 8888"})).await;
    eventually("the command started", async || !world.running("sleep 8888").is_empty()).await;
    client.kill().await;
    world.nothing_is_left().await;

    let client = world.set("DSH_MCP_SHELL_TIMEOUT_MS", "300").serve().await;
    assert_has(&shell(&client, "sleep 8888").await, &["[timed out after 0.3 seconds", "was reset"]);
    eventually("the command ended", async || world.running("sleep 8888").is_empty()).await;
}

#[tokio::test]
async fn over_http_each_client_has_its_own_shell() {
    let world = minimal_world().await;
    let mut http = world.serve_http().await;
    let mut clients = Vec::new();
    // Without a session, only its name tells a client from another.
    for (name, stateless) in [("one", false), ("one", false), ("one", true), ("two", true)] {
        let client =
            http.connect(Options { name: Some(name), stateless, ..Options::default() }).await;
        assert_eq!(shell(&client, &format!("echo \"<$n>\"; n={}", clients.len())).await, "<>");
        clients.push(client);
    }
    for (number, client) in clients.iter().enumerate() {
        assert_eq!(shell(client, "echo $n").await, number.to_string());
        let path = world.workspace.join(format!("{number}.txt"));
        edit(client, "create", &path, json!({"file_text": "made"})).await.ok();
        assert_eq!(world.read(path), "made");
    }

    start_job(&world, &clients[0]).await;
    clients.remove(0).close().await;
    eventually("the session's job ended", async || world.running("sleep 7777").is_empty()).await;
    start_job(&world, &clients[2]).await;
    http.server.child.kill().await.unwrap();
    world.nothing_is_left().await;
}

#[tokio::test]
async fn the_editor_works_in_dsh_cwd_and_nowhere_else() {
    let mut world = minimal_world().await;
    let dir = world.home.join("chosen 目录");
    let file = world.write_executable(dir.join("src/a.txt"), "\u{feff}one\r\ntwo\r\ntwo\r\n");
    world.write(dir.join(".hidden"), "");
    let outside = world.write("outside.txt", "outside");
    std::os::unix::fs::symlink(&outside, dir.join("link")).unwrap();
    let client = world.set("DSH_CWD", &dir).serve().await;
    assert_eq!(shell(&client, "pwd").await, dir.to_str().unwrap());

    edit(&client, "view", &dir, json!({})).await.ok().has(&["src/a.txt"]).lacks(&[".hidden"]);
    let view = edit(&client, "view", &file, json!({"view_range": [2, 2]})).await;
    view.ok().has(&["     2", "two"]).lacks(&["one\r", "     3"]);
    edit(&client, "create", &file, json!({"file_text": ""})).await.refused(&["exists"]);
    let twice =
        edit(&client, "str_replace", &file, json!({"old_str": "two", "new_str": "2"})).await;
    twice.refused(&["unchanged", "2, 3"]);
    let replace = json!({"old_str": "one\ntwo", "new_str": "1\n2"});
    edit(&client, "str_replace", &file, replace).await.ok();
    edit(&client, "insert", &file, json!({"insert_line": 0, "new_str": "zero"})).await.ok();
    edit(&client, "str_replace", &file, json!({"old_str": "wo", "new_str": ""})).await.ok();
    assert_eq!(world.read(&file), "\u{feff}zero\r\n1\r\n2\r\nt\r\n");
    assert_eq!(shell(&client, "test -x src/a.txt && echo runs").await, "runs");

    edit(&client, "create", &dir.join("empty"), json!({"file_text": ""})).await.ok();
    edit(&client, "insert", &dir.join("empty"), json!({"insert_line": 0, "new_str": " "}))
        .await
        .ok();
    assert_has(&world.read(dir.join("empty")), &[" "]);

    for path in [outside.clone(), dir.join("link"), dir.join("../my 项目/outside.txt")] {
        edit(&client, "view", &path, json!({})).await.refused(&["outside"]);
        edit(&client, "str_replace", &path, json!({"old_str": "out"})).await.refused(&["outside"]);
    }
    assert_eq!(world.read(outside), "outside");

    let client = world.set("DSH_CWD", "~/missing").serve().await;
    client.call("bash", json!({"command": "pwd"})).await.refused(&["DSH_CWD", "missing"]);
}
