use std::path::{Path, PathBuf};

use anyhow::Context;
use etcetera::{AppStrategy, AppStrategyArgs};

use super::Environment;
use super::files::real_path;

/// Where things live. All are absolute; none need exist yet.
#[derive(Debug, Clone)]
pub struct Dirs {
    /// The user's home directory.
    pub home: PathBuf,
    pub config: PathBuf,
    pub data: PathBuf,
    pub cache: PathBuf,
    pub dsh_home: PathBuf,
    /// Our executable's place at start. An upgrade moves the running file away, and puts the new one here.
    pub program: PathBuf,
}

impl Dirs {
    pub(super) fn find(env: &Environment) -> anyhow::Result<Self> {
        let platform = etcetera::choose_app_strategy(AppStrategyArgs {
            top_level_domain: String::new(),
            author: String::new(),
            app_name: "dsh-mcp".into(),
        })
        .context("there is no home directory: set HOME")?;
        let home = env.path("HOME").filter(|_| cfg!(unix));
        let home = home.unwrap_or_else(|| platform.home_dir().into());
        let variable = |name| {
            let path = env.path(name).map(|path| expand_home(&path, &home));
            path.map(std::path::absolute).transpose()
        };
        let (config, data, cache) = match variable("DSH_MCP_HOME")? {
            Some(root) => (root.clone(), root.join("data"), root.join("cache")),
            None => (platform.config_dir(), platform.data_dir(), platform.cache_dir()),
        };
        let dsh_home = variable("DSH_HOME")?.unwrap_or_else(|| home.join(".dsh"));
        let program = real_path(&std::env::current_exe().unwrap_or_default());
        Ok(Self { home, config, data, cache, dsh_home, program })
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    pub fn plugins(&self) -> PathBuf {
        self.config.join("plugins")
    }

    /// Where `setup` installs DeepSeek's wheel.
    pub fn dsh_install(&self) -> PathBuf {
        self.data.join("dsh")
    }

    /// `~/x` as a shell would have read it.
    pub fn expand(&self, path: &Path) -> PathBuf {
        expand_home(path, &self.home)
    }
}

fn expand_home(path: &Path, home: &Path) -> PathBuf {
    path.strip_prefix("~").map_or_else(|_| path.into(), |rest| home.join(rest))
}
