//! The rows that DSH composes from its bundles and the user's patches.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::yaml;
use crate::config::{Config, blocking};
use crate::dsh::memo::Fingerprint;
use crate::dsh::{Code, Failure, Installation, launch};

/// What the overlay needs to know. It is cached on disk, so it holds no value that could be secret.
#[derive(Debug, Serialize, Deserialize)]
pub struct Composition {
    pub(super) rows: Vec<Row>,
    /// The rows whose `config` the user set.
    pub(super) customised: BTreeSet<String>,
    pub model: Option<String>,
    pub(in crate::dsh) effort: Option<String>,
    #[serde(skip)]
    fingerprint: Option<Fingerprint>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Row {
    pub id: Option<String>,
    pub package: String,
    /// The variables that it reads.
    pub variables: BTreeSet<String>,
}

impl Composition {
    pub(in crate::dsh) fn is_current(&self, config: &Config, dsh: &Installation) -> bool {
        self.fingerprint == Some(fingerprint(config, dsh))
    }

    pub(in crate::dsh) async fn load(
        config: &Arc<Config>,
        dsh: &Installation,
    ) -> Result<Self, Failure> {
        let (config, dsh) = (config.clone(), dsh.clone());
        blocking(move || Self::read(&config, &dsh)).await
    }

    fn read(config: &Config, dsh: &Installation) -> Result<Self, Failure> {
        loop {
            let before = fingerprint(config, dsh);
            let mut customised = BTreeSet::new();
            for file in patch_files(config) {
                let patch = yaml::read(&file);
                let rows = patch.as_array().into_iter().flatten();
                let rows = rows.filter(|row| row.get("config").is_some());
                customised.extend(rows.filter_map(|row| text(&row["id"])));
            }
            let composition = match before.recall(config) {
                Some(known) => known,
                None => {
                    let composition = Self::of(&dump(config, dsh, None)?.rows, customised);
                    // DSH creates its profile's files on first use, or the user was editing.
                    if fingerprint(config, dsh) != before {
                        continue;
                    }
                    before.remember(config, &composition);
                    composition
                }
            };
            return Ok(Self { fingerprint: Some(before), ..composition });
        }
    }

    fn of(rows: &[Value], customised: BTreeSet<String>) -> Self {
        let config_of =
            |id: &str| rows.iter().find(|row| row["id"] == id).map(|row| &row["config"]);
        let default = |key: &str| text(&config_of("agent-default-model")?[key]);
        let pinned = config_of("acp").filter(|_| customised.contains("acp"));
        let mut flat = Vec::new();
        flatten(rows, &mut flat);
        Self {
            rows: flat,
            model: pinned.map_or_else(|| default("model"), |acp| text(&acp["model"])),
            effort: default("reasoningEffort"),
            customised,
            fingerprint: None,
        }
    }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

/// The rows that are not plainly disabled, those inside groups too.
fn flatten(rows: &[Value], flat: &mut Vec<Row>) {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"process\.env(?:\.|\[\\?['"])([A-Za-z0-9_]+)|Env":"([A-Za-z0-9_]+)""#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    for row in rows.iter().filter(|row| row["disabled"] != true) {
        if let Some(members) = row["config"].as_array() {
            flatten(members, flat);
            continue;
        }
        let config = row["config"].to_string();
        let names =
            REFERENCE.captures_iter(&config).map(|found| found.extract::<1>().1[0].to_owned());
        flat.push(Row {
            id: text(&row["id"]),
            package: text(&row["name"]).unwrap_or_default(),
            variables: names.collect(),
        });
    }
}

pub fn home_patch(config: &Config) -> PathBuf {
    config.dirs.dsh_home.join("cordis.patch.yml")
}

pub fn profile_dir(config: &Config) -> PathBuf {
    config.dirs.dsh_home.join("profiles").join(&config.settings.profile)
}

pub(super) fn patch_files(config: &Config) -> Vec<PathBuf> {
    let mut files = vec![profile_dir(config).join("cordis.patch.yml"), home_patch(config)];
    files.extend(config.settings.patches.iter().cloned());
    files
}

fn fingerprint(config: &Config, dsh: &Installation) -> Fingerprint {
    let mut files = patch_files(config);
    files.push(profile_dir(config).join("package.json"));
    files.extend(["settings.yaml", ".env"].map(|name| config.dirs.dsh_home.join(name)));
    dsh.fingerprint(&files)
}

pub(in crate::dsh) struct Dump {
    pub rows: Vec<Value>,
    /// Such as a patch's unknown id.
    pub complaints: String,
}

/// `--dump-config`, which starts no row and runs no `!!js`. Blocks.
pub(in crate::dsh) fn dump(
    config: &Config,
    dsh: &Installation,
    extra_patch: Option<&Path>,
) -> Result<Dump, Failure> {
    let mut command = dsh.command(config, &BTreeSet::new())?;
    if let Some(patch) = extra_patch {
        command.arg("--patch").arg(patch);
    }
    let failure = |why: String| {
        // The YAML parser quotes the lines around a mistake, and they may hold a token.
        let why = without_quoted_lines(&why);
        Code::SpawnFailed
            .because(format!("DSH cannot read its configuration; fix what it names: {why}"))
    };
    let output = launch::capture(command.arg("--dump-config")).map_err(failure)?;
    match yaml::parse(&String::from_utf8_lossy(&output.stdout)).map_err(failure)? {
        Value::Array(rows) => {
            Ok(Dump { rows, complaints: String::from_utf8_lossy(&output.stderr).into() })
        }
        _ => Err(failure("`--dump-config` printed no list of rows".into())),
    }
}

/// Drops the numbered source lines from a YAML error.
fn without_quoted_lines(error: &str) -> String {
    let is_quoted = |line: &str| {
        line.split_once(" |").is_some_and(|(number, _)| number.trim().parse::<u32>().is_ok())
    };
    error.lines().filter(|line| !is_quoted(line)).collect::<Vec<_>>().join("\n")
}
