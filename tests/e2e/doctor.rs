//! `dsh-mcp doctor`.

use crate::support::*;

#[track_caller]
fn assert_check(report: &Value, name: &str, status: &str, parts: &[&str]) {
    let check = report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name);
    let check = check.unwrap_or_else(|| panic!("{name} was not checked: {report:#}"));
    assert_eq!(check["status"], status, "{check:#}");
    assert_has(check["detail"].as_str().unwrap(), parts);
}

#[tokio::test]
async fn a_sound_installation_passes_and_only_live_asks_the_model() {
    let mut world = World::new().await;
    world.narrow_path();
    world.write("AGENTS.md", "A private instruction.");
    let sound = world.cli(&["doctor"]).await;
    for name in ["settings", "dsh", "worker", "sandbox", "store", "plugins", "key"] {
        sound.ok(&[&format!("ok    {name} ")]);
    }
    assert_lacks(&sound.stdout, &[KEY, "\x1b"]);
    assert!(world.model.requests().is_empty() && world.running("").is_empty());

    let live = world.cli(&["doctor", "--live", "--json"]).await.ok(&[]).json();
    assert_check(&live, "live", "ok", &["answered"]);
    assert_eq!((&live["ok"], world.model.requests().len()), (&json!(true), 1));
    assert_lacks(&world.model.last_prompt(), &["private instruction"]);
}

#[tokio::test]
async fn each_broken_link_is_named_with_its_fix() {
    let mut world = World::new().await;
    world.narrow_path().unset("DEEPSEEK_API_KEY").set("DSH_BIN", "/nowhere/dsh");
    world.set("PATH", world.root.join("empty"));
    world.configure("debug = false\ntimout_ms = 5");
    world.write(world.own.join("plugins/bad.wasm"), "not a component");
    world.write(world.own.join("data"), "a file where the store's folder belongs");
    let entry = |command: &std::path::Path| json!({"mcpServers": {"dsh": {"command": command}}});
    world.write(world.home.join(".claude.json"), entry("/moved/dsh-mcp".as_ref()).to_string());
    world.write(world.home.join(".cursor/mcp.json"), entry(&world.binary).to_string());
    world.write(world.home.join(".codex/config.toml"), "model = 'm'");
    world.write(world.claude_desktop_file(), format!("// Mine\n{}", entry(&world.binary)));

    let report = world.cli(&["doctor", "--json"]).await.failed(&["checks failed"]).json();
    assert_eq!(report["ok"], false);
    assert_check(&report, "settings", "failed", &["config.toml, line 2", "timout_ms"]);
    assert_check(&report, "dsh", "failed", &["/nowhere/dsh", "unset DSH_BIN"]);
    assert_check(&report, "key", "failed", &["DEEPSEEK_API_KEY", "--store-key"]);
    assert_check(&report, "store", "failed", &["DSH_MCP_HOME"]);
    assert_check(&report, "plugin", "failed", &["bad (user)"]);
    assert_check(&report, "claude-code", "failed", &["/moved/dsh-mcp", "--client claude-code"]);
    assert_check(&report, "cursor", "warning", &["incomplete", "DEEPSEEK_API_KEY"]);
    assert_check(&report, "codex", "warning", &["not registered", "--client codex"]);
    assert_check(&report, "claude-desktop", "failed", &["plain JSON", "line 1"]);
    let sandbox = if cfg!(target_os = "linux") { "Landlock" } else { "Seatbelt" };
    assert_check(&report, "sandbox", "ok", &[sandbox]);
}

#[tokio::test]
async fn a_row_that_does_not_start_and_a_turn_that_fails_are_found() {
    let mut world = World::new().await;
    world.narrow_path().unset("DEEPSEEK_API_KEY");
    world.patch_dsh("- {id: bash-sandbox, config: {timeoutMs: soon}}\n");
    let report = world.cli(&["doctor", "--live", "--json"]).await.failed(&[]).json();
    assert_check(&report, "dsh", "ok", &["(DSH_BIN)"]);
    assert_check(&report, "worker", "failed", &["bash-sandbox", "timeoutMs"]);
    assert_check(&report, "live", "failed", &["SPAWN_FAILED: fix these rows"]);
    world.patch_dsh("[]");
    let report = world.cli(&["doctor", "--live", "--json"]).await.failed(&[]).json();
    assert_check(&report, "live", "failed", &["AUTH: ", "DEEPSEEK_API_KEY"]);
}
