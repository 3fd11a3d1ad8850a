//! The environment, the directories and the settings, checked once. Nothing else reads them.

mod credentials;
mod dirs;
mod environment;
mod files;
mod prices;
mod secrets;
mod settings;
mod support;

pub use credentials::{is_credential, is_secret_name};
pub use dirs::Dirs;
pub use environment::Environment;
pub use files::{create_private_dir, read_if_present, real_path, remove_tree, write_atomically};
pub use prices::Price;
pub use secrets::{MASK, Secrets, rewrite_texts};
pub use settings::{
    Confirm, EFFORTS, KEYS, Network, PluginSettings, SandboxMode, Settings, Toolset,
};
#[cfg(test)]
pub use support::seeded;
pub use support::{blocking, lock, now_ms, random_id, random_token};

#[derive(Debug)]
pub struct Config {
    pub env: Environment,
    pub dirs: Dirs,
    pub settings: Settings,
    pub secrets: Secrets,
}

impl Config {
    pub fn load(env: Environment) -> anyhow::Result<Self> {
        let mut config = Self::without_settings(env)?;
        config.settings = Settings::load(&config.dirs, &config.env)?;
        Ok(config)
    }

    /// Default settings, for reporting that the user's cannot be read.
    pub fn without_settings(env: Environment) -> anyhow::Result<Self> {
        Ok(Self {
            dirs: Dirs::find(&env)?,
            settings: Settings::default(),
            secrets: Secrets::of(&env),
            env,
        })
    }
}
