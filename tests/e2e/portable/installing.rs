use crate::support::*;

/// Under Wine no command can run, so `setup` does all its work and then reports that check.
async fn set_up(world: &World, arguments: &[&str]) -> Output {
    let output = world.cli(&[&["setup", "--yes"], arguments].concat()).await;
    match is_wine() {
        true => output.failed(&["ok    worker", "FAIL  sandbox"]),
        false => output.ok(&["ok    worker", "ok    sandbox"]),
    };
    output
}

#[tokio::test]
async fn each_client_is_registered_where_its_own_manual_says() {
    let mut world = World::new().await;
    world.narrow_path();
    set_up(&world, &["--hook", "--client", "claude-code,codex,cursor,vscode,claude-desktop"]).await;
    let json = |file: std::path::PathBuf| serde_json::from_str::<Value>(&world.read(file)).unwrap();
    let program = json!(dunce::canonicalize(&world.binary).unwrap());
    for (file, list) in [
        (world.home.join(".claude.json"), "mcpServers"),
        (world.home.join(".cursor/mcp.json"), "mcpServers"),
        (world.applications().join("Code/User/mcp.json"), "servers"),
        (world.claude_desktop_file(), "mcpServers"),
    ] {
        assert_eq!(json(file)[list]["dsh"]["command"], program);
    }
    let hook =
        &json(world.home.join(".claude/settings.json"))["hooks"]["PostToolUse"][0]["hooks"][0];
    assert_eq!(*hook, json!({"type": "command", "command": program, "args": ["hook"]}));

    world.cli(&["setup", "--dry-run", "--hook"]).await.ok(&["Nothing needs to change"]);
    world.cli(&["setup", "--remove", "--yes"]).await.ok(&[]);
    for file in [".codex/config.toml", ".codex/hooks.json", ".claude/settings.json"] {
        assert_lacks(&world.read(world.home.join(file)), &["dsh-mcp"]);
    }
}

#[tokio::test]
#[ignore = "slow: downloads DSH"]
async fn with_no_dsh_it_installs_the_pinned_wheel_and_a_delegation_runs_on_it() {
    let mut world = World::cold().await;
    world.narrow_path();
    for name in ["DSH_BIN", "DSH_HOME", "DSH_MCP_HOME", "PKG_NATIVE_CACHE_PATH"] {
        world.unset(name);
    }
    let offline = world.env.clone();
    lend_pip(&mut world);
    let installed = set_up(&world, &[]).await;
    let said = installed.stdout + &installed.stderr;
    assert_has(&said, &["checked by SHA-256", "… Installing", "(dsh-mcp setup)"]);

    world.env = offline;
    world.cli(&["setup", "--dry-run"]).await.ok(&["Nothing needs to change"]);
    let task = script([write("made.txt", "1\n"), say("Done.")]);
    world.cli(&["run", &task]).await.report().completed().has(&["A made.txt"]);
}
