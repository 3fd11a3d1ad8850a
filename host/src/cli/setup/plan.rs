//! All that `setup` is going to do.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{bail, ensure};
use console::style;

use super::clients::Client;
use super::settings_file::SettingsFile;
use super::{Args, hook, offers, registration};
use crate::cli::process::with_host;
use crate::cli::ui;
use crate::config::Config;
use crate::dsh;
use crate::text::printable;

pub struct Plan {
    pub program: String,
    pub clients: Vec<Client>,
    pub installs_dsh: bool,
    pub adds_hook: bool,
    removes: bool,
    key: Option<String>,
    roots: Vec<String>,
}

#[derive(Default)]
pub struct Tally {
    pub changes: usize,
    /// Files that are left alone. They do not hold up the others.
    pub refusals: usize,
}

impl Tally {
    pub fn into_result(self) -> anyhow::Result<ExitCode> {
        if self.refusals > 0 {
            bail!("not every file can be changed: see above");
        }
        Ok(ExitCode::SUCCESS)
    }

    fn refuse(&mut self, title: &str, error: &anyhow::Error) {
        self.refusals += 1;
        let error = printable(&format!("{error:#}"));
        ui::remark(format_args!("{}: {error}", style(title).red().bold().for_stderr()));
    }
}

impl Plan {
    pub fn new(args: &Args, config: &Arc<Config>) -> anyhow::Result<Self> {
        let is_chosen = |client: &Client| match args.clients.as_slice() {
            [] => client.is_installed(config),
            named => named.contains(client),
        };
        let clients: Vec<_> = Client::all().filter(is_chosen).collect();
        let program = registration::program(config)?;
        ensure!(
            args.remove || !registration::is_in_uvs_cache(&program),
            "this copy is in uv's cache, which gets cleaned: install it with `uv tool install`, \
             and run that one"
        );
        Ok(Self {
            program,
            installs_dsh: !args.remove && lacks_dsh(config)?,
            removes: args.remove,
            adds_hook: args.hook,
            key: offers::key(args, config, &clients)?,
            roots: offers::roots(args, config, &clients)?,
            clients,
        })
    }

    pub fn show(&self, config: &Config) -> anyhow::Result<Tally> {
        let mut steps = Vec::new();
        if self.installs_dsh {
            let install = format!("install {}, checked by SHA-256", dsh::pinned_wheel());
            steps.push(("DSH", config.dirs.dsh_install(), vec![install]));
        }
        if self.key.is_some() {
            steps.push(("DSH", dsh::credentials_file(config), vec!["store the API key".into()]));
        }
        let mut tally = Tally::default();
        for (title, change) in self.changes(config) {
            match change {
                Ok(change) => steps.push((title, change.path, change.edits)),
                Err(error) => tally.refuse(title, &error),
            }
        }
        for (title, path, edits) in steps {
            tally.changes += 1;
            ui::say(format_args!("{}: {}", style(title).bold(), path.display()))?;
            ui::say(format_args!("  {}\n", printable(&edits.join("\n  "))))?;
        }
        Ok(tally)
    }

    /// Reads each file afresh: a running client may have saved it while the user was deciding.
    pub fn write(&self, config: &Config) -> anyhow::Result<Tally> {
        if let Some(key) = &self.key {
            dsh::store_key(config, key)?;
        }
        let mut tally = Tally::default();
        for (title, change) in self.changes(config) {
            match change.and_then(|change| Ok((change.write()?, change.path))) {
                Ok((backup, path)) => {
                    let name = backup.as_deref().and_then(|backup| backup.file_name());
                    let backup = name.map(|name| format!(" (backup: {})", name.display()));
                    ui::say(format_args!("Wrote {}{}", path.display(), backup.unwrap_or_default()))?
                }
                Err(error) => tally.refuse(title, &error),
            }
        }
        Ok(tally)
    }

    /// The files that need an edit or cannot be given one, each with the name of its program.
    fn changes(&self, config: &Config) -> Vec<(&'static str, anyhow::Result<SettingsFile>)> {
        let mut changes = Vec::new();
        if !self.roots.is_empty() {
            changes.push(("dsh-mcp", self.allow_roots(config)));
        }
        for &client in &self.clients {
            let entry = match self.removes {
                true => registration::unregister(config, client, &self.program),
                false => registration::register(config, client, &self.program),
            };
            let hook = client.hooks_file(config).and_then(|file| match self.removes {
                true => Some(hook::unregister(&file, &self.program)),
                false if self.adds_hook => Some(hook::register(&file, client, &self.program, true)),
                // Nobody asked for a hook, so a file that cannot be read is not our concern.
                false => hook::register(&file, client, &self.program, false).ok().map(Ok),
            });
            changes.extend([entry].into_iter().chain(hook).map(|change| (client.title(), change)));
        }
        changes.retain(|(_, change)| !change.as_ref().is_ok_and(|change| change.edits.is_empty()));
        changes
    }

    fn allow_roots(&self, config: &Config) -> anyhow::Result<SettingsFile> {
        let mut file = SettingsFile::open(&config.dirs.config_file())?;
        self.roots.iter().try_for_each(|root| file.add("allowed_roots", &root.as_str().into()))?;
        Ok(file)
    }
}

fn lacks_dsh(config: &Arc<Config>) -> anyhow::Result<bool> {
    let is_named = ["DSH_BIN", "DSH_ROOT"].iter().any(|name| config.env.path(name).is_some());
    with_host(config.clone(), async |host| match host.executor.agents.find_dsh().await {
        // The variable would win over any copy that we installed.
        Err(failure) if is_named => Err(failure.into()),
        found => Ok(found.is_err()),
    })
}
