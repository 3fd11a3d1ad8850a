//! What `examples/` ships. `scripts/build-examples` builds the components for the slow tier.

use super::*;

/// With no deadline: a debug build on a busy machine takes minutes to compile Python.
async fn add_example(world: &World, name: &str) {
    let file = required_path("DSH_MCP_TEST_EXAMPLES").join(format!("{name}.wasm"));
    let added = world.command(&["plugin", "add"]).arg(file).output().await;
    Output::from(added.unwrap()).ok(&[]);
}

#[tokio::test]
async fn the_starter_pack_installs_and_calls_a_named_tool() {
    let world = World::new().await;
    world.write("note.txt", "from the file");
    world.plugin("add starter").await.ok(&[]);
    world.plugin("update").await.ok(&["starter is up to date"]);
    let tools = ["dsh_review", "dsh_write_tests", "dsh_migrate", "dsh_explain", "dsh_call_tool"];
    assert_eq!(world.listed("starter").await["tools"], json!(tools));
    let call = json!({"name": "read", "arguments": script([read("note.txt"), say("$RESULT")])});
    world.serve().await.call("dsh_call_tool", call).await.completed().has(&["from the file"]);
}

async fn renames_until_nothing_is_left(world: World) {
    world.configure("[plugins.rename]\nskip = ['vendor']");
    world.write("src/cart.rs", "fn total() {}\n");
    world.write("vendor/lib.rs", "fn total() {}\n");
    let steps = [say("Done."), bash("echo 'fn sum() {}' > src/cart.rs"), say("Now it is.")];
    let call = json!({"from": "total", "to": format!("sum {}", script(steps))});
    let report = world.serve().await.call("dsh_rename", call).await;
    assert_eq!((report.completed().answer(), report.fact("rename")), ("Now it is.", "passed"));
    assert_has(&world.model.last_prompt(), &["`total` is still at src/cart.rs:1. Finish"]);

    let asked = world.model.requests().len();
    world.write("src/late.rs", "\ntotal();\n");
    let file = world.own.join("plugins/rename.wasm");
    let replay = ["plugin", "check", file.to_str().unwrap(), "--replay", report.id()];
    world.cli(&replay).await.ok(&["rename: failed: `total` is still at src/late.rs:2"]);
    assert_eq!(world.model.requests().len(), asked);
}

/// If this fails, a change to the host or the WIT has broken the plugins that people have built.
#[tokio::test]
#[cfg_attr(windows, ignore = "its commands are for bash")]
async fn a_component_built_for_the_first_release_still_works() {
    assert_eq!(
        blake3::hash(RELEASED).to_string(),
        "2a7496a679e3562ba732eae52ebd20a9e22f651c7e7eac4ec061df79d3862925"
    );
    let world = World::new().await;
    world.drop_in("rename.wasm", RELEASED);
    renames_until_nothing_is_left(world).await;
}

#[tokio::test]
#[ignore = "slow: needs the examples built"]
async fn the_rust_example_reads_the_workspace() {
    let world = World::new().await;
    add_example(&world, "rename").await;
    renames_until_nothing_is_left(world).await;
}

#[tokio::test]
#[ignore = "slow: needs the examples built"]
async fn the_javascript_example_has_the_projects_tests_verified() {
    let mut world = World::new().await;
    add_example(&world, "upgrade").await;
    let package =
        json!({"name": "店", "scripts": {"test": "x"}, "dependencies": {"left": "^1.0.0"}});
    world.write("package.json", format!("\u{feff}{package}"));
    world.write("yarn.lock", "");
    let yarn = world.write_executable("../bin/yarn", "#!/bin/sh\n");
    world.set("PATH", format!("{}:/usr/bin:/bin", yarn.parent().unwrap().display()));
    let client = world.serve().await;
    let absent = client.call("dsh_upgrade", json!({"name": "right"})).await;
    absent.refused(&["package.json does not depend on right"]);
    let version = script([bash("yarn run test"), say("Upgraded.")]);
    let report = client.call("dsh_upgrade", json!({"name": "left", "version": version})).await;
    assert_eq!(report.completed().fact("verify"), "passed");
    assert_has(&world.model.last_prompt(), &["Upgrade left (now ^1.0.0 in dependencies)"]);
}

#[tokio::test]
#[ignore = "slow: needs the examples built, and compiles a Python interpreter"]
async fn the_python_example_allows_only_annotations() {
    let world = World::new().await;
    add_example(&world, "annotate").await;
    let file = world.write("cart.py", "def total(a):\n    return a\n");
    let client = world.serve().await;
    let absent = client.call("dsh_annotate", json!({"paths": ["absent.py"]})).await;
    absent.refused(&["absent.py is not a readable file"]);

    // The tool takes only paths, so no script can travel in a call of it.
    let first = client.call("dsh_annotate", json!({"paths": ["cart.py"]})).await;
    let edit = async |code: &str| {
        let task = script([bash(&format!("echo '{code}' > cart.py")), say("Edited.")]);
        client.call("dsh_continue", json!({"runId": first.completed().id(), "task": task})).await
    };
    let report = edit("def total(a: int) -> int: return a").await;
    assert_eq!(report.completed().fact("annotations-only"), "passed");
    let report = edit("def total(a: int) -> int: return -a").await;
    report.failed("ANNOTATIONS_ONLY_FAILED").has(&["The code of cart.py changed"]);

    // A replay has the fingerprints that the run began with.
    let plugin = world.own.join("plugins/annotate.wasm");
    let replay = ["plugin", "check", plugin.to_str().unwrap(), "--replay", first.id()];
    world.cli(&replay).await.ok(&["annotations-only: failed"]);
    world.write(file, "def total(a: str): return a");
    world.cli(&replay).await.ok(&["annotations-only: passed"]);
}

#[tokio::test]
#[ignore = "slow: needs the examples built"]
async fn the_locator_example_finds_a_dsh_under_a_version_manager() {
    let mut world = World::new().await;
    world.unset("DSH_BIN");
    let prefix = world.home.join("elsewhere/installs/node/24.1.0");
    world.set("MISE_DATA_DIR", world.home.join("elsewhere"));
    world.write(prefix.join("lib/node_modules/@deepseek-ai/dsh/lib/bin.js"), "");
    // Stands for Node.js, and runs the real DSH in place of the script.
    let node = format!(
        "#!/bin/sh\n[ \"$1\" = --version ] && exec echo v24.1.0\nshift\nexec '{}' \"$@\"\n",
        dsh_executable().display()
    );
    world.write_executable(prefix.join("bin/node"), &node);
    add_example(&world, "node-managers").await;
    let client = world.serve().await;
    client.comes_to_say("DSH_NOT_FOUND").await;
    world.plugin("allow node-managers locator").await.ok(&[]);
    client.comes_to_say("bin.js (mise)").await;
    client.play("dsh_investigate", [say("found")]).await.completed();
}
