//! A plugin file that is not installed or trusted yet, run in the sandbox to see what it offers.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};

use super::bindings::{Call, Outcome, Plan, Rendered, Verdict};
use super::catalog::Catalog;
use super::content::{self, ContentHash};
use super::description::Description;
use super::guest::Guest;
use super::registry::Plugins;
use super::scan::{Slot, disabled};
use super::services::Services;
use super::{Origin, PluginError, PluginState};

pub struct Preview {
    pub path: PathBuf,
    pub description: Arc<Description>,
    /// What `plugin list` would warn of once it is loaded.
    pub warnings: Vec<String>,
    guest: Arc<Guest>,
    /// The present plugins, with this one in place of its namesake.
    catalog: Catalog,
}

impl Plugins {
    /// Fails if the file would not load from a folder of that origin.
    pub async fn preview(&self, path: &Path, origin: Origin) -> anyhow::Result<Preview> {
        let guest = self.scanner.open(path)?;
        let description =
            guest.describe().await.map_err(|error| anyhow!("{}", error.message()))?.clone();
        self.settled().await;
        let mut slots = self.slots().await;
        let namesake = slots.iter().find(|slot| slot.name == guest.name);
        let locator = namesake.and_then(|slot| slot.locator.clone());
        slots.retain(|slot| slot.name != guest.name || slot.origin < origin);
        let place = slots.partition_point(|slot| slot.origin <= origin);
        let mut slot = Slot::new(&guest.name, origin, Some(path), Ok(guest.clone()));
        slot.locator = locator;
        slots.insert(place, slot);
        let catalog = Catalog::new(&self.scanner.config, &slots);
        let status = catalog.statuses().swap_remove(place);
        ensure!(status.state == PluginState::Ready, status.reason.unwrap_or_default());
        let mut warnings = status.warnings;
        if let Some(Err(skipped)) = disabled(&self.scanner.config, &guest.name) {
            warnings.push(skipped.reason);
        }
        Ok(Preview { path: path.into(), description, warnings, guest, catalog })
    }
}

impl Preview {
    pub fn name(&self) -> &str {
        &self.guest.name
    }

    pub fn hash(&self) -> &ContentHash {
        &self.guest.hash
    }

    pub async fn render(&self, call: &Call) -> Result<Rendered, PluginError> {
        self.catalog.render_by(&self.guest, call).await
    }

    /// None unless it conducts this call.
    pub async fn conduct(
        &self,
        call: &Call,
        services: &mut dyn Services,
    ) -> Result<Option<Verdict>, PluginError> {
        match self.guest.plan(call).await? {
            Plan::Conduct => self.guest.conduct(call, services).await.map(Some),
            Plan::Delegate(_) => Ok(None),
        }
    }

    pub async fn process(
        &self,
        outcome: &Outcome,
        services: &mut dyn Services,
    ) -> Result<Verdict, PluginError> {
        self.guest.process(outcome, services).await
    }

    /// Exactly what was described.
    pub(super) fn bytes(&self) -> anyhow::Result<Vec<u8>> {
        let path = self.path.display();
        let bytes = content::read(&self.path).with_context(|| path.to_string())?;
        ensure!(ContentHash::of(&bytes) == *self.hash(), "{path} has just changed. Try again");
        Ok(bytes)
    }
}
