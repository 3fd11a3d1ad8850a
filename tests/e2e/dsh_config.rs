//! The user's own DSH configuration: what applies, what does not, and that none of it is changed.

use crate::support::*;

const PRO: &str =
    "- {id: agent-default-model, config: {provider: deepseek-official, model: deepseek-v4-pro}}\n";

/// Our own minimal toolset is a real MCP server, and its shell ignores every sandbox.
pub fn mcp_server_row(world: &World) -> Value {
    let env = json!({"DSH_MCP_TOOLSETS": "minimal", "DSH_CWD": world.workspace});
    let config =
        json!({"serverName": "mine", "transport": "stdio", "command": world.binary, "env": env});
    json!({"id": "mine", "name": "@deepseek-ai/dsh-mcp-client", "config": config})
}

async fn the_users_setup_applies(mut world: World) {
    world.unset("DEEPSEEK_API_KEY");
    let files = [
        (".credentials.yaml", "version: 1\nrefs:\n  DEEPSEEK_API_KEY: sk-stored-0123456789\n"),
        ("cordis.patch.yml", PRO),
        ("settings.yaml", "# mine\nlocale:\n  preference: en\n"),
        ("AGENTS.md", "Home rule: be brief."),
        (
            "skills/deploy/SKILL.md",
            "---\nname: deploy\ndescription: How this team deploys.\n---\nSteps.\n",
        ),
    ];
    for (name, content) in files {
        let _path = world.write(world.dsh_home.join(name), content);
        #[cfg(unix)]
        std::fs::set_permissions(_path, std::os::unix::fs::PermissionsExt::from_mode(0o600))
            .unwrap();
    }
    world.write("AGENTS.md", "Project rule: use tabs.");
    // DSH would refuse to boot in a folder with this.
    world.write(".env", "DSH_HOME=/elsewhere\nNODE_OPTIONS=--x\n");

    let client = world.serve().await;
    client.play("dsh_investigate", [say("ok")]).await.completed().lacks(&["warning"]);
    let request = world.model.last_request();
    assert_eq!(
        [&request["model"], &request["apiKey"]],
        ["deepseek-v4-pro", "sk-stored-0123456789"]
    );
    assert_has(&world.model.last_prompt(), &["Home rule", "Project rule", "How this team deploys"]);
    client.call("dsh_status", json!({})).await.has(&["model: deepseek-v4-pro", "key: present"]);
    client.close().await;
    for (name, content) in files {
        assert_eq!(world.read(world.dsh_home.join(name)), content);
    }
}

#[tokio::test]
async fn instructions_skills_key_and_model_apply_and_no_file_changes() {
    the_users_setup_applies(World::new().await).await;
}

#[tokio::test]
async fn so_they_do_on_the_oldest_dsh() {
    the_users_setup_applies(World::with_old_dsh().await).await;
}

#[tokio::test]
async fn an_edit_of_dshs_patch_reaches_the_next_run_and_a_broken_one_is_reported() {
    let world = World::new().await;
    let client = world.serve().await;
    let ask = async || client.play("dsh_investigate", [say("ok")]).await;
    ask().await.completed();
    let first = world.workers();

    world.patch_dsh(&format!(
        "{PRO}- {{id: tool-fs-search, config: {{sampleOverCapGlobResults: wrong}}}}\n"
    ));
    ask().await.completed().has(&["warning: DSH runs without some of its parts", "tool-fs-search"]);
    assert_eq!(world.model.last_request()["model"], "deepseek-v4-pro");
    eventually("the first worker retired", async || !world.workers().contains(&first[0])).await;

    world.patch_dsh("- id: [unclosed\n  token: planted-in-yaml\n");
    ask().await.failed("SPAWN_FAILED").has(&["cordis.patch.yml"]).lacks(&["planted"]);
}

#[tokio::test]
#[cfg_attr(windows, ignore = "its commands are for bash")]
async fn only_full_has_the_users_servers_and_subagents() {
    let world = World::new().await;
    let group = json!({"id": "servers", "name": "cordis:group", "group": true, "config": [mcp_server_row(&world)]});
    world.patch_dsh(&json!([{"insert": [group]}]).to_string());
    world.configure("allow_full = true");
    let client = world.serve().await;
    for tool in ["dsh_investigate", "delegate_to_dsh"] {
        client.play(tool, [say("ok")]).await.completed().lacks(&["warning"]);
        let mut tools = world.model.last_tools();
        tools.sort();
        assert_eq!(
            tools,
            [
                "bash",
                "edit",
                "glob",
                "grep",
                "read",
                "read_image",
                "skill",
                "web_fetch",
                "web_search",
                "write"
            ]
        );
    }

    let full = async |steps: Vec<Value>| {
        client.call("delegate_to_dsh", json!({"task": script(steps), "preset": "full"})).await
    };
    eventually("the server joined", async || {
        full(vec![say("ok")]).await.completed();
        world.model.last_tools().contains(&"mcp__mine__bash".into())
    })
    .await;
    let child =
        json!({"description": "Help", "prompt": script([bash("touch by-child"), say("Helped.")])});
    world.model.take_requests();
    let report = full(vec![tool("subagent", child), say("Waiting."), say("Done.")]).await;
    assert_has(&world.model.last_prompt(), &["Helped."]);
    report
        .completed()
        .has(&["A by-child", &format!("tokens: {}00 in", world.model.requests().len())]);
}

#[tokio::test]
#[cfg_attr(windows, ignore = "its commands are for bash")]
async fn prewarm_starts_a_worker_and_idleness_retires_it() {
    let world = World::new().await;
    world.configure("prewarm = true\nidle_ms = 500");
    let client = world.serve().await;
    eventually("it started", async || world.workers().len() == 1).await;
    eventually("it retired", async || world.workers().is_empty()).await;
    assert_eq!(world.model.requests().len(), 0);
    // A run that outlasts `idle_ms` keeps its worker.
    client.play("dsh_investigate", [bash("sleep 1"), say("ok")]).await.completed();
}

#[tokio::test]
#[ignore = "slow: it waits for a long command"]
async fn a_command_of_over_a_minute_keeps_its_exit_code() {
    let world = World::new().await;
    let report =
        world.serve().await.play("dsh_execute", [bash("sleep 63; exit 4"), say("Ran.")]).await;
    report.completed().has(&["commands: 1 (1 failed)", "exit 4"]);
}

#[tokio::test]
#[ignore = "slow: it sends 33 MB of prompts"]
async fn a_worn_worker_is_replaced() {
    let world = World::new().await;
    let client = world.serve().await;
    let task = json!({"task": "word ".repeat(190_000)});
    client.call("dsh_investigate", task.clone()).await.completed();
    let first = world.workers();
    for _ in 0..34 {
        client.call("dsh_investigate", task.clone()).await.completed();
        world.model.take_requests();
    }
    eventually("it was replaced", async || world.workers().len() == 1 && world.workers() != first)
        .await;
}
