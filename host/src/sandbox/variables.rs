//! What a command's environment needs besides what DSH gives it. DSH drops each variable whose name
//! holds `KEY`, `TOKEN`, `SECRET` or `PASSWORD`, such as `GIT_CONFIG_KEY_0`.

use std::collections::BTreeMap;

use crate::config::{Config, is_credential};

pub type Variables = BTreeMap<String, String>;

/// They name the user's mirrors, and pass even with a password in them, which is masked.
const MIRRORS: [&str; 9] = [
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "UV_INDEX",
    "UV_INDEX_URL",
    "UV_DEFAULT_INDEX",
    "UV_EXTRA_INDEX_URL",
    "NPM_CONFIG_REGISTRY",
    "npm_config_registry",
    "GOPROXY",
];

/// Those that builds need, for a client that passes on only what it is told to.
#[rustfmt::skip]
pub const TOOLCHAIN_VARIABLES: [&[&str]; 2] = [&MIRRORS, &[
    "JAVA_HOME", "MAVEN_OPTS", "GRADLE_USER_HOME", "ANDROID_HOME", "DOTNET_ROOT", "VIRTUAL_ENV",
    "CONDA_PREFIX", "PYENV_ROOT", "PYENV_VERSION", "PYTHONPATH", "NVM_DIR", "NODE_OPTIONS", "NODE_PATH",
    "PNPM_HOME", "CARGO_HOME", "CARGO_TARGET_DIR", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "RUSTFLAGS",
    "GOROOT", "GOPATH", "GOFLAGS", "GOPRIVATE", "GEM_HOME", "CC", "CXX", "PKG_CONFIG_PATH",
    "LD_LIBRARY_PATH", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE",
]];

/// `for_git` are settings of git's, which win over the user's.
pub fn for_commands(config: &Config, for_git: &[(&str, &str)]) -> Variables {
    let all = config.env.iter().filter_map(|(name, value)| name.to_str().zip(value.to_str()));
    let passes = |(name, value): &(&str, &str)| {
        let is_scrubbed = ["KEY", "TOKEN", "SECRET", "PASSWORD"]
            .iter()
            .any(|word| name.to_uppercase().contains(word));
        config.settings.pass_env.iter().any(|passed| passed == name)
            || MIRRORS.contains(name)
            || is_scrubbed && !is_credential(name, value) && is_harmless(name)
    };
    let mut variables: Variables =
        all.filter(passes).map(|(name, value)| (name.into(), value.into())).collect();

    let count =
        config.env.get("GIT_CONFIG_COUNT").and_then(|count| count.parse().ok()).unwrap_or(0);
    let setting = |number| {
        let [key, value] =
            ["KEY", "VALUE"].map(|part| config.env.get(&format!("GIT_CONFIG_{part}_{number}")));
        Some((key?, value.unwrap_or_default()))
    };
    let holds_none = |(key, value): &(&str, &str)| {
        !key.to_lowercase().ends_with("extraheader")
            && !is_credential("", key)
            && !is_credential("", value)
    };
    let settings: Vec<_> =
        (0..count).map_while(setting).filter(holds_none).chain(for_git.iter().copied()).collect();
    variables.insert("GIT_CONFIG_COUNT".into(), settings.len().to_string());
    for (number, (key, value)) in settings.into_iter().enumerate() {
        variables.extend([
            (format!("GIT_CONFIG_KEY_{number}"), key.into()),
            (format!("GIT_CONFIG_VALUE_{number}"), value.into()),
        ]);
    }
    variables
}

/// Names in which such a word is only part of another.
fn is_harmless(name: &str) -> bool {
    ["TOKENIZER", "KEYBOARD", "KEYMAP", "KEYRING_BACKEND", "TIKTOKEN", "MONKEY"]
        .iter()
        .any(|word| name.contains(word))
}
