//! From the wheel to a first delegation, in an empty home. `scripts/check-install wheel` runs this.

mod support;

use std::time::Instant;

use support::*;

async fn installs_and_survives_an_upgrade(installer: &str, install: &[&str], again: &[&str]) {
    let mut world = World::cold().await;
    world.narrow_path();
    for name in ["DSH_BIN", "DSH_HOME", "DSH_MCP_HOME", "PKG_NATIVE_CACHE_PATH"] {
        world.unset(name);
    }
    lend_pip(&mut world);
    let commands = world.home.join(".local").join("bin");
    world.add_to_path(&commands);
    world.binary = commands.join(format!("dsh-mcp{}", std::env::consts::EXE_SUFFIX));
    let installer = required_path(installer);
    let install_with = async |arguments: &[&str]| {
        let mut command = world.program(&installer);
        command.args(arguments).arg(required_path("DSH_MCP_TEST_WHEEL"));
        Output::from(command.output().await.unwrap()).ok(&[]);
    };

    let began = Instant::now();
    install_with(install).await;
    let installed = began.elapsed();
    let setup = world.cli(&["setup", "--yes", "--client", "claude-code"]).await;
    assert_lacks(&setup.ok(&["(beside dsh-mcp)", "Ready."]).stdout, &["checked by SHA-256"]);
    let task = |name| [write(name, "1\n"), say("Done.")];
    let client = world.serve().await;
    client.play("delegate_to_dsh", task("first")).await.completed().has(&["A first"]);
    println!("installed in {installed:.1?}, first delegation done at {:.1?}", began.elapsed());

    // Windows does not let a program be replaced while it runs.
    let client = if cfg!(windows) {
        client.close().await;
        None
    } else {
        Some(client)
    };
    install_with(again).await;
    if let Some(client) = client {
        let checked = json!({"task": script(task("second")), "verify": "grep 1 second"});
        client.call("delegate_to_dsh", checked).await.completed().has(&["A second"]);
    }
    let registered: Value =
        serde_json::from_str(&world.read(world.home.join(".claude.json"))).unwrap();
    let mut command = world.program(registered["mcpServers"]["dsh"]["command"].as_str().unwrap());
    let ran = command.args(["run", &script(task("third"))]).output().await.unwrap();
    Output::from(ran).ok(&["A third"]);
    world.cli(&["doctor"]).await.ok(&["ok    claude-code"]);
}

#[tokio::test]
async fn with_uv() {
    let again = ["tool", "install", "--force", "--reinstall"];
    installs_and_survives_an_upgrade("DSH_MCP_TEST_UV", &again[..2], &again).await;
}

#[tokio::test]
async fn with_pipx() {
    installs_and_survives_an_upgrade("DSH_MCP_TEST_PIPX", &["install"], &["install", "--force"])
        .await;
}

#[tokio::test]
async fn a_copy_in_uvs_cache_is_not_registered() {
    let mut world = World::cold().await;
    lend_pip(world.narrow_path());
    let mut uv = world.program(required_path("DSH_MCP_TEST_UV"));
    uv.args(["tool", "run", "--from"]).arg(required_path("DSH_MCP_TEST_WHEEL"));
    let ran = uv.args(["dsh-mcp", "setup", "--yes", "--client", "claude-code"]).output().await;
    Output::from(ran.unwrap()).failed(&["uv tool install"]);
    assert!(!world.exists(world.home.join(".claude.json")));
}
