//! Four servers on one store, under cancels, timeouts, model errors, plugin swaps and SIGKILL, with
//! a second writer in the tree.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use futures::future::join_all;
use proptest::prelude::Rng;
use sysinfo::Signal;

use super::*;

const SERVERS: u64 = 4;
const AT_ONCE: u64 = 5;
/// Of a server's batches, about one in this many has a worker killed, and as many the server.
const KILL_ODDS: u32 = 12;

fn swap_pack(world: &World, version: u32) {
    let pack = format!(
        "[[tool]]\nname = 'swapped'\ndescription = 'Version {version}.'\naccess = \
         'read-only'\nprompt = '{{{{ task }}}}'\nparams.task = {{ type = 'string', description = \
         'x', required = true }}\n"
    );
    world.write(world.own.join("plugins/swapped.toml"), pack);
}

/// One run, whose answer and file bear `name`. None if its server was killed first.
async fn one_run(
    world: &World,
    client: &Client,
    name: String,
    [kind, ms]: [u32; 2],
) -> Option<Option<Report>> {
    let (kind, ms, answer) = (kind % 13, ms % 300, say(&name));
    let pair =
        |name: &str| vec![write(name, "x"), write(&format!("{name}.twin"), "x"), answer.clone()];
    let slow = json!({"text": name, "sleepMs": 200});
    let (tool, steps, mut arguments) = match kind {
        0 => ("dsh_fix", vec![write(&name, "x"), answer], json!({})),
        1 => ("dsh_fix", pair(&name), json!({"isolate": "merge"})),
        2 => (
            "dsh_execute",
            vec![bash(&format!("touch {name}; sleep 0.2")), answer],
            json!({"waitMs": ms}),
        ),
        3 => ("dsh_investigate", vec![slow], json!({"waitMs": ms})),
        4 => ("dsh_investigate", vec![slow], json!({"timeoutMs": ms + 1})),
        5 => ("dsh_investigate", vec![http_error(if ms % 2 == 0 { 400 } else { 401 })], json!({})),
        6 => ("swapped", vec![answer], json!({})),
        7 => ("dsh_batch", pair(&format!("{name}-{{item}}")), json!({"items": ["a", "b"]})),
        // Each boots a DSH of its own.
        8 if ms % 3 == 0 => ("dsh_investigate", vec![answer], json!({"detach": true})),
        9 => ("dsh_investigate", vec![slow], json!({"waitMs": 0})),
        _ => ("dsh_investigate", vec![bash(&format!("printf {name}")), say("$RESULT")], json!({})),
    };
    if tool == "swapped" {
        swap_pack(world, ms);
    }
    arguments["task"] = format!("{name} {}", script(steps)).into();
    let mut report = client.try_call(tool, arguments).await.ok()?;
    if report.find("exitCode").is_none() {
        let mut about = json!({"runId": report.id()});
        let next = match kind {
            8 => "dsh_result",
            9 => "dsh_continue",
            _ => "dsh_cancel",
        };
        if kind == 9 {
            about["task"] = script([say(&format!("{name} steered"))]).into();
        }
        report = client.try_call(next, about).await.ok()?;
    }
    if kind == 9 && report.find("state").is_none() {
        // Its worker was killed before it had a conversation.
        report.refused(&["conversation"]);
        return Some(None);
    } else if report.fact("state") == "completed" {
        match kind {
            7 => _ = report.has(&["2 of 2", &format!("A {name}-a.twin "), &format!("A {name}-b ")]),
            9 => assert_eq!(report.answer(), format!("{name} steered")),
            _ => assert_eq!(report.answer(), name),
        }
        assert_ne!(kind, 5, "{report:?}");
        if kind < 3 {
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
    Some(Some(report))
}

/// The memory in bytes and the open descriptors of a server.
fn footprint(world: &World, client: &Client) -> (u64, usize) {
    let id = client.server().id;
    world.processes(|server, _| {
        (server.pid().as_u32() == id).then(|| (server.memory(), server.open_files().unwrap()))
    })[0]
}

/// Server 0 is never killed, so that its footprint tells of leaks.
async fn drive(world: &World, server: u64, batches: u64) -> Vec<Report> {
    let mut random = random(server);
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
        reports.extend(ended.into_iter().flatten().flatten());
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
    let batches = runs() / SERVERS / AT_ONCE;
    swap_pack(&world, 0);
    world.cli(&["run", "--tool", "swapped", &script([say("Ready.")])]).await.ok(&[]);
    let mut mine = String::new();
    world.write("mine", "");
    let second_writer = async {
        for line in (0..).map(|number| format!("{number}\n")) {
            assert!(append(&world, "mine", &line));
            mine += &line;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let reports = tokio::select! {
        reports = join_all((0..SERVERS).map(|server| drive(&world, server, batches))) => reports.concat(),
        () = second_writer => unreachable!("it never ends"),
    };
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
    client.play("dsh_fix", [say("This settles what was killed.")]).await.completed();
    client.close().await;

    assert_eq!(world.read("mine"), mine);
    let batched = regex::Regex::new(r"^(s\w+-[ab]|.*\.twin)$").unwrap();
    for name in
        world.workspace.read_dir().unwrap().map(|it| it.unwrap().file_name().into_string().unwrap())
    {
        let other = name.strip_suffix(".twin").map_or(format!("{name}.twin"), str::to_owned);
        assert!(!batched.is_match(&name) || world.exists(other), "{name} landed alone");
    }
    no_litter_is_left(&world).await;
}
