//! The server by itself: starting, idling, plugins, the minimal tools and a large store.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use dsh_mcp::config::Config;
use dsh_mcp::plugin::{self, Call, Field, Plugins};

use crate::support::*;
use crate::timing::{Times, heading};

pub async fn run() {
    heading(&["Server", "Measured"]);
    let world = World::cold().await;
    starting(&world).await;
    dropping_in(&world).await;
    idling().await;
    plugin_call(&world).await;
    minimal_tools().await;
    large_store().await;
}

/// A pack whose tools are `NAME_0` and up.
pub fn pack(name: &str, tools: usize) -> String {
    let tool = |n| {
        format!(
            "[[tool]]\nname = '{name}_{n}'\ndescription = 'Answer a question.'\naccess = \
             'read-only'\nprompt = 'Answer briefly: {{{{ task }}}}'\nparams.task = {{ type = \
             'string', description = 'The question.', required = true }}\n"
        )
    };
    (0..tools).map(tool).collect()
}

async fn time_to_list(world: &World, times: &mut Times) -> Vec<Value> {
    let (tools, client) = times
        .add(async {
            let client = world.serve().await;
            (client.tools().await, client)
        })
        .await;
    client.close().await;
    tools
}

async fn starting(world: &World) {
    let [mut first, mut later, mut crowded, mut large] = Default::default();
    for _ in 0..5 {
        time_to_list(&World::cold().await, &mut first).await;
    }
    world.cli(&["plugin", "list"]).await.ok(&[]);
    let mut tools = Vec::new();
    for _ in 0..21 {
        tools = time_to_list(world, &mut later).await;
    }
    let component = include_bytes!("../../host/builtin/citations.wasm");
    for n in 0..25 {
        world.write(world.own.join(format!("plugins/pack{n}.toml")), pack(&format!("pack{n}"), 1));
        // A custom section makes each a component of its own.
        world.write(
            world.own.join(format!("plugins/check{n}.wasm")),
            [&component[..], &[0, 3, 1, b'n', n]].concat(),
        );
    }
    world.cli(&["plugin", "list"]).await.ok(&[]);
    for _ in 0..21 {
        assert_eq!(time_to_list(world, &mut crowded).await.len(), tools.len() + 25);
    }
    let padding = [&[0, 0x80, 0x80, 0x80, 0x10][..], &vec![0; 1 << 25]].concat();
    world.write(world.own.join("plugins/large.wasm"), [&component[..], &padding].concat());
    world.cli(&["plugin", "list"]).await.ok(&["large\tready"]);
    for _ in 0..21 {
        time_to_list(world, &mut large).await;
    }
    println!("| Default `tools/list` | {} bytes |", json!({"tools": tools}).to_string().len());
    println!("| Start to `tools/list` | {later} |");
    println!("| The same, with 25 components and 25 packs | {crowded} |");
    println!("| The same, with a 34 MB component too | {large} |");
    println!("| The same, the first time ever | {first} |");
}

async fn dropping_in(world: &World) {
    let client = world.serve().await;
    let mut times = Times::default();
    for n in 1..=9 {
        world.write(world.own.join(format!("plugins/new{n}.toml")), pack(&format!("new{n}"), 1));
        times
            .add(eventually("it was announced", async || {
                client.seen().list_changes.load(Ordering::Relaxed) >= n
            }))
            .await;
    }
    println!("| A pack dropped in, to `tools/list_changed` | {times} |");
}

async fn idling() {
    let world = World::cold().await;
    world.cli(&["plugin", "list"]).await.ok(&[]);
    let client = world.serve().await;
    client.tools().await;
    let sample =
        || world.processes(|server, _| Some((server.memory(), server.accumulated_cpu_time())));
    tokio::time::sleep(Duration::from_secs(1)).await;
    let before = sample();
    tokio::time::sleep(Duration::from_secs(10)).await;
    let [(memory, cpu)] = sample()[..] else { panic!("an idle server is one process") };
    println!(
        "| Idle | {:.1} MB, no worker, {} ms of CPU in 10 s |",
        memory as f64 / 1e6,
        cpu - before[0].1
    );
}

async fn plugin_call(world: &World) {
    let config = Config::load(world.env.clone().into_iter().collect()).unwrap();
    let catalog = Plugins::start(Arc::new(config), None).await.catalog();
    let task =
        Field { name: "task".into(), value: plugin::Value::Text("Where is the total?".into()) };
    for (measure, tool) in
        [("a built-in template", "dsh_investigate"), ("a pack's template", "pack0_0")]
    {
        let cwd = world.workspace.to_str().unwrap().into();
        let call = Call { tool: tool.into(), arguments: vec![task.clone()], cwd };
        let times = Times::of(1001, async || drop(catalog.render(&call).await.unwrap())).await;
        println!("| Plugin call in a fresh instance, {measure} | {times} |");
    }
}

async fn minimal_tools() {
    let mut world = World::new().await;
    let path =
        world.set("DSH_MCP_TOOLSETS", "minimal").write("file.txt", "line\n".repeat(200) + "mark\n");
    let client = world.serve().await;
    for (measure, tool, arguments) in [
        ("`bash`", "bash", json!({"command": "echo hello"})),
        ("Editor `view`", "str_replace_editor", json!({"command": "view", "path": path})),
        (
            "Editor `insert`",
            "str_replace_editor",
            json!({"command": "insert", "path": path, "insert_line": 9, "new_str": "new"}),
        ),
    ] {
        let times =
            Times::of(101, async || _ = client.call(tool, arguments.clone()).await.ok()).await;
        println!("| {measure} round trip | {times} |");
    }
}

async fn large_store() {
    let world = World::new().await;
    let client = world.serve().await;
    let report =
        client.play("dsh_investigate", [json!({"text": "An answer. ", "repeat": 200})]).await;
    // Half were never collected, and belong to 50 other projects: the hook must look at each.
    let copy = "
        WITH RECURSIVE copy(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copy WHERE n < 9999)
        INSERT INTO runs (id, tool, title, cwd, project, state, activity, created_ms, updated_ms, \
                collected)
        SELECT 'r-' || n, tool, title, '/p' || (n % 50), '/p' || (n % 50), state, '', created_ms - \
                n, updated_ms, n % 2 FROM runs, copy;
        INSERT INTO parts SELECT id, name, content FROM runs, parts WHERE id != run;";
    rusqlite::Connection::open(world.own.join("data/runs.db"))
        .unwrap()
        .execute_batch(copy)
        .unwrap();

    let one = Times::of(51, async || _ = client.result(report.id()).await.completed()).await;
    let listing = Times::of(51, async || _ = client.call("dsh_result", json!({})).await.ok()).await;
    println!("| With 10,000 runs: `dsh_result`, one run and the list | {one}, {listing} |");
    for command in [&["runs"][..], &["runs", "show", "r-5000"], &["runs", "usage"], &["hook"]] {
        let times = Times::of(21, async || _ = world.cli(command).await.ok(&[])).await;
        println!("| With 10,000 runs: `{}` | {times} |", command[..command.len().min(2)].join(" "));
    }
}
