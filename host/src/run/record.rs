//! Reading a run, whichever process owns it.

use std::sync::Arc;

use anyhow::{Context, bail};
use serde::de::DeserializeOwned;

use super::facts::{Facts, RunError};
use super::live::Live;
use super::plan::Plan;
use super::report::one_line;
use super::{Service, blocking};
use crate::config::{Secrets, lock, rewrite_texts};
use crate::dsh::Step;
use crate::store::{Header, Part, State, Store};

#[derive(Clone)]
pub struct Record {
    pub id: String,
    /// Present if this process owns it, and then the store need not work.
    pub live: Option<Arc<Live>>,
    store: Arc<Store>,
}

impl Service {
    pub(super) fn record(&self, id: &str) -> Record {
        let id = id.trim();
        let live = lock(&self.live).iter().find(|live| live.id == id).cloned();
        Record { id: id.into(), live, store: self.store.clone() }
    }

    pub(super) async fn finished_record(&self, id: &str) -> anyhow::Result<Record> {
        let record = self.record(id);
        let Header { id, state, .. } = record.header().await?;
        if !state.is_final() {
            bail!(
                "run {id} is still {}: wait for it with dsh_result, or stop it with dsh_cancel",
                state.name()
            );
        }
        Ok(record)
    }
}

impl Record {
    async fn read<T: Send + 'static>(
        &self,
        from_live: impl FnOnce(&Live) -> T,
        from_store: impl FnOnce(&Store, &str) -> anyhow::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        if let Some(live) = &self.live {
            return Ok(from_live(live));
        }
        let (store, id) = (self.store.clone(), self.id.clone());
        blocking(move || from_store(&store, &id)).await
    }

    pub async fn header(&self) -> anyhow::Result<Header> {
        self.read(|live| Some(live.header()), Store::header).await?.with_context(|| {
            format!(
                "unknown runId `{}`: it is mistyped, or its record has expired. dsh_result without \
                 a runId lists recent runs.",
                one_line(&self.id, 40)
            )
        })
    }

    pub async fn part(&self, part: Part) -> anyhow::Result<Option<String>> {
        self.read(|live| live.part(part), move |store, id| store.part(id, part)).await
    }

    fn parse<T: DeserializeOwned>(&self, json: &str) -> anyhow::Result<T> {
        serde_json::from_str(json).with_context(|| {
            format!("the record of {} is damaged; `dsh-mcp runs purge` removes it", self.id)
        })
    }

    /// The plan as it was made, and the secrets that its checks need and this process lacks.
    pub async fn exact_plan(
        &self,
        secrets: &Secrets,
    ) -> anyhow::Result<Option<(Plan, Vec<String>)>> {
        let Some(json) = self.part(Part::Plan).await? else { return Ok(None) };
        let (mut json, mut unknown): (serde_json::Value, _) = (self.parse(&json)?, Vec::new());
        if json["sealed"] == true {
            rewrite_texts(&mut json["processors"], &mut |text| secrets.unseal(text, &mut unknown));
            rewrite_texts(&mut json["call"], &mut |text| secrets.unseal(text, &mut Vec::new()));
        }
        Ok(Some((self.parse(&json.to_string())?, unknown)))
    }

    /// None for an undo.
    pub async fn plan(&self) -> anyhow::Result<Option<Plan>> {
        self.part(Part::Plan).await?.map(|json| self.parse(&json)).transpose()
    }

    pub async fn steps(&self) -> anyhow::Result<Vec<Step>> {
        self.read(Live::steps, Store::steps).await?.iter().map(|json| self.parse(json)).collect()
    }

    pub async fn facts(&self, header: &Header) -> anyhow::Result<Facts> {
        if let Some(json) = self.part(Part::Facts).await? {
            return self.parse(&json);
        }
        // A killed server wrote none.
        let mut facts = Facts::default();
        if header.state == State::Interrupted {
            facts.fail(RunError::interrupted());
            if let Some(plan) = self.plan().await? {
                facts.changed_files = plan.untracked_changes();
                if plan.track && header.session.is_some() {
                    let id = &self.id;
                    facts.warnings.push(format!(
                        "it took no final snapshot; `dsh-mcp runs undo {id}` shows what differs now"
                    ));
                }
            }
        }
        Ok(facts)
    }
}
