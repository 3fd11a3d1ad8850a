//! Our entry in a client's list of servers.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use serde_json::Value;

use super::clients::{Client, on_path};
use super::settings_file::SettingsFile;
use crate::config::Config;

pub enum Registration {
    Absent,
    /// An entry named `dsh` that starts something else: another bridge, a wrapper, or a URL.
    Foreign,
    Ours {
        command: String,
        enabled: bool,
    },
}

/// The path by which clients should start this program.
pub fn program(config: &Config) -> anyhow::Result<String> {
    let real = config.dirs.program.clone();
    // A link on PATH, such as Homebrew's, outlives the versioned file that it points to.
    let link = on_path(config, "dsh-mcp").filter(|link| {
        link.is_absolute() && dunce::canonicalize(link).is_ok_and(|target| target == real)
    });
    let path: PathBuf = link.unwrap_or(real);
    let text = path.to_str().map(str::to_owned);
    text.with_context(|| format!("{} is not valid Unicode: move the program", path.display()))
}

/// Where `uvx` runs programs from.
pub fn is_in_uvs_cache(program: &str) -> bool {
    Path::new(program).iter().any(|folder| folder.to_string_lossy().starts_with("archive-v"))
}

/// This program, or another copy of it.
pub fn is_ours(command: &str, program: &str) -> bool {
    let name = Path::new(command).file_name().unwrap_or_default();
    command == program || name == "dsh-mcp" || name == "dsh-mcp.exe"
}

pub fn inspect(file: &SettingsFile, client: Client, program: &str) -> Registration {
    let Some(entry) = file.get(client.place()) else { return Registration::Absent };
    match entry["command"].as_str().filter(|command| is_ours(command, program)) {
        None => Registration::Foreign,
        Some(command) => Registration::Ours {
            command: command.into(),
            enabled: entry["enabled"] != false && entry["disabled"] != true,
        },
    }
}

pub fn register(config: &Config, client: Client, program: &str) -> anyhow::Result<SettingsFile> {
    let mut file = SettingsFile::open(&client.file(config))?;
    match inspect(&file, client, program) {
        Registration::Foreign => bail!(
            "`{}` in {} starts something else, so it is left alone. Rename or remove it and try \
             again",
            client.place(),
            file.path.display()
        ),
        Registration::Ours { .. } => {
            file.set(&format!("{}.command", client.place()), &program.into())?
        }
        Registration::Absent => {}
    }
    complete(&mut file, client.place(), &client.entry(config, program))?;
    Ok(file)
}

pub fn unregister(config: &Config, client: Client, program: &str) -> anyhow::Result<SettingsFile> {
    let mut file = SettingsFile::open(&client.file(config))?;
    if let Registration::Ours { .. } = inspect(&file, client, program) {
        file.remove(client.place())?;
    }
    Ok(file)
}

/// Adds what is missing. A value that is there may be a hand edit, and stays.
pub fn complete(file: &mut SettingsFile, place: &str, wanted: &Value) -> anyhow::Result<()> {
    match (wanted, file.get(place)) {
        (Value::Object(fields), _) => fields
            .iter()
            .try_for_each(|(key, value)| complete(file, &format!("{place}.{key}"), value)),
        (_, None) => file.set(place, wanted),
        (Value::Array(names), Some(_)) if place.ends_with(".env_vars") => {
            names.iter().try_for_each(|name| file.add(place, name))
        }
        _ => Ok(()),
    }
}
