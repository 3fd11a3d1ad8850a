//! Isolated runs, their landing, and plugins that start runs.

mod batches;
mod conductors;
mod copies;
mod landing;

use crate::support::*;

fn isolated(how: &str, steps: impl IntoIterator<Item = Value>) -> Value {
    json!({"task": script(steps), "isolate": how})
}

fn with(mut arguments: Value, name: &str, value: impl Into<Value>) -> Value {
    arguments[name] = value.into();
    arguments
}

/// Returns the run's id once its model has reached `gate`.
async fn begin_until(world: &World, client: &Client, gate: &str, arguments: Value) -> String {
    let id = client.call("delegate_to_dsh", with(arguments, "waitMs", 0)).await.id().to_owned();
    world.model.reached(gate).await;
    id
}

async fn on_run(client: &Client, tool: &str, id: &str) -> Report {
    client.call(tool, json!({"runId": id})).await
}
