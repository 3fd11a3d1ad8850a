//! Four servers on one store, under cancels, timeouts, model errors, plugin swaps and SIGKILL.
//! `scripts/endurance` runs it at full length. The seed fixes the choices, not their timing.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use futures::future::join_all;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use sysinfo::Signal;

use crate::support::*;

const SERVERS: u64 = 4;
const AT_ONCE: u64 = 5;
/// Of a server's batches, about one in this many has a worker killed, and as many the server.
const KILL_ODDS: u32 = 12;

fn number(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().unwrap())
}

fn swap_pack(world: &World, version: u32) {
    let pack = format!(
        "[[tool]]\nname = 'swapped'\ndescription = 'Version {version}.'\naccess = 'read-only'\n\
         prompt = '{{{{ task }}}}'\nparams.task = {{ type = 'string', description = 'x', required = true }}\n"
    );
    world.write(world.own.join("plugins/swapped.toml"), pack);
}

/// One run, whose answer and file bear `name`. None if its server was killed first.
async fn one_run(
    world: &World,
    client: &Client,
    name: String,
    [kind, ms]: [u32; 2],
) -> Option<Report> {
    let (ms, answer) = (ms % 300, say(&name));
    let slow = json!({"text": name, "sleepMs": 200});
    let (tool, steps, mut arguments) = match kind % 10 {
        0 => ("dsh_fix", vec![write(&name, "x"), answer], json!({})),
        1 => ("dsh_fix", vec![write(&name, "x"), answer], json!({"isolate": "merge"})),
        2 => (
            "dsh_execute",
            vec![bash(&format!("touch {name}; sleep 0.2")), answer],
            json!({"waitMs": ms}),
        ),
        3 => ("dsh_investigate", vec![slow], json!({"waitMs": ms})),
        4 => ("dsh_investigate", vec![slow], json!({"timeoutMs": ms + 1})),
        5 => ("dsh_investigate", vec![http_error(if ms % 2 == 0 { 400 } else { 401 })], json!({})),
        6 => ("swapped", vec![answer], json!({})),
        _ => ("dsh_investigate", vec![bash(&format!("printf {name}")), say("$RESULT")], json!({})),
    };
    if tool == "swapped" {
        swap_pack(world, ms);
    }
    arguments["task"] = format!("{name} {}", script(steps)).into();
    let mut report = client.try_call(tool, arguments).await.ok()?;
    if report.find("exitCode").is_none() {
        report = client.try_call("dsh_cancel", json!({"runId": report.id()})).await.ok()?;
    }
    if report.fact("state") == "completed" {
        assert_eq!(report.answer(), name);
        assert_ne!(kind % 10, 5, "{report:?}");
        if kind % 10 < 3 {
            assert!(
                report.text.contains(&format!("A {name} ")) && world.exists(&name),
                "{report:?}"
            );
        }
    } else {
        report.refused(&["[mcp] error: "]).lacks(&["PLUGIN_FAILED", "a bug"]);
        let names = regex::Regex::new(r"s\db\d+n\d").unwrap();
        assert!(names.find_iter(report.answer()).all(|found| found.as_str() == name), "{report:?}");
    }
    Some(report)
}

/// The memory in bytes and the open descriptors of a server.
fn footprint(world: &World, client: &Client) -> (u64, usize) {
    let id = client.server().id;
    world.processes(|server, _| {
        (server.pid().as_u32() == id).then(|| (server.memory(), server.open_files().unwrap()))
    })[0]
}

/// Server 0 is never killed, so that its footprint tells of leaks.
async fn drive(world: &World, server: u64, batches: u64, seed: u64) -> Vec<Report> {
    let mut random = TestRng::from_seed(
        RngAlgorithm::ChaCha,
        blake3::hash(format!("{seed} {server}").as_bytes()).as_bytes(),
    );
    let (mut client, mut reports, mut footprints) = (world.serve().await, Vec::new(), Vec::new());
    for batch in 0..batches {
        let [fault, delay, victim] = [(); 3].map(|()| random.next_u32());
        let kills_server = server > 0 && (fault % KILL_ODDS == 0 || batch == server);
        let kills_worker = fault % KILL_ODDS == 1 || batch == server + 1;
        let choices: Vec<_> =
            (0..AT_ONCE).map(|_| [random.next_u32(), random.next_u32()]).collect();
        let name = |n: usize| format!("s{server}b{batch}n{n}");
        let runs = choices
            .into_iter()
            .enumerate()
            .map(|(n, choice)| one_run(world, &client, name(n), choice));
        let sabotage = async {
            tokio::time::sleep(Duration::from_millis(u64::from(delay % 400))).await;
            let id = client.server().id;
            let workers = world.processes(|process, _| {
                (process.parent()?.as_u32() == id).then(|| process.pid().as_u32())
            });
            if kills_server {
                signal(id, Signal::Kill);
            } else if kills_worker && !workers.is_empty() {
                signal(workers[victim as usize % workers.len()], Signal::Kill);
            }
        };
        let (ended, ()) = tokio::join!(join_all(runs), sabotage);
        assert!(kills_server || ended.iter().all(Option::is_some), "{}", client.server().stderr());
        reports.extend(ended.into_iter().flatten());
        world.model.take_requests();
        if kills_server {
            std::mem::replace(&mut client, world.serve().await).kill().await;
        } else if server == 0 {
            footprints.push(footprint(world, &client));
        }
    }
    if server == 0 {
        let quarters: Vec<_> = footprints
            .chunks(footprints.len().div_ceil(4))
            .map(|quarter| *quarter.iter().max().unwrap())
            .collect();
        println!("server 0, peak bytes and descriptors by quarter: {quarters:?}");
        let (early, late) = (quarters[1], quarters[quarters.len() - 1]);
        assert!(late.0 < early.0 + 20_000_000 && late.1 <= early.1 + 12, "{footprints:?}");
    }
    client.close().await;
    reports
}

#[tokio::test]
#[ignore = "slow: it boots DSH some twenty times"]
async fn every_run_ends_truly_and_nothing_is_left() {
    let world = World::new().await;
    let batches = number("DSH_MCP_TEST_RUNS", 160) / SERVERS / AT_ONCE;
    swap_pack(&world, 0);
    world.cli(&["run", "--tool", "swapped", &script([say("Ready.")])]).await.ok(&[]);
    let seed = number("DSH_MCP_TEST_SEED", 1);
    let reports =
        join_all((0..SERVERS).map(|server| drive(&world, server, batches, seed))).await.concat();
    world.nothing_is_left().await;

    let stored = world.cli(&["runs", "--json", "--limit", "0"]).await.json();
    let stored: HashMap<_, _> = stored
        .as_array()
        .unwrap()
        .iter()
        .map(|run| (run["runId"].as_str().unwrap(), run))
        .collect();
    let mut states = BTreeMap::<&str, u32>::new();
    stored.values().for_each(|run| *states.entry(run["state"].as_str().unwrap()).or_default() += 1);
    println!("{} reports; stored: {states:?}", reports.len());
    assert!(!states.contains_key("queued") && !states.contains_key("running"));
    assert!(states["completed"] as usize > stored.len() / 4);

    let client = world.serve().await;
    for report in &reports {
        assert_eq!(client.result(report.id()).await.text, report.text);
    }
    client.close().await;

    let files =
        walkdir::WalkDir::new(&world.own).into_iter().map(|entry| entry.unwrap().into_path());
    let is_litter = |path: &std::path::PathBuf| {
        path.parent().unwrap().ends_with("live")
            || path.file_name().unwrap().to_string_lossy().contains("tmp")
                && *path != world.own.join("cache/tmp")
    };
    assert_eq!(files.filter(is_litter).collect::<Vec<_>>(), [""; 0].map(std::path::PathBuf::from));
}
