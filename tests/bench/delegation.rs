//! Delegations beside their baseline, a DSH process a task, and their limit, a bare ACP client.

use std::time::Duration;

use futures::future::join_all;

use crate::bare::BareClient;
use crate::support::*;
use crate::timing::{Times, heading};

const ROUNDS: usize = 9;
const WARM_CALLS_A_ROUND: usize = 10;
/// Node compiles its hot paths over the first sessions.
const WARM_UP_CALLS: usize = 20;

async fn headless(world: &World, task: &str) {
    let mut dsh = world.program(dsh_executable());
    dsh.args(["--profile", "headless", task]).env("DSH_PERMISSION_MODE", "read-only");
    Output::from(dsh.output().await.unwrap()).ok(&["Found"]);
}

async fn investigate(client: &Client, task: &str) {
    client.call("dsh_investigate", json!({"task": task})).await.completed();
}

fn row(measure: &str, product: &Times, baseline: &Times, limit: &str) {
    let ratio = baseline.median() / product.median();
    println!("| {measure} | {product} | {baseline} | {ratio:.2} | {limit} |");
}

pub async fn run() {
    let mut world = World::cold().await;
    world.set("DSH_MCP_MAX_CONCURRENCY", "8").write("src/cart.rs", "fn total() {}\n".repeat(100));
    let answer = || say("Found in src/cart.rs:12.");
    let (short, longer) = (script([answer()]), script([read("src/cart.rs"), bash("ls"), answer()]));
    let client = world.serve().await;
    investigate(&client, &short).await;
    let ours = fixed_prompt(&world);
    headless(&world, &short).await;
    let stock = fixed_prompt(&world);

    heading(&["Delegation", "dsh-mcp", "A process a task", "Times faster", "Bare ACP client"]);
    let mut bare = BareClient::start(&world).await;
    for (measure, task) in [("Warm, answer only", &short), ("Warm, a read and a command", &longer)]
    {
        for _ in 0..WARM_UP_CALLS {
            investigate(&client, task).await;
            bare.ask(&world.workspace, task).await;
        }
        let [mut product, mut baseline, mut limit] = Default::default();
        for _ in 0..ROUNDS {
            Times::add(&mut baseline, headless(&world, task)).await;
            for _ in 0..WARM_CALLS_A_ROUND {
                Times::add(&mut product, investigate(&client, task)).await;
                Times::add(&mut limit, bare.ask(&world.workspace, task)).await;
            }
        }
        row(measure, &product, &baseline, &limit.to_string());
    }
    drop(bare);

    let eight_runs = async || drop(join_all((0..8).map(|_| investigate(&client, &short))).await);
    let eight_processes = async || drop(join_all((0..8).map(|_| headless(&world, &short))).await);
    let [mut product, mut baseline] = Default::default();
    for _ in 0..3 {
        Times::add(&mut baseline, eight_processes()).await;
        for _ in 0..5 {
            Times::add(&mut product, eight_runs()).await;
        }
    }
    row("Eight at once", &product, &baseline, "");
    let our_memory = peak_megabytes(&world, eight_runs()).await;
    client.close().await;
    let stock_memory = peak_megabytes(&world, eight_processes()).await;
    first_delegations(&mut world, &short).await;
    long_answer(&world).await;

    heading(&["Cost", "dsh-mcp", "A process a task", "Times smaller"]);
    for (measure, ours, stock) in [
        ("Peak memory, eight at once (MB)", our_memory, stock_memory),
        ("Fixed prompt of each model request (characters)", ours.0, stock.0),
        ("Model requests for one answer", ours.1, stock.1),
    ] {
        println!("| {measure} | {ours} | {stock} | {:.2} |", stock as f64 / ours as f64);
    }
}

async fn first_delegations(world: &mut World, task: &str) {
    let [mut first, mut prewarmed, mut baseline] = Default::default();
    for _ in 0..ROUNDS {
        Times::add(&mut baseline, headless(world, task)).await;
        let client = world.unset("DSH_MCP_PREWARM").serve().await;
        Times::add(&mut first, investigate(&client, task)).await;
        client.close().await;

        let client = world.set("DSH_MCP_PREWARM", "true").serve().await;
        tokio::time::sleep(Duration::from_secs(5)).await;
        Times::add(&mut prewarmed, investigate(&client, task)).await;
        client.close().await;
    }
    world.unset("DSH_MCP_PREWARM");
    row("First of a server", &first, &baseline, "");
    row("First of a server, with `prewarm`", &prewarmed, &baseline, "");
}

async fn long_answer(world: &World) {
    let task =
        script([json!({"text": "It is in src/cart.rs:1, as this says.\n", "repeat": 131_600})]);
    let (client, mut bare) = (world.serve().await, BareClient::start(world).await);
    let [mut product, mut limit] = Default::default();
    for _ in 0..ROUNDS {
        Times::add(&mut product, investigate(&client, &task)).await;
        Times::add(&mut limit, bare.ask(&world.workspace, &task)).await;
    }
    println!("| Warm, an answer of 5 MB | {product} | | | {limit} |");
}

/// The characters of the system prompt and the tools, and the requests since the last look.
fn fixed_prompt(world: &World) -> (usize, usize) {
    let requests = world.model.take_requests();
    let size =
        |request: &Value| format!("{}{}", request["system"], request["tools"]).chars().count();
    (requests.iter().map(size).max().unwrap(), requests.len())
}

/// The resident memory of all the world's processes together.
async fn peak_megabytes(world: &World, work: impl Future<Output = ()>) -> usize {
    let (mut work, mut peak) = (std::pin::pin!(work), 0);
    loop {
        peak = peak.max(world.processes(|process, _| Some(process.memory() as usize)).iter().sum());
        if tokio::time::timeout(Duration::from_millis(50), &mut work).await.is_ok() {
            return peak / 1_000_000;
        }
    }
}
