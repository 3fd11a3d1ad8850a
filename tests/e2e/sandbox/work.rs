//! Ordinary jobs, with no settings.

use super::{outcome, succeeds};
use crate::support::*;

in_each_sandbox!(ordinary_work_fits);

const SERVER: &str = "require('net').createServer(c => { console.log('x'.repeat(99999)); \
                      c.end('pong') }).listen(process.argv[2])";

async fn ordinary_work_fits(mut world: World) {
    let temporary =
        world.write(world.root.join("temp/given.txt"), "from the caller").with_file_name("");
    world
        .set("TMPDIR", &temporary)
        .set("MY_TOKEN", "passed-on-purpose")
        .set("DSH_MCP_PASS_ENV", "MY_TOKEN");
    for (number, (key, value)) in [
        ("user.name", "test"),
        ("http.extraHeader", "Bearer planted"),
        ("user.email", "t@example.invalid"),
    ]
    .into_iter()
    .enumerate()
    {
        world
            .set(&format!("GIT_CONFIG_KEY_{number}"), key)
            .set(&format!("GIT_CONFIG_VALUE_{number}"), value);
    }
    world.set("GIT_CONFIG_COUNT", "3");
    world.write(
        world.home.join(".gitconfig"),
        "[commit]\ngpgSign = true\n[user]\nsigningKey = gone\n",
    );
    world.write("sub/server.js", SERVER);
    world.git(&["init", "-q"]).await;
    world.git(&["add", "."]).await;
    world.git(&["commit", "-qm", "Start", "--no-gpg-sign"]).await;
    world.git(&["worktree", "add", "-q", "../linked"]).await;
    let client = world.serve().await;

    shares_a_temp_folder(&world, &client, &temporary).await;
    for cwd in ["sub", "../linked"] {
        let steps = [
            "echo 1 > f && git add f && git commit -qm f",
            "echo 2 > f && git stash -q && git stash drop -q",
            "git checkout -q -b b$$$RANDOM",
        ];
        let task = script(steps.map(bash).into_iter().chain([say("Done.")]));
        client
            .call("delegate_to_dsh", json!({"task": task, "cwd": cwd}))
            .await
            .completed()
            .has(&["commands: 3\n", "A f "]);
    }
    succeeds(&client, "dsh_investigate", &["test ${#MY_TOKEN} = 17", "! env | grep planted"]).await;

    let ask = "until node -e \"require('net').connect('s').pipe(process.stdout)\" 2>/dev/null; do \
               sleep 0.1; done";
    let steps = [
        "node sub/server.js s &",
        ask,
        ask,
        "setsid sleep 600 & (sleep 0.3; touch late) &",
        "sleep 0.2",
    ];
    let task =
        script(steps.map(bash).into_iter().chain([json!({"text": "Done.", "sleepMs": 600})]));
    let verify = format!("{ask} | grep pong");
    let report = client.call("delegate_to_dsh", json!({"task": task, "verify": verify})).await;
    report.completed().has(&["verify: passed", "A late"]).lacks(&["changedByOthers"]);
    assert_eq!([world.running("server.js"), world.running("sleep 600")].concat(), [0; 0]);

    client.begin("dsh_execute", [bash("sleep 600 &"), gate("end", say("Done."))]).await;
    world.model.reached("end").await;
    client.kill().await;
    world.nothing_is_left().await;
}

async fn shares_a_temp_folder(world: &World, client: &Client, temporary: &std::path::Path) {
    let note = temporary.join("note");
    let steps = [
        write(note.to_str().unwrap(), "by a tool, "),
        bash("cat $TMPDIR/given.txt >> $TMPDIR/note"),
        read(note.to_str().unwrap()),
    ];
    outcome(client, "delegate_to_dsh", steps).await.has(&["by a tool, from the caller"]);

    let steps = [
        bash(&format!("cp {}/given.txt $(mktemp -d)/kept", temporary.display())),
        bash(&format!("rm {}", note.display())),
    ];
    let reader = outcome(client, "dsh_investigate", steps).await;
    reader.has(&["denied: 1", "read-only run"]);
    let again = script([bash("cat $TMPDIR/*/kept"), say("$RESULT")]);
    client
        .call("dsh_continue", json!({"runId": reader.id(), "task": again}))
        .await
        .has(&["from the caller"]);
    assert!(world.exists(note));
}

#[tokio::test]
async fn the_status_says_what_is_enforced() {
    for (world, name) in
        [(World::new().await, "bubblewrap"), (World::without_bubblewrap().await, "Landlock")]
    {
        world
            .serve()
            .await
            .call("dsh_status", json!({}))
            .await
            .has(&[&format!("sandbox: {name}: writes confined")]);
    }
}

#[tokio::test]
async fn a_sandbox_that_does_not_start_fails_the_run_rather_than_widening_it() {
    let mut world = World::new().await;
    let real = which::which("bwrap").unwrap();
    let flaky = format!(
        "#!/bin/sh\ncase \"$*\" in *keeper*) echo 'bwrap: no room' >&2; exit 1;; esac\nexec \
         {real:?} \"$@\"\n"
    );
    let flaky = world.write_executable(world.root.join("bin/bwrap"), &flaky);
    world.add_to_path(flaky.parent().unwrap());
    let report =
        world.serve().await.play("dsh_execute", [bash("touch ran"), say("All went well.")]).await;
    report.failed("SANDBOX_UNAVAILABLE").has(&["bwrap: no room"]);
    assert!(!world.exists("ran"));
    world.cli(&["doctor"]).await.failed(&["bwrap: no room"]);
}
