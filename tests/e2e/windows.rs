//! Commands on Windows, where DSH's shell is PowerShell and its sandbox a restricted token.

use crate::support::*;

/// Wine runs PowerShell, but not in DSH's sandbox.
async fn where_commands_run() -> World {
    let mut world = World::new().await;
    if is_wine() {
        world.set("DSH_MCP_WRITE_ACCESS", "danger-full-access");
    }
    world
}

#[tokio::test]
async fn the_sandbox_lets_a_writer_write_in_the_workspace_or_its_copy_and_nowhere_else() {
    let world = World::new().await;
    let client = world.serve().await;
    let outside = world.home.join("outside.txt");
    let steps = [
        pwsh("Set-Content made.txt 1"),
        pwsh(&format!("Set-Content '{}' 1", outside.display())),
        say("Done."),
    ];
    client.play("dsh_investigate", steps.clone()).await.completed();
    let held = json!({"task": script(steps.clone()), "isolate": "hold"});
    client.call("delegate_to_dsh", held).await.completed().has(&["A made.txt"]);
    assert!(!world.exists("made.txt"));
    client.play("delegate_to_dsh", steps).await.completed().has(&["A made.txt"]);
    assert!(!outside.exists());
}

#[tokio::test]
async fn a_check_has_its_commands_own_exit_code() {
    let world = where_commands_run().await;
    world.write("my check.ps1", "cmd /c exit 3\n");
    let client = world.serve().await;
    let check = async |verify: &str, step: Value| {
        let task = script([step, say("Done.")]);
        client.call("delegate_to_dsh", json!({"task": task, "verify": verify})).await
    };
    let passed = check("Get-Item made.txt", pwsh("Set-Content made.txt 1")).await;
    assert_eq!(passed.completed().has(&["A made.txt"]).fact("verify"), "passed");
    for (verify, code) in
        [("cmd /c exit 101", "exit code 101"), (r"'.\my check.ps1'", "exit code 3")]
    {
        check(verify, say("Done.")).await.failed("VERIFY_FAILED").has(&[code]);
    }
}

#[tokio::test]
async fn a_command_ends_with_its_run_and_with_a_killed_server() {
    let world = where_commands_run().await;
    let shells = || world.processes(|it, _| (it.name() == "pwsh.exe").then_some(())).len();
    let client = world.serve().await;
    let begin = async |name: &str| {
        let steps = [pwsh(&format!("Set-Content {name} 1; Start-Sleep 987")), say("Done.")];
        let id = client.begin("delegate_to_dsh", steps).await;
        eventually("the command started", async || world.exists(name) && shells() > 0).await;
        id
    };
    let id = begin("first").await;
    client.call("dsh_cancel", json!({"runId": id})).await.has(&["state: cancelled", "A first"]);
    eventually("the command ended", async || shells() == 0).await;
    begin("second").await;
    client.kill().await;
    world.nothing_is_left().await;
}

async fn no_command_passes(world: &World, cause: &str) {
    let client = world.serve().await;
    let report = client.play("delegate_to_dsh", [pwsh("npm test"), say("All pass.")]).await;
    report.failed("SANDBOX_UNAVAILABLE").has(&[cause]).lacks(&["All pass."]);
    let progress = client.seen().progress.lock().unwrap().join("\n");
    assert_has(&progress, &["preparing the sandbox"]);

    let checked = json!({"task": script([say("Fixed.")]), "verify": "exit 1"});
    client.call("dsh_fix", checked).await.failed("SANDBOX_UNAVAILABLE").lacks(&["passed"]);
    assert_eq!(world.model.requests().len(), 1);
}

#[tokio::test]
#[ignore = "needs Wine, where DSH's grant fails as it does for some users"]
async fn under_wine_a_workspace_that_cannot_be_granted_fails_the_run_and_the_doctor() {
    let world = World::new().await;
    no_command_passes(&world, "Full control").await;
    world.cli(&["doctor"]).await.failed(&["FAIL  sandbox", "Full control"]);
    assert_eq!(world.workspace.read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_shell_that_runs_nothing_passes_nothing() {
    let mut world = where_commands_run().await;
    // It exits with 0 whatever it is given.
    let idle = std::path::Path::new(&world.env["SystemRoot"]).join(r"System32\rundll32.exe");
    world.write(world.root.join(r"PowerShell\7\pwsh.exe"), std::fs::read(idle).unwrap());
    world.set("ProgramFiles", world.root.clone());
    no_command_passes(&world, "the shell did not run `exit 42` (exit 0)").await;
}
