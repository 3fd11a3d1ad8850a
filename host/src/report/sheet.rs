//! Builds a response's facts once for both formats, then gives its text the room that is left.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::format::{Format, MARK, clip, escape, fit, size};
use crate::run::Header;
use crate::text;

const LIMIT: usize = 24_000;
/// Claude Code cuts an error's text near 10,000.
const ERROR_LIMIT: usize = 9_000;
/// For the two facts that say where a cut text goes on.
const PAGING_ROOM: usize = 300;

#[derive(Debug)]
pub struct Printout {
    pub text: String,
    /// Only in the JSON format: clients drop the text when it is present.
    pub json: Option<Value>,
    pub is_error: bool,
}

pub struct Sheet {
    pub format: Format,
    is_error: bool,
    lines: Vec<String>,
    fields: Map<String, Value>,
}

impl Sheet {
    pub fn new(format: Format, is_error: bool) -> Self {
        Self { format, is_error, lines: Vec::new(), fields: Map::new() }
    }

    pub fn about(run: &Header, format: Format, is_error: bool) -> Self {
        let mut sheet = Self::new(format, is_error);
        sheet.fact("runId", run.id.as_str());
        sheet.fact("state", run.state.to_string());
        sheet
    }

    /// `percent` of the whole response.
    pub fn share(&self, percent: usize) -> usize {
        (if self.is_error { ERROR_LIMIT } else { LIMIT }) * percent / 100
    }

    /// The same in both formats.
    pub fn fact(&mut self, name: &str, value: impl Into<Value>) {
        let value = match value.into() {
            Value::String(text) => {
                self.line(name, &text, self.share(8));
                clip(&text, self.share(8), Format::Json).into()
            }
            other => {
                self.line(name, &other.to_string(), usize::MAX);
                other
            }
        };
        self.field(name, value);
    }

    /// For the text format. Further lines of the value are quoted, so that none reads as a fact.
    pub fn line(&mut self, name: &str, value: &str, budget: usize) {
        let value = text::printable(value.trim_end());
        let value = value.replace(text::is_line_break, &format!("\n{MARK}   > "));
        self.lines.push(format!("{MARK} {name}: {}", clip(&value, budget, Format::Text)));
    }

    /// An indented line under the last one.
    pub fn item(&mut self, value: &str) {
        self.lines.push(format!("{MARK}   {}", value.replace(text::is_line_break, " ")));
    }

    /// For the JSON format.
    pub fn field(&mut self, name: &str, value: impl Serialize) {
        self.fields.insert(name.into(), json!(value));
    }

    /// Writes each item's lines while they fit in `budget`, in this format, and lists those items
    /// in the field `name`. Returns how many were left out.
    pub fn list<T>(
        &mut self,
        name: &str,
        items: &[T],
        budget: usize,
        write: impl Fn(&mut Self, &T) -> Value,
    ) -> usize {
        let (mut shown, mut used) = (Vec::new(), 0);
        for item in items {
            let before = self.lines.len();
            let value = write(self, item);
            used += match self.format {
                Format::Text => self.lines[before..].iter().map(|line| size(line) + 1).sum(),
                Format::Json => size(&value.to_string()) + 1,
            };
            if used > budget {
                self.lines.truncate(before);
                break;
            }
            shown.push(value);
        }
        let left_out = items.len() - shown.len();
        self.field(name, shown);
        if left_out > 0 {
            self.field(&format!("{name}Omitted"), left_out);
        }
        left_out
    }

    /// A text that is of use only whole, unless it would leave less than `spared` for the body.
    pub fn if_room(&mut self, name: &str, text: &str, spared: usize) {
        self.line(name, text, usize::MAX);
        self.field(name, text);
        if self.room() < spared.max(1) {
            self.lines.pop();
            self.fields.remove(name);
        }
    }

    fn room(&self) -> usize {
        let used = match self.format {
            Format::Text => size(&self.lines.join("\n")),
            Format::Json => size(&json!(self.fields).to_string()),
        };
        self.share(100).saturating_sub(used + PAGING_ROOM)
    }

    /// Ends the sheet with as much of `body`, from `offset`, as fits. `next` gives the call that
    /// fetches the rest from a later offset.
    pub fn with_body(
        mut self,
        name: &str,
        body: &str,
        offset: usize,
        next: impl FnOnce(usize) -> Option<String>,
    ) -> Printout {
        let shown = fit(&body[offset..], self.room(), self.format);
        let end = offset + shown.len();
        if end < body.len() {
            self.line(
                "omitted",
                &format!("{} of {} bytes", body.len() - end, body.len()),
                usize::MAX,
            );
            self.field("omittedBytes", body.len() - end);
            self.field("nextOffset", end);
            if let Some(call) = next(end) {
                self.fact("next", call);
            }
        }
        self.field(name, shown);
        if !shown.is_empty() {
            self.lines.insert(0, escape(shown) + "\n");
        }
        self.finish()
    }

    pub fn finish(self) -> Printout {
        match self.format {
            Format::Text => {
                Printout { text: self.lines.join("\n"), json: None, is_error: self.is_error }
            }
            Format::Json => {
                let json = Value::from(self.fields);
                Printout { text: json.to_string(), json: Some(json), is_error: self.is_error }
            }
        }
    }
}
