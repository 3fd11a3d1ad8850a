//! Commands on Windows, where DSH's shell is PowerShell and its sandbox a restricted token.

/// These need a real Windows.
mod commands {
    use crate::support::*;

    #[tokio::test]
    async fn a_writer_writes_in_the_workspace_or_its_copy_and_nowhere_else() {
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
        let world = World::new().await;
        let client = world.serve().await;
        let check = async |verify: &str| {
            client.call("dsh_fix", json!({"task": script([say("Done.")]), "verify": verify})).await
        };
        check("cmd /c exit 101").await.failed("VERIFY_FAILED").has(&["101"]);
        assert_eq!(check("cmd /c exit 0").await.completed().fact("verify"), "passed");
    }
}

/// Wine has both faults that users of Windows meet.
mod under_wine {
    use crate::support::*;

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
    #[ignore = "needs Wine"]
    async fn a_workspace_that_cannot_be_granted_fails_the_run_and_the_doctor() {
        let world = World::new().await;
        no_command_passes(&world, "Full control").await;
        world.cli(&["doctor"]).await.failed(&["FAIL  sandbox", "Full control"]);
        assert_eq!(world.workspace.read_dir().unwrap().count(), 0);
    }

    #[tokio::test]
    #[ignore = "needs Wine"]
    async fn a_shell_that_runs_nothing_passes_nothing() {
        let mut world = World::new().await;
        world.set("DSH_MCP_WRITE_ACCESS", "danger-full-access");
        no_command_passes(&world, "the shell did not run `exit 42` (exit 0)").await;
    }
}
