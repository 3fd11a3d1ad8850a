//! A run's sandbox, and what it takes to keep the account right around each command.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::task::JoinHandle;

use super::account::Account;
use super::files::FileGuard;
use super::stop::Stop;
use super::trial::Trials;
use super::veil::Veil;
use crate::config::{Config, Network, blocking, lock};
use crate::dsh::{Failure, Grant, Ran};
use crate::history::LiveRun;
use crate::run::{Delegation, ErrorCode, RunError};
use crate::sandbox::{Enclosure, Overlay, Policy, Refusal, Replica, Site, refusals_in};

pub struct Guard {
    config: Arc<Config>,
    trials: Arc<Trials>,
    enclosure: Enclosure,
    pub files: Arc<FileGuard>,
    /// Waits for the end of what commands have left going.
    background: Option<JoinHandle<()>>,
}

impl Guard {
    pub async fn new(
        config: Arc<Config>,
        trials: Arc<Trials>,
        job: &Delegation,
        replica: Option<Replica>,
        continues: bool,
    ) -> Result<Self, RunError> {
        let (workspace, known) = (job.workdir.clone(), config.clone());
        let site = Site {
            workspace: workspace.clone(),
            mode: job.terms.mode,
            conversation: job.terms.conversation.clone(),
            replica,
        };
        let policy = blocking(move || Policy::new(&known, site)).await;
        let policy = policy.map_err(|error| ErrorCode::Refused.because(format!("{error:#}")))?;
        let enclosure = Enclosure::new(config.clone(), policy, job.untrusted_dirs.clone());
        let files = FileGuard::new(&enclosure, Veil::new(config.clone(), workspace, continues));
        Ok(Self { config, trials, enclosure, files: Arc::new(files), background: None })
    }

    pub fn has_network(&self) -> bool {
        self.enclosure.policy.network == Network::On
    }

    /// For a command that a person has let out of the sandbox.
    pub fn let_out(&self) -> Grant {
        Grant { approved: true, launch: self.enclosure.launch_outside(), ..Grant::default() }
    }

    /// Fails unless a command with this grant would really run.
    pub async fn admit(
        &self,
        job: &Delegation,
        grant: &Grant,
        live: &LiveRun,
        stop: &Stop,
    ) -> Result<(), RunError> {
        self.trials.before_first_command((job, self.root()), grant, live, stop).await
    }

    pub async fn launch(&mut self, line: &str, account: &Account) -> Result<Grant, RunError> {
        self.background.take_if(|waiting| waiting.is_finished());
        let launch =
            self.enclosure.launch(line, self.background.is_none() && account.is_quiet()).await;
        let launch = launch.map_err(|error| Failure::no_sandbox(&format!("{error:#}")))?;
        Ok(Grant { launch, ..Grant::default() })
    }

    /// DSH runs its search program with no sandbox, where it would not find a copy.
    pub async fn before_search(&mut self, account: &Account) -> Result<Grant, RunError> {
        if self.enclosure.policy.site.replica.is_none() {
            return Ok(Grant::default());
        }
        let grant = self.launch("", account).await?;
        let wrapper = grant.launch.runner.clone().filter(|_| grant.launch.moved.is_none());
        Ok(Grant { wrapper: wrapper.unwrap_or_default(), ..grant })
    }

    /// The folder that holds the files which the run sees as its workspace.
    pub fn root(&self) -> PathBuf {
        let site = &self.enclosure.policy.site;
        site.physical(&site.workspace)
    }

    pub fn layers(&self) -> Vec<Overlay> {
        lock(&self.enclosure.layers).clone()
    }

    /// Before the account hears of its end. `ran` is missing if it failed or went to the background.
    pub async fn after_command(
        &mut self,
        line: &str,
        folder: &Path,
        ran: Option<&Ran>,
        account: &Account,
    ) -> Vec<Refusal> {
        self.background.take_if(|waiting| waiting.is_finished());
        if self.background.is_none()
            && let Some(ended) = self.enclosure.background().await
        {
            self.background = Some(account.while_running(ended).await);
        }
        let mut refusals = self.enclosure.put_back().await;
        let Some(ran) = ran else { return refusals };
        let (config, policy, has_mounts) =
            (self.config.clone(), self.enclosure.policy.clone(), self.enclosure.has_mounts());
        let (line, folder, [stdout, stderr]) =
            (line.to_owned(), PathBuf::from(folder), ran.streams().map(str::to_owned));
        let found =
            move || refusals_in(&config, &policy, has_mounts, (&line, &folder), [&stdout, &stderr]);
        refusals.extend(blocking(found).await);
        refusals
    }

    /// Ends all that the run has going. None if there was nothing; else what that had to be kept from.
    pub async fn close(&mut self) -> Option<Vec<Refusal>> {
        if self.background.is_none() && self.enclosure.background().await.is_none() {
            self.enclosure.close().await;
            return None;
        }
        self.enclosure.close().await;
        let refusals = self.enclosure.put_back().await;
        futures::future::OptionFuture::from(self.background.take()).await;
        Some(refusals)
    }
}

/// To follow a command's output.
pub fn told(refusals: &[Refusal]) -> String {
    refusals.iter().map(|refusal| format!("\n[sandbox: {refusal}]")).collect()
}
