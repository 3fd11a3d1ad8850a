//! What `dsh://self/` shows of this installation. Nothing here spends a token.

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::host::Host;
use super::status::status;
use crate::config::blocking;
use crate::dsh::{describe_rows, find_skills, home_patch, profile_dir};
use crate::plugin::WIT;
use crate::workspace::Scope;

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Resource {
    Design,
    Config,
    Paths,
    Skills,
    PluginContract,
    Status,
}

impl Resource {
    pub fn description(self) -> &'static str {
        match self {
            Self::Design => "How DSH is put together, and how dsh-mcp drives it.",
            Self::Config => "DSH's composed configuration, without secrets.",
            Self::Paths => "Where DSH and dsh-mcp keep their files.",
            Self::Skills => "The skills that DSH finds for this project.",
            Self::PluginContract => {
                "How to write a DSH plugin, and a dsh-mcp plugin, with the WIT."
            }
            Self::Status => "What dsh_status reports.",
        }
    }

    pub async fn read(self, host: &Arc<Host>, scope: &Scope) -> anyhow::Result<String> {
        let (agents, config, project) =
            (&host.executor.agents, host.config.clone(), scope.project().map(PathBuf::from));
        let dsh = async || agents.find_dsh_outside(scope.workspaces(None)).await;
        let location = async || match dsh().await {
            Ok(dsh) => format!("{dsh}, version {}", dsh.version),
            Err(_) => "not found; dsh://self/status says why".into(),
        };
        let text = match self {
            Self::Design => format!(
                "{}\nThis installation: {}, profile `{}`.\n",
                include_str!("design.md"),
                location().await,
                config.settings.profile
            ),
            Self::Config => {
                let dsh = dsh().await?;
                // Also makes the secrets in the user's patches known.
                agents.pool.composition(&dsh).await?;
                blocking(move || describe_rows(&config, &dsh)).await?
            }
            Self::Paths => {
                let host = host.clone();
                format!(
                    "dsh: {}\n{}",
                    location().await,
                    blocking(move || paths(&host, project)).await
                )
            }
            Self::Skills => {
                match blocking(move || find_skills(&config, project.as_deref())).await {
                    skills if skills.is_empty() => {
                        "No skills were found in DSH's default folders.".into()
                    }
                    skills => skills.join("\n"),
                }
            }
            Self::PluginContract => {
                format!("{}\n```wit\n{WIT}```\n", include_str!("plugin-contract.md"))
            }
            Self::Status => status(host, scope).await.print().text,
        };
        Ok(host.config.secrets.mask(&text).into())
    }
}

fn paths(host: &Host, project: Option<PathBuf>) -> String {
    let dirs = &host.config.dirs;
    let paths = [
        ("DSH home", dirs.dsh_home.clone()),
        ("DSH home-level patch", home_patch(&host.config)),
        ("DSH profile", profile_dir(&host.config)),
        ("DSH skills", dirs.dsh_home.join("skills")),
        ("DSH session logs", dirs.dsh_home.join("sessions")),
        ("dsh-mcp settings", dirs.config_file()),
        ("dsh-mcp plugins", dirs.plugins()),
        ("dsh-mcp run store", host.history.store.path().into()),
        ("dsh-mcp cache", dirs.cache.clone()),
    ];
    let line = |(name, path): (&str, PathBuf)| {
        format!("{name}: {}{}\n", path.display(), if path.exists() { "" } else { " (absent)" })
    };
    paths.into_iter().chain(project.map(|dir| ("workspace", dir))).map(line).collect()
}
