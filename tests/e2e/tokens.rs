//! A run's tokens are all that the provider served it.

use crate::support::*;

on_each_dsh!(
    #[cfg_attr(windows, ignore = "its commands are for bash")]
    compaction_is_counted,
    a_reply_that_is_cut_off_leaves_the_rest_counted
);

async fn compaction_is_counted(world: World) {
    world.patch_dsh("- {id: compaction-basic, config: {retainTokens: 200}}");
    let mut full = bash("seq 3000");
    full["tokensIn"] = 900_000.into();
    let steps = (0..3).map(|turn| bash(&format!("seq {turn} 9000"))).chain([full, say("Done.")]);
    let report = world.serve().await.play("dsh_investigate", steps).await;
    let requests = world.model.requests();
    assert!(
        requests
            .iter()
            .any(|request| request["messages"].to_string().to_lowercase().contains("compact"))
    );
    // The request for a summary is answered with the same step.
    let count = requests.len();
    report.completed().has(&[&format!(
        "tokens: {} in, {} cached, {} out",
        2 * 900_000 + (count - 2) * 100,
        count * 50,
        count * 7
    )]);
}

async fn a_reply_that_is_cut_off_leaves_the_rest_counted(world: World) {
    let client = world.serve().await;
    client.play("dsh_investigate", [say("Warm.")]).await.completed();
    let task = script([read("a"), read("b"), json!({"text": "So far", "stalls": true})]);
    let report = client.call("dsh_investigate", json!({"task": task, "timeoutMs": 4000})).await;
    report.failed("TIMEOUT").has(&["tokens: 200 in, 100 cached, 14 out", "not counting 1 cut off"]);
    let usage = world.cli(&["runs", "usage", "--json"]).await.json();
    assert_eq!((&usage[0]["runs"], &usage[0]["uncountedRuns"]), (&json!(2), &json!(1)));
    world.cli(&["runs", "usage"]).await.ok(&["300+", "too low"]);
}
