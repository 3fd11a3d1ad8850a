//! `serve --http`.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

async fn world() -> World {
    let mut world = World::new().await;
    world.set("DSH_MCP_HTTP_TOKEN", TOKEN);
    world
}

/// A request of the stateless revision, with `changed` headers in place of the right ones.
async fn post(
    server: &HttpServer,
    changed: &[(&str, &str)],
    tool: &str,
    arguments: Value,
) -> TcpStream {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": {"name": "raw", "version": "0"},
    });
    let params = json!({"name": tool, "arguments": arguments, "_meta": meta});
    let body =
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).to_string();
    let (bearer, length) = (format!("Bearer {TOKEN}"), body.len().to_string());
    let mut headers = std::collections::BTreeMap::from([
        ("host", &*server.address),
        ("authorization", &bearer),
        ("accept", "application/json, text/event-stream"),
        ("content-type", "application/json"),
        ("content-length", &length),
        ("connection", "close"),
        ("mcp-protocol-version", "2026-07-28"),
        ("mcp-method", "tools/call"),
        ("mcp-name", tool),
    ]);
    headers.extend(changed.iter().copied());
    let headers: String =
        headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let mut stream = TcpStream::connect(&server.address).await.unwrap();
    // The server may refuse before it has read all of it.
    let _ = stream.write_all(format!("POST /mcp HTTP/1.1\r\n{headers}\r\n{body}").as_bytes()).await;
    stream
}

async fn status(mut stream: TcpStream) -> String {
    let mut line = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut line).await.unwrap();
    String::from_utf8_lossy(&line["HTTP/1.1 ".len()..]).into()
}

#[tokio::test]
async fn clients_of_both_generations_share_a_worker_and_bring_their_roots() {
    let world = world().await;
    let root = world.write(world.home.join("root/keep"), "").parent().unwrap().to_owned();
    let http = world.serve_http().await;
    let stdio_tools = world.serve().await.tools().await;
    for stateless in [false, true] {
        let client = http
            .connect(Options { stateless, roots: vec![root.clone()], ..Options::default() })
            .await;
        assert_eq!(client.tools().await, stdio_tools);
        let report =
            client.play("dsh_fix", [write(&stateless.to_string(), ""), say("Made.")]).await;
        assert_eq!(report.completed().fact("cwd"), root.to_str().unwrap());
        eventually("progress came", async || !client.seen().progress.lock().unwrap().is_empty())
            .await;
        client.close().await;
    }
    assert_eq!(world.workers().len(), 1);
}

#[tokio::test]
async fn requests_are_checked_before_they_reach_a_tool() {
    let world = world().await;
    let http = world.serve_http().await;
    let own_origin = format!("http://{}", http.address);
    for (header, expected) in [
        (("origin", &*own_origin), "200"),
        (("authorization", ""), "401"),
        (("authorization", "Bearer wrong"), "401"),
        (("authorization", TOKEN), "401"),
        (("host", "evil.example"), "403"),
        (("origin", "http://evil.example"), "403"),
        (("origin", "http://localhost:1"), "403"),
        (("origin", "null"), "403"),
    ] {
        assert_eq!(
            status(post(&http, &[header], "dsh_result", json!({})).await).await,
            expected,
            "{header:?}"
        );
    }
    assert_eq!(
        status(post(&http, &[], "dsh_fix", json!({"task": "x".repeat(8_000_000)})).await).await,
        "413"
    );

    let mut health = TcpStream::connect(&http.address).await.unwrap();
    health.write_all(b"GET /healthz HTTP/1.0\r\n\r\n").await.unwrap();
    assert_eq!(status(health).await, "200");
}

#[tokio::test]
async fn a_generated_token_is_shown_once_and_stored_only_as_a_hash() {
    let world = World::new().await;
    let first = world.serve_http().await.server.stderr();
    let token = first.lines().next().unwrap().rsplit(' ').next().unwrap();
    assert_eq!(token.len(), 64, "{first}");
    assert_lacks(&world.read(world.own.join("data/http-token.blake3")), &[token]);

    let http = world.serve_http().await;
    assert_lacks(&http.server.stderr(), &[token]);
    let bearer = format!("Bearer {token}");
    assert_eq!(
        status(post(&http, &[("authorization", &bearer)], "dsh_result", json!({})).await).await,
        "200"
    );
    assert_eq!(status(post(&http, &[], "dsh_result", json!({})).await).await, "401");
}

#[tokio::test]
async fn another_address_needs_the_flag_and_allowed_roots() {
    let world = world().await;
    let remedy = ["--allow-remote", "allowed_roots"];
    world.cli(&["serve", "--http", "0.0.0.0:0", "--allow-remote"]).await.failed(&remedy);
    world.configure("allowed_roots = ['~/code']");
    world.cli(&["serve", "--http", "0.0.0.0:0"]).await.failed(&remedy);
    world.cli(&["serve", "--http", "eighty"]).await.failed(&["`eighty` is no address"]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_run_outlives_its_connection_and_a_shutdown_reports_it() {
    let world = world().await;
    let mut http = world.serve_http().await;
    let client = http.connect(Options::default()).await;
    let latest = async || {
        let runs = client.call("dsh_result", json!({"format": "json"})).await;
        runs.json["runs"][0]["runId"].as_str().unwrap().to_owned()
    };
    let connection =
        post(&http, &[], "dsh_fix", json!({"task": script([gate("dropped", say("Kept."))])})).await;
    world.model.reached("dropped").await;
    drop(connection);
    let dropped = latest().await;
    let request = client
        .send("dsh_investigate", json!({"task": script([gate("cancelled", say("Kept."))])}))
        .await;
    world.model.reached("cancelled").await;
    request.cancel(None).await.unwrap();
    for (name, id) in [("dropped", dropped), ("cancelled", latest().await)] {
        world.model.open(name);
        assert_eq!(client.result(&id).await.completed().answer(), "Kept.");
    }

    let stop = async {
        world.model.reached("never").await;
        assert!(signal(http.server.id, sysinfo::Signal::Term));
    };
    let (report, ()) =
        tokio::join!(client.play("dsh_fix", [bash("touch made"), gate("never", say("no"))]), stop);
    report.failed("INTERRUPTED").has(&["A made"]);
    assert_eq!(http.server.exit_code().await, Some(0));
    assert_eq!(world.running(""), [0; 0]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn idle_connections_cost_neither_a_run_its_undo_nor_a_client_its_turn() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    let world = world().await;
    let http = world.serve_http().await;
    let few = Rlimit { current: Some(300), maximum: Some(300) };
    prlimit(Pid::from_raw(http.server.id.cast_signed()), Resource::Nofile, few).unwrap();
    let client = http.connect(Options::default()).await;
    let id = client.begin("dsh_fix", [bash("echo x > made"), gate("flood", say("Done."))]).await;
    world.model.reached("flood").await;

    let mut idle = Vec::new();
    for _ in 0..400 {
        idle.push(TcpStream::connect(&http.address).await.unwrap());
    }
    world.model.open("flood");
    let newcomer = http.connect(Options::default()).await;
    newcomer.result(&id).await.completed().has(&["A made"]).lacks(&["warning"]);
    newcomer.call("dsh_undo", json!({"runId": id})).await.completed();
    for mut stream in idle {
        assert_eq!(tokio::time::timeout(HANG, stream.read(&mut [0])).await.unwrap().unwrap(), 0);
    }
}

#[tokio::test]
async fn abandoned_sessions_make_room_and_one_in_use_stays() {
    let world = world().await;
    let http = world.serve_http().await;
    let client = http.connect(Options::default()).await;
    client.tools().await;
    let send = async |session: &str, body: Value| {
        let (mut stream, body) =
            (TcpStream::connect(&http.address).await.unwrap(), body.to_string());
        let request = format!(
            "POST /mcp HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer \
             {TOKEN}\r\n{session}accept: application/json, text/event-stream\r\ncontent-type: \
             application/json\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await.unwrap();
        reply
    };
    let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "raw", "version": "0"}});
    let hello = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params});
    let mut sessions = Vec::new();
    for _ in 0..300 {
        let reply = send("", hello.clone()).await;
        sessions.extend(
            reply
                .split_inclusive('\n')
                .find(|line| line.starts_with("mcp-session-id"))
                .map(String::from),
        );
    }
    let ping = json!({"jsonrpc": "2.0", "id": 2, "method": "ping"});
    assert_has(&send(&sessions[0], ping.clone()).await, &["HTTP/1.1 404"]);
    assert_has(&send(&sessions[299], ping).await, &["HTTP/1.1 200"]);
    client.call("dsh_result", json!({})).await.ok();
}

/// The suite sends no token, so it talks to a relay that adds one to each request.
#[tokio::test]
#[ignore = "slow: it needs the MCP conformance suite"]
async fn the_conformance_scenarios_pass() {
    let mut world = world().await;
    let http = world.serve_http().await;
    let relay = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (own, server) = (relay.local_addr().unwrap().to_string(), http.address.clone());
    let url = format!("http://{own}/mcp");
    tokio::spawn(async move {
        while let Ok((client, _)) = relay.accept().await {
            tokio::spawn(pass_on(client, own.clone(), server.clone()));
        }
    });
    let suite = required_path("DSH_MCP_TEST_CONFORMANCE");
    world.set("PATH", &suite);
    for scenario in ["server-initialize", "ping", "tools-list", "dns-rebinding-protection"] {
        let mut suite = world.program(suite.join("conformance"));
        let output = suite.args(["server", "--url", &url, "--scenario", scenario]).output().await;
        Output::from(output.unwrap()).ok(&[" 0 failed"]);
    }
}

async fn pass_on(client: TcpStream, own: String, server: String) -> std::io::Result<()> {
    let (mut requests, mut to_client) = client.into_split();
    let (mut replies, mut to_server) = TcpStream::connect(&server).await?.into_split();
    tokio::spawn(async move { tokio::io::copy(&mut replies, &mut to_client).await });
    let mut chunk = vec![0; 1 << 16];
    while let length @ 1.. = requests.read(&mut chunk).await? {
        let text = String::from_utf8_lossy(&chunk[..length]).replace(&own, &server);
        let text = text
            .replace(" HTTP/1.1\r\n", &format!(" HTTP/1.1\r\nauthorization: Bearer {TOKEN}\r\n"));
        to_server.write_all(text.as_bytes()).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_run_whose_connection_dropped_in_a_session_stays_uncollected() {
    let world = world().await;
    let http = world.serve_http().await;
    let send = async |session: &str, mut body: Value| {
        body["jsonrpc"] = "2.0".into();
        let (body, mut stream) =
            (body.to_string(), TcpStream::connect(&http.address).await.unwrap());
        let request = format!(
            "POST /mcp HTTP/1.1\r\nhost: {}\r\nauthorization: Bearer \
             {TOKEN}\r\n{session}content-type: application/json\r\naccept: application/json, \
             text/event-stream\r\ncontent-length: {}\r\n\r\n{body}",
            http.address,
            body.len()
        );
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut head = vec![0; 2000];
        let length = stream.read(&mut head).await.unwrap();
        (stream, String::from_utf8_lossy(&head[..length]).into_owned())
    };
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "raw", "version": "0"}});
    let (_, head) = send("", json!({"id": 1, "method": "initialize", "params": hello})).await;
    let session =
        head.split_inclusive('\n').find(|line| line.starts_with("mcp-session-id")).unwrap();
    send(session, json!({"method": "notifications/initialized"})).await;
    let call = json!({"name": "dsh_investigate", "arguments": {"task": script([gate("held", say("Done."))])}});
    let waiting = send(session, json!({"id": 2, "method": "tools/call", "params": call})).await;
    world.model.reached("held").await;
    drop(waiting);
    world.cli(&["runs"]).await.ok(&["running"]);
    world.model.open("held");
    eventually("it ended", async || world.cli(&["runs"]).await.stdout.contains("completed")).await;
    world.cli(&["hook"]).await.ok(&["has ended: completed"]);
}
