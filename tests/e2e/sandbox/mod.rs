//! Real work fits in the sandbox, and secrets and ways out do not.

/// Makes a test of each function for each way of confining, and for the oldest DSH.
macro_rules! in_each_sandbox {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn bubblewrap() {
                super::$test(super::World::new().await).await;
            }

            #[tokio::test]
            async fn unprivileged() {
                super::$test(super::World::unprivileged().await).await;
            }

            #[tokio::test]
            async fn landlock() {
                super::$test(super::World::without_bubblewrap().await).await;
            }

            #[tokio::test]
            async fn oldest_dsh() {
                super::$test(super::World::with_old_dsh().await).await;
            }
        }
    )+};
}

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
