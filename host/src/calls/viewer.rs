//! From a run's record to what a caller wants to see of it.

use std::sync::{Arc, Mutex};

use anyhow::bail;

use crate::config::lock;
use crate::history::{History, Record, Text};
use crate::report::{self, Content, Format, List, Page, Part, Row, RunReport};
use crate::run::{ChangedFiles, Header, RunId};
use crate::workspace::Scope;

#[derive(Debug, Clone, Copy, Default)]
pub struct View {
    pub part: Part,
    /// From the end, if it is negative.
    pub offset: isize,
    /// For a diff.
    pub whole_conversation: bool,
    pub format: Format,
}

impl View {
    pub fn report(format: Format) -> Self {
        Self { format, ..Self::default() }
    }
}

/// Holds the text that is being paged, so that its pages together cost one reading of it.
#[derive(Default)]
pub struct Viewer(Mutex<Option<(RunId, Part, Arc<String>)>>);

impl Viewer {
    /// With whether the run has ended.
    pub async fn show(
        &self,
        record: &Record,
        View { part, offset, whole_conversation, .. }: View,
    ) -> anyhow::Result<(Content, bool)> {
        let run = record.header().await?;
        let has_ended = run.state.is_final();
        if part == Part::Report || !has_ended && !part.grows() {
            let answer = record.text(Text::Answer).await?.unwrap_or_default();
            let facts = record.facts(&run).await?;
            return Ok((Content::Run(Box::new(RunReport { run, facts, answer })), has_ended));
        }
        let text = match whole_conversation {
            true => Arc::new(record.diff(true).await?),
            false => self.text(record, &run, part).await?,
        };
        Ok((Content::Page(Box::new(Page::new(run, part, text, offset)?)), has_ended))
    }

    async fn text(&self, record: &Record, run: &Header, part: Part) -> anyhow::Result<Arc<String>> {
        if let Some((.., text)) =
            lock(&self.0).as_ref().filter(|(id, it, _)| *id == run.id && *it == part)
        {
            return Ok(text.clone());
        }
        let text = Arc::new(whole_part(record, part).await?);
        if run.state.is_final() {
            *lock(&self.0) = Some((run.id.clone(), part, text.clone()));
        }
        Ok(text)
    }
}

/// Those of the scope's project first.
pub async fn list_runs(
    history: &History,
    scope: Scope,
    offset: usize,
    limit: usize,
) -> anyhow::Result<List> {
    let mut runs = history
        .in_store(move |store| {
            store.recent(&scope.project_folders(), offset, limit.saturating_add(1))
        })
        .await?;
    let has_more = runs.len() > limit;
    runs.truncate(limit);
    let mut rows = Vec::new();
    for run in runs {
        // One damaged record must not hide the others.
        let facts = history.record(&run.id).facts(&run).await.unwrap_or_default();
        rows.push(Row::new(run, &facts));
    }
    Ok(List { rows, offset, has_more })
}

/// Unpaged. What goes on past a report is its answer.
pub async fn whole_part(record: &Record, part: Part) -> anyhow::Result<String> {
    let run = if part.grows() { record.header().await? } else { record.finished().await? };
    Ok(match part {
        Part::Diff => record.diff(false).await?,
        Part::Changes => match record.facts(&run).await?.changed_files {
            ChangedFiles::Listed(files) => report::list_changes(&files),
            ChangedFiles::ReadOnly => String::new(),
            ChangedFiles::Unknown => {
                bail!("the changes of {} are unknown: they were not tracked", run.id)
            }
        },
        Part::Commands => report::list_steps(&record.steps().await?),
        Part::Warnings => report::list_warnings(&record.facts(&run).await?),
        Part::Reasoning => record.text(Text::Reasoning).await?.unwrap_or_default(),
        Part::Report | Part::Answer => record.text(Text::Answer).await?.unwrap_or_default(),
    })
}
