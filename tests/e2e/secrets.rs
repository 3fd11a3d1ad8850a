//! Known secrets stay out of reports and the store, and masking changes no fact.

use crate::support::*;

const TOKEN: &str = "tok-9f8e7d6c5b4a39281706";

fn stored(world: &World) -> String {
    let files = world.own.join("data").read_dir().unwrap().map(|file| file.unwrap().path());
    files
        .filter_map(|file| Some(String::from_utf8_lossy(&std::fs::read(file).ok()?).into_owned()))
        .collect()
}

#[tokio::test]
#[cfg_attr(windows, ignore = "its commands are for bash")]
async fn a_check_that_holds_a_secret_is_inherited_exactly_and_not_stored() {
    let mut world = World::new().await;
    world.set("PGPASSWORD", "postgres");
    let check = "PGPASSWORD=postgres sh -c 'test ${#PGPASSWORD} = 8 -a $PGPASSWORD != [masked]'";
    let task = script([bash(check), say("Passes.")]);
    let client = world.serve().await;
    let first = client.call("dsh_fix", json!({"task": task, "verify": check})).await;
    client.close().await;

    let again = json!({"runId": first.completed().id(), "task": task});
    let report = world.serve().await.call("dsh_continue", again.clone()).await;
    assert_eq!(report.completed().fact("verify"), "passed");
    assert_lacks(&stored(&world), &["=postgres"]);

    world.unset("PGPASSWORD");
    world
        .serve()
        .await
        .call("dsh_continue", again)
        .await
        .refused(&["value of PGPASSWORD", "set it"]);
}

#[tokio::test]
#[cfg_attr(windows, ignore = "its commands are for bash")]
async fn a_path_is_never_masked_and_a_secret_is_never_cut_in_two() {
    let mut world = World::new().await;
    world.set("SONAR_PROJECT_KEY", "shop-backend").set("API_TOKEN", TOKEN);
    world.write("shop-backend.py", "1\n");
    let client = world.serve().await;
    let long = format!("true {} {TOKEN}", "x".repeat(180));
    let steps = [bash("echo 2 >> shop-backend.py"), bash(&long), say("See shop-backend.py:2.")];
    let report = client.play("dsh_execute", steps).await;
    report
        .completed()
        .has(&["M shop-backend.py (modified)", "See shop-backend.py:2"])
        .lacks(&[&TOKEN[..8]]);
    assert_has(&client.part(report.id(), "diff").await, &["+++ b/shop-backend.py\n"]);
    assert_lacks(&stored(&world), &[&TOKEN[..8]]);
}

#[tokio::test]
#[cfg_attr(windows, ignore = "its commands are for bash")]
async fn a_process_that_has_run_nothing_there_knows_the_workspaces_secrets_too() {
    let world = World::new().await;
    world.write(".env", format!("API_TOKEN={TOKEN}\n"));
    let check = format!("grep -qF '{TOKEN}' copy.txt");
    let task = format!("{TOKEN} {}", script([bash("cp .env copy.txt"), say("Done.")]));
    world
        .cli(&["run", "--verify", &check, "--isolate", "hold", &task])
        .await
        .ok(&["verify: passed"]);
    assert_lacks(&stored(&world), &[&TOKEN[..12]]);
    let diff = world.cli(&["runs", "diff", "last"]).await;
    assert_lacks(&diff.ok(&["+API_TOKEN=[masked]"]).stdout, &[TOKEN]);

    world.write(".env", "");
    world.cli(&["runs", "apply", "last"]).await.failed(&["value of API_TOKEN"]);
    world.write(".env", format!("API_TOKEN={TOKEN}\n"));
    let applied = world.cli(&["runs", "apply", "last", "--json"]).await.ok(&[]).json();
    assert_eq!(applied["state"], "completed");
    assert_has(&world.read("copy.txt"), &[TOKEN]);
}
