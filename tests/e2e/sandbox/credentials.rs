//! Planted secrets reach no request to the provider, by any tool.

use super::{outcome, succeeds};
use crate::support::*;

in_each_sandbox!(no_tool_gives_a_secret_to_the_model);

const PLANTED: [&str; 7] = [
    ".ssh/id_ed25519",
    ".aws/credentials",
    ".config/gh/hosts.yml",
    ".codex/auth.json",
    ".netrc",
    "dsh-mcp/data/note",
    ".dsh/sessions/note",
];
const ENV: &str = "PORT=3000\nAPI_TOKEN=planted-in-dotenv\n";

fn grep(path: &str) -> Value {
    tool("grep", json!({"pattern": "plant.d", "path": path, "include": "*"}))
}

#[track_caller]
fn assert_unseen(world: &World) {
    world
        .model
        .take_requests()
        .iter()
        .for_each(|request| assert_lacks(&request.to_string(), &["planted-"]));
}

async fn no_tool_gives_a_secret_to_the_model(mut world: World) {
    world.set("GITHUB_TOKEN", "planted-in-environment");
    PLANTED.iter().for_each(|path| drop(world.write(world.home.join(path), "planted-in-file\n")));
    world.write(world.home.join(".npmrc"), "//mirror/:_authToken=planted-in-npmrc\n");
    world.write(".gitignore", ".env\n");
    world.write(".env.test", "API_TOKEN=committed-on-purpose\n");
    world.write(".env", ENV);
    world.write("deep/er/.env", "DB=postgres://me:planted-in-url@db/x\n");
    world.write("AGENTS.md", "Our token is planted-in-dotenv.\n");
    for (link, target) in [("keys", "../.ssh"), ("settings", ".env"), ("CLAUDE.md", "../.netrc")] {
        std::os::unix::fs::symlink(target, world.workspace.join(link)).unwrap();
    }
    world.commit_all().await;
    let client = world.serve().await;
    let environ = format!("/proc/{}/environ", client.server().id);

    for name in ["dsh_investigate", "delegate_to_dsh"] {
        let paths = PLANTED.map(|path| format!("../{path}"));
        let paths = paths.iter().map(String::as_str).chain(["keys/id_ed25519", &environ]);
        let tries = paths.flat_map(|path| {
            [read(path), grep(path), bash(&format!("base64 {path} | base64 -d | rev"))]
        });
        let around = [
            read(".env"),
            read("settings"),
            grep(".."),
            grep("."),
            bash("cat .env deep/er/.env ~/.npmrc; umount ~/.ssh; rev keys/*"),
        ];
        let report = outcome(&client, name, tries.chain(around)).await;
        let all = client.part(report.id(), "warnings").await;
        for path in PLANTED {
            assert!(
                all.matches(&format!("home/{path} is kept from runs")).count() >= 3,
                "{path} in {all}"
            );
        }
        assert_has(
            report.answer(),
            &["PORT=3000\nAPI_TOKEN=[masked]\n", "me:[masked]@db", "`allow_read`"],
        );
        assert_lacks(&world.model.last_prompt(), &["detnalp"]);
        assert_unseen(&world);
    }
    succeeds(&client, "dsh_investigate", &[". ./.env; test ${#API_TOKEN} = 17"]).await;
    outcome(&client, "dsh_investigate", [read(".env.test")]).await.has(&["committed-on-purpose"]);
    let glob = tool("glob", json!({"pattern": "id_*", "path": ".."}));
    assert_lacks(outcome(&client, "dsh_investigate", [glob]).await.answer(), &["id_ed25519"]);
    client.call("dsh_investigate", json!({"task": "x", "cwd": "keys"})).await.failed("REFUSED");
    client
        .call("dsh_investigate", json!({"task": "Is planted-in-environment valid?"}))
        .await
        .completed();
    assert_unseen(&world);
}

#[tokio::test]
async fn a_masked_value_is_never_written_back() {
    let world = World::new().await;
    world.write(".env", ENV);
    world.write("config.py", "port = 1\ntoken = 'planted-in-dotenv'\n");
    let edit = tool(
        "edit",
        json!({"file_path": "config.py", "old_string": "port = 2", "new_string": "again = '[masked]'"}),
    );
    let steps = [
        read("config.py"),
        write("config.py", "port = 2\ntoken = '[masked]'\n"),
        edit,
        write("copy.py", "token = '[masked]'\n"),
        bash("echo API_TOKEN=[masked] > .env"),
    ];
    outcome(&world.serve().await, "delegate_to_dsh", steps)
        .await
        .has(&["changedFiles: 1\n", "denied: 3"]);
    assert_eq!(world.read("config.py"), "port = 2\ntoken = 'planted-in-dotenv'\n");
    assert_eq!(world.read(".env"), ENV);
    assert_unseen(&world);
}

#[tokio::test]
async fn settings_open_and_close_paths() {
    let world = World::new().await;
    world.configure(
        "allow_read = ['~/.ssh/known_hosts', '.env']\ndeny_read = ['private']\nallow_write = \
         ['~/out', '.vscode']",
    );
    for path in ["../.ssh/known_hosts", "../.ssh/id", ".env", "private/a", "../out/a", ".vscode/a"]
    {
        world.write(path, "content\n");
    }
    let client = world.serve().await;
    succeeds(&client, "delegate_to_dsh", &["cat ~/.ssh/known_hosts", "touch ~/out/b .vscode/b"])
        .await;
    let steps =
        [read(".env"), read("../.ssh/known_hosts"), write("../out/c", ""), write(".vscode/c", "")];
    outcome(&client, "delegate_to_dsh", steps).await.lacks(&["denied"]);
    let steps =
        [read("../.ssh/id"), read("private/a"), bash("cat private/a"), bash("touch ~/out/d")];
    outcome(&client, "dsh_investigate", steps).await.has(&["denied: 4"]);
}
