//! Asking a person first.

use rmcp::model::CallToolResponse;

use crate::access::escalated;
use crate::support::*;

fn touch(name: &str) -> [Value; 2] {
    [write(name, ""), say("Done.")]
}

fn person(stateless: bool, approves: bool) -> Options {
    Options { stateless, approves: Some(approves), ..Options::default() }
}

#[tokio::test]
async fn elicitation_gates_a_run_in_both_generations() {
    let mut world = World::new().await;
    world.set("DSH_MCP_CONFIRM", "writes").set("DSH_MCP_HTTP_TOKEN", TOKEN);
    let http = world.serve_http().await;
    for stateless in [false, true] {
        for client in [
            world.serve_as(person(stateless, false)).await,
            http.connect(person(stateless, false)).await,
        ] {
            client
                .play("dsh_fix", touch("refused"))
                .await
                .failed("CANCELLED")
                .has(&["nothing was spent"]);
            let question = client.seen().questions.lock().unwrap().concat();
            let expected = [
                "dsh_fix",
                "refused",
                world.workspace.to_str().unwrap(),
                "workspace-write",
                "DeepSeek quota",
            ];
            assert_has(&question, &expected);
        }
    }
    assert_eq!((world.workers().len(), world.model.requests().len()), (0, 0));
    for stateless in [false, true] {
        for client in [
            world.serve_as(person(stateless, true)).await,
            http.connect(person(stateless, true)).await,
        ] {
            client.play("dsh_fix", touch("approved")).await.completed().has(&["A approved"]);
            std::fs::remove_file(world.workspace.join("approved")).unwrap();
        }
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "its commands are for bash")]
async fn a_stateless_answer_is_single_use_and_bound_to_its_arguments() {
    let world = World::new().await;
    world.configure("confirm = 'always'\ntoolsets = ['minimal']");
    let client = world.serve_as(person(true, true)).await;
    let call = |command: &str| Client::request("bash", json!({"command": command}));
    let CallToolResponse::InputRequired(asked) =
        client.mcp.call_tool_once(call("echo x >> log")).await.unwrap()
    else {
        panic!("nobody was asked")
    };
    let name = asked.input_requests.unwrap().into_keys().next().unwrap();
    let approve = async |command: &str| {
        let answers = [(name.clone(), json!({"action": "accept", "content": {"approve": true}}))];
        let retry = call(command).with_request_state(asked.request_state.clone().unwrap());
        format!(
            "{:?}",
            client.mcp.call_tool_once(retry.with_input_responses(answers.into())).await.unwrap()
        )
    };
    assert_has(&approve("touch other").await, &["other arguments"]);
    assert_has(&approve("echo x >> log").await, &["is_error: Some(false)"]);
    assert_has(&approve("echo x >> log").await, &["already answered"]);
    assert_eq!((world.read("log"), world.exists("other")), ("x\n".into(), false));
}

#[tokio::test]
async fn without_elicitation_it_takes_two_steps() {
    let world = World::new().await;
    world.configure("confirm = 'writes'\ntoolsets = ['delegate', 'minimal']");
    let client = world.serve().await;
    let tools = client.tools().await;
    let confirm = tools.iter().find(|tool| tool["name"] == "dsh_confirm").unwrap();
    assert_eq!(confirm["_meta"]["anthropic/requiresUserInteraction"], true);
    let ask = async |tool: &str, arguments: Value| {
        let waiting = client.call(tool, arguments).await;
        waiting.ok().has(&["state: awaiting-confirmation"]).fact("requestId").to_owned()
    };
    let approve = async |id: &str| {
        client.call("dsh_confirm", json!({"requestId": id, "approve": true})).await
    };

    let request = ask("dsh_fix", json!({"task": script(touch("made"))})).await;
    eventually("stderr told", async || client.server().stderr().contains(&request)).await;
    assert_eq!((world.workers().len(), world.model.requests().len()), (0, 0));
    let report = approve(&request).await;
    report.completed().has(&["A made"]);
    approve(&request).await.refused(&["already answered"]);

    let create =
        json!({"command": "create", "path": world.workspace.join("denied"), "file_text": ""});
    for (tool, arguments) in [
        ("dsh_continue", json!({"runId": report.id(), "task": script(touch("denied"))})),
        ("dsh_undo", json!({"runId": report.id()})),
        ("bash", json!({"command": "touch denied"})),
        ("str_replace_editor", create),
    ] {
        let request = ask(tool, arguments).await;
        client.call("dsh_deny", json!({"requestId": request})).await.has(&["not approved"]);
        approve(&request).await.refused(&["unknown requestId"]);
    }
    client
        .call("str_replace_editor", json!({"command": "view", "path": world.workspace}))
        .await
        .ok()
        .has(&["made"]);
    world.cli(&["run", &script(touch("denied"))]).await.failed(&["no terminal to ask on"]);
    assert!(world.exists("made") && !world.exists("denied"));
}

#[tokio::test]
#[cfg_attr(windows, ignore = "its commands are for bash")]
async fn only_a_person_lets_a_writing_run_leave_its_sandbox() {
    let mut world = World::new().await;
    world.set("DSH_MCP_HTTP_TOKEN", TOKEN);
    let http = world.serve_http().await;
    for (stateless, approves) in [(false, false), (false, true), (true, false), (true, true)] {
        let client = http.connect(person(stateless, approves)).await;
        let outside = world.home.join(format!("cache-{stateless}-{approves}"));
        let command = format!("touch {}", outside.file_name().unwrap().display());
        let mut step = escalated(&command);
        step["input"]["workdir"] = json!(world.home);
        let steps = || [step.clone(), say("Done.")];

        client.play("dsh_investigate", steps()).await.completed().has(&["denied: 1"]);
        assert!(client.seen().questions.lock().unwrap().is_empty() && !outside.exists());

        let report = client.play("dsh_fix", steps()).await;
        assert_has(
            &client.seen().questions.lock().unwrap().concat(),
            &[&command, "leave its sandbox", &format!("{:?}", world.home)],
        );
        assert_eq!(
            (outside.exists(), report.completed().find("denied").is_none()),
            (approves, approves)
        );
    }
}
