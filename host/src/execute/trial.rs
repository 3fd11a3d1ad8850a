//! Proof that commands can run in a folder, from one that does nothing.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::agents::Agents;
use super::stop::Stop;
use crate::config::{Config, SandboxMode, blocking, lock};
use crate::dsh::{Failure, Grant, Preset};
use crate::history::LiveRun;
use crate::run::{Delegation, RunError};
use crate::sandbox::{Enclosure, Policy, Site};
use crate::workspace::Scope;

const WAITING: &str = "preparing the sandbox, which in a large folder takes minutes the first time";

pub struct Trials {
    config: Arc<Config>,
    agents: Arc<Agents>,
    passed: Mutex<HashSet<(PathBuf, SandboxMode)>>,
}

impl Trials {
    pub fn new(config: Arc<Config>, agents: Arc<Agents>) -> Self {
        Self { config, agents, passed: Mutex::default() }
    }

    /// On Windows, DSH grants itself a folder before the first command. For an agent's command that
    /// would block the whole worker; for this one it happens in a process of its own.
    pub async fn before_first_command(
        &self,
        (job, root): (&Delegation, PathBuf),
        grant: &Grant,
        live: &LiveRun,
        stop: &Stop,
    ) -> Result<(), RunError> {
        let (folder, mode, grant) = (job.workdir.clone(), job.terms.mode, grant.clone());
        let place = (root, mode);
        if !cfg!(windows) || lock(&self.passed).contains(&place) {
            return Ok(());
        }
        let lease = stop.guard(self.agents.ready(job)).await??;
        let activity = live.header().activity;
        live.set_activity(WAITING);
        // It outlives a run that is cancelled, since DSH takes half a grant for a whole one.
        let trial = tokio::spawn(async move { lease.try_command(&folder, mode, &grant).await });
        let ended = stop.off_the_clock(trial).await?;
        ended.map_err(|error| Failure::no_sandbox(&error.to_string()))??;
        live.set_activity(&activity);
        lock(&self.passed).insert(place);
        Ok(())
    }

    /// As a writing run's command would run, in an empty folder.
    pub async fn for_doctor(&self, scope: &Scope) -> anyhow::Result<()> {
        // On Windows it fails or not by the permissions that the project hands down.
        let project = scope.resolve(None, true).await.ok().filter(|_| cfg!(windows));
        let config = self.config.clone();
        let prepare = move || {
            let folder = empty_folder(&project.unwrap_or_else(std::env::temp_dir))?;
            let site = Site {
                workspace: dunce::canonicalize(&folder)?,
                mode: SandboxMode::WorkspaceWrite,
                conversation: "doctor".into(),
                replica: None,
            };
            anyhow::Ok((folder, site.workspace.clone(), Policy::new(&config, site)?))
        };
        let (_removed_at_the_end, folder, policy) = blocking(prepare).await?;
        let mut enclosure = Enclosure::new(self.config.clone(), policy, scope.workspaces(None));
        let grant = Grant { launch: enclosure.launch("", true).await?, ..Grant::default() };
        let lease = self.agents.pool.ready(&self.agents.find_dsh().await?, Preset::Lite).await?;
        let tried = lease.try_command(&folder, SandboxMode::WorkspaceWrite, &grant).await;
        enclosure.close().await;
        Ok(tried?)
    }
}

fn empty_folder(parent: &Path) -> std::io::Result<tempfile::TempDir> {
    tempfile::Builder::new().prefix(".dsh-mcp-doctor-").tempdir_in(parent)
}
