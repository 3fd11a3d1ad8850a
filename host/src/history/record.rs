//! Reading a run, whichever process owns it.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::keeper::POLL;
use super::live::LiveRun;
use super::orphans::add_orphans;
use super::saving::BRIEFLY;
use super::store::{Store, Text};
use crate::changes::{ChangeStore, Held, Selection, Tracker};
use crate::config::{Config, blocking, rewrite_texts};
use crate::dsh::Step;
use crate::run::{
    ChangedFiles, Commands, Facts, Header, Isolate, Memos, RunError, RunId, State, Terms,
};
use crate::sandbox::learn_workspace_secrets;

const POLLS_FOR_AN_OWNER: u32 = 100;

#[derive(Clone)]
pub struct Record {
    pub id: RunId,
    /// Present if this process owns it, and then the store need not work.
    pub live: Option<Arc<LiveRun>>,
    pub(super) config: Arc<Config>,
    pub(super) store: Arc<Store>,
    pub(super) changes: ChangeStore,
}

impl Record {
    async fn read<T: Send + 'static>(
        &self,
        from_live: impl FnOnce(&LiveRun) -> T,
        from_store: impl FnOnce(&Store, &RunId) -> anyhow::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        match &self.live {
            Some(live) => Ok(from_live(live)),
            None => self.off_thread(|record| from_store(&record.store, &record.id)).await,
        }
    }

    async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let record = self.clone();
        blocking(move || work(&record)).await
    }

    pub async fn header(&self) -> anyhow::Result<Header> {
        Ok(self
            .read(|live| Some(live.header()), Store::header)
            .await?
            .ok_or_else(|| self.id.unknown())?)
    }

    /// Its header, or an error if it has not ended.
    pub async fn finished(&self) -> anyhow::Result<Header> {
        let header = self.header().await?;
        if !header.state.is_final() {
            let Header { id, state, .. } = header;
            bail!(
                "run {id} is still {state}: wait for it with dsh_result, or stop it with \
                 dsh_cancel"
            );
        }
        Ok(header)
    }

    pub async fn text(&self, text: Text) -> anyhow::Result<Option<String>> {
        self.read(|live| live.text(text), move |store, id| store.text(id, text)).await
    }

    fn parse<T: DeserializeOwned>(&self, json: &str) -> anyhow::Result<T> {
        serde_json::from_str(json).with_context(|| {
            format!("the record of {} is damaged; `dsh-mcp runs purge` removes it", self.id)
        })
    }

    /// Its terms as they were made, and the secrets that its checks need and this process lacks.
    /// None for an undo.
    pub async fn terms(&self) -> anyhow::Result<Option<(Terms, Vec<String>)>> {
        let Some(json) = self.text(Text::Terms).await? else { return Ok(None) };
        let (mut json, mut unknown): (Value, _) = (self.parse(&json)?, Vec::new());
        // Records of 0.1.0 have them masked instead.
        if json["sealed"] == true {
            let secrets = &self.config.secrets;
            let mut checks = json["processors"].take();
            rewrite_texts(&mut checks, &mut |text| secrets.unseal(text, &mut unknown));
            rewrite_texts(&mut json, &mut |text| secrets.unseal(text, &mut Vec::new()));
            json["processors"] = checks;
        }
        json["call"]["cwd"] = self.header().await?.cwd.into();
        Ok(Some((self.parse(&json.to_string())?, unknown)))
    }

    /// Another process may have run it, and only that one knows the workspace's secrets.
    pub async fn learn_secrets(&self) -> anyhow::Result<()> {
        let workspace = std::path::PathBuf::from(self.header().await?.cwd);
        self.off_thread(move |record| learn_workspace_secrets(&record.config, &workspace)).await;
        Ok(())
    }

    pub async fn steps(&self) -> anyhow::Result<Vec<Step>> {
        self.read(LiveRun::steps, Store::steps).await?.iter().map(|json| self.parse(json)).collect()
    }

    pub async fn facts(&self, header: &Header) -> anyhow::Result<Facts> {
        let mut facts = match self.text(Text::Facts).await? {
            Some(json) => self.parse(&json)?,
            None => Facts::default(),
        };
        if header.state == State::Running {
            self.add_progress(&mut facts).await?;
        }
        let unstored = self.live.as_ref().filter(|_| header.state.is_final());
        if let Some(problem) = unstored.and_then(|live| live.saving.problem()) {
            facts.warnings.insert(
                0,
                format!("this run is not stored, so only this server knows it: {problem}"),
            );
        }
        // A killed server wrote no end.
        if header.state == State::Interrupted && facts.error.is_none() {
            facts.fail(RunError::interrupted());
            if let Some((terms, _)) = self.terms().await? {
                facts.changed_files = terms.untracked_changes();
                if terms.isolate.is_some() {
                    facts.applied = Some(false);
                    self.add_progress(&mut facts).await?;
                } else if terms.track && header.session.is_some() {
                    let id = &self.id;
                    facts.warnings.push(format!(
                        "it took no final snapshot; `dsh-mcp runs undo {id}` shows what differs \
                         now"
                    ));
                }
            } else {
                let parent = header.clone();
                let add = move |Self { store, changes, .. }: &Self| {
                    add_orphans(store, changes, &parent, &mut facts).map(|()| facts)
                };
                facts = self.off_thread(add).await?;
            }
        }
        if facts.applied == Some(false) {
            facts.applied = Some(self.has_change_set().await);
        }
        Ok(facts)
    }

    /// Whether it has changes that have not landed.
    pub async fn holds_changes(&self) -> bool {
        let holds = |held: Held| held.exists() && !held.has_landed();
        self.off_thread(move |record| holds(record.changes.held(record.id.as_str()))).await
    }

    /// Those of a run that lands this one's changes. A run that had failed is landed unchecked.
    pub async fn terms_for_landing(&self) -> anyhow::Result<Terms> {
        let (header, id) = (self.finished().await?, &self.id);
        self.recover().await?;
        self.learn_secrets().await?;
        let terms = self.terms().await?.filter(|(terms, _)| terms.isolate.is_some());
        let (mut terms, unknown) = terms.with_context(|| {
            format!(
                "run {id} had no copy, so it has nothing to land. Of a batch, name an item's run"
            )
        })?;
        if let Some(name) = unknown.first().filter(|_| header.state == State::Completed) {
            bail!(
                "the check of run {id} holds the value of {name}, which this server lacks: set it"
            );
        }
        ensure!(
            !self.has_change_set().await,
            "the changes of {id} have landed already; to redo them after an undo, undo that"
        );
        ensure!(self.holds_changes().await, "run {id} has no changes to land");
        terms.processors.retain(|processor| processor.required && header.state == State::Completed);
        Ok(terms.isolated(Some(Isolate::Merge)))
    }

    /// Settles a landing or an undo in its workspace that was killed.
    pub async fn recover(&self) -> anyhow::Result<Vec<String>> {
        let root = std::path::PathBuf::from(self.header().await?.cwd);
        Ok(self.off_thread(move |record| record.changes.recover(&root)).await)
    }

    async fn add_progress(&self, facts: &mut Facts) -> anyhow::Result<()> {
        let Some((terms, _)) = self.terms().await? else { return Ok(()) };
        facts.commands = Some(Commands::among(&self.steps().await?));
        let files = self.off_thread(|record| record.changes.files(record.id.as_str())).await;
        facts.changed_files =
            files.map_or_else(|_| terms.untracked_changes(), ChangedFiles::Listed);
        Ok(())
    }

    pub async fn memos(&self) -> anyhow::Result<Memos> {
        self.text(Text::Memos).await?.map_or(Ok(Memos::new()), |json| self.parse(&json))
    }

    /// Gives the agent a message with its next request. False if the run ended first.
    pub async fn steer(&self, message: &str) -> anyhow::Result<bool> {
        if let Some(live) = &self.live {
            let is_taken = live.inbox.put(message, None);
            let _ = live.watch().wait_for(|is_done| is_taken || *is_done).await;
            return Ok(is_taken);
        }
        let message = self.config.secrets.mask(message).into_owned();
        let number = self.off_thread(move |record| record.store.post(&record.id, &message)).await?;
        for _ in 0..POLLS_FOR_AN_OWNER {
            tokio::time::sleep(POLL).await;
            let has_ended = self.header().await?.state.is_final();
            let waiting = self.off_thread(|record| record.store.messages(&record.id)).await?;
            if waiting.iter().all(|(other, _)| *other != number) {
                return Ok(true);
            } else if has_ended {
                self.off_thread(move |record| record.store.remove_message(number)).await?;
                return Ok(false);
            }
        }
        self.off_thread(move |record| record.store.remove_message(number)).await?;
        bail!(
            "the server of run {} is not answering, and may be suspended: try again when it goes \
             on",
            self.id
        )
    }

    /// Its owner stops it, which another process does when it next looks.
    pub async fn cancel(&self) -> anyhow::Result<()> {
        self.read(|live| live.stop(RunError::cancelled()), Store::request_cancel).await
    }

    /// Notes that a caller has read its end, so that the hook does not announce it.
    pub async fn mark_collected(&self, chars: usize) {
        let mark = self.off_thread(move |record| record.store.mark_collected(&record.id, chars));
        if self.live.as_ref().is_none_or(|live| live.saving.problem().is_none()) {
            let _ = tokio::time::timeout(BRIEFLY, mark).await;
        }
    }

    pub async fn has_change_set(&self) -> bool {
        self.off_thread(|record| record.changes.is_finished(record.id.as_str())).await
    }

    /// Its header, or an error unless it has ended and its changes were recorded.
    pub async fn tracked(&self) -> anyhow::Result<Header> {
        let (header, id) = (self.finished().await?, &self.id);
        // A killed parent gets its changes when its facts are first read.
        if header.state == State::Interrupted {
            self.facts(&header).await?;
        }
        match (self.has_change_set().await, header.state) {
            (true, _) => Ok(header),
            (false, _) if self.holds_changes().await => {
                bail!(
                    "the changes of {id} have not landed, so the workspace has none to take back: \
                     dsh_apply lands them"
                )
            }
            (false, State::Interrupted) => bail!(
                "run {id} has no final snapshot, because its server was killed, so its changes \
                 cannot be told from later ones. In a terminal, `dsh-mcp runs undo {id}` shows \
                 what differs now and asks."
            ),
            (false, _) => bail!(
                "run {id} has no recorded changes: it was read-only, had trackChanges off, never \
                 started, or says in its report why not"
            ),
        }
    }

    /// The changes of this run, or of all in its conversation, that a diff or an undo is about.
    pub async fn selection(&self, whole_conversation: bool) -> anyhow::Result<Selection> {
        let mut selection = Selection::from(self.id.as_str());
        if let Some(session) = self.header().await?.session.filter(|_| whole_conversation) {
            let tracked = move |Self { store, changes, .. }: &Self| {
                let runs = store.conversation(&session)?.into_iter().map(|run| run.id.to_string());
                anyhow::Ok(runs.filter(|id| changes.is_finished(id)).collect())
            };
            selection.runs = self.off_thread(tracked).await?;
            ensure!(
                !selection.runs.is_empty(),
                "no run in the conversation of {} has recorded changes",
                self.id
            );
        }
        Ok(selection)
    }

    /// The patch, byte for byte but for known secrets. Of a run that is going, the one so far.
    pub async fn diff(&self, whole_conversation: bool) -> anyhow::Result<String> {
        let (state, selection) =
            (self.header().await?.state, self.selection(whole_conversation).await?);
        match state {
            _ if whole_conversation => {}
            State::Queued => return Ok(String::new()),
            State::Running => {}
            _ if self.holds_changes().await => {}
            _ => drop(self.tracked().await?),
        }
        self.learn_secrets().await?;
        self.off_thread(|Self { config, changes, .. }| {
            changes.diff(selection, &|text| config.secrets.mask(text))
        })
        .await
    }

    /// For a run whose server was killed between its snapshots. Finishing it makes it undoable.
    pub async fn abandoned_tracker(&self) -> anyhow::Result<Option<Tracker>> {
        let wrote_in_place = self.terms().await?.is_some_and(|(terms, _)| terms.isolate.is_none());
        if self.finished().await?.state != State::Interrupted
            || !wrote_in_place
            || self.has_change_set().await
        {
            return Ok(None);
        }
        self.off_thread(|record| record.changes.resume(record.id.as_str()).map(Some)).await
    }
}
