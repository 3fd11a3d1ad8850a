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

pub const MASKED_DIFF: &str = "where this diff says [masked], the files may hold a credential: \
                               such a hunk does not apply as it is";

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
    /// Whether a run that is going has it already.
    pub fn grows(self) -> bool {
        matches!(self, Self::Commands | Self::Diff | Self::Changes)
    }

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
    pub fn new(run: Header, part: Part, text: Arc<String>, offset: isize) -> anyhow::Result<Self> {
        let offset = usize::try_from(offset).unwrap_or_else(|_| {
            let start = text.ceil_char_boundary(text.len().saturating_add_signed(offset));
            let is_mid_line = start > 0 && text.as_bytes()[start - 1] != b'\n';
            let next_line = text[start..].trim_end().find('\n').filter(|_| is_mid_line);
            next_line.map_or(start, |end| start + end + 1)
        });
        if !text.is_char_boundary(offset) {
            let problem = if offset > text.len() { "past the end" } else { "inside a character" };
            bail!(
                "`offset` {offset} is {problem} of the {part} of {}, which has {} bytes: use 0, \
                 or the offset that the last page gave",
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
        remarks.extend(step.plugin.iter().map(|plugin| format!("run by {plugin}")));
        let flags = [
            (step.denied, "denied"),
            (step.unsandboxed, "outside the sandbox"),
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
    folded(&Vec::from_iter(steps.iter().map(describe)))
}

/// A call, or a cycle of a few, that comes again at once is written once.
fn folded(mut entries: &[String]) -> String {
    const LONGEST_CYCLE: usize = 8;
    let mut text = String::new();
    while !entries.is_empty() {
        let rounds =
            |length| entries.chunks(length).take_while(|it| *it == &entries[..length]).count();
        let mut cycles =
            (1..=LONGEST_CYCLE.min(entries.len())).map(|length| (length, rounds(length)));
        let (length, rounds) = cycles.find(|(_, rounds)| *rounds > 2).unwrap_or((1, 1));
        text.extend(entries[..length].iter().map(String::as_str));
        match (length, rounds - 1) {
            (_, 0) => {}
            (1, more) => text += &format!("(repeated {more} more times)\n"),
            (_, more) => {
                text += &format!("(the last {length} calls, repeated {more} more times)\n")
            }
        }
        entries = &entries[length * rounds..];
    }
    text
}

/// All that a report may have had to cut or leave out.
pub fn list_warnings(facts: &Facts) -> String {
    let error = facts.error.iter().map(|error| format!("error: {}: {}", error.code, error.message));
    let lists = [
        ("warning", &facts.alarms),
        ("warning", &facts.warnings),
        ("note", &facts.notes),
        ("denied", &facts.denied),
        ("unsandboxed", &facts.unsandboxed),
        (
            "changedByOthers",
            &Vec::from_iter(facts.changed_by_others.iter().map(ToString::to_string)),
        ),
    ];
    let lines = lists
        .into_iter()
        .flat_map(|(name, texts)| texts.iter().map(move |text| format!("{name}: {text}")));
    error.chain(lines).map(|line| line.replace('\n', "\n    ") + "\n").collect()
}

pub fn list_changes(files: &[FileChange]) -> String {
    files.iter().map(|file| format!("{file}\n")).collect()
}
