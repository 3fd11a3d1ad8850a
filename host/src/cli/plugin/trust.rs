//! `plugin trust` and `plugin allow`: the two decisions that only the user can make.

use anyhow::{Context, ensure};

use super::{confirm, describe};
use crate::cli::ui;
use crate::plugin::{Folder, Installed, Origin, Records};
use crate::text::one_line;
use crate::tools::Host;
use crate::workspace::Scope;

/// Describe the plugins in this project's .dsh-mcp/plugins/, and load them if you agree
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  dsh-mcp plugin trust\n  dsh-mcp plugin trust --revoke")]
pub struct Args {
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Stop loading them
    #[arg(long, conflicts_with = "yes")]
    revoke: bool,
}

/// Let one of your plugins name the program that is run as DSH, until its file changes
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dsh-mcp plugin allow node-managers locator")]
pub struct AllowArgs {
    name: String,
    #[arg(value_parser = ["locator"])]
    role: String,
    /// Take the permission back
    #[arg(long)]
    revoke: bool,
}

pub async fn run(args: Args, host: &Host) -> anyhow::Result<()> {
    let (scope, dirs) = (Scope::new(&host.config, &[]), &host.config.dirs);
    let project = scope.project().context("this folder is no project. Run this in its root")?;
    let folder = Folder::of_project(project);
    let place = folder.path.display();
    let forget =
        |records: &mut Records| records.trusted.retain(|it, _| !it.starts_with(&folder.path));
    if args.revoke {
        Records::change(dirs, forget)?;
        return ui::say(format_args!("The plugins in {place} are not trusted."));
    }

    let files = folder.files();
    ensure!(!files.is_empty(), "there is no plugin in {place}. Run this in the project's root");
    let known = Records::load(dirs)?.trusted;
    let (mut sound, mut is_news) = (Vec::new(), false);
    for file in &files {
        let shown = file.strip_prefix(project).unwrap_or(file);
        match describe::load(host, file, shown, Origin::Project).await {
            Ok(plugin) => {
                let state = match known.get(file) {
                    Some(hash) if hash == plugin.hash() => "trusted",
                    Some(_) => "changed",
                    None => "new",
                };
                is_news |= state != "trusted";
                ui::say(one_line(&format!("{} ({state})", shown.display()), usize::MAX))?;
                describe::show(&plugin)?;
                sound.push((file.clone(), plugin.hash().clone()));
            }
            Err(error) => drop(ui::fail(&one_line(&format!("{error:#}"), usize::MAX))),
        }
    }
    let (count, broken) = (sound.len(), files.len() - sound.len());
    if is_news {
        ui::remark("Their prompts steer an agent: read the files, or try `dsh-mcp plugin check`.");
        confirm("Trust them?", args.yes)?;
        Records::change(dirs, |records| records.trusted.extend(sound))?;
    }
    // Some clients ask for the tools only once, so a server must know them when it starts.
    host.plugins.warm().await;
    ui::say(format_args!("Trusted {count} of {} in {place}", files.len()))?;
    ensure!(broken == 0, "{broken} cannot load. Fix or remove them, and run this again");
    Ok(())
}

pub async fn allow(args: AllowArgs, host: &Host) -> anyhow::Result<()> {
    let (AllowArgs { name, role, revoke }, dirs) = (args, &host.config.dirs);
    if revoke {
        Records::change(dirs, |records| records.locators.remove(&name))?;
        return ui::say(format_args!("{name} is not allowed as a {role}."));
    }
    let Installed { path, .. } = Installed::find(dirs, &name)?.with_context(|| {
        format!(
            "there is no plugin `{name}` in {}. A {role} never comes from a project: install it \
             with `dsh-mcp plugin add`",
            dirs.plugins().display()
        )
    })?;
    let plugin = describe::load(host, &path, &path, Origin::User).await?;
    ensure!(plugin.description.locator.is_some(), "`{name}` has no {role}. See `plugin list`");
    Records::change(dirs, |records| records.locators.insert(name.clone(), plugin.hash().clone()))?;
    ui::say(format_args!("{name} may now name the program that is run as DSH."))
}
