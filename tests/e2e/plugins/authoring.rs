//! The guide, followed word for word, and `plugin check`.

use super::*;

const GUIDE: &str = include_str!("../../../docs/plugins.md");

/// The arguments of each command in the first code block under a heading.
fn steps_under(heading: &str) -> Vec<Vec<String>> {
    let (_, section) = GUIDE.split_once(&format!("\n## {heading}\n")).unwrap();
    let block = section.split("```").nth(1).unwrap();
    let commands = block.lines().filter_map(|line| line.strip_prefix("dsh-mcp "));
    commands.map(|command| shlex::split(command).unwrap()).collect()
}

async fn follow(world: &World, step: &[String]) -> Output {
    world.cli(&step.iter().map(String::as_str).collect::<Vec<_>>()).await
}

#[tokio::test]
async fn the_guide_leads_from_a_new_pack_to_a_delegation() {
    let world = World::new().await;
    let [new, check, add, run] = &steps_under("Write a pack")[..] else { panic!("other steps") };
    let prompt = "Find the TODO and FIXME comments in src.";
    follow(&world, new).await.ok(&["todos.toml"]);
    follow(&world, check).await.ok(&[prompt, "the 10 most urgent"]);
    follow(&world, add).await.ok(&["tool dsh_todos (read-only)"]);
    assert!(world.model.requests().is_empty());
    let report = follow(&world, run).await.report();
    report.completed();
    assert_has(&world.model.last_prompt(), &[prompt]);

    world.write("todos.toml", world.read("todos.toml").replace("Find the", "List the"));
    let replay = world.plugin(&format!("check todos.toml --replay {}", report.id())).await;
    replay.ok(&["List the TODO and FIXME comments in src."]);
    follow(&world, new).await.failed(&["todos.toml exists already"]);
    for name in ["status", "fix", "locator", "../up", "1st"] {
        world.plugin(&format!("new {name}")).await.failed(&[name]);
    }
    world.plugin("build").await.failed(&["a pack needs no build"]);
}

#[tokio::test]
#[ignore = "slow: compiles a Rust plugin"]
async fn the_guide_leads_from_a_new_rust_project_to_a_delegation() {
    let world = World::new().await;
    let [new, build, check, add, run] = &steps_under("Write a component in Rust")[..] else {
        panic!("other steps")
    };
    follow(&world, new).await.ok(&[]);
    assert_eq!(world.read("tidy/wit/plugin.wit"), dsh_mcp::plugin::WIT);

    // cargo needs the developer's own variables to find its toolchain and its registry.
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let toolchain = std::process::Command::new(root.join("scripts/wasm-toolchain")).output();
    let toolchain = Output::from(toolchain.unwrap());
    let path = format!("{}:{}", toolchain.ok(&[]).stdout.trim(), std::env::var("PATH").unwrap());
    let mut builder = tokio::process::Command::new(&world.binary);
    builder.args(build).current_dir(&world.workspace).env("DSH_MCP_HOME", &world.own);
    builder.env("PATH", path).env("CARGO_TARGET_DIR", root.join("plugins/target"));
    let built = Output::from(builder.output().await.unwrap());
    assert_lacks(&built.ok(&["Built tidy/tidy.wasm"]).stderr, &["warning"]);

    follow(&world, check).await.ok(&["each TODO comment in src", "tidy (required)"]);
    follow(&world, add).await.ok(&["tool dsh_tidy (write)"]);
    world.write("src/cart.rs", "// TODO: round\n");
    let report = follow(&world, run).await.report();
    report.failed("TODOS_FAILED").has(&["A TODO is left in src/cart.rs"]);
    world.write("src/cart.rs", "// Rounded.\n");
    let replay = world.plugin(&format!("check tidy/tidy.wasm --replay {}", report.id())).await;
    replay.ok(&["todos: passed"]);
    assert_eq!(follow(&world, run).await.report().completed().fact("todos"), "passed");
}

#[tokio::test]
async fn a_pack_is_checked_as_people_type_it() {
    let world = World::new().await;
    let clean = pack("greet", "Grüße, 世界:").replace("prompt = '", "prompt = '''\nTwo\n");
    let clean = clean.replace("}}'", "}}'''");
    let prompt = async |text: &str| {
        world.write("greet.toml", text);
        let output = world.plugin("check greet.toml --json '{{ 7 * 7 }} {% if'").await;
        output.ok(&[]).json()["rendered"]["prompt"].clone()
    };
    assert_eq!(prompt(&clean).await, "Two\nGrüße, 世界: {{ 7 * 7 }} {% if");
    assert_eq!(
        prompt(&format!("\u{feff}{}", clean.replace('\n', "\r\n"))).await,
        prompt(&clean).await
    );

    world.plugin("check greet.toml --arg tsak=x").await.failed(&["`tsak`", "accepts: task"]);
    world.plugin("check greet.toml --tool x").await.failed(&["one of its tools: greet"]);
    world.plugin("check absent.toml").await.failed(&["absent.toml", "cannot be read"]);
    world.write("greet.toml", clean.replace("{{ task }}", "{{ tsak }}"));
    world.plugin("check greet.toml").await.failed(&["greet.toml:7: the prompt uses `tsak`"]);
}

#[tokio::test]
#[cfg_attr(windows, ignore = "its commands are for bash")]
async fn a_packs_defaults_model_effort_and_verify_reach_the_run() {
    let world = World::new().await;
    let reference = include_str!("../../../docs/packs.md");
    world.drop_in(
        "lint.toml",
        reference.split("```toml").nth(1).unwrap().split("```").next().unwrap(),
    );
    world.write_executable("scripts/lint", "#!/bin/sh\n");
    let client = world.serve().await;
    let run = async |steps: Vec<Value>| {
        client.call("dsh_fix_lints", json!({"paths": ["src"], "advice": script(steps)})).await
    };
    let report = run(vec![bash("scripts/lint"), say("Clean.")]).await;
    assert_eq!(report.completed().fact("verify"), "passed");
    assert_has(&world.model.last_prompt(), &["Fix each error in src."]);
    let request = world.model.last_request();
    assert_eq!(request["model"], "deepseek-v4-pro");
    assert_eq!(request["output_config"]["effort"], "max");
    world.write("scripts/lint", "exit 1\n");
    run(vec![say("Trust me.")]).await.failed("VERIFY_FAILED");
    let wrong = client.call("dsh_fix_lints", json!({"paths": ["src"], "level": "all"})).await;
    wrong.refused(&[r#"`level` must be one of ["error","warning"]"#]);
}
