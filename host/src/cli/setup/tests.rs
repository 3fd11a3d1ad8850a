use std::fs;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::clients::Client;
use super::settings_file::SettingsFile;
use super::{hook, registration};
use crate::config::Config;

const PROGRAM: &str = "/opt/my 工具/dsh-mcp";

struct Home {
    config: Config,
    client: Client,
    _dir: tempfile::TempDir,
}

impl Home {
    fn with(client: Client, content: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let variables = [("HOME", dir.path().to_str().unwrap()), ("DEEPSEEK_API_KEY", "sk-value")];
        let mut config = Config::without_settings(variables.into_iter().collect()).unwrap();
        config.dirs.home = dir.path().into();
        crate::config::write_atomically(&client.file(&config), content.as_bytes()).unwrap();
        Self { config, client, _dir: dir }
    }

    fn written(&self, change: anyhow::Result<SettingsFile>) -> String {
        change.unwrap().write().unwrap();
        fs::read_to_string(self.client.file(&self.config)).unwrap()
    }

    fn register(&self) -> anyhow::Result<SettingsFile> {
        registration::register(&self.config, self.client, PROGRAM)
    }

    fn unregister(&self) -> anyhow::Result<SettingsFile> {
        registration::unregister(&self.config, self.client, PROGRAM)
    }
}

fn sample(client: Client) -> String {
    let servers = client.place().trim_end_matches(".dsh");
    match client {
        Client::Codex => "# 我的\nmodel = 'm'  # why\n\n[mcp_servers.other]\ncommand = \
                          \"x\"\n\n[tui]\na = 1\n"
            .into(),
        _ => format!(
            "{{\n\t// 我的\n\t\"n\": 1.50,\n\t\"{servers}\": {{\n\t\t\"other\": {{ \"command\": \
             \"x\" }},\n\t}},\n}}\n"
        ),
    }
}

#[test]
fn registering_twice_changes_nothing_and_removing_restores_every_byte() {
    for client in Client::all() {
        let clean = sample(client);
        for before in [format!("\u{feff}{}", clean.replace('\n', "\r\n")), clean] {
            let home = Home::with(client, &before);
            let after = home.written(home.register());
            assert!(after.contains(PROGRAM) && !after.contains("sk-value"), "{after}");
            assert_eq!(
                after.contains('\r'),
                !after.replace("\r\n", "").contains('\n'),
                "{after:?}"
            );
            assert_eq!(home.register().unwrap().edits, [""; 0]);
            assert_eq!(home.written(home.unregister()), before);
        }
    }
}

#[test]
fn hand_edits_stay_and_a_moved_program_is_followed() {
    let before = "[mcp_servers.dsh]\ncommand = '/old/dsh-mcp' # mine\ntool_timeout_sec = \
                  7\nomit_tools_from = []\nenv_vars = ['MINE']\n[mcp_servers.dsh.env]\nA = 'b'\n";
    let home = Home::with(Client::Codex, before);
    let after = home.written(home.register());
    let kept = ["dsh-mcp\" # mine", "tool_timeout_sec = 7", "omit_tools_from = []", "A = 'b'"];
    let added = [PROGRAM, "['MINE', \"DEEPSEEK_API_KEY\"", "required = true"];
    assert!(kept.iter().chain(&added).all(|part| after.contains(part)), "{after}");
}

#[test]
fn every_way_to_write_a_toml_table_is_understood() {
    let layouts = [
        "mcp_servers = { a = { command = 'x' } }",
        "mcp_servers.a.command = 'x'\nb = 1",
        "[mcp_servers]\na.command = 'x'",
    ];
    for before in layouts {
        let home = Home::with(Client::Codex, before);
        let after: Value = toml::from_str(&home.written(home.register())).unwrap();
        let servers =
            json!({"a": {"command": "x"}, "dsh": Client::Codex.entry(&home.config, PROGRAM)});
        assert_eq!(after["mcp_servers"], servers, "{before}");
    }
    let home =
        Home::with(Client::Codex, "# about the file\n[mcp_servers.dsh]\ncommand = 'dsh-mcp'\n");
    assert_eq!(home.written(home.unregister()), "# about the file\n");
}

#[test]
fn what_is_not_understood_or_not_ours_is_refused() {
    let cases = [
        (Client::Codex, "a = 1\ntoken = sk-secret", "line 2"),
        (Client::Codex, "mcp_servers = 3", "unexpected shape"),
        (Client::Cursor, "{\"a\": 1 \"b\": 2}", "line 1"),
        (Client::Cursor, "[]", "not a JSON object"),
        (Client::Cursor, "{\"mcpServers\": []}", "unexpected shape"),
        (Client::Cursor, r#"{"mcpServers": {"dsh": {"command": "node"}}}"#, "something else"),
    ];
    for (client, content, expected) in cases {
        let home = Home::with(client, content);
        let error = home.register().err().unwrap().to_string();
        assert!(error.contains(expected) && !error.contains("sk-secret"), "{error}");
        assert!(home.unregister().map_or(true, |change| change.edits.is_empty()));
    }
}

#[test]
fn the_hook_comes_and_goes_among_the_users_own() {
    let before = r#"{
  "hooks": {
    "PostToolUse": [
      { "matcher": "Edit", "hooks": [{ "type": "command", "command": "lint" }] }
    ]
  }
}"#;
    for client in [Client::ClaudeCode, Client::Codex] {
        let home = Home::with(Client::Cursor, before);
        let path = home.client.file(&home.config);
        assert!(hook::register(&path, client, PROGRAM, false).unwrap().edits.is_empty());
        home.written(hook::register(&path, client, "/old/dsh-mcp", true));
        assert_eq!(
            home.written(hook::register(&path, client, PROGRAM, false)).matches(PROGRAM).count(),
            2
        );
        assert!(hook::register(&path, client, PROGRAM, true).unwrap().edits.is_empty());
        assert_eq!(home.written(hook::unregister(&path, PROGRAM)), before);
    }
}

#[test]
fn each_example_has_all_that_setup_would_write() {
    let examples = [
        (Client::ClaudeCode, include_str!("../../../../examples/clients/claude-code.json")),
        (Client::Codex, include_str!("../../../../examples/clients/codex.toml")),
        (Client::Cursor, include_str!("../../../../examples/clients/cursor.json")),
        (Client::VsCode, include_str!("../../../../examples/clients/vscode.json")),
        (Client::ClaudeDesktop, include_str!("../../../../examples/clients/claude-desktop.json")),
    ];
    for (client, example) in examples {
        let edits = Home::with(client, example).register().unwrap().edits;
        assert_eq!(edits, [format!("set {}.command = {}", client.place(), json!(PROGRAM))]);
    }
}

proptest! {
    #![proptest_config(crate::config::seeded(64))]

    #[test]
    fn any_path_is_written_so_that_it_reads_back(program in "[ -~深\t\n]{1,30}") {
        for client in [Client::Codex, Client::ClaudeDesktop] {
            let home = Home::with(client, "");
            let text = home.written(registration::register(&home.config, client, &program));
            let read: Value = serde_json::from_str(&text).or_else(|_| toml::from_str(&text)).unwrap();
            let pointer = format!("/{}/command", client.place().replace('.', "/"));
            prop_assert_eq!(read.pointer(&pointer), Some(&json!(program)));
        }
    }
}
