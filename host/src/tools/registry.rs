//! Which tools there are, and finding the one that a call names.

use std::sync::{Arc, LazyLock};

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::{Map, Value};

use super::arguments::Arguments;
use super::host::Host;
use super::invocation::{HostTool, Invocation};
use super::listing::Listing;
use super::params::Param;
use super::{
    apply, bash, cancel, confirm, continue_run, delegate, editor, patch_config, plugin_contract,
    result, status, undo,
};
use crate::calls::{Caller, Reply};
use crate::config::{Settings, Toolset};
use crate::plugin::Catalog;
use crate::report::Format;
use crate::text::one_line;
use crate::workspace::Scope;

struct Entry {
    listing: Listing,
    is_offered: fn(&Settings) -> bool,
    call: fn(Arguments, Invocation) -> BoxFuture<'static, anyhow::Result<Reply>>,
}

static HOST_TOOLS: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    vec![
        entry::<continue_run::Continue>(),
        entry::<result::GetResult>(),
        entry::<cancel::Cancel>(),
        entry::<undo::Undo>(),
        entry::<apply::Apply>(),
        entry::<status::Status>(),
        entry::<plugin_contract::PluginContract>(),
        entry::<patch_config::PatchConfig>(),
        entry::<bash::Bash>(),
        entry::<editor::Editor>(),
        entry::<confirm::Confirm>(),
        entry::<confirm::Deny>(),
    ]
});

fn entry<T: HostTool + 'static>() -> Entry {
    let (name, description) = (T::NAME.into(), T::DESCRIPTION.into());
    Entry {
        listing: Listing {
            name,
            description,
            params: Param::of::<T>(),
            hints: T::HINTS,
            delegates: false,
        },
        is_offered: T::is_offered,
        call: |arguments, call| {
            let arguments = if T::EMPTY_IS_ABSENT { arguments.without_empty() } else { arguments };
            async move { arguments.parse::<T>()?.call(call).await }.boxed()
        },
    }
}

#[derive(Debug, thiserror::Error)]
#[error("unknown tool `{}`. The tools are: {}", one_line(.name, 60), .known.join(", "))]
pub struct UnknownTool {
    name: String,
    known: Vec<String>,
}

pub fn list(host: &Host) -> Vec<Listing> {
    listings(&host.config.settings, &host.plugins.catalog()).collect()
}

fn listings(settings: &Settings, catalog: &Catalog) -> impl Iterator<Item = Listing> {
    let delegating = catalog.tools().filter(|_| settings.toolsets.contains(&Toolset::Delegate));
    let own = HOST_TOOLS.iter().filter(|tool| (tool.is_offered)(settings));
    delegating
        .map(|tool| delegate::listing(settings, tool))
        .chain(own.map(|tool| tool.listing.clone()))
}

/// The tool, with the catalog that it is in. A plugin that is still loading is waited for.
pub async fn find(host: &Host, name: &str) -> Result<(Listing, Arc<Catalog>), UnknownTool> {
    let find = || {
        let catalog = host.plugins.catalog();
        let listing = listings(&host.config.settings, &catalog).find(|tool| tool.name == name);
        Some((listing?, catalog))
    };
    if let Some(found) = find() {
        return Ok(found);
    }
    host.plugins.settled_or(|catalog| catalog.tool(name).is_some()).await;
    find().ok_or_else(|| UnknownTool {
        name: name.into(),
        known: list(host).into_iter().map(|tool| tool.name).collect(),
    })
}

pub async fn call(
    host: &Arc<Host>,
    name: &str,
    given: &Map<String, Value>,
    caller: &Caller,
) -> Result<Reply, UnknownTool> {
    let (listing, catalog) = find(host, name).await?;
    let reply = async {
        let arguments = Arguments::check(name, &listing.params, given)?;
        let scope = Scope::find(&host.config, caller.roots.clone()).await;
        let call = Invocation { host: host.clone(), caller: caller.clone(), scope, catalog };
        match HOST_TOOLS.iter().find(|tool| tool.listing.name == name) {
            Some(tool) => (tool.call)(arguments, call).await,
            None => delegate::call(name, arguments, call).await,
        }
    };
    let format = given.get("format").and_then(|format| serde_json::from_value(format.clone()).ok());
    Ok(host.desk.settle(reply.await, format.unwrap_or(Format::Text)))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::plugin::Reserved;

    #[test]
    fn the_reserved_names_are_those_of_the_host() {
        let tools = HOST_TOOLS.iter().map(|tool| &*tool.listing.name);
        assert_eq!(BTreeSet::from_iter(tools), Reserved::Tool.names().collect());
        let params = Param::of::<delegate::Options>();
        let params = BTreeSet::from_iter(params.iter().map(|param| &*param.name));
        assert!(params.is_superset(&Reserved::Parameter.names().collect()));
    }
}
