//! An error names what really went wrong.

use crate::support::*;

on_each_dsh!(
    the_providers_own_words_are_carried,
    a_failed_connection_says_how,
    a_deleted_workspace_is_named
);

/// DSH's retries are the slowest part of a failure.
fn without_retries(world: &mut World) {
    world.patch_dsh("- {id: llm-retry, disabled: true}");
}

async fn the_providers_own_words_are_carried(mut world: World) {
    without_retries(&mut world);
    let client = world.serve().await;
    for (step, code, cause) in [
        (
            json!({"status": 400, "text": "Input token exceed the limit"}),
            "MODEL_ERROR",
            "outgrew the model's context (Input token",
        ),
        (json!({"status": 402, "text": "Insufficient Balance"}), "QUOTA", "Insufficient Balance"),
        (
            json!({"status": 400, "text": "Content Exists Risk"}),
            "MODEL_ERROR",
            "HTTP 400 (Content Exists Risk)",
        ),
        (json!({}), "EMPTY_ANSWER", "dsh_continue"),
    ] {
        client
            .play("dsh_investigate", [step])
            .await
            .failed(code)
            .has(&[cause])
            .lacks(&["model's name", "not counting"]);
    }
}

async fn a_failed_connection_says_how(mut world: World) {
    without_retries(&mut world);
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let plain = world.model.url.replace("http:", "https:");
    for (url, cause) in [
        (format!("http://{}", closed.local_addr().unwrap()), "Nothing listens there"),
        (plain, "does not speak TLS"),
    ] {
        world.set("DEEPSEEK_BASE_URL", url);
        world
            .serve()
            .await
            .play("dsh_investigate", [say("Never.")])
            .await
            .failed("MODEL_ERROR")
            .has(&[cause, "127.0.0.1:"]);
    }
}

async fn a_deleted_workspace_is_named(world: World) {
    world.write("app/a.txt", "a");
    let client = world.serve().await;
    let task = script([gate("next", read("a")), say("Done.")]);
    let run =
        client.call("delegate_to_dsh", json!({"task": task, "cwd": "app", "waitMs": 0})).await;
    world.model.reached("next").await;
    std::fs::remove_dir_all(world.workspace.join("app")).unwrap();
    world.model.open("next");
    client.result(run.id()).await.failed("WORKSPACE_GONE").has(&["was deleted or moved"]);
    let again = client
        .call("dsh_continue", json!({"runId": run.id(), "task": "Go on.", "format": "json"}))
        .await;
    assert_eq!(again.json["error"]["code"], "WORKSPACE_GONE");
}

#[tokio::test]
async fn a_refusal_has_a_code_and_an_unknown_tool_is_the_protocols_error() {
    let world = World::new().await;
    let client = world.serve().await;
    let refused =
        client.call("dsh_fix", json!({"task": "x", "cwd": "absent", "format": "json"})).await;
    assert_eq!(refused.refused(&["absent"]).json["error"]["code"], "REFUSED");
    assert_has(&client.call_unknown("dsh_fixx", json!({})).await, &["`dsh_fixx`", "dsh_fix, "]);
}

#[tokio::test]
async fn a_locked_store_neither_holds_an_answer_back_nor_loses_it() {
    let world = World::new().await;
    let client = world.serve().await;
    client.play("dsh_investigate", [say("Warm.")]).await.completed();
    let path = client.resource("paths").await;
    let path = path.lines().find_map(|line| line.strip_prefix("dsh-mcp run store: ")).unwrap();
    let other = rusqlite::Connection::open(path).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let report = client
        .call("dsh_investigate", json!({"task": script([say("In time.")]), "waitMs": 3000}))
        .await;
    report.completed().has(&["In time.", "this run is not stored"]);
    drop(other);
    eventually("it was stored", async || {
        world.cli(&["runs", "show", report.id()]).await.stdout.contains("In time.")
    })
    .await;
}
