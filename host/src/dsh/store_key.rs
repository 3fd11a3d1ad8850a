//! Adds the API key to DSH's own credentials file, and changes nothing else in it.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use regex::Regex;
use saphyr::{LoadableYamlNode, Yaml};

use super::key::{KEY_VARIABLE as NAME, credentials_file};
use crate::config::{Config, create_private_dir, read_if_present, write_atomically};

/// False if it is there already. An error if `store_key` would refuse.
pub fn needs_storing(config: &Config, key: &str) -> anyhow::Result<bool> {
    let path = credentials_file(config);
    Ok(edited(&path, key).with_context(|| cannot_store(&path))?.is_some())
}

pub fn store_key(config: &Config, key: &str) -> anyhow::Result<()> {
    let (home, path) = (&config.dirs.dsh_home, credentials_file(config));
    let store = || {
        create_private_dir(home)?;
        // DSH's own writers take this lock. The file goes when `_lock` does.
        let mut lock = tempfile::NamedTempFile::new_in(home)?;
        writeln!(lock, "{}", std::process::id())?;
        let lock_path = path.with_added_extension("lock");
        lock.persist_noclobber(&lock_path).with_context(|| {
            format!(
                "DSH is writing to it. Try again, or delete {} if DSH is not running",
                lock_path.display()
            )
        })?;
        let _lock = tempfile::TempPath::try_from_path(lock_path)?;
        if let Some(text) = edited(&path, key)? {
            write_atomically(&path, text.as_bytes())?;
        }
        anyhow::Ok(())
    };
    store().with_context(|| cannot_store(&path))
}

fn cannot_store(path: &Path) -> String {
    format!("cannot store the key in {}", path.display())
}

/// The file's text with the key in it, unless that is what it holds.
fn edited(path: &Path, key: &str) -> anyhow::Result<Option<String>> {
    ensure!(
        !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic()),
        "the key holds a space or a character outside ASCII: copy it again"
    );
    let before = read_if_present(path)?.unwrap_or_default();
    #[cfg(unix)]
    if let Ok(metadata) = path.metadata() {
        let mode = std::os::unix::fs::MetadataExt::mode(&metadata);
        ensure!(mode & 0o077 == 0, "other users can read it, so DSH refuses it: `chmod 600` it");
    }
    Ok(Some(with_key(&before, key)?).filter(|after| *after != before))
}

/// Edits the text, so that comments stay, then checks that the result means what it should.
fn with_key(text: &str, key: &str) -> anyhow::Result<String> {
    let unknown =
        || format!("its layout is not one that we know. Add {NAME} under `refs:` by hand");
    let mut expected = parse(text).with_context(unknown)?;
    let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut whole_lines = text.to_owned();
    if !text.is_empty() && !text.ends_with('\n') {
        whole_lines += end;
    }
    if expected.is_null() {
        return with_key(&format!("{whole_lines}version: 1{end}"), key);
    }
    ensure!(expected.as_mapping_get("version").and_then(Yaml::as_integer) == Some(1), unknown());
    let string = |text: &str| Yaml::Value(saphyr::Scalar::String(text.to_owned().into()));
    let fields = expected.as_mapping_mut().with_context(unknown)?;
    if fields.get(&string("refs")).is_none_or(Yaml::is_null) {
        fields.insert(string("refs"), Yaml::Mapping(Default::default()));
    }
    let refs = expected.as_mapping_get_mut("refs").and_then(Yaml::as_mapping_mut);
    match refs.with_context(unknown)?.insert(string(NAME), string(key)) {
        Some(stored) if stored == string(key) => return Ok(text.into()),
        Some(_) => bail!("it already holds another key. Change that in DSH, or delete its line"),
        None => {}
    }

    let entry = format!("{NAME}: {}", serde_json::Value::from(key));
    let refs = Regex::new(r"(?m)^\x{feff}?refs:(?:(\s*\{)|.*\n(?:\s*(?:#.*)?\n)*( +)?)")?;
    let (at, added) = match refs.captures(&whole_lines) {
        None => (whole_lines.len(), format!("refs:{end}  {entry}{end}")),
        Some(found) if found.get(1).is_some() => (found.get_match().end(), format!(" {entry},")),
        Some(found) => {
            let start = found.get_match().start();
            let line_end = start + whole_lines[start..].find('\n').with_context(unknown)?;
            (
                line_end + 1,
                format!("{}{entry}{end}", found.get(2).map_or("  ", |indent| indent.as_str())),
            )
        }
    };
    whole_lines.insert_str(at, &added);
    ensure!(parse(&whole_lines).is_some_and(|edited| same(&edited, &expected)), unknown());
    Ok(whole_lines)
}

/// Without the parser's message, which could quote a secret.
fn parse(text: &str) -> Option<Yaml<'_>> {
    let mut documents = Yaml::load_from_str(text.trim_start_matches('\u{feff}')).ok()?;
    let document = documents.pop().unwrap_or(Yaml::Value(saphyr::Scalar::Null));
    documents.is_empty().then_some(document)
}

/// Equal but for the order of keys.
fn same(left: &Yaml, right: &Yaml) -> bool {
    match (left.as_mapping(), right.as_mapping()) {
        (Some(left), Some(right)) => {
            left.len() == right.len()
                && left
                    .iter()
                    .all(|(key, value)| right.iter().any(|(k, v)| same(key, k) && same(value, v)))
        }
        _ => left == right,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_is_added_and_the_rest_stays() {
        let cases = [
            ("", "version: 1\nrefs:\n  KEY_VARIABLE\n"),
            ("# 注释", "# 注释\nversion: 1\nrefs:\n  KEY_VARIABLE\n"),
            ("version: 1\nrecords: {}", "version: 1\nrecords: {}\nrefs:\n  KEY_VARIABLE\n"),
            (
                "version: 1\nrefs:\nrecords: {}\n",
                "version: 1\nrefs:\n  KEY_VARIABLE\nrecords: {}\n",
            ),
            ("version: 1\nrefs: {}\n", "version: 1\nrefs: { KEY_VARIABLE,}\n"),
            ("version: 1\nrefs: { A: b }\n", "version: 1\nrefs: { KEY_VARIABLE, A: b }\n"),
            (
                "\u{feff}version: 1\r\nrefs: # mine\r\n\r\n # a\r\n    A: b\r\n",
                "\u{feff}version: 1\r\nrefs: # mine\r\n    KEY_VARIABLE\r\n\r\n # a\r\n    A: \
                 b\r\n",
            ),
        ];
        for (before, after) in cases {
            let after = after.replace("KEY_VARIABLE", r##"DEEPSEEK_API_KEY: "sk-\"#1""##);
            assert_eq!(with_key(before, "sk-\"#1").unwrap(), after);
            assert_eq!(with_key(&after, "sk-\"#1").unwrap(), after);
        }
    }

    #[test]
    fn another_key_or_an_unknown_layout_is_refused_without_being_quoted() {
        let files = [
            "version: 1\nrefs:\n  DEEPSEEK_API_KEY: sk-old\n",
            "version: 2\n",
            "OTHER_KEY: sk-old\n",
            "version: 1\nrefs: [sk-old\n",
            "{version: 1, refs: {A: sk-old}}\n",
        ];
        for file in files {
            let error = format!("{:#}", with_key(file, "sk-new").unwrap_err());
            assert!(!error.contains("sk-"), "{error}");
        }
    }
}
