//! The responses about runs.

use anyhow::bail;
use serde_json::{Value, json};

use super::text::clip;
use super::{Format, Response, Sheet};
use crate::config::MASK;
use crate::run::Question;
use crate::run::facts::{ChangedFiles, Facts, RunError};
use crate::store::{Header, State};

pub const MASKED_DIFF: &str = "where this diff says [masked], the files may hold a credential: such a hunk does not apply as it is";

fn result_call(arguments: &Value) -> String {
    format!("dsh_result {arguments}")
}

fn page_call(id: &str, part: &str, offset: usize, format: Format) -> Option<String> {
    let mut arguments = json!({"runId": id, "part": part, "offset": offset});
    if format == Format::Json {
        arguments["format"] = "json".into();
    }
    Some(result_call(&arguments))
}

fn heading(run: &Header, format: Format, is_error: bool) -> Sheet {
    let mut sheet = Sheet::new(format, is_error);
    sheet.fact("runId", &*run.id);
    sheet.fact("state", run.state.name());
    sheet
}

/// Each fact has a share of the room, and the shares add up to less than all of it.
pub fn report(run: &Header, facts: &Facts, answer: &str, format: Format) -> Response {
    let is_error = run.state.is_final() && run.state != State::Completed;
    let mut sheet = heading(run, format, is_error);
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
        sheet.fact("next", result_call(&json!({"runId": run.id})));
        return sheet.finish();
    }
    write_changes(&mut sheet, &run.id, &facts.changed_files);
    write_work(&mut sheet, run, facts);
    let warnings = [&facts.alarms[..], &facts.warnings].concat();
    for (name, texts) in [("warning", &warnings), ("note", &facts.notes)] {
        let left_out = sheet.list(&format!("{name}s"), texts, sheet.share(11), |sheet, text| {
            sheet.line(name, text, sheet.share(6));
            clip(text, sheet.share(6), Format::Json).into()
        });
        if left_out > 0 {
            let call = result_call(&json!({"runId": run.id, "part": "warnings"}));
            sheet.line(name, &format!("{left_out} more: {call}"), usize::MAX);
        }
    }
    sheet.with_body("answer", answer, 0, |offset| page_call(&run.id, "answer", offset, format))
}

fn write_error(sheet: &mut Sheet, RunError { code, message }: &RunError) {
    sheet.line("error", &format!("{code}: {message}"), sheet.share(30));
    sheet.field(
        "error",
        json!({"code": code, "message": clip(message, sheet.share(30), Format::Json)}),
    );
}

fn write_changes(sheet: &mut Sheet, id: &str, changes: &ChangedFiles) {
    let (count, files) = match changes {
        ChangedFiles::Unknown => {
            sheet.line("changedFiles", "unknown", usize::MAX);
            return sheet.field("changedFiles", Value::Null);
        }
        ChangedFiles::ReadOnly => ("0 (read-only)".into(), &[][..]),
        ChangedFiles::Listed(files) => (files.len().to_string(), &files[..]),
    };
    sheet.line("changedFiles", &count, usize::MAX);
    let left_out = sheet.list("changedFiles", files, sheet.share(17), |sheet, file| {
        sheet.item(&file.to_string());
        json!(file)
    });
    if left_out > 0 {
        let call = result_call(&json!({"runId": id, "part": "changes"}));
        sheet.item(&format!("and {left_out} more: {call}"));
    }
}

fn write_work(sheet: &mut Sheet, run: &Header, facts: &Facts) {
    if let Some(commands) = facts.commands {
        let failed = if commands.failed > 0 {
            format!(" ({} failed)", commands.failed)
        } else {
            String::new()
        };
        sheet.line("commands", &format!("{}{failed}", commands.total), usize::MAX);
        sheet.field("commands", commands);
    }
    if !facts.denied.is_empty() {
        sheet.line(
            "denied",
            &format!("{} (refused by the sandbox)", facts.denied.len()),
            usize::MAX,
        );
    }
    sheet.list("denied", &facts.denied, sheet.share(5), |sheet, denied| {
        sheet.item(denied);
        json!(denied)
    });
    sheet.list("checks", &facts.checks, sheet.share(4), |sheet, (name, passed)| {
        sheet.line(name, if *passed { "passed" } else { "failed" }, usize::MAX);
        json!({"name": name, "passed": passed})
    });
    match run.tokens {
        Some([input, cached, output]) => {
            sheet.line("tokens", &format!("{input} in, {cached} cached, {output} out"), usize::MAX);
        }
        None if facts.commands.is_some() => sheet.line("tokens", "unknown", usize::MAX),
        None => {}
    }
    sheet.field("tokens", tokens_json(run));
    sheet.field("model", facts.model.as_deref().map(|model| clip(model, 80, Format::Json)));
}

fn tokens_json(run: &Header) -> Value {
    json!(
        run.tokens
            .map(|[input, cached, output]| json!({"in": input, "cached": cached, "out": output}))
    )
}

/// One page of a run's part. Reading it is no error, however the run ended.
pub fn page(
    run: &Header,
    part: &str,
    text: &str,
    offset: usize,
    format: Format,
) -> anyhow::Result<Response> {
    if !text.is_char_boundary(offset) {
        let problem = if offset > text.len() { "past the end" } else { "inside a character" };
        bail!(
            "`offset` {offset} is {problem} of the {part} of {}, which has {} bytes: use 0, or the \
             offset that the last page gave",
            run.id,
            text.len()
        );
    }
    let mut sheet = heading(run, format, false);
    sheet.fact("part", part);
    sheet.fact("offset", offset);
    sheet.fact("totalBytes", text.len());
    if part == "diff" && text.contains(MASK) {
        sheet.fact("warning", MASKED_DIFF);
    }
    Ok(sheet.with_body(part, text, offset, |offset| page_call(&run.id, part, offset, format)))
}

pub fn summary_json(run: &Header) -> Value {
    json!({
        "runId": run.id,
        "state": run.state.name(),
        "tool": run.tool,
        "task": run.title,
        "cwd": run.cwd,
        "createdAt": jiff::Timestamp::from_millisecond(run.created_ms).unwrap_or_default().to_string(),
        "durationMs": run.duration_ms(),
        "tokens": tokens_json(run),
    })
}

pub fn listing(runs: &[Header], format: Format) -> Response {
    let mut sheet = Sheet::new(format, false);
    sheet.line("runs", &format!("{}, newest first", runs.len()), usize::MAX);
    sheet.list("runs", runs, sheet.share(90), |sheet, run| {
        sheet.item(&format!(
            "{} {} {} in {}: {}",
            run.id,
            run.state.name(),
            run.tool,
            run.cwd,
            run.title
        ));
        summary_json(run)
    });
    sheet.finish()
}

pub fn awaiting(question: &Question, format: Format) -> Response {
    let mut sheet = Sheet::new(format, false);
    sheet.fact("state", "awaiting-confirmation");
    sheet.fact("requestId", &*question.id);
    let approve = json!({"requestId": question.id, "approve": true});
    sheet.fact("next", format!("dsh_confirm {approve} if the user agrees, else dsh_deny"));
    sheet.with_body("request", &question.message, 0, |_| None)
}

pub fn refused(format: Format) -> Response {
    let mut sheet = Sheet::new(format, true);
    sheet.fact("state", State::Cancelled.name());
    sheet.fact("exitCode", 1);
    let message =
        "the request was not approved, so nothing was spent or changed. Ask the user how to go on.";
    write_error(&mut sheet, &RunError::new("CANCELLED", message));
    sheet.finish()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::text::{is_line_break, size};
    use super::*;

    fn header(state: State, cwd: &str) -> Header {
        Header {
            id: "r-12345678".into(),
            tool: "t".into(),
            title: String::new(),
            cwd: cwd.into(),
            project: String::new(),
            state,
            activity: String::new(),
            created_ms: 0,
            started_ms: None,
            updated_ms: 0,
            session: None,
            tokens: Some([1, 2, 3]),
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
                error: failed.then(|| RunError::new("AUTH", other.clone())),
                model: Some(other.clone()),
                checks: vec![("c".repeat(32), true); 40],
                denied: many.clone(),
                warnings: many.clone(),
                notes: many,
                ..Facts::default()
            };
            let state = if failed { State::Failed } else { State::Completed };
            let format = if as_json { Format::Json } else { Format::Text };
            let text = report(&header(state, &other), &facts, &answer, format).text;
            let limit = if failed { 9_000 } else { 24_000 };
            prop_assert!(size(&text) <= limit);
            prop_assert!(text.contains(if as_json { "\"cached\":2" } else { "[mcp] tokens: 1 in" }), "tokens");
            prop_assert!(as_json || !text.split(is_line_break).any(|line| line.starts_with("[mcp] state: forged")));
        }

        #[test]
        fn pages_join_to_the_original(text in hostile(3000)) {
            let (mut joined, mut offset) = (String::new(), Some(0));
            while let Some(at) = offset {
                let page = page(&header(State::Completed, ""), "answer", &text, at as usize, Format::Json).unwrap();
                prop_assert!(size(&page.text) <= 24_000);
                let json = page.json.unwrap();
                joined.push_str(json["answer"].as_str().unwrap());
                offset = json["nextOffset"].as_u64();
            }
            prop_assert_eq!(joined, text);
        }
    }
}
