//! What a user feels, beside the released commit: model requests, calls, waiting and memory.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;

use crate::bare::BareClient;
use crate::support::*;
use crate::timing::{Times, heading};
use crate::tracking::generate;

const ROUNDS: usize = 9;
const CHECK: &str = "sh check.sh";

#[derive(Clone, Copy, PartialEq)]
enum Build {
    Released,
    Current,
}

impl Build {
    const BOTH: [Self; 2] = [Self::Released, Self::Current];

    async fn world(self) -> World {
        let mut world = World::cold().await;
        if self == Self::Released {
            world.binary = required_path("DSH_MCP_BENCH_RELEASED");
        }
        // Compiling plugins would count as the server's memory.
        world.cli(&["plugin", "list"]).await.ok(&[]);
        world
    }
}

async fn row(measure: &str, cell: impl AsyncFn(Build, World) -> String) {
    let mut cells = Vec::new();
    for build in Build::BOTH {
        cells.push(cell(build, build.world().await).await);
    }
    println!("| {measure} | {} |", cells.join(" | "));
}

pub async fn run() {
    heading(&["Measure", "Released", "Now"]);
    row("Model requests that checking adds to a good fix, at most", added_requests).await;
    row("Calls, and characters read, for 30 separately checked changes", thirty_changes).await;
    row("Calls to know a small fix's result and diff", calls_for_a_diff).await;
    row("Eight fixes with 3 s of model time each", eight_fixes).await;
    over_a_bare_client().await;
    row(
        "A write after an investigation in a new server; its workers' memory; their number",
        write_after_reading,
    )
    .await;
    row("First tracked run, 30,000 files with loose objects", loose_objects).await;
}

pub async fn run_memory() {
    heading(&["Measure", "Released", "Now"]);
    row("Server's peak memory, 1,200 reads of 38 KB", many_reads).await;
    if let Some(source) = std::env::var_os("DSH_MCP_BENCH_REPOSITORY").map(PathBuf::from) {
        let cell = async |_, world| long_history(world, &source).await;
        row("Server's peak memory, tracking the given repository", cell).await;
    }
}

/// The model repairs the fault at once, and then checks in one of its usual ways, whenever asked.
async fn added_requests(_: Build, world: World) -> String {
    world.write("check.sh", "grep -q fixed state\n");
    let client = world.serve().await;
    let in_project = format!("cd '{}' && {CHECK}", world.workspace.display());
    let mut most = 0;
    for habit in [&[][..], &[&*in_project], &["sh check.sh 2>&1 | tail -5"], &[CHECK, "git status"]]
    {
        world.write("state", "broken\n");
        let turn = Vec::from_iter(habit.iter().map(|line| bash(line)).chain([say("Fixed.")]));
        let steps = [bash("echo fixed > state")].into_iter().chain(vec![turn.clone(); 5].concat());
        client.call("dsh_fix", json!({"task": script(steps), "verify": CHECK})).await;
        most = most.max(world.model.take_requests().len() - 1 - turn.len());
    }
    most.to_string()
}

async fn thirty_changes(build: Build, world: World) -> String {
    let client = world.serve().await;
    let items = Vec::from_iter((0..30).map(|n| format!("package-{n}")));
    let check = "grep 2 {item}/version";
    let task = script([write("{item}/version", "2\n"), bash(check), say("Done.")]);
    let mut reports = Vec::new();
    if build == Build::Current {
        reports.push(
            client.call("dsh_batch", json!({"task": task, "items": items, "verify": check})).await,
        );
    } else {
        for item in &items {
            let [task, verify] = [&*task, check].map(|text| text.replace("{item}", item));
            reports.push(client.call("dsh_fix", json!({"task": task, "verify": verify})).await);
        }
    }
    let chars: usize = reports.iter().map(|it| it.completed().text.chars().count()).sum();
    format!("{}; {chars}", reports.len())
}

async fn calls_for_a_diff(_: Build, world: World) -> String {
    let client = world.serve().await;
    let report = client.play("dsh_fix", [write("a", "the fix\n"), say("Done.")]).await;
    if report.completed().text.contains("+the fix") {
        return "1".into();
    }
    assert_has(&client.part(report.id(), "diff").await, &["+the fix"]);
    "2".into()
}

async fn eight_fixes(build: Build, world: World) -> String {
    world.write("code.txt", String::from_iter((0..80).map(|line| format!("line {line}\n"))));
    world.commit_all().await;
    let client = world.serve().await;
    client.play("dsh_fix", [bash("true"), say("Warm.")]).await.completed();
    let fix = async |n: usize| {
        let check = format!("grep 'fixed {n}' code.txt");
        let edit = bash(&format!("sed -i 's/^line {}$/fixed {n}/' code.txt", n * 10));
        let steps = [edit, bash(&check), json!({"text": "Done.", "sleepMs": 3000})];
        let mut call = json!({"task": script(steps), "verify": check});
        if build == Build::Current {
            call["isolate"] = "merge".into();
        }
        client.call("dsh_fix", call).await.completed();
    };
    let mut times = Times::default();
    times.add(join_all((0..8).map(fix))).await;
    assert_eq!(world.read("code.txt").matches("fixed").count(), 8);
    times.to_string()
}

async fn over_a_bare_client() {
    let worlds = [Build::Released.world().await, Build::Current.world().await];
    let mut clients = Vec::new();
    for world in &worlds {
        world.write("a.rs", "fn total() {}\n".repeat(100));
        clients.push(world.serve().await);
    }
    clients[1].play("dsh_investigate", [say("Warm.")]).await.completed();
    let mut bare = BareClient::start(&worlds[1]).await;
    let line = |line| tool("read", json!({"file_path": "a.rs", "offset": line, "limit": 1}));
    let echo = |number| bash(&format!("echo {number}"));
    for (measure, steps, calls) in [
        ("A warm answer", vec![], 20 * ROUNDS),
        ("Each of 40 reads", Vec::from_iter((1..=40).map(line)), 2 * ROUNDS),
        ("Each of 40 commands", Vec::from_iter((1..=40).map(echo)), 2 * ROUNDS),
    ] {
        let (count, task) = (steps.len().max(1), script(steps.into_iter().chain([say("Found.")])));
        let mut times: [Times; 3] = Default::default();
        for call in 0..calls {
            // The first third warms Node up.
            if call == calls / 3 {
                times = Default::default();
            }
            for (client, times) in clients.iter().zip(&mut times) {
                times.add(client.call("dsh_investigate", json!({"task": task}))).await.completed();
            }
            times[2].add(bare.ask(&worlds[1].workspace, &task)).await;
            worlds.iter().for_each(|world| drop(world.model.take_requests()));
        }
        let [released, now, limit] = times.map(|times| times.median() / count as f64);
        let (released, now) = (released - limit, now - limit);
        println!(
            "| {measure}, over a bare ACP client's {limit:.1} ms | {released:.1} ms | {now:.1} ms \
             |"
        );
    }
}

async fn write_after_reading(_: Build, world: World) -> String {
    let (mut times, mut workers) = (Times::default(), Vec::new());
    for round in 0..5 {
        let client = world.serve().await;
        client.play("dsh_investigate", [say("Looked.")]).await.completed();
        let steps = [write(&round.to_string(), "1\n"), say("Done.")];
        times.add(client.play("delegate_to_dsh", steps)).await.completed();
        workers = world.processes(|it, line| line.contains("--profile").then(|| it.memory()));
        client.close().await;
    }
    format!("{times}; {} MB; {}", workers.iter().sum::<u64>() / 1_000_000, workers.len())
}

/// What tracking adds to a run of one command.
async fn loose_objects(_: Build, world: World) -> String {
    generate(&world.workspace, 30_000);
    world.git(&["init", "--quiet"]).await;
    world.git(&["config", "gc.auto", "0"]).await;
    world.git(&["config", "maintenance.auto", "false"]).await;
    world.commit_all().await;
    // Git rereads the files that are as young as its index, to the second.
    tokio::time::sleep(Duration::from_millis(1100)).await;
    world.git(&["status"]).await;
    let client = world.serve().await;
    let [mut status, mut tracked, mut untracked] = Default::default();
    for round in 0..ROUNDS {
        Times::add(&mut status, world.git(&["status", "--porcelain", "-uall"])).await;
        for (times, track) in [(&mut untracked, false), (&mut tracked, true)] {
            let task = script([bash(&format!("echo {round} {track} > made")), say("Done.")]);
            let call = client.call("delegate_to_dsh", json!({"task": task, "trackChanges": track}));
            Times::add(times, call).await.completed();
        }
        std::fs::remove_dir_all(world.own.join("data/changes")).unwrap();
    }
    let added = tracked.median() - untracked.median();
    format!("{added:.0} ms, {:.1} times `git status`", added / status.median())
}

fn peak_memory(client: &Client) -> String {
    let peak = crate::tracking::peak_mb(&client.server().id.to_string());
    format!("{:.0} MB", peak.expect("only Linux tells"))
}

async fn many_reads(_: Build, world: World) -> String {
    for file in 0..30 {
        let line = |line| format!("{:<75}\n", format!("let value_{line} = {};", file * line));
        world.write(format!("{file}.rs"), String::from_iter((0..500).map(line)));
    }
    world.model.keep_no_requests();
    let client = world.serve().await;
    let steps = || (0..30).map(|file| read(&format!("{file}.rs"))).chain([say("Read.")]);
    let run = async |_| _ = client.play("dsh_investigate", steps()).await.completed();
    futures::stream::iter(0..40).for_each_concurrent(4, run).await;
    peak_memory(&client)
}

async fn long_history(world: World, source: &Path) -> String {
    world.git(&["clone", "--quiet", &source.to_string_lossy(), "."]).await;
    tokio::time::sleep(Duration::from_millis(1100)).await;
    world.git(&["status"]).await;
    let client = world.serve().await;
    for round in 0..3 {
        let edit = format!(
            "git ls-files | awk 'NR % 100 == {round}' | while read -r f; do echo >> \"$f\"; done"
        );
        let report = client.play("delegate_to_dsh", [bash(&edit), say("Done.")]).await;
        client.part(report.completed().id(), "diff").await;
    }
    peak_memory(&client)
}
