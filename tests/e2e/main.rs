//! The built binary, a real MCP client library and the real DSH. `scripts/test` fetches what they
//! need. Those marked `#[ignore]` are the slow tier, which `scripts/test --all` adds.

#[path = "../support/mod.rs"]
mod support;

/// Makes a test for each supported DSH of each function that takes a `World`.
macro_rules! on_each_dsh {
    ($($(#[$attribute:meta])* $test:ident),+ $(,)?) => {$(
        mod $test {
            #[tokio::test]
            $(#[$attribute])*
            async fn newest() {
                super::$test(super::World::new().await).await;
            }

            #[tokio::test]
            $(#[$attribute])*
            async fn oldest() {
                super::$test(super::World::with_old_dsh().await).await;
            }
        }
    )+};
}

/// Makes a test of each function for each way of confining, and for the oldest DSH.
#[cfg(target_os = "linux")]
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

mod access;
#[cfg(unix)]
mod authors;
mod causes;
#[cfg(unix)]
mod changes;
#[cfg(unix)]
mod checks;
#[cfg(unix)]
mod clients;
mod confirmation;
mod delegation;
#[cfg(unix)]
mod detaching;
#[cfg(unix)]
mod doctor;
mod dsh_config;
#[cfg(target_os = "linux")]
mod endurance;
#[cfg(target_os = "linux")]
mod eval;
#[cfg(target_os = "linux")]
mod fan_out;
mod history;
mod http;
mod introspection;
#[cfg(target_os = "linux")]
mod isolation;
mod layout;
mod lists;
#[cfg(unix)]
mod locator;
mod long_runs;
mod manual;
#[cfg(unix)]
mod minimal;
mod plugins;
mod portable;
mod protocol;
#[cfg(target_os = "linux")]
mod released;
#[cfg(target_os = "linux")]
mod sandbox;
mod secrets;
#[cfg(unix)]
mod setup;
mod steering;
#[cfg(unix)]
mod stopping;
#[cfg(target_os = "linux")]
mod supervision;
mod tasks;
mod tokens;
#[cfg(unix)]
mod undo;
#[cfg(windows)]
mod windows;
