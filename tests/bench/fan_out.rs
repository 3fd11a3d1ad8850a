//! Many runs at once, beside taking turns, and very long runs.

use futures::future::join_all;

use crate::support::*;
use crate::timing::{Times, heading};

pub async fn run() {
    heading(&["Many runs", "Measured"]);
    let world = World::new().await;
    let lines = String::from_iter((0..80).map(|line| format!("line {line}\n")));
    world.write("code.txt", &lines);
    world.commit_all().await;
    let client = world.serve().await;
    client.play("dsh_fix", [bash("true"), say("Warm.")]).await.completed();

    let [mut in_turn, mut isolated] = Default::default();
    for (times, isolate) in [(&mut in_turn, Value::Null), (&mut isolated, json!("merge"))] {
        world.write("code.txt", &lines);
        let fix = async |n: usize| {
            let steps = [
                bash(&format!("sed -i 's/^line {}$/fixed {n}/' code.txt", n * 10)),
                json!({"text": "Done.", "sleepMs": 3000}),
            ];
            let call = json!({"task": script(steps), "verify": format!("grep 'fixed {n}' code.txt"), "isolate": isolate});
            client.call("dsh_fix", call).await.completed();
        };
        Times::add(times, join_all((0..8).map(fix))).await;
        assert_eq!(world.read("code.txt").matches("fixed").count(), 8);
    }
    let ratio = in_turn.median() / isolated.median();
    println!(
        "| Eight checked fixes to one file, 3 s of model time each | {isolated} isolated, {in_turn} in turn: {ratio:.1} times |"
    );

    for count in [30, 500] {
        let (items, mut times) =
            (Vec::from_iter((0..count).map(|n| format!("package-{count}-{n}"))), Times::default());
        let call = json!({"task": script([write("{item}/version", "2\n"), say("Done.")]), "items": items, "verify": "grep 2 {item}/version", "waitMs": 0});
        let batch = async {
            let id = client.call("dsh_batch", call).await.id().to_owned();
            while client
                .call("dsh_result", json!({"runId": id, "waitMs": 5000}))
                .await
                .fact("state")
                == "running"
            {}
            client.result(&id).await
        };
        let chars = times.add(batch).await.completed().text.chars().count();
        println!(
            "| A batch of {count} checked changes | {times}, a report of {chars} characters |"
        );
    }
    let detach = json!({"task": script([say("Done.")]), "detach": true});
    let mut times = Times::default();
    for _ in 0..5 {
        let started = times.add(client.call("dsh_investigate", detach.clone())).await;
        client.result(started.id()).await.completed();
    }
    println!("| Detaching, until the id is returned | {times} |");
}
