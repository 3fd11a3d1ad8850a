//! `dsh://self/`, and `dsh_patch_config`.

use crate::dsh_config::mcp_server_row;
use crate::support::*;

const RESOURCES: [&str; 6] = ["design", "config", "paths", "skills", "plugin-contract", "status"];
const PRO: &str =
    "- {id: agent-default-model, config: {provider: deepseek-official, model: deepseek-v4-pro}}";

async fn patch(client: &Client, rows: &str) -> Report {
    let waiting = client.call("dsh_patch_config", json!({"patch": rows, "dryRun": false})).await;
    waiting.has(&["awaiting-confirmation", "every DSH profile", "can run code"]);
    client
        .call("dsh_confirm", json!({"requestId": waiting.fact("requestId"), "approve": true}))
        .await
}

#[tokio::test]
#[cfg_attr(windows, ignore = "its commands are for bash")]
async fn resources_show_the_real_installation_and_no_planted_secret_shows_anywhere() {
    let mut world = World::new().await;
    world.set("GITHUB_TOKEN", "planted-variable").set("DEEPSEEK_API_KEY", "planted-api-key");
    world.configure("toolsets = ['delegate', 'self']\ndebug = true");
    let mut local = mcp_server_row(&world);
    local["config"]["args"] = json!(["--token", "planted-argument", "--key=planted-flag"]);
    local["config"]["env"] = json!({"SERVICE_TOKEN": "planted-env"});
    let remote = json!({"id": "remote", "name": "@deepseek-ai/dsh-mcp-client", "config": {
        "serverName": "remote",
        "transport": "streamable-http",
        "url": format!("{}/mcp?token=planted-query", world.model.url.replace("//", "//me:planted-password@")),
        "headers": {"Authorization": "Bearer planted-header"},
    }});
    let patch = world.patch_dsh(&json!([{"insert": [local, remote]}]).to_string());
    world.write(
        ".dsh/skills/deploy/SKILL.md",
        "\u{feff}---\r\nname: deploy\r\ndescription: 部署\r\n---\r\n",
    );
    world.write("leak.txt", "planted-variable planted-api-key");

    let client = world.serve().await;
    let listed = client.mcp.list_all_resources().await.unwrap();
    assert_eq!(Vec::from_iter(listed.iter().map(|resource| &*resource.name)), RESOURCES);
    let expected = [
        "version 0.2.1",
        "dsh-mcp-client",
        world.dsh_home.to_str().unwrap(),
        "部署",
        "package dsh:plugin",
        "key: present",
    ];
    let mut shown = String::new();
    for (name, expected) in RESOURCES.into_iter().zip(expected) {
        let text = client.resource(name).await;
        assert_has(&text, &[expected]);
        let page = client.call("dsh_plugin_contract", json!({"resource": name})).await;
        assert_eq!(page.ok().text.lines().next(), text.lines().next());
        shown += &(text + &page.text);
    }
    assert_eq!((world.workers().len(), world.model.requests().len()), (0, 0));

    let leak = format!("cat leak.txt {} | tee copy.txt", patch.display());
    let report = client.play("dsh_execute", [bash(&leak), say("$RESULT")]).await;
    shown += &report.completed().has(&["[masked]"]).text;
    for part in ["commands", "diff"] {
        shown += &client.part(report.id(), part).await;
    }
    shown += &client.server().stderr();
    client.close().await;
    shown += &world.cli(&["runs", "diff", report.id()]).await.ok(&["does not apply"]).stdout;
    shown += &String::from_utf8_lossy(&std::fs::read(world.own.join("data/runs.db")).unwrap());
    let leaked: Vec<_> =
        shown.match_indices("planted-").map(|(at, _)| format!("{:.24}", &shown[at..])).collect();
    assert_eq!(leaked, [""; 0]);
}

#[tokio::test]
async fn a_patch_is_validated_confirmed_backed_up_and_rolled_back_if_it_breaks_dsh() {
    let world = World::new().await;
    world.configure("toolsets = ['delegate', 'self']");
    let earlier = "# 我的设置\r\n- id: bash-sandbox  # slow builds\r\n  config:\r\n    timeoutMs: \
                   !!js 60 * 1000\r\n";
    let file = world.patch_dsh(earlier);
    let client = world.serve().await;
    let dry_run = async |rows: &str| client.call("dsh_patch_config", json!({"patch": rows})).await;
    dry_run(PRO).await.ok().has(&["dry run", "\n+ ", "deepseek-v4-pro"]);
    dry_run("- {id: no-such-row, disabled: true}").await.refused(&["no-such-row"]);
    dry_run("- [").await.refused(&["not valid YAML"]);
    let hiding = json!({"patch": "- {id: web, config: {a: !!js run(code), token: run(code)}}", "dryRun": false});
    client.call("dsh_patch_config", hiding).await.has(&["a: !!js run(code)"]);
    let broken = "- {id: tool-fs-search, config: {sampleOverCapGlobResults: wrong}}";
    patch(&client, broken).await.refused(&["rolled back", "tool-fs-search"]);
    assert_eq!(world.read(&file), earlier);

    let done = patch(&client, PRO).await;
    assert_eq!(world.read(&file), format!("{earlier}{PRO}\r\n"));
    let backup = done.ok().text.rsplit("earlier file is ").next().unwrap().trim_end_matches('.');
    assert_eq!(world.read(backup), earlier);
    client.play("dsh_investigate", [say("ok")]).await.completed();
    assert_eq!(world.model.last_request()["model"], "deepseek-v4-pro");
}

#[tokio::test]
async fn the_dsh_plugin_in_the_contract_works_as_it_says() {
    let world = World::new().await;
    world.configure("toolsets = ['delegate', 'self']\nallow_full = true");
    let client = world.serve().await;
    let contract = client.resource("plugin-contract").await;
    let block = |language: &str| {
        contract.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap()
    };
    let module = world.write(world.home.join("word-count.mjs"), block("js"));
    patch(
        &client,
        &block("yaml").replace("/absolute/path/word-count.mjs", module.to_str().unwrap()),
    )
    .await
    .ok();

    let task = script([tool("word_count", json!({"text": "one two three"})), say("$RESULT")]);
    let report = client.call("delegate_to_dsh", json!({"task": task, "preset": "full"})).await;
    assert_eq!(report.completed().answer(), "3 words");
    client.call("delegate_to_dsh", json!({"task": task})).await.lacks(&["3 words"]);
}
