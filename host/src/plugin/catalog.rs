//! The plugins of one moment. A catalog never changes, so a run keeps the versions it began with.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::bindings::{
    Call, Findings, Machine, Opening, Os, Outcome, Plan, Processor, Rendered, Tool, Verdict,
};
use super::guest::Guest;
use super::resolve::Resolved;
use super::scan::Slot;
use super::services::Services;
use super::{PluginError, PluginState, PluginStatus};
use crate::config::{Config, is_credential};

pub struct Catalog {
    config: Arc<Config>,
    resolved: Resolved,
}

impl Catalog {
    pub(super) fn new(config: &Arc<Config>, slots: &[Slot]) -> Self {
        Self { config: config.clone(), resolved: Resolved::new(config, slots) }
    }

    /// Built-ins first, in a stable order.
    pub fn tools(&self) -> impl Iterator<Item = &Tool> {
        self.resolved.tools.iter().map(|(tool, _)| tool)
    }

    pub fn tool(&self, name: &str) -> Option<&Tool> {
        self.offered(name).map(|(tool, _)| tool)
    }

    pub fn statuses(&self) -> Vec<PluginStatus> {
        self.resolved.statuses.clone()
    }

    /// Every processor of the result names its plugin, and those that the user attached come last.
    pub async fn render(&self, call: &Call) -> Result<Rendered, PluginError> {
        self.render_by(self.owner(call)?, call).await
    }

    pub async fn plan(&self, call: &Call) -> Result<Plan, PluginError> {
        self.owner(call)?.plan(call).await
    }

    pub async fn conduct(
        &self,
        call: &Call,
        services: &mut dyn Services,
    ) -> Result<Verdict, PluginError> {
        self.owner(call)?.conduct(call, services).await
    }

    /// What a conductor has rendered for a child, as `render` would leave it.
    pub async fn complete(&self, call: &Call, rendered: Rendered) -> Result<Rendered, PluginError> {
        self.complete_for(self.owner(call)?, call, rendered).await
    }

    fn owner(&self, call: &Call) -> Result<&Guest, PluginError> {
        let gone = || PluginError::failure(&call.tool, "no loaded plugin offers that tool");
        Ok(&self.offered(&call.tool).ok_or_else(gone)?.1)
    }

    pub(super) async fn render_by(
        &self,
        guest: &Guest,
        call: &Call,
    ) -> Result<Rendered, PluginError> {
        self.complete_for(guest, call, guest.render(call).await?).await
    }

    async fn complete_for(
        &self,
        guest: &Guest,
        call: &Call,
        mut rendered: Rendered,
    ) -> Result<Rendered, PluginError> {
        let mut processors = Vec::new();
        for mut processor in rendered.processors {
            let name = processor.plugin.get_or_insert_with(|| guest.name.clone());
            if processor.required {
                // Better to fail now than after the tokens are spent.
                self.guest(name)?.load_post_processor().await?;
            } else if self.status(name).is_some_and(|it| it.state == PluginState::Disabled) {
                continue;
            }
            processors.push(processor);
        }
        for (name, settings) in &self.config.settings.plugins {
            let attached = settings.attach.iter().any(|tool| tool == "*" || *tool == call.tool);
            let named = processors.iter().any(|it| it.plugin.as_ref() == Some(name));
            if attached && !named && settings.enabled != Some(false) {
                let plugin = Some(name.clone());
                processors.push(Processor { plugin, options: Vec::new(), required: false });
            }
        }
        rendered.processors = processors;
        Ok(rendered)
    }

    pub async fn prepare(
        &self,
        plugin: &str,
        opening: &Opening,
        services: &mut dyn Services,
    ) -> Result<String, PluginError> {
        self.guest(plugin)?.prepare(opening, services).await
    }

    pub async fn process(
        &self,
        plugin: &str,
        outcome: &Outcome,
        services: &mut dyn Services,
    ) -> Result<Verdict, PluginError> {
        self.guest(plugin)?.process(outcome, services).await
    }

    /// The built-in locator's findings, then those of each that the user allowed.
    pub async fn locate(&self, workspaces: &[PathBuf]) -> Result<Findings, PluginError> {
        let mut all = Findings { candidates: Vec::new(), tried: Vec::new() };
        for guest in &self.resolved.locators {
            let findings = async {
                let variables = guest.describe().await?.locator.as_deref().unwrap_or_default();
                guest.locate(&self.machine(workspaces, variables)).await
            };
            match findings.await {
                Ok(findings) => {
                    all.candidates.extend(findings.candidates);
                    all.tried.extend(findings.tried);
                }
                Err(error) if error.is_refusal() => return Err(error),
                // One locator's crash is no reason to ignore what the others found.
                Err(error) => all.tried.push(error.to_string()),
            }
        }
        if self.resolved.locators.is_empty() {
            all.tried.push("no locator is enabled: see `dsh-mcp plugin list`".into());
        }
        Ok(all)
    }

    fn machine(&self, workspaces: &[PathBuf], variables: &[String]) -> Machine {
        let Config { env, dirs, .. } = &*self.config;
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let variable = |name: &String| {
            let value = env.get(name).filter(|value| !is_credential(name, value))?;
            Some((name.clone(), value.into()))
        };
        Machine {
            os: match std::env::consts::OS {
                "windows" => Os::Windows,
                "macos" => Os::Macos,
                _ => Os::Linux,
            },
            arch: if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" }.into(),
            home: Some(text(&dirs.home)),
            executable_dir: dirs.program.parent().map(text),
            install_dir: text(&dirs.dsh_install()),
            workspaces: workspaces.iter().map(|path| text(path)).collect(),
            variables: variables.iter().filter_map(variable).collect(),
        }
    }

    fn offered(&self, tool: &str) -> Option<&(Tool, Arc<Guest>)> {
        self.resolved.places.get(tool).map(|(place, _)| &self.resolved.tools[*place])
    }

    fn status(&self, name: &str) -> Option<&PluginStatus> {
        self.resolved.statuses.iter().find(|status| status.name == name)
    }

    fn guest(&self, name: &str) -> Result<&Guest, PluginError> {
        let guest = self.guests().iter().find(|guest| guest.name == name);
        guest.map(Arc::as_ref).ok_or_else(|| {
            let reason = self.status(name).and_then(|status| status.reason.as_deref());
            let reason = reason.unwrap_or("install it with `dsh-mcp plugin add`");
            PluginError::failure(name, format!("it is not loaded: {reason}"))
        })
    }

    pub(super) fn guests(&self) -> &[Arc<Guest>] {
        &self.resolved.guests
    }

    pub(super) fn is_settled(&self) -> bool {
        self.resolved.statuses.iter().all(|status| status.state != PluginState::Loading)
    }

    /// Statuses hold each plugin's hash and tools, so they tell whether anything differs.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.resolved.statuses == other.resolved.statuses
    }
}
