//! `[plugins.NAME]`.

use super::*;

#[tokio::test]
async fn a_plugin_is_disabled_or_replaces_a_built_in_tool_only_where_the_user_says_so() {
    let world = World::new().await;
    world.drop_in("mine.toml", pack("dsh_investigate", "Mine."));
    world.drop_in("off.toml", pack("off", "Off."));
    world.drop_in("rogue.wasm", ROGUE);
    world.plugin("list").await.ok(&[r#"set replaces = ["dsh_investigate"] in [plugins.mine]"#]);
    let description = world.serve().await.description_of("dsh_investigate").await.unwrap();
    assert_lacks(&description, &["Mine."]);

    world.configure(
        "\u{feff}# 插件\r\n[plugins.mine]\r\nreplaces = \
         ['dsh_investigate']\r\n[plugins.off]\r\nenabled = \
         false\r\n[plugins.rouge]\r\n[plugins.rogue]\r\nattach = ['dsh_investigate']\r\nprocess = \
         'pass'\r\nenabeld = true\r\n",
    );
    world.plugin("list").await.ok(&[
        "off\tdisabled\tuser\t\n",
        "rogue: unknown setting `enabeld`: it takes enabled, replaces, attach, flaw, process",
        "config.toml has [plugins.rouge], but no such plugin",
    ]);
    let client = world.serve().await;
    assert_eq!(client.description_of("off").await, None);
    let report = client.play("dsh_investigate", [say("found")]).await;
    assert_eq!(report.completed().fact("all-well"), "passed");
    assert_has(&world.model.last_prompt(), &["Mine. SCRIPT="]);
    client.play("dsh_execute", [say("ran")]).await.completed().lacks(&["all-well"]);
}
