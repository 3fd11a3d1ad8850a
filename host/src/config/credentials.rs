//! Telling by its name whether a value is a credential.

use std::path::Path;

const SECRET_WORDS: &[&str] =
    &["AUTH", "AUTHORIZATION", "COOKIE", "DSN", "JWT", "KEY", "KEYS", "PASS", "PAT", "WEBHOOK"];
/// These also count when glued to a prefix, as in `PGPASSWORD`.
const SECRET_ENDINGS: &[&str] = &[
    "ACCESSKEY",
    "APIKEY",
    "AUTHKEY",
    "CREDENTIAL",
    "CREDENTIALS",
    "PASSPHRASE",
    "PASSWD",
    "PASSWORD",
    "PRIVATEKEY",
    "SECRET",
    "SECRETKEY",
    "SECRETS",
    "TOKEN",
];

const DESCRIBING_WORDS: &[&str] = &[
    "BACKEND", "DIR", "ENV", "FILE", "HOST", "METHOD", "MODE", "NAME", "PATH", "PROVIDER", "TYPE",
    "USER", "USERNAME",
];

pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    name.ends_with("_PWD")
        || name.split(|c: char| !c.is_ascii_alphabetic()).any(|word| {
            SECRET_WORDS.contains(&word) || SECRET_ENDINGS.iter().any(|end| word.ends_with(end))
        })
}

/// A secret-looking name, or a URL with a password. Proxies are exempt: DSH needs them.
pub fn is_credential(name: &str, value: &str) -> bool {
    is_secret_name(name)
        // It can be a header with a token. Commands get the harmless ones anew.
        || name.starts_with("GIT_CONFIG_VALUE_")
        || (url_passwords(value).next().is_some() && !name.to_ascii_uppercase().ends_with("_PROXY"))
}

/// As they are written, which a URL parser would normalise; they also refuse many connection strings.
pub(super) fn url_passwords(value: &str) -> impl Iterator<Item = &str> {
    value.split("://").skip(1).filter_map(|rest| {
        let password = rest.split('/').next()?.rsplit_once('@')?.0.split_once(':')?.1;
        (!password.is_empty()).then_some(password)
    })
}

/// Such as `AUTH_MODE=password`, whose value would be masked wherever that word is used.
pub(super) fn describes_a_secret(name: &str, value: &str) -> bool {
    let (name, path) = (name.to_ascii_uppercase(), Path::new(value));
    name.starts_with("GIT_CONFIG_KEY_")
        || name.rsplit(['_', '-']).next().is_some_and(|last| DESCRIBING_WORDS.contains(&last))
        || path.is_absolute() && path.exists()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_told_from_ordinary_variables() {
        for name in
            ["GITHUB_TOKEN", "PGPASSWORD", "AWS_ACCESS_KEY_ID", "MYSQL_PWD", "npm_config__auth"]
        {
            assert!(is_credential(name, "x"), "{name}");
        }
        for name in ["PWD", "PATH", "GIT_AUTHOR_NAME", "KEYBOARD", "MAX_THINKING_TOKENS"] {
            assert!(!is_credential(name, "x"), "{name}");
        }
        assert!(is_credential("DATABASE_URL", "postgres://u:p@a,b/db"));
        assert!(!is_credential("DATABASE_URL", "postgres://u@host:5432/db"));
        assert!(!is_credential("https_proxy", "http://u:p@proxy"));
    }
}
