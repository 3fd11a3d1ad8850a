//! MCP tasks and prompts.

use rmcp::model::{
    CallToolResponse, CancelTaskParams, GetPromptRequestParams, GetTaskParams, UpdateTaskParams,
};

use crate::support::*;

fn options() -> Options {
    Options { stateless: true, takes_tasks: true, approves: Some(true), ..Options::default() }
}

async fn begin(client: &Client, steps: impl IntoIterator<Item = Value>) -> String {
    match client
        .mcp
        .call_tool_once(Client::request("delegate_to_dsh", json!({"task": script(steps)})))
        .await
        .unwrap()
    {
        CallToolResponse::Task(created) => created.task.task_id,
        other => panic!("it is no task: {other:?}"),
    }
}

async fn once(client: &Client, id: &str, status: &str) -> Value {
    let get = async || json!(client.mcp.get_task(GetTaskParams::new(id)).await.unwrap());
    eventually(status, async || get().await["status"] == status).await;
    get().await
}

#[tokio::test]
async fn a_long_run_becomes_a_task_that_any_server_answers_for() {
    let world = World::new().await;
    world.configure("wait_ms = 0");
    let (client, other) = (world.serve_as(options()).await, world.serve_as(options()).await);
    let id = begin(&client, [write("a", "1\n"), gate("held", http_error(401))]).await;
    once(&other, &id, "working").await;
    world.model.open("held");
    let result = once(&other, &id, "completed").await["result"].take();
    assert_eq!(result["isError"], true);
    assert_has(&result.to_string(), &["AUTH", "A a (added)"]);

    let id = begin(&client, [gate("never", say("Done."))]).await;
    other.mcp.cancel_task(CancelTaskParams::new(&id)).await.unwrap();
    once(&client, &id, "cancelled").await;
    assert_has(
        &client.mcp.get_task(GetTaskParams::new("r-none")).await.unwrap_err().to_string(),
        &["-32602"],
    );
    client.call("dsh_fix", json!({"task": "Hello", "waitMs": 0})).await.has(&["next: dsh_result"]);
}

#[tokio::test]
#[cfg_attr(windows, ignore = "its commands are for bash")]
async fn a_task_puts_its_question_to_the_person() {
    let world = World::new().await;
    world.configure("wait_ms = 0");
    let client = world.serve_as(options()).await;
    let outside = json!({"command": "touch ../outside", "description": "Touch", "sandbox_permissions": "danger-full-access", "justification": "It is outside."});
    let id = begin(&client, [tool("bash", outside), say("Done.")]).await;
    let asked = once(&client, &id, "input_required").await;
    let key = asked["inputRequests"].as_object().unwrap().keys().next().unwrap().clone();
    let answers = [(key, json!({"action": "accept", "content": {"approve": true}}))].into();
    client.mcp.update_task(UpdateTaskParams::new(&id, answers)).await.unwrap();
    once(&client, &id, "completed").await;
    assert!(world.exists("../outside"));
}

#[tokio::test]
async fn each_delegation_tool_is_a_prompt() {
    let world = World::new().await;
    world.cli(&["plugin", "add", "starter"]).await.ok(&[]);
    let client = world.serve().await;
    let names = Vec::from_iter(
        client.mcp.list_all_prompts().await.unwrap().into_iter().map(|prompt| prompt.name),
    );
    assert_eq!(names, client.tool_names().await[..10]);
    let mut request = GetPromptRequestParams::new("dsh_review");
    request.arguments = json!({"task": "the \"cart\""}).as_object().cloned();
    let prompt = json!(client.mcp.get_prompt(request).await.unwrap());
    assert_has(
        prompt["messages"][0]["content"]["text"].as_str().unwrap(),
        &["`dsh_review`", r#"the \"cart\""#],
    );
    assert!(client.mcp.get_prompt(GetPromptRequestParams::new("dsh_undo")).await.is_err());
}
