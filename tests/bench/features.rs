//! Each feature through each interface, at a usual size and at a large one.

use crate::interfaces::{Interface, Interfaces};
use crate::server::pack;
use crate::support::*;
use crate::timing::heading;

const REPEATS: usize = 5;

pub async fn run() {
    let world = World::new().await;
    world.write("src/cart.rs", "fn total() {}\n");
    for (name, tools) in [("small", 5), ("large", 50)] {
        world.write(world.own.join(format!("plugins/{name}.toml")), pack(name, tools));
    }
    let all = Interfaces::start(world).await;
    heading(&["Feature", "stdio", "HTTP", "CLI"]);
    answer(&all, "2 KB", 2_000).await;
    answer(&all, "5 MB", 5_000_000).await;
    let done = || json!({"task": script([say("Done.")])});
    delegation(&all, "A tool from a pack of 5", "small_0", done()).await;
    delegation(&all, "A tool from a pack of 50", "large_0", done()).await;
    let noisy = json!({"task": script([bash("seq 1000000"), say("Done.")])});
    delegation(&all, "`dsh_execute`, 7 MB of output", "dsh_execute", noisy).await;
    all.row("`dsh_status`", REPEATS, async |way, times| {
        times.add(way.call("dsh_status", json!({}))).await.ok();
    })
    .await;
    all.row("Detaching, until the id is returned", REPEATS, async |way, times| {
        let detached = json!({"task": script([say("Done.")]), "detach": true});
        let started = times.add(way.call("dsh_investigate", detached)).await;
        all.clients[0].result(started.ok().id()).await.completed();
    })
    .await;
    changes(&all, 10).await;
    changes(&all, 1000).await;
}

/// Too slow to repeat.
pub async fn run_long_ones() {
    heading(&["Long work", "stdio", "HTTP", "CLI"]);
    for count in [30, 500] {
        let world = World::new().await;
        let items = Vec::from_iter((0..count).map(|n| format!("package-{n}")));
        items.iter().for_each(|item| drop(world.write(format!("{item}/version"), "1\n")));
        let all = Interfaces::start(world).await;
        let task = script([bash("echo 2 >> {item}/version"), say("Done.")]);
        let call = json!({"task": task, "items": items, "verify": "grep 2 {item}/version"});
        all.row(&format!("A batch of {count} checked changes"), 1, async |way, times| {
            times.add(way.call("dsh_batch", call.clone())).await.completed();
        })
        .await;
    }
    let world = World::new().await;
    world.write("a.rs", "fn total() {}\n".repeat(2000));
    let all = Interfaces::start(world).await;
    for count in [200, 2000] {
        let line = |line| tool("read", json!({"file_path": "a.rs", "offset": line, "limit": 1}));
        let call = json!({"task": script((1..=count).map(line).chain([say("Read.")]))});
        all.row(&format!("A run of {count} reads"), 1, async |way, times| {
            assert_eq!(
                times.add(way.call("dsh_investigate", call.clone())).await.answer(),
                "Read."
            );
        })
        .await;
    }
}

/// Returns the last run's id.
async fn delegation(all: &Interfaces, measure: &str, tool: &str, arguments: Value) -> String {
    let mut id = String::new();
    all.row(measure, REPEATS, async |way, times| {
        id = times.add(way.call(tool, arguments.clone())).await.completed().id().into();
    })
    .await;
    id
}

async fn whole_part(all: &Interfaces, measure: &str, id: &str, part: &str) {
    all.row(measure, REPEATS, async |way, times| match way {
        Interface::Mcp(client) => drop(times.add(client.part(id, part)).await),
        Interface::Cli(world) => {
            _ = times.add(world.cli(&["runs", "show", id, "--part", part])).await.ok(&[])
        }
    })
    .await;
}

async fn answer(all: &Interfaces, size: &str, bytes: usize) {
    let line = "It is in src/cart.rs:1, as this says.\n";
    let call = json!({"task": script([json!({"text": line, "repeat": bytes / line.len()})])});
    let id = delegation(
        all,
        &format!("Investigation with an answer of {size}"),
        "dsh_investigate",
        call,
    )
    .await;
    whole_part(all, "Reading all of that answer", &id, "answer").await;
}

async fn changes(all: &Interfaces, files: usize) {
    for n in 0..files {
        let lines = String::from_iter((0..200).map(|line| format!("{n} {line}\n")));
        all.world.write(format!("d{files}/{n}.txt"), lines);
    }
    let task =
        script([bash(&format!("for f in d{files}/*; do echo more >> $f; done")), say("Done.")]);
    let measure = format!("Delegation that changes {files} files");
    let mut id = delegation(all, &measure, "delegate_to_dsh", json!({"task": task})).await;
    whole_part(all, "Its diff", &id, "diff").await;
    // Each undo takes back the one before.
    all.row("Its undo", REPEATS, async |way, times| {
        id = times.add(way.call("dsh_undo", json!({"runId": id}))).await.completed().id().into();
    })
    .await;
    let mut checked = json!({"task": task, "verify": format!("grep -q more d{files}/0.txt"), "protect": ["src/**"]});
    delegation(all, "The same with `verify` and `protect`", "dsh_fix", checked.clone()).await;
    checked["isolate"] = "merge".into();
    delegation(all, "The same, isolated and merged", "dsh_fix", checked).await;
    all.row("`dsh_apply` of such a held run", REPEATS, async |way, times| {
        let held = all.clients[0].call("dsh_fix", json!({"task": task, "isolate": "hold"})).await;
        times.add(way.call("dsh_apply", json!({"runId": held.id()}))).await.completed();
    })
    .await;
}
