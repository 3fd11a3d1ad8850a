//! Runs, a row each.

use serde_json::{Value, json};

use super::format::Format;
use super::sheet::{Printout, Sheet};
use crate::config::now_ms;
use crate::run::{ChangedFiles, Facts, Header};

#[derive(Debug)]
pub struct Row {
    pub run: Header,
    /// None if it had no check.
    passed: Option<bool>,
    changed: Option<usize>,
    applied: Option<bool>,
    children: usize,
}

#[derive(Debug)]
pub struct List {
    pub rows: Vec<Row>,
    /// The number of runs before these.
    pub offset: usize,
    pub has_more: bool,
}

impl Row {
    pub fn new(run: Header, facts: &Facts) -> Self {
        let changed = match &facts.changed_files {
            ChangedFiles::Listed(files) => Some(files.len()),
            ChangedFiles::ReadOnly | ChangedFiles::Unknown => None,
        };
        let passed = facts.checks.iter().map(|(_, passed)| *passed).reduce(|all, next| all && next);
        Self { run, passed, changed, applied: facts.applied, children: facts.children }
    }

    pub fn age(&self) -> String {
        let seconds = (now_ms() - self.run.created_ms).max(0) / 1000;
        let (size, unit) = [(86_400, "d"), (3600, "h"), (60, "m")]
            .into_iter()
            .find(|(size, _)| seconds >= *size)
            .unwrap_or((1, "s"));
        format!("{}{unit} ago", seconds / size)
    }

    pub fn check(&self) -> Option<&'static str> {
        self.passed.map(|passed| if passed { "passed" } else { "failed" })
    }

    pub fn files(&self) -> Option<String> {
        let held = |count| if count > 0 && self.applied == Some(false) { " held" } else { "" };
        self.changed.map(|count| {
            format!("{count} file{}{}", if count == 1 { "" } else { "s" }, held(count))
        })
    }

    pub fn tool(&self) -> String {
        match self.children {
            0 => self.run.tool.clone(),
            count => format!("{} ({count} runs)", self.run.tool),
        }
    }

    pub fn json(&self) -> Value {
        let run = &self.run;
        json!({
            "runId": run.id,
            "state": run.state.to_string(),
            "tool": run.tool,
            "task": run.title,
            "cwd": run.cwd,
            "createdAt": jiff::Timestamp::from_millisecond(run.created_ms).unwrap_or_default().to_string(),
            "durationMs": run.duration_ms(),
            "tokens": run.tokens,
            "cost": run.cost,
            "check": self.check(),
            "changedFiles": self.changed,
            "applied": self.applied,
            "runs": self.children,
        })
    }
}

impl List {
    pub(super) fn print(&self, format: Format) -> Printout {
        let mut sheet = Sheet::new(format, false);
        sheet.line(
            "runs",
            &format!("{}, this project's first, newest first", self.rows.len()),
            usize::MAX,
        );
        let left_out = sheet.list("runs", &self.rows, sheet.share(90), |sheet, row| {
            let Header { id, state, cwd, title, cost, .. } = &row.run;
            let facts = [
                Some(row.age()),
                row.check().map(|it| format!("check {it}")),
                row.files(),
                cost.map(|it| it.to_string()),
            ];
            let facts = Vec::from_iter(facts.into_iter().flatten()).join(", ");
            sheet.item(&format!("{id} {state} {} in {cwd} ({facts}): {title}", row.tool()));
            row.json()
        });
        if self.has_more || left_out > 0 {
            sheet.fact(
                "next",
                format!(
                    "dsh_result {}",
                    json!({"offset": self.offset + self.rows.len() - left_out})
                ),
            );
        }
        sheet.finish()
    }
}
