//! `dsh-mcp setup`. Its edits to each kind of file are tested beside the code.

use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use portable_pty::{CommandBuilder, PtySize, native_pty_system};

use crate::support::*;

const CODEX: &str = "# Mine\nmodel = 'm'\n";
const CURSOR: &str =
    "{\n  // Mine\n  \"mcpServers\": {\n    \"other\": { \"command\": \"x\" }\n  }\n}\n";

async fn world() -> World {
    let mut world = World::new().await;
    world.narrow_path();
    world
}

#[tokio::test]
async fn it_shows_asks_registers_repeats_and_removes() {
    let world = world().await;
    let codex = world.write(world.home.join(".codex/config.toml"), CODEX);
    let cursor = world.write(world.home.join(".cursor/mcp.json"), CURSOR);
    let contents = || [&codex, &cursor].map(|file| world.read(file));

    let plan = ["Codex: ", "set mcp_servers.dsh.required = true", "Cursor: "];
    world.cli(&["setup", "--dry-run", "--yes"]).await.ok(&plan);
    world.cli(&["setup"]).await.failed(&["nothing was changed", "--yes"]);
    world.cli_with_input(&["setup"], "n\n").await.failed(&plan);
    assert_eq!(contents(), [CODEX, CURSOR]);

    let done = world.cli_with_input(&["setup", "--hook"], "y\n").await;
    done.ok(&["ok    worker", "ok    sandbox", "ok    codex", "Ready. Restart Codex, Cursor,"]);
    done.ok(&["trust it in /hooks"]);
    let registered = contents();
    for text in &registered {
        assert_has(text, &["Mine", "DEEPSEEK_API_KEY", "dsh-mcp"]);
    }
    assert_lacks(&format!("{registered:?}{done:?}{}", done.stdout), &[KEY, "\x1b"]);
    assert_eq!(world.read(codex.with_extension("toml.dsh-mcp-1.bak")), CODEX);
    assert_has(&world.read(codex.with_file_name("hooks.json")), &["PostToolUse"]);
    for untouched in [".claude.json", ".dsh/.credentials.yaml"] {
        assert!(!world.exists(world.home.join(untouched)));
    }
    assert!(world.model.requests().is_empty() && world.running("").is_empty());

    world.cli(&["setup", "--hook"]).await.ok(&["Nothing needs to change", "Ready."]);
    assert_eq!(contents(), registered);
    assert!(!world.exists(codex.with_extension("toml.dsh-mcp-2.bak")));

    world.cli(&["setup", "--remove", "--yes"]).await.ok(&["remove mcp_servers.dsh"]);
    assert_eq!(contents(), [CODEX, CURSOR]);
    assert_lacks(&world.read(codex.with_file_name("hooks.json")), &["dsh-mcp"]);
}

#[tokio::test]
async fn a_file_that_it_cannot_parse_is_left_and_the_others_are_done() {
    let mut world = world().await;
    let cursor = world.write(world.home.join(".cursor/mcp.json"), "{\n\"a\": ");
    let arguments = ["setup", "--yes", "--client", "cursor", "--client", "claude-code"];
    let output = world.unset("DEEPSEEK_API_KEY").cli(&arguments).await;
    output.failed(&["cannot parse", "mcp.json", "ok    claude-code", "warn  key"]);
    assert_eq!(world.read(cursor), "{\n\"a\": ");
    assert_has(&world.read(world.home.join(".claude.json")), &["${DEEPSEEK_API_KEY:-}"]);
}

#[tokio::test]
async fn bad_input_stops_it_before_any_change() {
    let mut world = world().await;
    let codex = world.write(world.home.join(".codex/config.toml"), CODEX);
    world.cli(&["setup", "--client", "emacs"]).await.failed(&["claude-code, codex"]);
    world.cli(&["setup", "-y", "--allow-root", "nope"]).await.failed(&["nope", "existing"]);
    world.unset("DEEPSEEK_API_KEY");
    let store = ["setup", "-y", "--store-key"];
    world.cli(&store).await.failed(&["no key to store"]);
    world.cli_with_input(&store, "Bearer sk-1\n").await.failed(&["holds a space"]);
    world.set("DSH_BIN", "/nowhere/dsh").cli(&["setup", "-y"]).await.failed(&["unset DSH_BIN"]);
    world.unset("DSH_BIN").cli(&["setup", "-y"]).await.failed(&["needs uv, or Python with pip"]);

    let offline = "#!/bin/sh\n[ \"$2\" = --help ] || { echo 'No route to host' >&2; exit 1; }";
    world.write_executable(world.root.join("bin/pip"), offline);
    world.cli(&["setup", "-y"]).await.failed(&["`pip` said: No route to host", "DSH_BIN"]);
    assert!(!world.exists(world.own.join("data/dsh")));
    assert_eq!(world.read(codex), CODEX);
}

#[tokio::test]
async fn on_a_terminal_it_offers_what_a_desktop_client_lacks() {
    let mut world = world().await;
    let desktop = world.write(world.claude_desktop_file(), "{}");
    world.unset("DEEPSEEK_API_KEY");
    let terminal = native_pty_system().openpty(PtySize::default()).unwrap();
    let mut command = CommandBuilder::new(&world.binary);
    command.env_clear();
    world.env.iter().for_each(|(name, value)| command.env(name, value));
    command.arg("setup");
    let mut child = terminal.slave.spawn_command(command).unwrap();
    let screen = Arc::new(Mutex::new(Vec::new()));
    let (reader, shown) = (terminal.master.try_clone_reader().unwrap(), screen.clone());
    std::thread::spawn(move || {
        let bytes = std::io::BufReader::new(reader).bytes().map_while(Result::ok);
        bytes.for_each(|byte| shown.lock().unwrap().push(byte));
    });
    let screen = || String::from_utf8_lossy(&screen.lock().unwrap()).into_owned();
    let mut keyboard = terminal.master.take_writer().unwrap();

    let hides_typing = || {
        let modes = terminal.master.get_termios().unwrap().local_flags;
        !modes.iter_names().any(|(name, _)| name == "ECHO")
    };
    eventually("it asked for the key", async || hides_typing()).await;
    let dialogue = [
        ("API key", KEY),
        ("runs may write", "~/typo"),
        ("existing directory", "~/my 项目"),
        ("Go ahead?", "y"),
    ];
    for (question, answer) in dialogue {
        eventually(question, async || screen().contains(question)).await;
        if answer == "y" {
            world.write(&desktop, "{\"savedMeanwhile\": true}");
        }
        writeln!(keyboard, "{answer}").unwrap();
    }
    eventually("it was ready", async || screen().contains("Restart Claude Desktop")).await;
    assert!(child.wait().unwrap().success());
    assert_lacks(&(screen() + &world.read(&desktop)), &[KEY, "warn"]);
    assert_has(&world.read(&desktop), &["savedMeanwhile", "mcpServers"]);

    // As Claude Desktop starts it: with no key, and in no project.
    let cwd = format!("cwd={}", world.workspace.display());
    let task = script([write("made.txt", "1\n"), say("Done.")]);
    let run = world.command(&["run", "--arg", &cwd, &task]).current_dir("/").output();
    Output::from(run.await.unwrap()).ok(&["A made.txt"]);
    assert_eq!(world.model.last_request()["apiKey"], KEY);
    world.cli_with_input(&["setup", "--dry-run", "--store-key"], KEY).await.ok(&["Nothing needs"]);
}
