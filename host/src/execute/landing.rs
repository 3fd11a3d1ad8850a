//! Bringing an isolated run's changes into the workspace, which may have moved meanwhile.

use std::fs::{File, TryLockError};
use std::time::Duration;

use super::delegation::Run;
use super::replica::WorkingCopy;
use super::review::Review;
use super::supervisor::check_present;
use super::watch::Watch;
use crate::changes::{ChangeStore, Clash, Held};
use crate::config::blocking;
use crate::run::{ErrorCode, Isolate, RunError};
use crate::text::both_ends;
use crate::workspace::Checkout;

const TURNSTILE_POLL: Duration = Duration::from_millis(3);
/// A file that is written just as it is to be replaced conflicts for that moment only.
const MOST_TRIES: usize = 3;
const PATCH_BYTES: usize = 20_000;

enum Setback {
    Clash(Clash),
    /// With what to tell the agent.
    Check(RunError, Option<String>),
    Fatal(RunError),
}

impl From<RunError> for Setback {
    fn from(error: RunError) -> Self {
        Self::Fatal(error)
    }
}

pub struct Landing<'a, 'r> {
    run: &'a mut Run<'r>,
    copy: &'a WorkingCopy,
    /// The whole of the run's work is on the shelf, and the copy has only part of it.
    is_shelved: bool,
}

impl<'a, 'r> Landing<'a, 'r> {
    pub fn new(run: &'a mut Run<'r>, copy: &'a WorkingCopy) -> Self {
        Self { run, copy, is_shelved: false }
    }

    /// The whole life of an isolated run, from its first prompt.
    pub async fn carry_out(mut self, prompt: Option<String>) -> Review {
        let mut review = Review::default();
        let ended = self.work(prompt, &mut review).await;
        if let Err(error) = ended {
            self.run.facts.fail(check_present(&self.run.job.workdir).await.err().unwrap_or(error));
        }
        self.run.facts.applied.get_or_insert(false);
        if self.is_shelved {
            self.run.store_changes().await;
            self.run.changes = self.on_held(Held::unshelve).await.ok();
        }
        let held = self.copy.held.clone();
        blocking(move || held.clear_shelf()).await;
        review
    }

    async fn work(&mut self, prompt: Option<String>, review: &mut Review) -> Result<(), RunError> {
        let earlier = self
            .run
            .job
            .carries
            .as_ref()
            .map(|id| ChangeStore::new(&self.run.config.dirs.data).held(id.as_str()));
        let mut clash = None;
        if let Some(earlier) = earlier.clone() {
            self.on_held(move |held| held.shelve_from(&earlier)).await?;
            clash = self.carry().await?;
        }
        let Some(prompt) = prompt else {
            clash.map_or(Ok(()), |clash| Err(conflict(&clash)))?;
            *review = self.run.review(0).await;
            self.outcome(review)?;
            self.land(0).await.map_err(Setback::into_error)?;
            return self
                .on_held(move |held| earlier.map_or(Ok(()), |earlier| held.credit(&earlier)))
                .await;
        };
        let prompt = format!(
            "{}{prompt}{}",
            clash.as_ref().map(about).unwrap_or_default(),
            self.copy.briefing()
        );
        *review = self.run.converse(prompt, None).await;
        self.check_resolved(clash).await?;
        if self.outcome(review).is_err() || self.run.job.terms.isolate != Some(Isolate::Merge) {
            return Ok(());
        }
        let (prompt, clash) = match self.land(1).await {
            Ok(()) => return Ok(()),
            Err(Setback::Clash(clash)) => {
                (about(&clash) + "Then give your whole answer again.", Some(clash))
            }
            Err(Setback::Check(_, Some(follow_up))) => (
                format!(
                    "Others have changed the workspace, and your work is now on top of \
                     theirs.\n{follow_up}"
                ),
                None,
            ),
            Err(setback) => return Err(setback.into_error()),
        };
        *review = self.run.converse(prompt, Some(0)).await;
        self.check_resolved(clash).await?;
        self.outcome(review)?;
        self.land(0).await.map_err(Setback::into_error).inspect_err(|error| {
            let is_failed = |name: &str| ErrorCode::of_check(name) == error.code;
            review.checks.iter_mut().for_each(|(name, passed)| *passed &= !is_failed(name));
        })
    }

    fn outcome(&self, review: &Review) -> Result<(), RunError> {
        self.run.facts.error.clone().or(review.error.clone()).map_or(Ok(()), Err)
    }

    /// Without the files that clashed, the rest would be only part of the work.
    async fn check_resolved(&mut self, clash: Option<Clash>) -> Result<(), RunError> {
        let Some(clash) = clash else { return Ok(()) };
        let (root, mut absent) = (self.run.guard.root(), clash.paths.clone());
        let absent = blocking(move || {
            absent.retain(|path| !root.join(path).exists());
            absent
        })
        .await;
        let changed = self.run.changes.iter().flat_map(|changes| &changes.files);
        let changed: Vec<_> =
            changed.flat_map(|file| file.from.iter().chain([&file.path])).collect();
        let is_redone = |path: &String| {
            changed.contains(&path) || absent.contains(path) && self.run.has_edited_in_last_turn()
        };
        self.is_shelved = !clash.paths.iter().all(is_redone);
        if self.is_shelved { Err(conflict(&clash)) } else { Ok(()) }
    }

    async fn land(&mut self, turns_left: u32) -> Result<(), Setback> {
        self.run.live.set_activity("landing");
        let _turn = self.run.stop.guard(self.wait_for_turn()).await??;
        let has_checks = self.run.job.terms.processors.iter().any(|processor| processor.required);
        let mut is_stale = has_checks && self.run.account.watch.has_origin_moved().await;
        for _ in 0..MOST_TRIES {
            if is_stale {
                self.rebase().await?.map_or(Ok(()), |clash| Err(Setback::Clash(clash)))?;
                let review = self.run.review(turns_left).await;
                self.run.facts.error.clone().map_or(Ok(()), Err)?;
                review.error.map_or(Ok(()), |error| {
                    Err(Setback::Check(on_the_merged_result(error), review.follow_up))
                })?;
            }
            self.run.stop.reason().map_or(Ok(()), Err)?;
            self.run.store_changes().await;
            if let Some(changes) = self.on_held(Held::land).await? {
                (self.run.changes, self.run.facts.applied) = (Some(changes), Some(true));
                return Ok(());
            }
            is_stale = true;
        }
        Err(ErrorCode::Conflict
            .because("the workspace kept changing under its files. Try dsh_apply.")
            .into())
    }

    /// The turn lasts as long as the file is open.
    fn wait_for_turn(&self) -> impl Future<Output = Result<File, RunError>> + use<> {
        let (held, origin) = (self.copy.held.clone(), self.run.job.workdir.clone());
        async move {
            let open = move || {
                held.turnstile(&Checkout::around(&origin).map_or(origin, |checkout| checkout.top))
            };
            let turnstile = blocking(open).await.map_err(|error| unlanded(&error.into()))?;
            loop {
                match turnstile.try_lock() {
                    Ok(()) => return Ok(turnstile),
                    Err(TryLockError::WouldBlock) => tokio::time::sleep(TURNSTILE_POLL).await,
                    Err(TryLockError::Error(error)) => return Err(unlanded(&error.into())),
                }
            }
        }
    }

    /// Brings the copy up to date, and makes the run's changes in it again.
    async fn rebase(&mut self) -> Result<Option<Clash>, RunError> {
        self.run.store_changes().await;
        self.on_held(Held::shelve).await?;
        self.is_shelved = true;
        self.run.account.watch = Watch::new(self.copy.renew().await?);
        // What the checks compare with has changed too.
        self.run.prepare("…".into(), true).await?;
        self.carry().await
    }

    async fn carry(&mut self) -> Result<Option<Clash>, RunError> {
        self.is_shelved = true;
        let (mirror, config) = (self.copy.mirror.clone(), self.run.config.clone());
        let clash = self
            .on_held(move |held| held.carry(&mirror, &|text| config.secrets.mask(text)))
            .await?;
        self.run.look_for_changes().await;
        self.is_shelved = clash.is_some();
        Ok(clash)
    }

    fn on_held<T, F>(&self, work: F) -> impl Future<Output = Result<T, RunError>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&Held) -> anyhow::Result<T> + Send + 'static,
    {
        let held = self.copy.held.clone();
        async move { blocking(move || work(&held)).await.map_err(|error| unlanded(&error)) }
    }
}

impl Setback {
    fn into_error(self) -> RunError {
        match self {
            Self::Clash(clash) => conflict(&clash),
            Self::Check(error, _) | Self::Fatal(error) => error,
        }
    }
}

fn about(Clash { reasons, patch, .. }: &Clash) -> String {
    format!(
        "Others have changed the workspace, and you now see it as they left it. Your changes are \
         made again, except in these files, where they conflict:{reasons}\nRead those again, and \
         redo this in them without losing the others' work:\n{}\n\n",
        both_ends(patch, PATCH_BYTES)
    )
}

fn conflict(clash: &Clash) -> RunError {
    ErrorCode::Conflict.because(format!(
        "its changes conflict with the workspace as it is now, so none landed. Its diff is kept: \
         have it redo them with dsh_continue.{}",
        clash.reasons
    ))
}

fn on_the_merged_result(RunError { code, message }: RunError) -> RunError {
    code.because(format!("merged with the workspace as it is now, {message}"))
}

fn unlanded(error: &anyhow::Error) -> RunError {
    ErrorCode::Conflict.because(format!("its changes could not land: {error:#}."))
}
