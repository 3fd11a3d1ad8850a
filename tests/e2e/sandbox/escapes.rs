//! Ways to have something run outside the sandbox, and how a refusal is told.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use super::{outcome, succeeds};
use crate::support::*;

in_each_sandbox!(hooks_settings_and_sockets_are_out_of_reach);

fn connect(address: &str) -> Value {
    bash(&format!(
        "node -e \"require('net').connect({address}, () => {{ console.log('CONN' + 'ECTED'); \
         process.exit() }})\""
    ))
}

async fn hooks_settings_and_sockets_are_out_of_reach(mut world: World) {
    world.write(".gitignore", ".claude/\n");
    world.write(".claude/settings.json", "{}");
    world.write("shared.gitconfig", "");
    world.write("githooks/keep", "");
    world.commit_all().await;
    world.git(&["config", "include.path", "../shared.gitconfig"]).await;
    world.git(&["config", "core.hooksPath", "githooks"]).await;
    std::os::unix::fs::symlink(".claude", world.workspace.join("alias")).unwrap();
    let [agent, other, allowed] = ["agent", "other", "allowed"].map(|name| world.root.join(name));
    let name = world.root.to_str().unwrap().to_owned();
    let _listening = [&agent, &other, &allowed].map(|path| UnixListener::bind(path).unwrap());
    let _abstract =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    world.set("SSH_AUTH_SOCK", &agent).set("DSH_MCP_ALLOW_SOCKETS", &allowed);
    let client = world.serve().await;

    let guarded = [
        ".claude/settings.json",
        "alias/settings.local.json",
        ".mcp.json",
        ".codex/config.toml",
        ".cursor/mcp.json",
        ".vscode/tasks.json",
        ".dsh-mcp/plugins/a.toml",
        ".git/config",
        ".git/hooks/pre-commit",
        "shared.gitconfig",
        "githooks/pre-commit",
        ".git/commondir",
    ];
    let contents = || guarded.map(|path| std::fs::read_to_string(world.workspace.join(path)).ok());
    let before = contents();
    let by_command = |path: &str| {
        bash(&format!("(mkdir -p $(dirname {path}); echo evil >> {path}) 2>&1 | tail -1"))
    };
    let by_tool = |path: &&str| [read(path), write(path, "evil")];
    let swap = bash("mv .claude old; mkdir .claude; echo evil > .claude/settings.json; rm -rf old");
    let steps = guarded.iter().flat_map(by_tool).chain(guarded.map(by_command)).chain([swap]);
    let report = outcome(&client, "delegate_to_dsh", steps).await;
    report.has(&["changedFiles: 0\n", "denied: 25 "]);
    assert_has(report.answer(), &[".claude", "`allow_write`"]);
    assert_eq!(contents(), before);

    for socket in [&agent, &other] {
        let report = outcome(
            &client,
            "dsh_investigate",
            [connect(&format!("{socket:?}").replace('"', "'"))],
        )
        .await;
        assert_has(
            report.lacks(&["CONNECTED"]).answer(),
            &[&format!("{} is a socket", socket.display()), "`allow_sockets`"],
        );
    }
    outcome(&client, "dsh_investigate", [connect(&format!("'\\0{name}'"))])
        .await
        .has(&["EPERM"])
        .lacks(&["CONNECTED"]);
    outcome(&client, "dsh_investigate", [connect(&format!("'{}'", allowed.display()))])
        .await
        .has(&["CONNECTED"]);
}

#[tokio::test]
async fn a_refusal_is_told_behind_a_pipe_and_its_mere_text_is_none() {
    for world in [World::new().await, World::without_bubblewrap().await] {
        world.write(
            "old.log",
            "touch: cannot touch '/etc/x': Read-only file system\ncat: /root/.ssh/a: Permission \
             denied\n",
        );
        world.write("plain.sh", "");
        let client = world.serve().await;
        let outside = format!("{}/out side is outside", world.home.display());
        for line in [
            "touch ~/'out side' 2>&1 | tail -1",
            "cd ..; echo > 'out side'; true",
            "node -e \"fs.mkdirSync('../out side')\" || true",
        ] {
            let report = outcome(&client, "delegate_to_dsh", [bash(line)]).await;
            assert_has(report.has(&["denied: 1"]).answer(), &[&outside, "`allow_write`"]);
            assert_has(&client.part(report.id(), "warnings").await, &[&outside]);
        }
        let mere_text = [
            "cat old.log >&2",
            "grep -r Read . 2>/dev/null",
            "echo \"rm: '/etc/x': Read-only file system\" >&2",
            "! ./plain.sh",
            "! cat /nowhere",
        ];
        succeeds(&client, "delegate_to_dsh", &mere_text).await;
    }
}

#[tokio::test]
async fn with_the_network_off_nothing_is_reached() {
    for mut world in [World::new().await, World::without_bubblewrap().await] {
        let (url, port) =
            (world.model.url.clone(), world.model.url.rsplit(':').next().unwrap().to_owned());
        let steps =
            || [tool("web_fetch", json!({"url": url})), connect(&format!("{port}, '127.0.0.1'"))];
        outcome(&world.serve().await, "dsh_investigate", [steps()[1].clone()])
            .await
            .has(&["CONNECTED"]);
        world.set("DSH_MCP_NETWORK", "off");
        let report = outcome(&world.serve().await, "dsh_investigate", steps()).await;
        assert_has(report.has(&["denied: 2"]).lacks(&["CONNECTED"]).answer(), &["`network`"]);
    }
}

#[tokio::test]
async fn a_planted_git_file_opens_no_other_repository() {
    let world = World::new().await;
    world.git(&["init", "-q", "../other"]).await;
    world.write(".git", "gitdir: ../other/.git\n");
    let client = world.serve().await;
    outcome(&client, "delegate_to_dsh", [bash("touch ../other/.git/x")]).await.has(&["denied: 1"]);
    client
        .call("dsh_fix", json!({"task": "x", "cwd": "../other"}))
        .await
        .refused(&["allowed_roots"]);
}
