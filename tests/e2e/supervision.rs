//! The agent does nothing that the host has not seen and allowed.

use std::time::Duration;

use sysinfo::Signal;

use crate::support::*;

on_each_dsh!(
    a_dsh_whose_companion_misbehaves_is_refused,
    the_agent_waits_for_a_suspended_server,
    one_worker_serves_readers_and_writers,
    a_subagents_calls_are_the_runs,
    a_command_cannot_speak_for_the_companion,
    long_output_is_left_on_no_disk,
);

async fn a_dsh_whose_companion_misbehaves_is_refused(mut world: World) {
    let dsh = world.env["DSH_BIN"].clone();
    for (index, edit) in [
        "d",
        "s/^export async function apply(ctx) {/& throw new Error('moved')/",
        "s/ctx.on(hook,/ctx.on(`old-${hook}`,/",
        "s/'fs.editText'/'fs.gone'/",
        "s/ctx.on('llm.stream', stream/ctx.on('gone', stream/",
        "s/tool, input, mode, folder/name: tool, input, mode, folder/",
    ]
    .into_iter()
    .enumerate()
    {
        // As a later DSH would be, in which what the companion uses has changed.
        let wrapper = format!(
            "#!/bin/sh\nfor file in {:?}/cache/*/companion-*.mjs; do\n  [ ! -e \"$file\" ] || sed \
             -i {} \"$file\"\ndone\nexec {dsh:?} \"$@\"\n",
            world.own,
            shlex::try_quote(edit).unwrap()
        );
        let wrapper = world.write_executable(world.root.join(format!("dsh-{index}")), &wrapper);
        world.set("DSH_BIN", wrapper);
        let client = world.serve().await;
        let steps = if edit.contains("llm") {
            vec![say("Unseen.")]
        } else {
            vec![bash("touch ran"), say("Done.")]
        };
        client
            .play("delegate_to_dsh", steps)
            .await
            .failed("SPAWN_FAILED")
            .has(&["cannot supervise this DSH", "Upgrade dsh-mcp"]);
        assert!(!world.exists("ran"), "{edit}");
        client.close().await;
    }
}

async fn the_agent_waits_for_a_suspended_server(world: World) {
    let client = world.serve().await;
    let id = client
        .begin(
            "delegate_to_dsh",
            [bash("touch before"), gate("next", bash("touch after")), say("Done.")],
        )
        .await;
    world.model.reached("next").await;
    // A server that is suspended in the middle of a write keeps the store locked.
    let store = rusqlite::Connection::open(world.own.join("data/runs.db")).unwrap();
    store.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert!(signal(client.server().id, Signal::Stop));
    eventually("it was suspended", async || {
        let stopped = world.processes(|process, _| {
            (process.status() == sysinfo::ProcessStatus::Stop).then(|| process.pid().as_u32())
        });
        stopped.contains(&client.server().id)
    })
    .await;
    drop(store);
    world.model.open("next");
    world
        .cli(&["runs", "cancel", &id])
        .await
        .ok(&["state: running", "its server is not answering"]);
    assert!(!world.exists("after"));
    assert!(signal(client.server().id, Signal::Continue));
    client.result(&id).await.failed("CANCELLED").has(&["A before"]);

    let late = script([gate("late", bash("touch after")), say("Done.")]);
    let run =
        client.call("delegate_to_dsh", json!({"task": late, "timeoutMs": 3000, "waitMs": 0})).await;
    world.model.reached("late").await;
    assert!(signal(client.server().id, Signal::Stop));
    world.model.open("late");
    tokio::time::sleep(Duration::from_millis(3100)).await;
    assert!(signal(client.server().id, Signal::Continue));
    client.result(run.id()).await.failed("TIMEOUT");
    assert!(!world.exists("after"));
}

async fn one_worker_serves_readers_and_writers(world: World) {
    let client = world.serve().await;
    let steps = |name: &str| {
        [
            gate("go", bash(&format!("touch {name}"))),
            write(&format!("{name}.txt"), "x"),
            say("Done."),
        ]
    };
    let writer = client.begin("delegate_to_dsh", steps("writer")).await;
    let reader = client.begin("dsh_investigate", steps("reader")).await;
    eventually("both asked the model", async || world.model.requests().len() == 2).await;
    assert_eq!(world.workers().len(), 1);
    world.model.open("go");
    client.result(&reader).await.completed().has(&["denied: 2"]);
    client.result(&writer).await.completed().has(&[
        "changedFiles: 2\n",
        "A writer",
        "A writer.txt",
    ]);
    client
        .call("dsh_continue", json!({"runId": reader, "task": script(steps("reader"))}))
        .await
        .completed()
        .has(&["denied: 2"]);
    assert!(!world.exists("reader") && !world.exists("reader.txt"));
}

async fn a_subagents_calls_are_the_runs(world: World) {
    world.configure("allow_full = true");
    let child = json!({"description": "Help", "prompt": script([bash("echo child; exit 3"), say("Helped.")]), "run_in_background": false});
    let task = script([tool("subagent", child), say("Waiting."), say("Done.")]);
    let client = world.serve().await;
    let report = client.call("delegate_to_dsh", json!({"task": task, "preset": "full"})).await;
    report.completed().has(&[
        "commands: 1 (1 failed)",
        &format!("tokens: {}00 in", world.model.requests().len()),
    ]);
    assert_has(&client.part(report.id(), "commands").await, &["$ echo child; exit 3  (exit 3)"]);
}

async fn a_command_cannot_speak_for_the_companion(world: World) {
    let client = world.serve().await;
    let id = client.begin("delegate_to_dsh", [gate("up", say("Up."))]).await;
    world.model.reached("up").await;
    let channel = world.processes(|process, _| {
        process
            .environ()
            .iter()
            .find_map(|it| it.to_str()?.strip_prefix("DSH_MCP_COMPANION=").map(str::to_owned))
    });
    let (port, token) = channel[0].split_once(':').unwrap();
    let look = "env | grep -c DSH_MCP_COMPANION";
    let speak =
        format!("(exec 3<>/dev/tcp/127.0.0.1/{port} && echo {token} >&3 && echo CONNECTED) 2>&1");
    world.model.open("up");
    client.result(&id).await.completed();
    assert!(
        client
            .play("delegate_to_dsh", [bash(look), say("$RESULT")])
            .await
            .answer()
            .starts_with("0\n")
    );
    let report = client.play("delegate_to_dsh", [bash(&speak), say("$RESULT")]).await;
    assert_has(report.completed().answer(), &["refused"]);
}

async fn long_output_is_left_on_no_disk(mut world: World) {
    let temporary = world.root.join("tmp");
    std::fs::create_dir(&temporary).unwrap();
    world.set("TMPDIR", &temporary);
    let spills = || {
        let files = walkdir::WalkDir::new(&world.root)
            .into_iter()
            .flatten()
            .filter(|it| it.file_type().is_file());
        let holds_it = |path: &std::path::Path| {
            std::fs::read(path)
                .is_ok_and(|bytes| memchr::memmem::find(&bytes, b"\n200000\n200001\n").is_some())
        };
        files.map(walkdir::DirEntry::into_path).filter(|path| holds_it(path)).collect::<Vec<_>>()
    };
    for is_killed in [false, true] {
        let client = world.serve().await;
        client.play("dsh_execute", [bash("seq 400000"), say("Ran.")]).await.completed();
        assert!(!spills().is_empty());
        if is_killed {
            client.kill().await
        } else {
            client.close().await
        }
        eventually("the output was removed", async || spills().is_empty()).await;
    }
}
