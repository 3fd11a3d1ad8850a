//! The run store, and the commands that read it.

use std::path::PathBuf;

use rusqlite::Connection;

use crate::support::*;

fn store(world: &World) -> PathBuf {
    world.own.join("data/runs.db")
}

#[tokio::test]
async fn the_terminal_runs_lists_totals_and_purges() {
    let world = World::new().await;
    world.configure("wait_ms = 0");
    let task = format!("- a list item\n{}", script([write("made", "purge-me\n"), say("Made.")]));
    let output = world.cli(&["run", &task]).await;
    let report = output.report();
    report.completed().has(&["A made"]);
    assert_has(&output.stderr, &["editing made"]);
    let arguments = [
        "run",
        "--json",
        "--tool",
        "dsh_continue",
        "--arg",
        &format!("runId={}", report.id()),
        "-",
    ];
    let failed = world.cli_with_input(&arguments, script([http_error(401)])).await;
    assert_eq!(failed.failed(&[]).json()["error"]["code"], "AUTH");
    world.cli(&["run", "--tol"]).await.failed(&["no such option"]);
    world.cli(&["run", "--arg", "waitMs=0", "x"]).await.failed(&["waits to the end"]);
    assert_eq!(world.running(""), [0; 0]);

    let listed = world.cli(&["runs"]).await.stdout;
    assert_has(
        &listed,
        &[&format!("\n{}\tcompleted\t", report.id()), "\tfailed\t", "- a list item SCRIPT"],
    );
    assert_lacks(&listed, &["\x1b"]);
    assert_eq!(world.cli(&["runs", "--json"]).await.json()[1]["runId"], report.id());
    assert_eq!(world.cli(&["runs", "show", report.id()]).await.stdout, report.text);
    let usage = world.cli(&["runs", "usage", "--json"]).await.json();
    let total =
        |key| usage.as_array().unwrap().iter().map(|day| day[key].as_u64().unwrap()).sum::<u64>();
    assert_eq!(
        (total("runs"), total("in"), &usage[0]["project"]),
        (2, 200, &json!(world.workspace))
    );

    let kept = || walkdir::WalkDir::new(world.own.join("data")).into_iter().map(Result::unwrap);
    #[cfg(unix)]
    for private in [world.own.join("data"), store(&world)] {
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&private.metadata().unwrap()) & 0o077, 0);
    }
    world.cli(&["runs", "purge"]).await.ok(&["Removed 2 runs", "DSH keeps logs of its own"]);
    world.cli(&["runs", "show", report.id()]).await.failed(&["unknown runId"]);
    for file in kept().filter(|entry| entry.file_type().is_file()) {
        assert_lacks(&String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()), &["purge-me"]);
    }
}

#[tokio::test]
async fn the_terminal_follows_and_cancels_a_servers_run_and_the_hook_announces_each_once() {
    let world = World::new().await;
    let event = json!({"cwd": world.workspace, "hook_event_name": "UserPromptSubmit"}).to_string();
    let hook = async || world.cli_with_input(&["hook"], &event).await.ok(&[]).stdout.clone();
    assert_eq!(hook().await, "");
    let client = world.serve().await;
    client.play("dsh_investigate", [say("Collected by its call.")]).await.completed();
    let followed = client.begin("dsh_investigate", [gate("followed", say("Followed."))]).await;
    let cancelled = client.begin("dsh_investigate", [gate("never", say("no"))]).await;
    let forgotten = client.begin("dsh_investigate", [gate("forgotten", say("Forgotten."))]).await;
    world.model.reached("followed").await;
    assert_eq!(hook().await, "");

    let follower = world.command(&["runs", "show", &followed, "--part", "answer"]).spawn().unwrap();
    world.cli(&["runs", "cancel", &cancelled]).await.ok(&["state: cancelled"]);
    world.model.open("followed");
    Output::from(follower.wait_with_output().await.unwrap()).ok(&["Followed."]);

    world.model.open("forgotten");
    eventually("it ended", async || {
        world.cli(&["runs"]).await.stdout.contains(&format!("{forgotten}\tcompleted"))
    })
    .await;
    let elsewhere = json!({"cwd": world.dsh_home}).to_string();
    assert_eq!(world.cli_with_input(&["hook"], elsewhere).await.stdout, "");
    let announced: Value =
        serde_json::from_str(&futures::future::join_all((0..4).map(|_| hook())).await.concat())
            .unwrap();
    let text = announced["hookSpecificOutput"]["additionalContext"].as_str().unwrap();
    assert_eq!(text.lines().count(), 1, "{text}");
    assert_has(text, &[&forgotten, "completed", "dsh_result"]);
    assert_eq!(hook().await, "");

    let _waiting =
        client.send("dsh_investigate", json!({"task": script([gate("left", say("no"))])})).await;
    world.model.reached("left").await;
    client.close().await;
    assert_has(&hook().await, &["has ended: interrupted"]);
}

#[tokio::test]
async fn old_records_expire() {
    let mut world = World::new().await;
    world.set("DSH_BIN", "missing").set("DSH_MCP_HISTORY_DAYS", "2");
    let client = world.serve().await;
    let [old, recent] = [client.play("dsh_fix", []).await, client.play("dsh_fix", []).await];
    client.close().await;
    let age = "UPDATE runs SET created_ms = created_ms - ?1 * 86400000, updated_ms = updated_ms - \
               ?1 * 86400000 WHERE id = ?2";
    for days_and_id in [(3, old.id()), (1, recent.id())] {
        Connection::open(store(&world)).unwrap().execute(age, days_and_id).unwrap();
    }
    let has_snapshots = |run: &Report| {
        let mut files = walkdir::WalkDir::new(world.own.join("data")).into_iter().flatten();
        files.any(|file| file.file_name().to_string_lossy().contains(run.id()))
    };
    assert!(has_snapshots(&old));
    world.serve().await.result(old.id()).await.refused(&["expired"]);
    assert!(!has_snapshots(&old) && has_snapshots(&recent));
    world.cli(&["runs"]).await.ok(&[recent.id()]);
    world.set("DSH_MCP_HISTORY_DAYS", "0");
    assert_eq!(world.cli(&["runs"]).await.stdout, "");
}

#[tokio::test]
async fn an_unusable_store_is_explained_and_loses_no_answer() {
    let world = World::new().await;
    let delivers = async |client: &Client, problem: &[&str]| {
        let report = client.play("dsh_investigate", [say("Still here.")]).await;
        report.completed().has(&["Still here.", "not stored"]).has(problem);
        assert_eq!(client.part(report.id(), "answer").await, "Still here.");
        report
    };
    world.write(store(&world), "This is not a database, whatever its name says.".repeat(100));
    world.cli(&["runs"]).await.failed(&["runs.db", "corrupt", "move it away"]);
    let client = world.serve().await;
    let unstored = delivers(&client, &["corrupt"]).await;
    std::fs::remove_file(store(&world)).unwrap();
    eventually("the backlog was stored", async || {
        world.cli(&["runs"]).await.stdout.contains(unstored.id())
    })
    .await;

    let other = Connection::open(store(&world)).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    delivers(&client, &["locked", "Close the program"]).await;
    other
        .execute_batch("PRAGMA user_version = 99; COMMIT; PRAGMA wal_checkpoint(TRUNCATE)")
        .unwrap();
    drop(other);

    let before = std::fs::read(store(&world)).unwrap();
    delivers(&client, &["newer dsh-mcp", "Upgrade"]).await;
    client.close().await;
    world.cli(&["runs", "purge"]).await.failed(&["newer dsh-mcp"]);
    assert!(std::fs::read(store(&world)).unwrap() == before);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_loses_no_answer() {
    let world = World::new().await;
    let data = world.own.join("data");
    std::fs::create_dir_all(&data).unwrap();
    let mut run = world.program("bwrap");
    run.args(["--dev-bind", "/", "/", "--size", "262144", "--tmpfs"]).arg(data).arg(&world.binary);
    run.args(["run", &script([write("made", "x"), json!({"text": "Long. ", "repeat": 100_000})])]);
    let report = Output::from(run.output().await.unwrap()).report();
    report.completed().has(&["Long. Long.", "A made", "not stored", "Free some disk space"]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn purge_makes_room_on_a_full_disk() {
    let world = World::new().await;
    let data = world.own.join("data");
    std::fs::create_dir_all(&data).unwrap();
    let copies = script([bash("head -c 300000 /dev/urandom > made"), say("Made.")]);
    let answer = script([json!({"text": "Long. ", "repeat": 50_000})]);
    for (tool, task) in [("delegate_to_dsh", copies), ("dsh_investigate", answer)] {
        let commands = r#"set -e; "$0" run --tool "$2" "$3" >/dev/null; cat /dev/zero > "$1/filler" || true
            "$0" runs purge; test -z "$("$0" runs)"; head -c 200000 /dev/zero > "$1/room""#;
        let mut shell = world.program("bwrap");
        shell.args(["--dev-bind", "/", "/", "--size", "2097152", "--tmpfs"]).arg(&data);
        shell.args(["sh", "-c", commands]).args([&world.binary, &data]).args([tool, &task]);
        Output::from(shell.output().await.unwrap()).ok(&["Removed 1 runs"]);
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "its commands are for bash")]
async fn purge_removes_the_copies_whose_records_are_gone() {
    let world = World::new().await;
    world.write("kept.txt", "a copy\n");
    world.cli(&["run", &script([bash("echo new > kept.txt"), say("Done.")])]).await.ok(&[]);
    std::fs::remove_file(store(&world)).unwrap();
    world.cli(&["runs", "purge"]).await.ok(&["Removed 0 runs"]);
    let files = world.own.join("data/changes/v1").read_dir().unwrap();
    assert_eq!(files.map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>(), 0);
}
