//! What a client sees on stdio, and what bad input gets.

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::support::*;

const DEFAULT_TOOLS: [&str; 11] = [
    "delegate_to_dsh",
    "dsh_investigate",
    "dsh_fix",
    "dsh_execute",
    "dsh_batch",
    "dsh_continue",
    "dsh_result",
    "dsh_cancel",
    "dsh_undo",
    "dsh_apply",
    "dsh_status",
];

fn initialize(version: &str) -> String {
    let client = json!({"name": "raw", "version": "0"});
    let params = json!({"protocolVersion": version, "capabilities": {}, "clientInfo": client});
    json!({"jsonrpc": "2.0", "id": "hello", "method": "initialize", "params": params}).to_string()
}

#[tokio::test]
async fn both_generations_list_the_same_few_honest_tools() {
    let world = World::cold().await;
    for stateless in [false, true] {
        let client = world.serve_as(Options { stateless, ..Options::default() }).await;
        let tools = client.tools().await;
        assert_eq!(client.tool_names().await, DEFAULT_TOOLS);
        assert!(json!({"tools": tools}).to_string().len() <= 12_000);
        let read_only = tools.iter().filter(|tool| tool["annotations"]["readOnlyHint"] == true);
        assert_eq!(
            Value::from_iter(read_only.map(|tool| tool["name"].clone())),
            json!(["dsh_investigate", "dsh_result", "dsh_status"])
        );

        let instructions = client.mcp.peer_info().unwrap().instructions.clone().unwrap();
        let first_line = instructions.lines().next().unwrap();
        assert!(first_line.len() <= 250 && first_line.contains("dsh_investigate"), "{first_line}");
        client.close().await;
    }
}

#[tokio::test]
async fn every_schema_is_one_that_all_clients_take() {
    let world = World::new().await;
    world.configure("toolsets = ['delegate', 'self', 'minimal']\nallow_full = true");
    let tools = world.serve().await.tools().await;
    assert_eq!(tools.len(), DEFAULT_TOOLS.len() + 6);
    for tool in tools {
        let schema = &tool["inputSchema"];
        assert_eq!(schema["type"], "object");
        assert_lacks(&schema.to_string(), &["$ref", "anyOf", "oneOf", "\"format\":\"", "null"]);
        let properties = schema["properties"].as_object().unwrap();
        assert!(properties.values().all(|property| property["type"].is_string()), "{tool}");
        let writes = ["delegate_to_dsh", "dsh_fix", "dsh_execute", "dsh_batch"]
            .map(Value::from)
            .contains(&tool["name"]);
        assert_eq!(properties.contains_key("preset"), writes, "{tool}");
    }
}

#[tokio::test]
async fn each_older_revision_is_answered_in_kind_even_from_a_pipe() {
    let world = World::new().await;
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let input = format!(
            "{}\n{}\n",
            initialize(version),
            json!({"jsonrpc": "2.0", "id": 2, "method": "tools/list"})
        );
        let output = world.cli_with_input(&[], input).await;
        output.ok(&[&format!("\"protocolVersion\":\"{version}\""), "dsh_investigate"]);
        assert_eq!(output.stderr, "");
    }
}

#[tokio::test]
async fn a_malformed_line_gets_an_error_and_the_server_lives_on() {
    let world = World::new().await;
    let mut server = world.command(&[]).spawn().unwrap();
    let mut input = server.stdin.take().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut exchange = async |line: &[u8]| {
        input.write_all(&[line, b"\r\n"].concat()).await.unwrap();
        let reply = tokio::time::timeout(HANG, lines.next_line()).await.unwrap().unwrap().unwrap();
        serde_json::from_str::<Value>(&reply).unwrap()
    };
    assert_eq!(
        exchange(b"{\"jsonrpc\":\"2.0\",\"id\":0,\"result\":{}}\n\nhello").await["error"]["code"],
        -32700
    );
    assert_eq!(
        exchange(format!("\u{feff}{}", initialize("2025-11-25")).as_bytes()).await["id"],
        "hello"
    );
    for unreadable in [&b"{\"id\":1,"[..], b"\"\xff\"", "[".repeat(100_000).as_bytes()] {
        assert_has(
            &exchange(unreadable).await.to_string(),
            &["-32700", "one JSON-RPC message a line"],
        );
    }
    assert_has(&exchange(b"{\"id\":7}").await.to_string(), &["\"id\":7", "-32600"]);
    let huge = json!({"jsonrpc": "2.0", "id": 8, "method": "tools/call", "params": {"name": "x".repeat(20_000_000)}});
    assert_has(
        &exchange(huge.to_string().as_bytes()).await.to_string(),
        &["\"id\":8", "limit of 8 MB"],
    );
    let half_pair = br#"{"jsonrpc":"2.0","id":9,"method":"tools/call","params":{"name":"\ud83d"}}"#;
    assert_has(&exchange(half_pair).await.to_string(), &["\"id\":9", "unknown tool"]);
}

#[tokio::test]
async fn a_bad_argument_is_named_with_what_is_accepted() {
    let world = World::new().await;
    let file = world.write("file.txt", "");
    let client = world.serve().await;
    let cases: [(Value, &[&str]); 9] = [
        (json!({}), &["`task` is missing"]),
        (json!({"task": " \n"}), &["`task` is empty"]),
        (json!({"task": "字".repeat(400_000)}), &["`task`", "1 MB", "put the material in a file"]),
        (json!({"task": "x", "timeout": 5}), &["unknown argument `timeout`", "timeoutMs"]),
        (json!({"task": "x", "timeoutMs": "soon"}), &["`timeoutMs` must be an integer", "soon"]),
        (json!({"task": "x", "effort": "huge"}), &["`effort` must be one of", "max"]),
        (json!({"task": "x", "preset": "full"}), &["unknown argument `preset`"]),
        (json!({"task": "x", "cwd": "nowhere"}), &["`cwd`", "nowhere", "existing directory"]),
        (json!({"task": "x", "cwd": file}), &["`cwd`", "not a directory"]),
    ];
    for (arguments, expected) in cases {
        client.call("dsh_fix", arguments).await.refused(expected);
    }
    assert_has(
        &client.call_unknown("dsh_ask", json!({})).await,
        &["unknown tool `dsh_ask`", "delegate_to_dsh"],
    );
    assert_eq!(world.workers(), [0; 0]);
    client.close().await;
}

#[tokio::test]
async fn a_bad_config_file_is_named_with_its_line_by_a_server_that_lives_on() {
    let world = World::new().await;
    world.configure("\u{feff}# 设置\r\nconfrim = 'always'\r\n");
    let expected = ["config.toml, line 2", "confrim"];
    let client = world.serve().await;
    assert_eq!(client.tool_names().await, DEFAULT_TOOLS);
    client.play("delegate_to_dsh", [say("no")]).await.refused(&expected);
    client.close().await;
    world.cli(&["run", "x"]).await.failed(&expected);
    assert_eq!(world.model.requests().len(), 0);
}

#[tokio::test]
async fn no_dsh_says_where_it_looked_and_what_to_do() {
    let mut world = World::new().await;
    let empty = world.root.join("bin");
    world.unset("DSH_BIN").set("PATH", empty);
    let client = world.serve().await;
    client
        .play("dsh_investigate", [])
        .await
        .failed("DSH_NOT_FOUND")
        .has(&["dsh-mcp setup", "PATH"]);
    client.close().await;
}
