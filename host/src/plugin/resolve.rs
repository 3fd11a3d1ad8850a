//! Decides which plugin has each name and each tool, and says why the others do not.

use std::collections::HashMap;
use std::sync::Arc;

use super::bindings::Tool;
use super::description::Description;
use super::guest::{Guest, setting};
use super::scan::{Skipped, Slot};
use super::status::{Origin, PluginState, PluginStatus};
use crate::config::{Config, PluginSettings};

#[derive(Default)]
pub struct Resolved {
    pub tools: Vec<(Tool, Arc<Guest>)>,
    /// Those still loading too: a call that needs one waits for it.
    pub guests: Vec<Arc<Guest>>,
    pub locators: Vec<Arc<Guest>>,
    pub statuses: Vec<PluginStatus>,
    /// For each tool's name, its place in `tools` and its plugin's in `statuses`.
    pub places: HashMap<String, (usize, usize)>,
}

impl Resolved {
    pub fn new(config: &Config, slots: &[Slot]) -> Self {
        let mut resolved = Self::default();
        let mut owners = HashMap::new();
        let unset = PluginSettings::default();
        for slot in slots {
            let mut status = status_of(slot);
            let owner = *owners.entry(&slot.name).or_insert(slot);
            if slot.guest.is_ok() && !std::ptr::eq(owner, slot) {
                let place = owner.path.as_deref().map(|path| path.display().to_string());
                let place = place.unwrap_or("a built-in".into());
                status.state = PluginState::Shadowed;
                status.reason = Some(format!("{place} has the same name. Rename this file"));
                resolved.statuses.push(status);
            } else {
                let settings = config.settings.plugins.get(&slot.name).unwrap_or(&unset);
                resolved.add(slot, status, settings);
            }
        }
        for name in config.settings.plugins.keys().filter(|name| !owners.contains_key(name)) {
            let reason = format!("config.toml has [plugins.{name}], but no such plugin is loaded");
            let status = PluginStatus::new(name, Origin::User, PluginState::Missing);
            resolved.statuses.push(PluginStatus { reason: Some(reason), ..status });
        }
        resolved
    }

    fn add(&mut self, slot: &Slot, mut status: PluginStatus, settings: &PluginSettings) {
        // A guest can finish loading at any moment, so only `status` says how far it had come.
        let current = slot.guest.as_ref().ok();
        let guest = match status.state {
            PluginState::Ready => current,
            PluginState::Loading => slot.previous.as_ref().or(current),
            _ => slot.previous.as_ref(),
        };
        let Some(guest) = guest else { return self.statuses.push(status) };
        self.guests.push(guest.clone());
        let may_locate = slot.locator.as_ref() == Some(&guest.hash);
        self.locators.extend(may_locate.then(|| guest.clone()));
        if let Some(Ok(description)) = guest.description() {
            if status.state != PluginState::Ready && slot.previous.is_some() {
                status.warnings.push("its previous version still serves".into());
            }
            status.hash = Some(guest.hash.clone());
            status.version = Some(description.manifest.version.clone());
            status.description = Some(description.manifest.description.clone());
            status.post_processor = description.post_processor;
            status.locator = may_locate && description.locator.is_some();
            if description.locator.is_some() && !may_locate {
                status.warnings.push(locator_advice(slot));
            }
            status.warnings.extend(settings_mistakes(description, settings));
            for tool in &description.tools {
                match self.offer(tool, guest, settings) {
                    Ok(()) => status.tools.push(tool.name.clone()),
                    Err(clash) => status.warnings.push(clash),
                }
            }
        }
        self.statuses.push(status);
    }

    /// On behalf of the plugin whose status comes next.
    fn offer(
        &mut self,
        tool: &Tool,
        guest: &Arc<Guest>,
        settings: &PluginSettings,
    ) -> Result<(), String> {
        let (name, offered) = (&tool.name, (tool.clone(), guest.clone()));
        let Some((place, owner)) = self.places.get_mut(name) else {
            self.places.insert(name.clone(), (self.tools.len(), self.statuses.len()));
            self.tools.push(offered);
            return Ok(());
        };
        let next = self.statuses.len();
        let earlier = &mut self.statuses[*owner];
        let clash = format!("its tool {name} is left out, because `{}` has one", earlier.name);
        if earlier.source != Origin::BuiltIn {
            return Err(format!("{clash}. Rename one of them"));
        }
        if !settings.replaces.contains(name) {
            let table = format!("[plugins.{}]", guest.name);
            return Err(format!("{clash}. Rename it, or set replaces = [\"{name}\"] in {table}"));
        }
        earlier.tools.retain(|tool| tool != name);
        self.tools[*place] = offered;
        *owner = next;
        Ok(())
    }
}

fn status_of(slot: &Slot) -> PluginStatus {
    let (state, reason) = match slot.guest.as_ref().map(|guest| guest.description()) {
        Ok(Some(Ok(_))) => (PluginState::Ready, None),
        Ok(Some(Err(error))) => (PluginState::Failed, Some(error.message().into())),
        Ok(None) => (PluginState::Loading, None),
        Err(Skipped { state, reason }) => (*state, Some(reason.clone())),
    };
    let path = slot.path.as_deref().map(|path| path.display().to_string());
    PluginStatus { path, reason, ..PluginStatus::new(&slot.name, slot.origin, state) }
}

fn locator_advice(slot: &Slot) -> String {
    match slot.origin {
        Origin::Project => "its locator is ignored: a locator never comes from a project".into(),
        _ => format!("its locator waits for `dsh-mcp plugin allow {} locator`", slot.name),
    }
}

fn settings_mistakes(description: &Description, settings: &PluginSettings) -> Vec<String> {
    let known = &description.manifest.settings;
    let mut mistakes = Vec::new();
    for (key, value) in &settings.own {
        if !known.contains(key) {
            let keys = ["enabled", "replaces", "attach"].into_iter();
            let keys: Vec<_> = keys.chain(known.iter().map(String::as_str)).collect();
            mistakes.push(format!("unknown setting `{key}`: it takes {}", keys.join(", ")));
        } else if setting(value).is_none() {
            let kinds = "text, a number, a boolean or a list of texts";
            mistakes.push(format!("setting `{key}` is ignored: it must be {kinds}"));
        }
    }
    if !settings.attach.is_empty() && !description.post_processor {
        mistakes.push("`attach` is ignored: it has no post-processor".into());
    }
    let lacking = |name: &&String| description.tools.iter().all(|tool| tool.name != **name);
    let lacking = settings.replaces.iter().filter(lacking);
    mistakes
        .extend(lacking.map(|name| format!("`replaces` names {name}, which it does not offer")));
    mistakes
}
