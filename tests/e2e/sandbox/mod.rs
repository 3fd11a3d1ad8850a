//! Real work fits in the sandbox, and secrets and ways out do not.

mod credentials;
mod escapes;
mod packages;
mod work;

use crate::support::*;

/// The answer is what the last of `steps` gave the model.
async fn outcome(client: &Client, tool: &str, steps: impl IntoIterator<Item = Value>) -> Report {
    let report = client.play(tool, steps.into_iter().chain([say("$RESULT")])).await;
    report.completed();
    report
}

/// Each command must succeed, with nothing refused.
async fn succeeds(client: &Client, tool: &str, commands: &[&str]) -> Report {
    let report = outcome(client, tool, commands.iter().map(|line| bash(line))).await;
    let all = client.part(report.id(), "commands").await;
    assert_eq!(
        (report.fact("commands"), report.find("denied")),
        (&*commands.len().to_string(), None),
        "{all}"
    );
    report
}
