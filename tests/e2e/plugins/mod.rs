//! Plugins: loading them, sharing them, writing them, and keeping them in their sandbox.

mod authoring;
mod cache;
mod drop_in;
mod examples;
mod installing;
mod sandbox;
mod settings;
mod trust;
mod unloadable;

use std::path::PathBuf;

use crate::support::*;

/// Built from `plugins/rogue`.
const ROGUE: &[u8] = include_bytes!("../../components/rogue.wasm");
/// `examples/plugins/rename` as of WIT 0.1.0. Never rebuild it.
const RELEASED: &[u8] = include_bytes!("../../components/released-0.1.0.wasm");

/// A pack of one read-only tool, whose description and prompt both start with `words`.
fn pack(tool: &str, words: &str) -> String {
    format!(
        "[[tool]]\nname = '{tool}'\ndescription = '{words}'\naccess = 'read-only'\nprompt = \
         '{words} {{{{ task }}}}'\n[tool.params.task]\ntype = 'string'\n"
    )
}

/// A component that exports only `about`, whose `describe` runs `body`.
fn component(version: &str, imports: &str, module: &str, body: &str) -> Vec<u8> {
    let text = format!(
        r#"(component {imports}
          (core module $module (memory (export "memory") 1) {module}
            (func (export "describe") (result i32) {body} (i32.const 0)))
          (core instance $core (instantiate $module))
          (type $manifest (record
            (field "description" string) (field "version" string) (field "settings" (list string))))
          (func $describe (result $manifest)
            (canon lift (core func $core "describe") (memory (core memory $core "memory"))))
          (instance $about (export "manifest" (type $manifest)) (export "describe" (func $describe)))
          (export "dsh:plugin/about@{version}" (instance $about)))"#
    );
    wat::parse_str(text).unwrap()
}

impl World {
    /// Puts a file into the user's `plugins/`.
    fn drop_in(&self, file: &str, content: impl AsRef<[u8]>) -> PathBuf {
        self.write(self.own.join("plugins").join(file), content)
    }

    /// Runs `dsh-mcp plugin`, with arguments split as a shell would.
    async fn plugin(&self, arguments: &str) -> Output {
        let arguments = shlex::split(&format!("plugin {arguments}")).unwrap();
        self.cli(&arguments.iter().map(String::as_str).collect::<Vec<_>>()).await
    }

    /// Its entry in `plugin list`; null if there is none.
    async fn listed(&self, name: &str) -> Value {
        let all = self.plugin("list --json").await.ok(&[]).json();
        all.as_array().unwrap().iter().find(|it| it["name"] == name).cloned().unwrap_or_default()
    }
}

impl Client {
    async fn description_of(&self, tool: &str) -> Option<String> {
        let tool = self.tools().await.into_iter().find(|listed| listed["name"] == tool)?;
        Some(tool["description"].as_str().unwrap().into())
    }

    /// Waits until the tool's description starts with `words`, or for `None` until it is gone.
    async fn comes_to_list(&self, tool: &str, words: Option<&str>) {
        eventually(&format!("{tool} was listed as {words:?}"), async || {
            match (self.description_of(tool).await, words) {
                (Some(description), Some(words)) => description.starts_with(words),
                (description, words) => description.is_none() && words.is_none(),
            }
        })
        .await;
    }

    /// Waits until `dsh_status` says this, and returns all that it says.
    async fn comes_to_say(&self, words: &str) -> Report {
        let status = async || self.call("dsh_status", json!({})).await;
        eventually(&format!("the status said {words}"), async || {
            status().await.text.contains(words)
        })
        .await;
        status().await
    }
}
