use anyhow::Context;

use super::confirm;
use crate::cli::ui;
use crate::plugin::Installed;
use crate::tools::Host;

/// Delete one of your plugins
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dsh-mcp plugin remove todos")]
pub struct Args {
    name: String,
    /// Do not ask about a file that was put in place or edited by hand
    #[arg(long, short)]
    yes: bool,
}

pub fn run(Args { name, yes }: Args, host: &Host) -> anyhow::Result<()> {
    let dirs = &host.config.dirs;
    let plugin = Installed::find(dirs, &name)?.with_context(|| {
        format!(
            "there is no plugin `{name}` in {}. To turn off a built-in or a project's, set \
             enabled = false under [plugins.{name}] in {}",
            dirs.plugins().display(),
            dirs.config_file().display()
        )
    })?;
    let path = plugin.path.display();
    if !plugin.is_as_added() && !plugin.path.is_symlink() {
        confirm(&format!("{path} may be your only copy. Delete it?"), yes)?;
    }
    plugin.remove(dirs)?;
    ui::say(format_args!("Removed {path}"))
}
