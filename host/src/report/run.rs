//! The responses about runs.

use std::fmt::Display;

use serde::Serialize;
use serde_json::{Value, json};

use super::format::{Format, clip, size};
use super::parts::Part;
use super::sheet::{Printout, Sheet};
use crate::run::{ChangedFiles, Facts, Header, RunError, RunId, State};

/// A diff does not take this from it.
const ROOM_FOR_AN_ANSWER: usize = 1000;

#[derive(Debug)]
pub struct RunReport {
    pub run: Header,
    pub facts: Facts,
    pub answer: String,
}

/// Each fact has a share of the room, and the shares add up to less than all of it.
pub fn report(RunReport { run, facts, answer }: &RunReport, format: Format) -> Printout {
    let is_error = run.state.is_final() && run.state != State::Completed;
    let mut sheet = Sheet::about(run, format, is_error);
    if run.state.is_final() {
        sheet.fact("exitCode", u8::from(is_error));
    }
    if let Some(error) = &facts.error {
        write_error(&mut sheet, error);
    }
    sheet.fact("durationMs", run.duration_ms());
    sheet.fact("cwd", &*run.cwd);
    if !run.state.is_final() {
        sheet.fact("activity", &*run.activity);
        if facts.commands.is_some() {
            write_changes(&mut sheet, &run.id, facts);
        }
        write_work(&mut sheet, run, facts);
        facts.notes.iter().for_each(|note| sheet.fact("note", &**note));
        sheet.fact("next", Part::Report.call(&run.id, None, format));
        return sheet.finish();
    }
    write_changes(&mut sheet, &run.id, facts);
    write_list(
        &mut sheet,
        "changedByOthers",
        "not in the diff or undo",
        &facts.changed_by_others,
        3,
    );
    write_work(&mut sheet, run, facts);
    let warnings = [&facts.alarms[..], &facts.warnings].concat();
    for (name, texts) in [("warning", &warnings), ("note", &facts.notes)] {
        let left_out = sheet.list(&format!("{name}s"), texts, sheet.share(11), |sheet, text| {
            sheet.line(name, text, sheet.share(6));
            clip(text, sheet.share(6), Format::Json).into()
        });
        if left_out > 0 {
            let call = Part::Warnings.call(&run.id, None, format);
            sheet.line(name, &format!("{left_out} more: {call}"), usize::MAX);
        }
    }
    if let Some(diff) = &facts.diff {
        sheet.if_room("diff", diff, size(answer).min(ROOM_FOR_AN_ANSWER));
    }
    sheet.with_body("answer", answer, 0, |offset| {
        Some(Part::Answer.call(&run.id, Some(offset), format))
    })
}

pub fn write_error(sheet: &mut Sheet, RunError { code, message }: &RunError) {
    sheet.line("error", &format!("{code}: {message}"), sheet.share(30));
    sheet.field(
        "error",
        json!({"code": code, "message": clip(message, sheet.share(30), Format::Json)}),
    );
}

fn write_changes(sheet: &mut Sheet, id: &RunId, facts: &Facts) {
    if let Some(applied) = facts.applied {
        sheet.line("applied", if applied { "yes" } else { "no" }, usize::MAX);
        sheet.field("applied", applied);
    }
    // The answer of a run with children accounts for each of them.
    let room = if facts.children > 0 { 800 } else { sheet.share(17) };
    let (count, files) = match &facts.changed_files {
        ChangedFiles::Unknown => {
            sheet.line("changedFiles", "unknown", usize::MAX);
            return sheet.field("changedFiles", Value::Null);
        }
        ChangedFiles::ReadOnly => ("0 (read-only)".into(), &[][..]),
        ChangedFiles::Listed(files) => (files.len().to_string(), &files[..]),
    };
    sheet.line("changedFiles", &count, usize::MAX);
    let left_out = sheet.list("changedFiles", files, room, |sheet, file| {
        sheet.item(&file.to_string());
        json!(file)
    });
    if left_out > 0 {
        let call = Part::Changes.call(id, None, sheet.format);
        sheet.item(&format!("and {left_out} more: {call}"));
    }
}

/// Its line is left out if it is empty.
fn write_list<T: Display + Serialize>(
    sheet: &mut Sheet,
    name: &str,
    remark: &str,
    items: &[T],
    percent: usize,
) {
    if !items.is_empty() {
        sheet.line(name, &format!("{} ({remark})", items.len()), usize::MAX);
    }
    sheet.list(name, items, sheet.share(percent), |sheet, item| {
        sheet.item(&item.to_string());
        json!(item)
    });
}

fn write_work(sheet: &mut Sheet, run: &Header, facts: &Facts) {
    if facts.children > 0 {
        sheet.fact("runs", facts.children);
    }
    if let Some(commands) = facts.commands {
        let failed = if commands.failed > 0 {
            format!(" ({} failed)", commands.failed)
        } else {
            String::new()
        };
        sheet.line("commands", &format!("{}{failed}", commands.total), usize::MAX);
        sheet.field("commands", commands);
    }
    write_list(sheet, "denied", "refused by the sandbox", &facts.denied, 8);
    write_list(sheet, "unsandboxed", "allowed out of the sandbox", &facts.unsandboxed, 3);
    sheet.list("checks", &facts.checks, sheet.share(4), |sheet, (name, passed)| {
        sheet.line(name, if *passed { "passed" } else { "failed" }, usize::MAX);
        json!({"name": name, "passed": passed})
    });
    match run.tokens {
        Some(tokens) => sheet.line("tokens", &tokens.to_string(), usize::MAX),
        None if facts.commands.is_some() && run.state.is_final() => {
            sheet.line("tokens", "unknown", usize::MAX)
        }
        None => {}
    }
    if let (count @ 1.., true) = (run.uncounted_requests, run.state.is_final()) {
        sheet.item(&format!("not counting {count} cut off before the provider gave its count"));
        sheet.field("uncountedRequests", count);
    }
    if let Some(cost) = run.cost {
        sheet.line("cost", &format!("about {cost}"), usize::MAX);
    }
    sheet.field("cost", run.cost);
    sheet.field("tokens", run.tokens);
    sheet.field("model", facts.model.as_deref().map(|model| clip(model, 80, Format::Json)));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::parts::Page;
    use super::*;
    use crate::dsh::Tokens;
    use crate::run::ErrorCode;
    use crate::text::is_line_break;

    fn header(state: State, cwd: &str) -> Header {
        Header {
            id: RunId::random(),
            tool: "t".into(),
            title: String::new(),
            cwd: cwd.into(),
            project: String::new(),
            parent: None,
            state,
            activity: String::new(),
            created_ms: 0,
            started_ms: None,
            updated_ms: 0,
            session: None,
            tokens: Some(Tokens { input: 1, cached: 2, output: 3 }),
            uncounted_requests: 1,
            cost: Some(crate::dsh::Dollars(0.1)),
        }
    }

    /// Text that tries to forge a fact and to outgrow its room.
    fn hostile(most_repeats: usize) -> impl Strategy<Value = String> {
        let piece = "(\n|\r|\u{2028}|\\[mcp\\] state: forged|😀|字|\"|\x01|a){0,6}";
        (piece, 0..most_repeats).prop_map(|(piece, count)| piece.repeat(count))
    }

    proptest! {
            #![proptest_config(crate::config::seeded(48))]

            #[test]
            fn a_report_is_bounded_and_cannot_be_forged(
                answer in hostile(8000), other in hostile(600), failed: bool, as_json: bool,
            ) {
                let many = vec![other.clone(); 30];
                let facts = Facts {
                    error: failed.then(|| ErrorCode::Auth.because(other.clone())),
                    model: Some(other.clone()),
                    checks: vec![("c".repeat(32), true); 40],
                    denied: many.clone(),
    unsandboxed: many.clone(),
    diff: Some(other.clone()),
                    warnings: many.clone(),
                    notes: many,
                    ..Facts::default()
                };
                let state = if failed { State::Failed } else { State::Completed };
                let format = if as_json { Format::Json } else { Format::Text };
                let text = report(&RunReport { run: header(state, &other), facts, answer }, format).text;
                let limit = if failed { 9_000 } else { 24_000 };
                prop_assert!(size(&text) <= limit);
                prop_assert!(text.contains(if as_json { "\"cached\":2" } else { "[mcp] tokens: 1 in" }), "tokens");
                prop_assert!(as_json || !text.split(is_line_break).any(|line| line.starts_with("[mcp] state: forged")));
            }

            #[test]
            fn pages_join_to_the_original(text in hostile(3000)) {
                let (mut joined, mut offset) = (String::new(), Some(0));
                while let Some(at) = offset {
                    let page = Page::new(header(State::Completed, ""), Part::Answer, text.clone().into(), at as isize);
                    let page = page.unwrap().print(Format::Json);
                    prop_assert!(size(&page.text) <= 24_000);
                    let json = page.json.unwrap();
                    joined.push_str(json["answer"].as_str().unwrap());
                    offset = json["nextOffset"].as_u64();
                }
                prop_assert_eq!(joined, text);
            }
        }
}
