//! The parts of a run that are paged as text.

use anyhow::bail;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use std::sync::Arc;

use super::format::Format;
use super::sheet::{Printout, Sheet};
use crate::changes::FileChange;
use crate::config::MASK;
use crate::dsh::{Action, Step};
use crate::run::{Facts, Header, RunId};

pub const MASKED_DIFF: &str = "where this diff says [masked], the files may hold a credential: such a hunk does not apply as it is";

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema, strum::Display, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Part {
    #[default]
    Report,
    Answer,
    Diff,
    Changes,
    Commands,
    Warnings,
    Reasoning,
}

impl Part {
    /// The call that gets it.
    pub(super) fn call(self, id: &RunId, offset: Option<usize>, format: Format) -> String {
        let mut arguments = json!({"runId": id});
        if self != Self::Report {
            arguments["part"] = self.to_string().into();
        }
        if let Some(offset) = offset {
            arguments["offset"] = offset.into();
        }
        if format == Format::Json && offset.is_some() {
            arguments["format"] = "json".into();
        }
        format!("dsh_result {arguments}")
    }
}

/// Reading one is no error, however the run ended.
#[derive(Debug)]
pub struct Page {
    run: Header,
    part: Part,
    text: Arc<String>,
    offset: usize,
}

impl Page {
    pub fn new(run: Header, part: Part, text: Arc<String>, offset: usize) -> anyhow::Result<Self> {
        if !text.is_char_boundary(offset) {
            let problem = if offset > text.len() { "past the end" } else { "inside a character" };
            bail!(
                "`offset` {offset} is {problem} of the {part} of {}, which has {} bytes: use 0, or the \
             offset that the last page gave",
                run.id,
                text.len()
            );
        }
        Ok(Self { run, part, text, offset })
    }

    pub(super) fn print(&self, format: Format) -> Printout {
        let Self { run, part, text, offset } = self;
        let mut sheet = Sheet::about(run, format, false);
        sheet.fact("part", part.to_string());
        sheet.fact("offset", *offset);
        sheet.fact("totalBytes", text.len());
        if *part == Part::Diff && text.contains(MASK) {
            sheet.fact("warning", MASKED_DIFF);
        }
        sheet.with_body(&part.to_string(), text, *offset, |at| {
            Some(part.call(&run.id, Some(at), format))
        })
    }
}

/// Every tool call. What was read is not repeated, since the caller has the files.
pub fn list_steps(steps: &[Step]) -> String {
    let describe = |step: &Step| {
        let (mut heading, mut remarks) = (format!("{} {}", step.tool, step.subject), Vec::new());
        if let Action::Command { workdir, exit } = &step.action {
            heading = format!("$ {}", step.subject);
            remarks.push(exit.to_string());
            remarks.extend(workdir.iter().map(|dir| format!("in {dir}")));
        }
        let flags = [
            (step.denied, "denied"),
            (step.failed, "failed"),
            (step.finished.is_none(), "unfinished"),
        ];
        remarks.extend(flags.iter().filter(|(is_set, _)| *is_set).map(|(_, word)| (*word).into()));
        if !remarks.is_empty() {
            heading += &format!("  ({})", remarks.join(", "));
        }
        // Indented, so that output cannot pose as another call.
        let has_output = step.failed || !matches!(step.action, Action::Look | Action::Edit);
        let output = step.output.lines().filter(|_| has_output).map(|line| format!("    {line}\n"));
        format!("{}\n{}", heading.replace('\n', "\n  "), output.collect::<String>())
    };
    steps.iter().map(describe).collect()
}

/// All that a report may have had to cut or leave out.
pub fn list_warnings(facts: &Facts) -> String {
    let error = facts.error.iter().map(|error| format!("error: {}: {}", error.code, error.message));
    let lists = [
        ("warning", &facts.alarms),
        ("warning", &facts.warnings),
        ("note", &facts.notes),
        ("denied", &facts.denied),
    ];
    let lines = lists
        .into_iter()
        .flat_map(|(name, texts)| texts.iter().map(move |text| format!("{name}: {text}")));
    error.chain(lines).map(|line| line.replace('\n', "\n    ") + "\n").collect()
}

pub fn list_changes(files: &[FileChange]) -> String {
    files.iter().map(|file| format!("{file}\n")).collect()
}
