//! Lists of runs, their cost, and naming one at the terminal.

use crate::support::*;

#[tokio::test]
#[cfg_attr(windows, ignore = "its commands are for bash")]
async fn this_project_comes_first_with_what_each_run_did() {
    let world = World::new().await;
    world.write("sub/a", "1\n");
    world.commit_all().await;
    world.git(&["worktree", "add", "-q", "../linked"]).await;
    world.write("../other/a", "");
    let cli_in = async |dir: &str, arguments: &[&str]| {
        Output::from(
            world.command(arguments).current_dir(world.workspace.join(dir)).output().await.unwrap(),
        )
    };
    let task = script([write("b", "1\n"), say("Done.")]);
    let mut ids = Vec::new();
    for dir in ["sub", "../linked", "../other"] {
        let ran = cli_in(
            dir,
            &[
                "run",
                "--verify",
                "test -e b",
                "--isolate",
                "hold",
                "--model",
                "deepseek-v4-pro",
                &task,
            ],
        )
        .await;
        ids.push(ran.ok(&["applied: no"]).report().id().to_owned());
    }
    let listed = world.cli(&["runs"]).await;
    listed.ok(&["ago\tpassed\t1 file held\t$0."]);
    assert_eq!(
        Vec::from_iter(listed.stdout.lines().map(|row| &row[..10])),
        [&ids[1], &ids[0], &ids[2]]
    );
    cli_in("sub", &["runs", "diff", "last"]).await.ok(&["+++ b/b"]);
    world.cli(&["runs", "apply", &ids[0][2..8]]).await.ok(&["applied: yes"]);
    assert!(world.exists("sub/b"));
    world.cli(&["runs", "show", "r-"]).await.failed(&["start of several runs", &ids[2]]);
    world.cli(&["runs", "undo", &ids[1]]).await.failed(&["`dsh-mcp runs apply` lands them"]);

    let usage = world.cli(&["runs", "usage", "--since", "1h"]).await;
    assert_has(
        &usage.stderr,
        &[
            "deepseek-v4-pro: 600 in, 300 cached, 42 out, $0.",
            "Total: 600 in",
            "DSH handled 942 tokens",
        ],
    );
    assert_lacks(&usage.stderr, &["read 0 characters"]);
    assert_eq!(
        world.cli(&["runs", "usage", "--since", "2999-01-01", "--json"]).await.json(),
        json!([])
    );
    world.cli(&["runs", "usage", "--since", "lately"]).await.failed(&["lately", "such as 7d"]);
    world.cli(&["run", "--verfy", "x", "hello"]).await.failed(&["'--verfy'", "no such option"]);
}

#[tokio::test]
async fn a_batch_is_one_row_and_more_rows_can_be_had() {
    let world = World::new().await;
    let client = world.serve().await;
    let batch = client
        .call("dsh_batch", json!({"task": script([say("Done.")]), "items": ["a", "b"]}))
        .await;
    for _ in 0..20 {
        client.play("dsh_investigate", [say("Looked.")]).await.completed();
    }
    client
        .call("dsh_result", json!({}))
        .await
        .has(&[r#"next: dsh_result {"offset":20}"#])
        .lacks(&["dsh_batch"]);
    let rest = client.call("dsh_result", json!({"offset": 20})).await;
    rest.has(&["runs: 1,", &format!("{} completed dsh_batch (2 runs)", batch.id())])
        .lacks(&["next"]);
    assert_eq!(world.cli(&["runs", "usage", "--json"]).await.json()[0]["in"], 2200);
}
