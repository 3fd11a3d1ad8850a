//! Package caches that a run can write, and that the user's own builds never read.

use std::io;
use std::path::{Path, PathBuf};

use super::variables::Variables;
use crate::config::{Config, create_private_dir, real_path};

struct Cache {
    /// It matters only where this is on `PATH`.
    program: &'static str,
    /// Each names the cache; the first also says where the user's is.
    variables: &'static [&'static str],
    /// The user's, from their home. None if it only saves a little time.
    usual: Option<&'static str>,
    /// The settings in it, which a cache in another place needs too.
    settings: &'static [&'static str],
}

const fn cache(
    program: &'static str,
    variables: &'static [&'static str],
    usual: Option<&'static str>,
) -> Cache {
    Cache { program, variables, usual, settings: &[] }
}

const CACHES: [Cache; 13] = [
    cache("npm", &["npm_config_cache"], Some(".npm")),
    cache(
        "pnpm",
        &["npm_config_store_dir", "pnpm_config_store_dir"],
        Some(".local/share/pnpm/store"),
    ),
    cache("pnpm", &["npm_config_cache_dir", "pnpm_config_cache_dir"], None),
    cache("yarn", &["YARN_GLOBAL_FOLDER"], Some(".yarn/berry")),
    cache("bun", &["BUN_INSTALL_CACHE_DIR"], None),
    cache("sh", &["PIP_CACHE_DIR"], None),
    cache("uv", &["UV_CACHE_DIR"], Some(".cache/uv")),
    cache("poetry", &["POETRY_CACHE_DIR"], Some(".cache/pypoetry")),
    Cache {
        settings: &["bin", "config", "config.toml"],
        ..cache("cargo", &["CARGO_HOME"], Some(".cargo"))
    },
    cache("go", &["GOPATH"], Some("go")),
    cache("go", &["GOCACHE"], None),
    Cache { settings: &["settings.xml"], ..cache("java", &[MAVEN], Some(".m2")) },
    Cache {
        settings: &["gradle.properties", "init.d", "init.gradle", "init.gradle.kts"],
        ..cache("java", &["GRADLE_USER_HOME"], Some(".gradle"))
    },
];
const MAVEN: &str = "MAVEN_USER_HOME";

/// The user's folder in its own place, with the run's writes going to `layer`.
#[derive(Clone)]
pub struct Overlay {
    pub folder: PathBuf,
    pub layer: PathBuf,
}

impl Overlay {
    /// Where the run's own version of a path in it would be.
    pub fn written(&self, path: &Path) -> Option<PathBuf> {
        Some(self.layer.join("upper").join(path.strip_prefix(&self.folder).ok()?))
    }
}

/// An overlay is best: nothing is fetched again, and no path changes under a build's fingerprints.
/// Where there can be none, the cache moves into `folder`. Blocks.
pub fn arrange(
    config: &Config,
    folder: &Path,
    can_overlay: impl Fn(&Path) -> bool,
    variables: &mut Variables,
) -> io::Result<Vec<Overlay>> {
    let mut overlays = Vec::new();
    for cache in present(config) {
        let (name, users) = (cache.variables[0], cache.users(config));
        let own = folder.join(name.to_lowercase());
        let place = match users.clone().filter(|users| can_overlay(users)) {
            Some(users) => {
                overlays
                    .push(Overlay { folder: users.clone(), layer: own.with_extension("layer") });
                users
            }
            None => {
                create_private_dir(&own)?;
                users.iter().for_each(|users| link_settings(cache.settings, users, &own));
                cache.move_parts(config, &own, variables);
                own
            }
        };
        variables.extend(
            cache.variables.iter().map(|name| ((*name).into(), place.to_string_lossy().into())),
        );
    }
    Ok(overlays)
}

/// A read-only run fetches no package, and builds in its scratch folder.
pub fn arrange_for_reading(config: &Config, scratch: &Path, variables: &mut Variables) {
    for cache in present(config)
        .filter(|cache| cache.usual.is_none() || ["npm", "uv"].contains(&cache.program))
    {
        let own = scratch.join(cache.variables[0].to_lowercase());
        variables.extend(
            cache.variables.iter().map(|name| ((*name).into(), own.to_string_lossy().into())),
        );
    }
}

fn present(config: &Config) -> impl Iterator<Item = &'static Cache> {
    CACHES.iter().filter(|cache| {
        which::which_in_global(cache.program, config.env.get("PATH"))
            .is_ok_and(|mut all| all.next().is_some())
    })
}

impl Cache {
    fn users(&self, config: &Config) -> Option<PathBuf> {
        let (usual, name) = (config.dirs.home.join(self.usual?), self.variables[0]);
        let named = config.env.path(name).or_else(|| config.env.path(&name.to_uppercase()));
        Some(real_path(&named.unwrap_or(usual))).filter(|path| path.is_dir())
    }

    /// What its variable does not take along.
    fn move_parts(&self, config: &Config, own: &Path, variables: &mut Variables) {
        if self.variables[0] == MAVEN {
            let options = config.env.get("MAVEN_OPTS").unwrap_or_default();
            let options =
                format!("{options} -Dmaven.repo.local={}", own.join("repository").display());
            variables.insert("MAVEN_OPTS".into(), options);
        } else if self.variables[0] == "GOPATH" {
            variables.insert("GOMODCACHE".into(), own.join("pkg/mod").to_string_lossy().into());
        }
    }
}

fn link_settings(names: &[&str], users: &Path, own: &Path) {
    for name in names.iter().filter(|name| users.join(name).exists()) {
        // It is there from an earlier run, or the tool goes without it.
        #[cfg(unix)]
        let _ = std::os::unix::fs::symlink(users.join(name), own.join(name));
        #[cfg(not(unix))]
        let _ = std::fs::copy(users.join(name), own.join(name));
    }
}
