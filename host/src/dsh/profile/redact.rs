//! Secrets in DSH's configuration, which are known by where they stand.

use serde_json::Value;

use super::{composition, yaml};
use crate::config::{Config, MASK, is_secret_name};
use crate::dsh::{Failure, Installation};

/// Any value under these keys may be a token, whatever it is called.
const OPAQUE: &[&str] = &["args", "env", "headers"];

/// DSH's composed configuration, a row a line, without secrets. Blocks.
pub fn describe_rows(config: &Config, dsh: &Installation) -> Result<String, Failure> {
    Ok(redacted(composition::dump(config, dsh, None)?.rows))
}

pub(in crate::dsh) fn redacted(rows: Vec<Value>) -> String {
    let rows = rows.into_iter().map(|mut row| {
        yaml::visit_texts(&mut row, &mut |keys, text| {
            let is_command = keys.iter().any(|key| key == "command") && text.contains(" -");
            if is_command
                || is_named_secret(keys)
                || keys.iter().any(|key| OPAQUE.contains(&&**key))
            {
                *text = MASK.into();
            } else if text.contains("://") {
                *text = text.split(' ').map(origin_only).collect::<Vec<_>>().join(" ");
            }
        });
        row
    });
    yaml::write_rows(&rows.collect::<Vec<_>>())
}

/// Services put tokens in a URL's user, path and query alike.
fn origin_only(word: &str) -> String {
    let Some((scheme, rest)) = word.split_once("://") else { return word.into() };
    let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let host = authority.rsplit('@').next().unwrap_or_default();
    if path.len() > 1 { format!("{scheme}://{host}/{MASK}") } else { format!("{scheme}://{host}") }
}

/// `apiKey` is one; `apiKeyEnv` only names a variable.
fn is_named_secret(keys: &[String]) -> bool {
    let key = keys.iter().rfind(|key| !yaml::is_js(key));
    key.is_some_and(|key| is_secret_name(key) && !key.ends_with("Env"))
}

/// Makes the secrets in the user's patches known, so that they are masked if the agent or DSH
/// repeats them. Unlike `redacted`, this must not take ordinary words for secrets.
pub fn learn_secrets(config: &Config) {
    let mut patches =
        composition::patch_files(config).iter().map(|file| yaml::read(file)).collect();
    let mut previous = String::new();
    yaml::visit_texts(&mut patches, &mut |keys, text| {
        let Some(key) = keys.last().filter(|key| !yaml::is_js(key)) else { return };
        let (name, value) = match (key.as_str(), text.split_once('=')) {
            ("args", Some((flag, value))) if !flag.contains("://") => (flag, value),
            ("args", _) if previous.starts_with('-') => (&*previous, &**text),
            _ if key.ends_with("Env") => return,
            _ => (&**key, &**text),
        };
        config.secrets.learn(name, value.strip_prefix("Bearer ").unwrap_or(value));
        if let Ok(url) = url::Url::parse(value) {
            url.query_pairs().for_each(|(name, value)| config.secrets.learn(&name, &value));
        }
        previous.clone_from(text);
    });
}
