//! Which directory a run works in. A model picks it, and it is what a writing agent can damage.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};

use super::repository::Checkout;
use crate::config::{Config, blocking, real_path};

const WORKSPACE_VARIABLES: [&str; 2] = ["CLAUDE_PROJECT_DIR", "MCP_WORKSPACE_DIR"];

/// The directories that one client has put in play.
#[derive(Clone)]
pub struct Scope {
    config: Arc<Config>,
    /// Each with its origin, best first.
    defaults: Vec<(&'static str, PathBuf)>,
    roots: Vec<PathBuf>,
    home: PathBuf,
}

impl Scope {
    /// Blocks.
    pub fn new(config: &Arc<Config>, roots: &[PathBuf]) -> Self {
        let mut defaults: Vec<_> = WORKSPACE_VARIABLES
            .into_iter()
            .filter_map(|name| Some((name, config.dirs.expand(&config.env.path(name)?))))
            .chain(roots.first().map(|root| ("the client's root", root.clone())))
            .chain(std::env::current_dir().map(|dir| ("the server's directory", dir)))
            .map(|(origin, dir)| (origin, real_path(&dir)))
            .collect();
        let home = real_path(&config.dirs.home);
        defaults.sort_by_key(|(_, dir)| is_too_broad(&home, dir));
        let roots =
            roots.iter().map(|root| real_path(root)).filter(|root| !is_too_broad(&home, root));
        Self { config: config.clone(), defaults, roots: roots.collect(), home }
    }

    pub async fn find(config: &Arc<Config>, roots: Vec<PathBuf>) -> Self {
        let config = config.clone();
        blocking(move || Self::new(&config, &roots)).await
    }

    /// The default workspace, unless there is none that counts.
    pub fn project(&self) -> Option<&Path> {
        let (_, dir) = self.defaults.first()?;
        (!is_too_broad(&self.home, dir)).then_some(dir)
    }

    /// Empty without a project. Blocks.
    pub fn project_folders(&self) -> Vec<PathBuf> {
        self.project()
            .map(|dir| super::project::project_folders(dir, &self.home))
            .unwrap_or_default()
    }

    /// A variable gives the default workspace, so no client's root would.
    pub fn is_set_by_variable(&self) -> bool {
        self.project().is_some() && WORKSPACE_VARIABLES.contains(&self.defaults[0].0)
    }

    /// The project, the client's roots and `cwd`: where an agent may have left a program.
    pub fn workspaces(&self, cwd: Option<&Path>) -> Vec<PathBuf> {
        let cwd = cwd.filter(|cwd| !is_too_broad(&self.home, cwd));
        self.project().into_iter().chain(cwd).map(PathBuf::from).chain(self.roots.clone()).collect()
    }

    pub async fn resolve(&self, cwd: Option<&str>, writes: bool) -> anyhow::Result<PathBuf> {
        let (scope, cwd) = (self.clone(), cwd.map(str::to_owned));
        blocking(move || scope.check(cwd.as_deref(), writes)).await
    }

    fn check(&self, cwd: Option<&str>, writes: bool) -> anyhow::Result<PathBuf> {
        let default = self.defaults.first();
        let dir = match (cwd, default) {
            (Some(cwd), _) => {
                let base = default.map_or(Path::new(""), |(_, dir)| dir);
                existing_dir("`cwd`", &base.join(self.config.dirs.expand(Path::new(cwd))))?
            }
            (None, Some((origin, dir))) => existing_dir(origin, dir)?,
            (None, None) => bail!("the server's directory is gone: pass `cwd`"),
        };
        if writes {
            check_writable(&self.config, &dir)?;
            let mut allowed = self.workspaces(None);
            allowed.extend(self.config.settings.allowed_roots.iter().map(|root| real_path(root)));
            let checkout = Checkout::around(&dir);
            let is_other_worktree = |root: &Path| {
                let both = Checkout::around(root).zip(checkout.as_ref());
                both.is_some_and(|(ours, its)| ours.common == its.common && ours.top != its.top)
            };
            if !allowed.iter().any(|root| dir.starts_with(root) || is_other_worktree(root)) {
                bail!(
                    "`cwd` {} is outside the folders where runs may write ({allowed:?}). The user \
                     can add it to `allowed_roots` in {}, or to DSH_MCP_ALLOWED_ROOTS.",
                    dir.display(),
                    self.config.dirs.config_file().display(),
                );
            }
        }
        Ok(dir)
    }
}

/// The directory's real path. `origin` names where it came from. Blocks.
pub fn existing_dir(origin: &str, dir: &Path) -> anyhow::Result<PathBuf> {
    let remedy = "give the path of an existing directory";
    let real = dunce::canonicalize(dir).map_err(|error| {
        anyhow::anyhow!("{origin} {} cannot be used ({error}): {remedy}", dir.display())
    })?;
    if !real.is_dir() {
        bail!("{origin} {} is not a directory: {remedy}", dir.display());
    }
    real.to_str()
        .with_context(|| format!("{origin} {real:?} is not UTF-8, which DSH needs: rename it"))?;
    Ok(real)
}

/// It was allowed when it was chosen, and a link put in its place since must not lead elsewhere.
/// Blocks.
pub fn check_unmoved(config: &Config, dir: &Path, writes: bool) -> anyhow::Result<()> {
    let real = existing_dir("the run's workspace", dir)?;
    if real != dir {
        bail!(
            "the run's workspace {} now leads to {}: put it back first",
            dir.display(),
            real.display()
        );
    }
    if writes { check_writable(config, dir) } else { Ok(()) }
}

/// The limits that no setting lifts.
fn check_writable(config: &Config, dir: &Path) -> anyhow::Result<()> {
    if is_too_broad(&real_path(&config.dirs.home), dir) {
        bail!(
            "a run may not write in {}, which is or holds the home directory. Set `cwd` to a \
             project folder; the user can name it in MCP_WORKSPACE_DIR or `allowed_roots`.",
            dir.display()
        );
    }
    let dirs = &config.dirs;
    let own = [&dirs.config, &dirs.data, &dirs.cache].map(|dir| ("DSH_MCP_HOME", dir));
    for (variable, protected) in own.into_iter().chain([("DSH_HOME", &dirs.dsh_home)]) {
        let protected = real_path(protected);
        if protected.starts_with(dir) || dir.starts_with(&protected) {
            bail!(
                "a run may not write in {}, where it could change its own limits in {}. Choose \
                 another `cwd`, or move that folder with {variable}.",
                dir.display(),
                protected.display()
            );
        }
    }
    Ok(())
}

fn is_too_broad(home: &Path, dir: &Path) -> bool {
    dir.parent().is_none() || home.starts_with(dir)
}
