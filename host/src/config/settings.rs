use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};
use serde::{Deserialize, Serialize};
use toml::Value;

use super::prices::{PRICES, Price};
use super::{Dirs, Environment, read_if_present};

pub const EFFORTS: [&str; 4] = ["off", "low", "high", "max"];

/// `config.toml`, with the `DSH_MCP_<KEY>` variables applied. `docs/configuration.md` explains each.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub timeout_ms: u64,
    pub max_tokens: u64,
    pub wait_ms: Option<u64>,
    pub track_changes: Option<bool>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub profile: String,
    pub patches: Vec<PathBuf>,
    pub allow_full: bool,
    pub max_concurrency: NonZeroUsize,
    pub write_access: SandboxMode,
    pub allowed_roots: Vec<PathBuf>,
    pub allow_read: Vec<PathBuf>,
    pub deny_read: Vec<PathBuf>,
    pub allow_write: Vec<PathBuf>,
    pub allow_sockets: Vec<PathBuf>,
    pub network: Network,
    pub pass_env: Vec<String>,
    pub confirm: Confirm,
    pub toolsets: Vec<Toolset>,
    pub prewarm: bool,
    pub idle_ms: u64,
    pub history_days: u32,
    pub debug: bool,
    pub shell: Option<PathBuf>,
    pub shell_timeout_ms: u64,
    pub shell_max_chars: usize,
    pub prices: BTreeMap<String, Price>,
    pub plugins: BTreeMap<String, PluginSettings>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            timeout_ms: 30 * 60_000,
            max_tokens: 0,
            wait_ms: None,
            track_changes: None,
            model: None,
            effort: None,
            profile: "acp".into(),
            patches: Vec::new(),
            allow_full: false,
            max_concurrency: const { NonZeroUsize::new(8).unwrap() },
            write_access: SandboxMode::WorkspaceWrite,
            allowed_roots: Vec::new(),
            allow_read: Vec::new(),
            deny_read: Vec::new(),
            allow_write: Vec::new(),
            allow_sockets: Vec::new(),
            network: Network::On,
            pass_env: Vec::new(),
            confirm: Confirm::Never,
            toolsets: vec![Toolset::Delegate],
            prewarm: false,
            idle_ms: 10 * 60_000,
            history_days: 30,
            debug: false,
            shell: None,
            shell_timeout_ms: 300_000,
            shell_max_chars: 16_000,
            prices: BTreeMap::new(),
            plugins: BTreeMap::new(),
        }
    }
}

/// DSH's sandbox modes, from the narrowest to the widest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SandboxMode {
    ReadOnly,
    WorkspaceWrite,
    DangerFullAccess,
}

impl SandboxMode {
    pub fn name(self) -> &'static str {
        match self {
            Self::ReadOnly => "read-only",
            Self::WorkspaceWrite => "workspace-write",
            Self::DangerFullAccess => "danger-full-access",
        }
    }

    pub fn writes(self) -> bool {
        self != Self::ReadOnly
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Confirm {
    Never,
    Writes,
    Always,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Toolset {
    Delegate,
    #[serde(rename = "self")]
    Introspection,
    Minimal,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Network {
    On,
    Off,
}

/// A `[plugins.NAME]` table.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct PluginSettings {
    pub enabled: Option<bool>,
    /// The built-in tools that this plugin's tools of the same name may replace.
    pub replaces: Vec<String>,
    /// The tools whose results also go through this plugin's post-processor; `*` means all.
    pub attach: Vec<String>,
    /// The plugin's own settings.
    #[serde(flatten)]
    pub own: toml::Table,
}

type ParseVariable = fn(&str) -> anyhow::Result<Value>;

/// Every plain key, with the way to read its variable.
pub const KEYS: &[(&str, ParseVariable)] = &[
    ("timeout_ms", number),
    ("max_tokens", number),
    ("wait_ms", number),
    ("track_changes", flag),
    ("model", text),
    ("effort", text),
    ("profile", text),
    ("patches", list),
    ("allow_full", flag),
    ("max_concurrency", number),
    ("write_access", text),
    ("allowed_roots", list),
    ("allow_read", list),
    ("deny_read", list),
    ("allow_write", list),
    ("allow_sockets", list),
    ("network", text),
    ("pass_env", list),
    ("confirm", text),
    ("toolsets", list),
    ("prewarm", flag),
    ("idle_ms", number),
    ("history_days", number),
    ("debug", flag),
    ("shell", text),
    ("shell_timeout_ms", number),
    ("shell_max_chars", number),
];

fn text(value: &str) -> anyhow::Result<Value> {
    Ok(value.into())
}

fn number(value: &str) -> anyhow::Result<Value> {
    Ok(Value::Integer(value.parse().ok().context("expected a whole number")?))
}

fn flag(value: &str) -> anyhow::Result<Value> {
    match value.to_ascii_lowercase().as_str() {
        "true" | "1" | "yes" | "on" => Ok(true.into()),
        "false" | "0" | "no" | "off" => Ok(false.into()),
        _ => bail!("expected true or false"),
    }
}

fn list(value: &str) -> anyhow::Result<Value> {
    let items = value.split(',').map(str::trim).filter(|item| !item.is_empty());
    Ok(items.collect::<Vec<_>>().into())
}

fn in_plain_words(error: &toml::de::Error) -> String {
    let number = |text: String, name| text.replace(name, "expected a whole number from 0 up");
    let message = error.message().replace("a nonzero usize", "a whole number from 1 up");
    ["expected u32", "expected u64", "expected usize"].into_iter().fold(message, number)
}

impl Settings {
    pub(super) fn load(dirs: &Dirs, env: &Environment) -> anyhow::Result<Self> {
        let file = dirs.config_file();
        let text = read_if_present(&file)
            .with_context(|| format!("cannot read {} (it must be UTF-8 text)", file.display()))?
            .unwrap_or_default();
        // The typed pass comes first because only it knows the line of a wrong key or value.
        let table = toml::from_str::<Self>(&text).and_then(|_| text.parse::<toml::Table>());
        let mut table = table.map_err(|error| {
            let (before, rest) =
                text.split_at_checked(error.span().unwrap_or_default().start).unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            // Escaped, since what is wrong is often a character that cannot be seen.
            let place: String = rest.chars().take_while(|c| *c != '\n').take(8).collect();
            anyhow!(
                "{}, line {line}, at {place:?}: {}. Fix or remove that line",
                file.display(),
                in_plain_words(&error)
            )
        })?;

        for (key, parse) in KEYS {
            let name = format!("DSH_MCP_{}", key.to_uppercase());
            let Some(value) = env.get(&name) else { continue };
            let mut apply = || {
                table.insert((*key).into(), parse(value.trim())?);
                let checked = table.clone().try_into::<Self>();
                checked.map_err(|error| anyhow!(in_plain_words(&error)))
            };
            apply().map_err(|error| anyhow!("{name}={value}: {error}. Fix or unset it"))?;
        }
        table.try_into::<Self>()?.checked(dirs)
    }

    fn checked(mut self, dirs: &Dirs) -> anyhow::Result<Self> {
        let place = |key: &str| {
            let variable = key.to_uppercase();
            format!("`{key}` (in {} or DSH_MCP_{variable})", dirs.config_file().display())
        };
        if let Some(effort) = self.effort.as_deref().filter(|effort| !EFFORTS.contains(effort)) {
            bail!("{} is {effort:?}: use one of {}", place("effort"), EFFORTS.join(", "));
        }
        if let Some((model, _)) = self.prices.iter().find(|(_, price)| !price.is_valid()) {
            bail!("`prices.{model}` in {} needs numbers from 0 up", dirs.config_file().display());
        }
        let Self { allow_read, deny_read, allow_write, allow_sockets, .. } = &self;
        let lists = [
            ("allow_read", allow_read),
            ("deny_read", deny_read),
            ("allow_write", allow_write),
            ("allow_sockets", allow_sockets),
        ];
        for (key, paths) in lists {
            if let Some(path) = paths.iter().find(|path| {
                path.as_os_str().is_empty() || path.to_string_lossy().contains(['*', '$'])
            }) {
                bail!(
                    "{} holds {path:?}: name a file or folder, with no glob or variable",
                    place(key)
                );
            }
        }
        for (model, price) in PRICES {
            self.prices.entry(model.into()).or_insert(price);
        }
        for (key, paths) in
            [("patches", &mut self.patches), ("allowed_roots", &mut self.allowed_roots)]
        {
            for path in paths {
                *path = dirs.expand(path);
                // A relative path would mean something else in every project.
                if !path.is_absolute() {
                    bail!(
                        "{} holds {path:?}: use an absolute path or one that starts with ~",
                        place(key)
                    );
                }
            }
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use crate::config::Config;

    use super::*;

    fn load(file: &str, variables: &[(&str, &str)]) -> Result<Settings, String> {
        let home = tempfile::tempdir().unwrap();
        std::fs::write(home.path().join("config.toml"), file).unwrap();
        let own = [("DSH_MCP_HOME", home.path().to_str().unwrap())];
        let config = Config::load(own.iter().chain(variables).copied().collect());
        config.map(|config| config.settings).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn a_variable_overrides_the_file() {
        let variables = [
            ("DSH_MCP_TIMEOUT_MS", "7"),
            ("DSH_MCP_TOOLSETS", "self, minimal"),
            ("DSH_MCP_MODEL", "${UNSET}"),
        ];
        let settings = load("timeout_ms = 5\nmodel = 'm'", &variables).unwrap();
        assert_eq!(settings.timeout_ms, 7);
        assert_eq!(settings.toolsets, [Toolset::Introspection, Toolset::Minimal]);
        assert_eq!(settings.model.as_deref(), Some("m"));
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let clean = load("# 模型\nmodel = '深'\n", &[]).unwrap();
        assert_eq!(load("\u{feff}# 模型\r\nmodel = '深'\r\n", &[]).unwrap(), clean);
    }

    #[test]
    fn a_mistake_is_named_with_its_place() {
        let error = load("debug = true\n\ntimout_ms = 5", &[]).unwrap_err();
        assert!(error.contains("config.toml, line 3") && error.contains("timout_ms"), "{error}");
        let error = load("", &[("DSH_MCP_CONFIRM", "maybe")]).unwrap_err();
        assert!(error.contains("DSH_MCP_CONFIRM=maybe") && error.contains("writes"), "{error}");
        let error = load("allowed_roots = ['code']", &[]).unwrap_err();
        assert!(error.contains("allowed_roots") && error.contains("absolute"), "{error}");
    }
}
