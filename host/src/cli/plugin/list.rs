use serde::Serialize;

use super::repository::without_credentials;
use crate::cli::ui;
use crate::plugin::{Origin, PluginStatus, Provenance, Records, Source};
use crate::text::one_line;
use crate::tools::Host;

/// List the plugins, what each offers, and why any is not loaded (the default)
#[derive(clap::Args, Default)]
#[command(after_help = "Example:\n  dsh-mcp plugin list --json")]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    #[serde(flatten)]
    status: PluginStatus,
    added_from: Option<Provenance>,
}

pub async fn run(args: Args, host: &Host) -> anyhow::Result<()> {
    let mut added = Records::load(&host.config.dirs)?.added;
    for provenance in added.values_mut() {
        if let Source::Git { url, .. } = &mut provenance.source {
            *url = without_credentials(url);
        }
    }
    host.plugins.settled().await;
    let entry = |status: PluginStatus| {
        let added_from = (status.source == Origin::User).then(|| added.remove(&status.name));
        Entry { added_from: added_from.flatten(), status }
    };
    let entries: Vec<_> = host.plugins.catalog().statuses().into_iter().map(entry).collect();
    if args.json {
        return ui::json(&entries);
    }
    let rows: Vec<_> = entries.iter().map(row).collect();
    ui::table(["NAME", "STATE", "FROM", "OFFERS"], &rows)?;
    // Below the table, which cuts what is too long for the screen.
    for Entry { status, added_from } in &entries {
        let added = added_from.as_ref().map(|added| match &added.source {
            Source::Git { url, commit, .. } => format!("added from {url} at {commit:.8}"),
            Source::File { path } => format!("added from {}", path.display()),
        });
        for remark in status.reason.iter().chain(&status.warnings).chain(&added) {
            ui::say(cell(&format!("{}: {remark}", status.title())))?;
        }
    }
    Ok(())
}

fn row(Entry { status, .. }: &Entry) -> [String; 4] {
    let (state, source) = (status.state.to_string(), status.source.to_string());
    [status.title(), &state, &source, &status.offers().join(", ")].map(cell)
}

fn cell(text: &str) -> String {
    one_line(text, usize::MAX)
}
