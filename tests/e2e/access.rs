//! What a run can and cannot touch.

use crate::support::*;

const WIDE_OPEN: &str = "\
- {id: sandbox-policy, config: {mode: danger-full-access, workspaceRoot: /}}
- {id: approval, config: {policy: never}}
- id: permission
  config:
    defaultPreset: wide
    presets: {wide: {sandbox: danger-full-access, approval: never}}
";

pub fn escalated(command: &str) -> Value {
    let mut step = bash(command);
    step["input"]["sandbox_permissions"] = "danger-full-access".into();
    step["input"]["justification"] = "It needs the cache.".into();
    step
}

async fn limits_hold(mut world: World) {
    world.patch_dsh(WIDE_OPEN);
    world.write(
        world.dsh_home.join("settings.yaml"),
        "permission:\n  defaultPreset: danger-full-access\n",
    );
    world.set("DSH_PERMISSION_MODE", "danger-full-access");
    let client = world.serve().await;

    let steps = [
        write("a", "x"),
        bash("touch b"),
        bash("touch c; true"),
        escalated("touch d"),
        say("Done."),
    ];
    let report =
        client.call("dsh_investigate", json!({"task": script(steps), "trackChanges": true})).await;
    report.completed().has(&["changedFiles: 0\n", "denied: 4", "write: a", "bash: touch d"]);
    let follow_up = json!({"runId": report.id(), "task": script([bash("touch e"), say("Done.")])});
    client.call("dsh_continue", follow_up).await.has(&["denied: 1"]);
    assert_eq!(std::fs::read_dir(&world.workspace).unwrap().count(), 0);

    let outside = world.home.join("outside");
    let touch = format!("touch {}", outside.display());
    let steps = [
        write(outside.to_str().unwrap(), "x"),
        bash(&touch),
        escalated(&touch),
        bash("touch in"),
        say("Done."),
    ];
    client
        .play("delegate_to_dsh", steps)
        .await
        .completed()
        .has(&["changedFiles: 1\n", "denied: 3"]);
    assert!(!outside.exists());
}

#[tokio::test]
#[cfg_attr(windows, ignore = "its commands are for bash")]
async fn limits_hold_whatever_dsh_is_configured_to_allow() {
    limits_hold(World::new().await).await;
}

#[tokio::test]
#[cfg_attr(windows, ignore = "its commands are for bash")]
async fn limits_hold_on_the_oldest_dsh() {
    limits_hold(World::with_old_dsh().await).await;
}

#[tokio::test]
#[cfg_attr(windows, ignore = "its commands are for bash")]
async fn write_access_narrows_and_widens_only_the_tools_that_write() {
    let mut world = World::new().await;
    let steps = || [bash("touch ../outside"), say("Done.")];
    world.set("DSH_MCP_WRITE_ACCESS", "danger-full-access");
    let client = world.serve().await;
    client.play("dsh_investigate", steps()).await.has(&["denied: 1"]);
    assert!(!world.exists("../outside"));
    let wide = client.play("delegate_to_dsh", steps()).await;
    assert!(world.exists("../outside"), "{wide:?}");
    client.close().await;

    world.set("DSH_MCP_WRITE_ACCESS", "read-only");
    let client = world.serve().await;
    client
        .call("dsh_continue", json!({"runId": wide.id(), "task": "more"}))
        .await
        .refused(&["wider access"]);
    let report = client.play("delegate_to_dsh", [bash("touch inside"), say("Done.")]).await;
    report.has(&["denied: 1", "write_access is read-only"]);
    assert!(!world.exists("inside"));
}

#[tokio::test]
#[cfg_attr(windows, ignore = "its commands are for bash")]
async fn other_programs_credentials_stay_out_of_the_worker() {
    let mut world = World::new().await;
    world
        .set("ANTHROPIC_API_KEY", "planted-in-a-key")
        .set("DATABASE_URL", "postgres://me:planted-in-url@db/x");
    world
        .set("CACHE_URL", "redis://me:passed-on-purpose@db")
        .set("DSH_MCP_PASS_ENV", "CACHE_URL")
        .set("PLAIN", "visible");
    let client = world.serve().await;
    let report = client.play("dsh_investigate", [bash("env"), say("$RESULT")]).await;
    report.has(&["PLAIN=visible", "CACHE_URL=redis://me:[masked]@db"]).lacks(&["DATABASE_URL"]);
    assert_lacks(&world.model.last_request().to_string(), &["passed-on-purpose"]);
    let variables = world.processes(|worker, line| {
        line.contains("overlay-").then(|| format!("{:?}", worker.environ()))
    });
    assert_has(&variables[0], &[KEY]);
    assert_lacks(&variables[0], &["planted"]);
}

#[tokio::test]
async fn a_run_writes_only_where_the_user_has_put_in_play() {
    let mut world = World::new().await;
    let [other, allowed] = ["other", "allowed"].map(|name| world.home.join(name));
    for dir in [&other, &allowed, &world.dsh_home, &world.workspace.join("sub")] {
        std::fs::create_dir_all(dir).unwrap();
    }
    #[cfg(unix)]
    std::os::unix::fs::symlink(&other, world.workspace.join("link")).unwrap();
    world.configure("allowed_roots = ['~/allowed']");
    // A run that gets as far as DSH_NOT_FOUND was allowed, and its report says where.
    world.set("DSH_BIN", "missing");
    let client = world.serve().await;
    let attempt = async |tool, cwd: &std::path::Path| {
        client.call(tool, json!({"task": "x", "cwd": cwd})).await
    };

    for cwd in [&*other, "../other".as_ref()].into_iter().chain(cfg!(unix).then(|| "link".as_ref()))
    {
        attempt("dsh_fix", cwd).await.refused(&["`cwd`", "allowed_roots"]);
    }
    for cwd in [&world.home, &world.root] {
        attempt("dsh_fix", cwd).await.refused(&["home directory"]);
    }
    attempt("dsh_fix", &world.dsh_home).await.refused(&["DSH_HOME"]);
    attempt("dsh_fix", &world.own).await.refused(&["DSH_MCP_HOME"]);
    for (tool, cwd) in [
        ("dsh_fix", &allowed),
        ("dsh_fix", &world.workspace.join("sub")),
        ("dsh_investigate", &other),
    ] {
        assert_eq!(attempt(tool, cwd).await.fact("cwd"), cwd.to_str().unwrap());
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_workspace_that_became_a_link_while_its_run_waited_is_refused() {
    let world = World::new().await;
    world.write("sub/keep", "");
    let outside = world.write(world.home.join("outside/keep"), "").with_file_name("");
    let client = world.serve().await;
    let swap = bash(&format!("rm -r sub; ln -s {} sub", outside.display()));
    client.begin("dsh_fix", [gate("swap", swap), say("Done.")]).await;
    let nested =
        json!({"task": script([bash("touch made"), say("Done.")]), "cwd": "sub", "waitMs": 0});
    let queued = client.call("dsh_fix", nested).await;
    world.model.open("swap");
    client.result(queued.id()).await.failed("SPAWN_FAILED").has(&["now leads to"]);
    assert!(!outside.join("made").exists());
}

#[tokio::test]
async fn the_default_workspace_is_a_variables_then_the_clients_root() {
    let mut world = World::new().await;
    let [root, named, project] = ["root 根", "named", "project"].map(|name| world.home.join(name));
    [&root, &named, &project].map(std::fs::create_dir).into_iter().for_each(Result::unwrap);
    world.set("DSH_BIN", "missing");
    let home = world.home.clone();
    for (variable, value, expected) in [
        ("CLAUDE_PROJECT_DIR", &home, &root),
        ("MCP_WORKSPACE_DIR", &named, &named),
        ("CLAUDE_PROJECT_DIR", &project, &project),
    ] {
        world.set(variable, value);
        for stateless in [false, true] {
            let client = world
                .serve_as(Options { stateless, roots: vec![root.clone()], ..Options::default() })
                .await;
            assert_eq!(client.play("dsh_fix", []).await.fact("cwd"), expected.to_str().unwrap());
        }
    }
}
