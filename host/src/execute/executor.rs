use std::sync::Arc;

use super::agents::Agents;
use super::delegation;
use crate::changes::{ChangeStore, Selection};
use crate::config::{Config, blocking};
use crate::history::{LiveRun, Text};
use crate::plugin::{Catalog, Plugins};
use crate::run::{ChangedFiles, ErrorCode, Facts, RunError, RunSpec, Work};
use crate::workspace::check_unmoved;

pub struct Executor {
    config: Arc<Config>,
    pub agents: Agents,
}

impl Executor {
    pub fn new(config: Arc<Config>, plugins: Arc<Plugins>) -> Arc<Self> {
        Arc::new(Self { agents: Agents::new(config.clone(), plugins), config })
    }

    /// `catalog` is the plugins as they were when the run was asked for.
    pub async fn execute(&self, spec: RunSpec, catalog: &Catalog, live: &Arc<LiveRun>) -> Facts {
        if let Err(error) = self.check_workspace(&spec).await {
            return Facts::unstarted(error, spec.writes());
        }
        match spec.work {
            Work::Delegate(job) => {
                delegation::run(&self.config, &self.agents, catalog, live, *job).await
            }
            Work::Undo(undone) => self.undo(live, undone).await,
        }
    }

    /// An earlier run could have replaced it, as could anyone while this one waited.
    pub async fn check_workspace(&self, spec: &RunSpec) -> Result<(), RunError> {
        let (config, origin, writes) = (self.config.clone(), spec.origin.clone(), spec.writes());
        blocking(move || match check_unmoved(&config, &origin, writes) {
            Ok(()) => Ok(()),
            Err(_) if !origin.exists() => Err(RunError::workspace_gone(&origin)),
            Err(error) => Err(ErrorCode::SpawnFailed.because(format!("{error:#}"))),
        })
        .await
    }

    async fn undo(&self, live: &LiveRun, undone: Selection) -> Facts {
        let answer =
            format!("Restored the files that {undone} changed. dsh_undo of this run redoes them.");
        let (store, id) = (ChangeStore::new(&self.config.dirs.data), live.id.clone());
        let mut facts = Facts::default();
        match blocking(move || store.undo(undone, id.as_str())).await {
            Ok(changes) => {
                live.put_text(Text::Answer, &answer);
                live.spare_changed(&changes.files);
                facts.changed_files = ChangedFiles::Listed(changes.files);
                (facts.alarms, facts.warnings) = (changes.alarms, changes.warnings);
            }
            Err(error) => facts.fail(ErrorCode::UndoFailed.because(format!("{error:#}"))),
        }
        facts
    }
}
