//! `dsh_result` and `dsh_cancel`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;

use crate::config::lock;
use crate::run::facts::{ChangedFiles, Facts, RunError};
use crate::run::record::Record;
use crate::run::wait::Wait;
use crate::run::{Arguments, Caller, Format, Reply, Response, Service, report};
use crate::store::{Header, Part};

pub const PARTS: [&str; 7] =
    ["report", "answer", "diff", "changes", "commands", "warnings", "reasoning"];

const LISTED_RUNS: u32 = 20;
/// Longer than DSH is given to close a session.
const CANCEL_PATIENCE: Duration = Duration::from_secs(30);

/// What a caller wants to see of a run.
pub struct View {
    /// None is the report.
    part: Option<String>,
    offset: usize,
    format: Format,
}

impl View {
    pub fn report(format: Format) -> Self {
        Self { part: None, offset: 0, format }
    }
}

/// The text that is being paged, so that its pages together cost one reading of it.
pub struct Paged {
    run: String,
    part: String,
    text: Arc<String>,
}

impl Service {
    pub(super) async fn result(
        &self,
        arguments: &Arguments,
        format: Format,
        caller: &Caller,
    ) -> anyhow::Result<Reply> {
        self.expire_old_runs().await;
        let offset = usize::try_from(arguments.count("offset").unwrap_or(0))?;
        let part = arguments.text("part").filter(|part| *part != "report");
        let Some(id) = arguments.text("runId") else {
            if let Some(part) = part {
                bail!(
                    "`runId` is missing: name the run whose {part} you want, or omit `part` to list runs"
                );
            }
            let runs = self.in_store(|store| store.recent(LISTED_RUNS)).await?;
            return Ok(Reply::Done(report::listing(&runs, format)));
        };
        // A report is never paged: what goes on past it is its answer.
        let part = part.or((offset > 0).then_some("answer")).map(str::to_owned);
        let until = caller.deadline(self.patience(arguments, caller));
        self.wait(
            Wait {
                record: self.record(id),
                until,
                owns_run: false,
                view: View { part, offset, format },
            },
            caller,
        )
        .await
    }

    pub(super) async fn cancel(&self, id: &str, caller: &Caller) -> anyhow::Result<Reply> {
        let record = self.record(id);
        let header = record.header().await?;
        match &record.live {
            Some(live) => live.stop(RunError::cancelled()),
            None if header.state.is_final() => {}
            None => self.in_store(move |store| store.request_cancel(&header.id)).await?,
        }
        let until = caller.deadline(Some(CANCEL_PATIENCE));
        self.wait(Wait { record, until, owns_run: false, view: View::report(Format::Text) }, caller)
            .await
    }

    pub(in crate::run) async fn show(
        &self,
        record: &Record,
        view: &View,
        is_read: bool,
    ) -> anyhow::Result<Response> {
        let header = record.header().await?;
        let response = match view.part.as_deref() {
            // The commands so far are the only part that an unfinished run has.
            part if !header.state.is_final() && part != Some("commands") => {
                report::report(&header, &Facts::default(), "", view.format)
            }
            None => {
                let answer = record.part(Part::Answer).await?.unwrap_or_default();
                report::report(&header, &record.facts(&header).await?, &answer, view.format)
            }
            Some(part) => {
                let text = self.paged_text(record, &header, part).await?;
                report::page(&header, part, &text, view.offset, view.format)?
            }
        };
        if is_read
            && header.state.is_final()
            && record.live.as_ref().is_none_or(|live| live.is_saved())
        {
            let _ = self.in_store(move |store| store.mark_collected(&header.id)).await;
        }
        Ok(response)
    }

    async fn paged_text(
        &self,
        record: &Record,
        header: &Header,
        part: &str,
    ) -> anyhow::Result<Arc<String>> {
        if let Some(paged) =
            lock(&self.paged).as_ref().filter(|p| p.run == record.id && p.part == part)
        {
            return Ok(paged.text.clone());
        }
        let text = Arc::new(self.whole_part(&record.id, part).await?);
        if header.state.is_final() {
            *lock(&self.paged) =
                Some(Paged { run: record.id.clone(), part: part.into(), text: text.clone() });
        }
        Ok(text)
    }

    /// Any value of `dsh_result`'s `part` but `report`, unpaged.
    pub async fn whole_part(&self, id: &str, part: &str) -> anyhow::Result<String> {
        let record =
            if part == "commands" { self.record(id) } else { self.finished_record(id).await? };
        let header = record.header().await?;
        Ok(match part {
            "diff" => self.diff(id).await?,
            "changes" => match record.facts(&header).await?.changed_files {
                ChangedFiles::Listed(files) => report::list_changes(&files),
                ChangedFiles::ReadOnly => String::new(),
                ChangedFiles::Unknown => {
                    bail!("the changes of {id} are unknown: they were not tracked")
                }
            },
            "commands" => report::list_steps(&record.steps().await?),
            "warnings" => report::list_warnings(&record.facts(&header).await?),
            "reasoning" => record.part(Part::Reasoning).await?.unwrap_or_default(),
            _ => record.part(Part::Answer).await?.unwrap_or_default(),
        })
    }
}
