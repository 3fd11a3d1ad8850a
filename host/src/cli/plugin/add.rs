//! `plugin add` and `plugin update`.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, bail, ensure};
use bstr::ByteSlice;

use super::repository::{Checkout, is_url};
use super::{confirm, describe};
use crate::cli::ui;
use crate::config::create_private_dir;
use crate::plugin::{Folder, Format, Installed, Origin, Preview, Records, Source, name_of};
use crate::tools::Host;

const EXAMPLES: &str = "\
Examples:
  dsh-mcp plugin add starter
  dsh-mcp plugin add todos.toml
  dsh-mcp \
                        plugin add https://example.com/team/tools.git --rev v1.2 --path \
                        packs/review.toml";

/// Install plugins for all your projects, from a file, a folder or a git repository
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A path, a git URL, or `starter` for the pack that comes with dsh-mcp
    source: String,
    /// The repository's branch, tag or commit
    #[arg(long, value_name = "REVISION")]
    rev: Option<String>,
    /// Only this file or folder of the repository
    #[arg(long)]
    path: Option<PathBuf>,
    #[command(flatten)]
    consent: Consent,
}

/// Fetch added plugins again from where they came
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  dsh-mcp plugin update\n  dsh-mcp plugin update todos --yes")]
pub struct UpdateArgs {
    /// All, if none is named
    names: Vec<String>,
    #[command(flatten)]
    consent: Consent,
}

#[derive(clap::Args)]
struct Consent {
    /// Do not ask before installing from a repository
    #[arg(long, short)]
    yes: bool,
    /// Overwrite a plugin that was put in place or edited by hand
    #[arg(long)]
    force: bool,
}

pub async fn run(args: Args, host: &Host) -> anyhow::Result<()> {
    let mut plugins = Vec::new();
    // The files are there for as long as this lives.
    let mut checkout;
    if is_url(&args.source) {
        let within = args.path.unwrap_or_default();
        ensure!(
            within
                .components()
                .all(|step| matches!(step, Component::Normal(_) | Component::CurDir)),
            "--path must be relative to the repository's root, and stay inside it"
        );
        checkout = Checkout::fetch(&args.source, args.rev.as_deref())?;
        checkout.forget_credentials();
        let root = checkout.root();
        let files = plugin_files(&root.join(&within));
        ensure!(!files.is_empty(), "the repository has no plugin there. Check --path and --rev");
        for file in files {
            let path = file.strip_prefix(&root)?;
            let plugin = describe::load(host, &file, path, Origin::User).await;
            let plugin = plugin.context("nothing was installed; --path picks single files")?;
            plugins.push((plugin, checkout.source(path)));
        }
    } else {
        ensure!(
            args.rev.is_none() && args.path.is_none(),
            "--rev and --path need a git URL. For a repository on this machine, write file:///PATH"
        );
        let is_starter = args.source == "starter" && !Path::new(&args.source).exists();
        let files = if is_starter {
            vec![unpack_starter(host)?]
        } else {
            plugin_files(Path::new(&args.source))
        };
        ensure!(!files.is_empty(), "there is no .toml pack or .wasm component at {}", args.source);
        for file in files {
            let plugin = describe::load(host, &file, &file, Origin::User).await?;
            plugins.push((plugin, Source::File { path: std::path::absolute(file)? }));
        }
    }
    install(host, plugins, &args.consent).await
}

fn starter_path(host: &Host) -> PathBuf {
    host.config.dirs.data.join("bundled/starter.toml")
}

/// To a lasting place, so that `plugin update` finds this release's there.
fn unpack_starter(host: &Host) -> anyhow::Result<PathBuf> {
    let path = starter_path(host);
    let write = || std::fs::write(&path, include_str!("../../../../examples/packs/starter.toml"));
    create_private_dir(&path.with_file_name(""))
        .and_then(|()| write())
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

/// The file itself, or those in the folder that are meant as plugins.
fn plugin_files(path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() {
        return Vec::from_iter(path.exists().then(|| path.into()));
    }
    let folders = [path.into(), path.join(Folder::IN_PROJECT)];
    let folders = folders.map(|path| Folder { origin: Origin::Project, path });
    // A repository has TOML files for all sorts of things.
    let is_meant = |file: &PathBuf| {
        Format::of(file) == Some(Format::Component)
            || std::fs::read(file).is_ok_and(|bytes| bytes.contains_str("[[tool]]"))
    };
    folders.iter().flat_map(Folder::files).filter(|file| file.is_file() && is_meant(file)).collect()
}

pub async fn update(args: UpdateArgs, host: &Host) -> anyhow::Result<()> {
    let dirs = &host.config.dirs;
    let added = Records::load(dirs)?.added;
    if let Some(name) = args.names.iter().find(|name| !added.contains_key(*name)) {
        bail!("`{name}` was not installed by `plugin add`, so it has no source. See `plugin list`");
    }
    // A file that the user deleted stays deleted.
    let present: Vec<_> = Folder::of_user(dirs).files().iter().map(|path| name_of(path)).collect();
    let wanted = if args.names.is_empty() { &present } else { &args.names };
    let chosen: Vec<_> = added.iter().filter(|(name, _)| wanted.contains(name)).collect();
    if chosen.is_empty() {
        return ui::say("No plugin was installed by `plugin add`, so there is nothing to update.");
    }
    let (mut checkouts, mut failed) = (Vec::new(), Vec::new());
    for (name, provenance) in chosen {
        let updated = async {
            let (plugin, source) = newest(host, &provenance.source, &mut checkouts).await?;
            if *plugin.hash() == provenance.hash && present.contains(name) && !args.consent.force {
                return ui::say(format_args!("{name} is up to date."));
            }
            install(host, vec![(plugin, source)], &args.consent).await
        };
        // One source that is gone must not hold the others back.
        if let Err(error) = updated.await {
            let _ = ui::fail(&host.config.secrets.mask(&format!("{name}: {error:#}")));
            failed.push(&**name);
        }
    }
    ensure!(failed.is_empty(), "left as they were: {}", failed.join(", "));
    Ok(())
}

/// Plugins from one repository share its checkout.
async fn newest(
    host: &Host,
    source: &Source,
    checkouts: &mut Vec<Checkout>,
) -> anyhow::Result<(Preview, Source)> {
    match source {
        Source::File { path } => {
            if *path == starter_path(host) {
                unpack_starter(host)?;
            }
            Ok((describe::load(host, path, path, Origin::User).await?, source.clone()))
        }
        Source::Git { url, revision, path, .. } => {
            let known = checkouts.iter().position(|it| it.url == *url && it.revision == *revision);
            if known.is_none() {
                checkouts.push(Checkout::fetch(url, revision.as_deref())?);
            }
            let checkout = &checkouts[known.unwrap_or(checkouts.len() - 1)];
            let file = checkout.root().join(path);
            Ok((describe::load(host, &file, path, Origin::User).await?, checkout.source(path)))
        }
    }
}

async fn install(
    host: &Host,
    plugins: Vec<(Preview, Source)>,
    consent: &Consent,
) -> anyhow::Result<()> {
    let dirs = &host.config.dirs;
    for (place, (plugin, _)) in plugins.iter().enumerate() {
        let name = plugin.name();
        ensure!(
            plugins[..place].iter().all(|(other, _)| other.name() != name),
            "two files there are named `{name}`. Add one of them by its path"
        );
        describe::show(plugin)?;
        let old = Installed::find(dirs, name)?;
        if let Some(old) = old.filter(|old| old.hash.as_ref() != Some(plugin.hash())) {
            let path = old.path.display();
            ensure!(
                old.is_as_added() || consent.force,
                "{path} was put there or edited by hand. Move it away, or pass --force to lose it"
            );
            ui::say(format_args!("  replaces {path}"))?;
        }
    }
    // A local file is one that the person has seen, or could have copied there.
    if plugins.iter().any(|(_, source)| matches!(source, Source::Git { .. })) {
        confirm("Its prompts will steer an agent in your projects. Install?", consent.yes)?;
    }
    for (plugin, source) in plugins {
        ui::say(format_args!("Installed {}", Installed::add(dirs, &plugin, source)?.display()))?;
    }
    // Some clients ask for the tools only once, so a server must know them when it starts.
    host.plugins.warm().await;
    Ok(())
}
