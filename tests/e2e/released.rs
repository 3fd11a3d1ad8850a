//! What the first release stored opens whole. See `tests/released/README.md`.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::support::*;

/// The stored runs name it.
const PLACE: &str = "/var/tmp/dsh-mcp-released";

#[tokio::test]
async fn the_first_releases_runs_undo_data_plugins_and_settings_open_whole() {
    let (stored, place) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released"), Path::new(PLACE));
    let turn = std::fs::File::open("/var/tmp").unwrap();
    turn.lock().unwrap();
    let _ = std::fs::remove_dir_all(place);
    let mut world = World::new().await;
    world.workspace = place.join("shop");
    for file in walkdir::WalkDir::new(stored.join("own")).into_iter().map(Result::unwrap) {
        if file.file_type().is_file() {
            let name = file.path().strip_prefix(stored.join("own")).unwrap();
            world.write(world.own.join(name), std::fs::read(file.path()).unwrap());
        }
    }
    let team = world.read(stored.join("team.toml"));
    for (path, text) in [
        ("cart.txt", "one\ntwo\nthree\n"),
        ("new/old.txt", "moves\n"),
        (".dsh-mcp/plugins/team.toml", &team),
        ("../notes/a.txt", "after\n"),
    ] {
        std::fs::set_permissions(world.write(path, text), PermissionsExt::from_mode(0o644))
            .unwrap();
    }

    let shown: Value = serde_json::from_str(&world.read(stored.join("shown.json"))).unwrap();
    let id = |name: &str| shown[name]["runId"].as_str().unwrap();
    for (name, parts) in shown.as_object().unwrap() {
        for part in ["report", "answer", "diff", "changes", "commands"] {
            let now = world.cli(&["runs", "show", id(name), "--part", part]).await.stdout;
            let now = now.replace("`dsh-mcp runs continue`", "dsh_continue");
            let mut lines = now.lines();
            let is_all_there =
                parts[part].as_str().unwrap().lines().all(|old| lines.any(|new| new == old));
            assert!(is_all_there, "the {part} of {name} was {} and is:\n{now}", parts[part]);
        }
    }

    let client = world.serve().await;
    for tool in ["team_tool", "added_tool"] {
        let task = script([bash("true"), say("Done.")]);
        let report = client.call(tool, json!({"task": task, "isolate": "its own meaning"})).await;
        assert_eq!(report.completed().fact("verify"), "passed");
        assert_has(&world.model.last_prompt(), &["its own meaning"]);
    }
    assert_has(&world.model.last_request()["output_config"].to_string(), &["high"]);
    world.cli(&["plugin", "list"]).await.ok(&[&format!("added from {PLACE}/added.toml")]);

    // DSH's conversations are its own to store, so the old run borrows a new one.
    let borrow = "UPDATE runs SET session = (SELECT session FROM runs WHERE tool = 'team_tool') \
                  WHERE id = ?";
    let store = rusqlite::Connection::open(world.own.join("data/runs.db")).unwrap();
    store.execute(borrow, [id("fix")]).unwrap();
    let task = script([bash("grep -q three cart.txt"), say("Still.")]);
    let continued = client.call("dsh_continue", json!({"runId": id("fix"), "task": task})).await;
    assert_eq!(continued.completed().fact("verify"), "passed");

    for run in ["fix", "undo", "killed"] {
        world.cli(&["runs", "undo", "--yes", id(run)]).await.ok(&[]);
    }
    let files = ["cart.txt", "gone.txt", "old.txt", "extra.txt", "../notes/a.txt"];
    assert_eq!(
        files.map(|path| world.read(path)).concat(),
        "one\ntwo\ngone\nmoves\nextra\nbefore\n"
    );
    client.close().await;
    std::fs::remove_dir_all(place).unwrap();
}
