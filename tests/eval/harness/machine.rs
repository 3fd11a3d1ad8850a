//! What the trials take from the user's machine: three programs, two keys, and the way to each model.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, ensure};

const CLAUDE_KEY: &str = "ANTHROPIC_API_KEY";
const DSH_KEY: &str = "DEEPSEEK_API_KEY";
const PROXIES: [&str; 6] =
    ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"];

pub struct Machine {
    pub claude: PathBuf,
    pub dsh: PathBuf,
    pub dsh_mcp: PathBuf,
    variables: BTreeMap<String, String>,
}

impl Machine {
    pub fn new(mut variables: BTreeMap<String, String>) -> anyhow::Result<Self> {
        ensure!(
            cfg!(target_os = "linux"),
            "this needs Linux, since bubblewrap confines the agents"
        );
        variables.retain(|_, value| !value.is_empty());
        for (key, site) in
            [(CLAUDE_KEY, "console.anthropic.com"), (DSH_KEY, "platform.deepseek.com")]
        {
            ensure!(
                variables.contains_key(key),
                "{key} is not set: create a key at {site}, and `export {key}=...`"
            );
        }
        let path = |name: &str| {
            let value = variables.get(name).map(PathBuf::from);
            value.with_context(|| format!("{name} is not set: run this through scripts/eval"))
        };
        Ok(Self {
            claude: path("DSH_MCP_TEST_CLIENTS")?.join("claude"),
            dsh: path("DSH_MCP_TEST_DSH")?,
            dsh_mcp: path("DSH_MCP_TEST_BIN")?,
            variables,
        })
    }

    pub fn claude_variables(&self) -> Vec<(&str, &str)> {
        self.with_proxies(&[CLAUDE_KEY, "ANTHROPIC_BASE_URL"])
    }

    pub fn dsh_variables(&self) -> Vec<(&str, &str)> {
        self.with_proxies(&[DSH_KEY, "DEEPSEEK_BASE_URL", "DEEPSEEK_SEARCH_BASE_URL"])
    }

    /// An agent can print its environment, and people share transcripts.
    pub fn mask(&self, text: &str) -> String {
        text.replace(&self.variables[CLAUDE_KEY], "[masked]")
            .replace(&self.variables[DSH_KEY], "[masked]")
    }

    fn with_proxies(&self, names: &[&'static str]) -> Vec<(&str, &str)> {
        let set = |name: &&'static str| Some((*name, self.variables.get(*name)?.as_str()));
        names.iter().chain(&PROXIES).filter_map(set).collect()
    }
}
