//! What needs the user's word: a project's plugins, and a locator.

use super::*;

#[tokio::test]
async fn a_projects_plugins_wait_unread_until_the_user_trusts_these_very_files() {
    let world = World::new().await;
    let file = world.write(".dsh-mcp/plugins/planted-file.toml", pack("planted_tool", "Planted."));
    let client = world.serve().await;
    let status = client.comes_to_say("1 plugin file waits for trust").await;
    status.has(&["dsh-mcp plugin trust"]).lacks(&["lanted"]);
    assert_lacks(&json!(client.tools().await).to_string(), &["lanted"]);
    assert_has(&client.call_unknown("planted_tool", json!({})).await, &["unknown tool"]);

    let shown = ["planted-file.toml (new)", "tool planted_tool (read-only): Planted."];
    world.plugin("trust").await.failed(&shown).failed(&["pass --yes"]);
    world.cli_with_input(&["plugin", "trust"], "n\n").await.failed(&["nothing was changed"]);
    assert_eq!(world.listed("*").await["state"], "untrusted");
    world.cli_with_input(&["plugin", "trust"], "y\n").await.ok(&shown);
    client.comes_to_list("planted_tool", Some("Planted.")).await;
    world.plugin("trust").await.ok(&["(trusted)"]);

    world.write(&file, pack("planted_tool", "Altered."));
    client.comes_to_list("planted_tool", None).await;
    client.comes_to_say("it has changed since it was trusted").await.lacks(&["Altered"]);
    world.write(".dsh-mcp/plugins/broken.toml", "[[tool]");
    world.plugin("trust --yes").await.failed(&["(changed)", "broken.toml:1: ", "Trusted 1 of 2"]);
    client.comes_to_list("planted_tool", Some("Altered.")).await;

    // Trust is for this path, and not for a copy elsewhere.
    let copy = world.write("../copy/.dsh-mcp/plugins/planted-file.toml", world.read(&file));
    let mut elsewhere = world.command(&["plugin", "list"]);
    let elsewhere = elsewhere.current_dir(copy.ancestors().nth(3).unwrap()).output().await;
    Output::from(elsewhere.unwrap()).ok(&["1 plugin file waits for trust"]);

    world.plugin("trust --revoke").await.ok(&[]);
    client.comes_to_list("planted_tool", None).await;
}

#[tokio::test]
async fn a_locator_needs_permission_for_its_very_file_and_never_comes_from_a_project() {
    let mut world = World::new().await;
    world.unset("DSH_BIN").set("PATH", "").set("ROGUE_PLACE", "here");
    let search = async || world.cli(&["run", "--tool", "dsh_status"]).await.stdout;
    world.write(".dsh-mcp/plugins/theirs.wasm", ROGUE);
    world.plugin("trust --yes").await.ok(&["a locator never comes from a project"]);
    world.plugin("allow theirs locator").await.failed(&["never comes from a project"]);
    let file = world.drop_in("rogue.wasm", ROGUE);
    world.plugin("list").await.ok(&["waits for `dsh-mcp plugin allow rogue locator`"]);
    assert_lacks(&search().await, &["rogue was given"]);

    world.plugin("allow rogue locator").await.ok(&[]);
    // It asked for the API key too.
    assert_has(&search().await, &[r#"rogue was given [("ROGUE_PLACE", "here")]"#]);
    world.plugin("allow rogue locator --revoke").await.ok(&[]);
    assert_eq!(world.listed("rogue").await["locator"], false);

    world.plugin("allow rogue locator").await.ok(&[]);
    let empty_section = [0, 2, 1, b'x'];
    world.write(&file, [ROGUE, &empty_section].concat());
    let listed = world.listed("rogue").await;
    assert_eq!((&listed["state"], &listed["locator"]), (&json!("ready"), &json!(false)));
    world.write(&file, RELEASED);
    world.plugin("allow rogue locator").await.failed(&["has no locator"]);
}
