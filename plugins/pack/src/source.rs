//! A pack's file, and mistakes as `FILE:LINE: what is wrong`.

use std::collections::HashSet;

use common::types::Call;
use toml::Spanned;

use crate::before;
use crate::format::{self, Pack};
use crate::templates::{Rendered, Tool};

pub struct Source {
    name: String,
    text: String,
}

pub struct Mistake {
    /// In bytes, from the start of the file.
    offset: usize,
    /// For a mistake in the template that starts at `offset`: its line there, from 1.
    template_line: Option<usize>,
    message: String,
}

impl Mistake {
    pub fn at<T>(place: &Spanned<T>, message: impl Into<String>) -> Self {
        Self { offset: place.span().start, template_line: None, message: message.into() }
    }

    pub fn in_template(template: &Spanned<String>, line: Option<usize>, message: String) -> Self {
        Self { template_line: line, ..Self::at(template, message) }
    }
}

impl Source {
    /// TOML keeps a CRLF inside a multi-line string, which would make prompts differ by checkout.
    pub fn new(name: String, text: &str) -> Self {
        Self { name, text: text.trim_start_matches('\u{feff}').replace("\r\n", "\n") }
    }

    pub fn parse(&self) -> Result<Pack, String> {
        toml::from_str(&self.text).map_err(|error: toml::de::Error| {
            let offset = error.span().map_or(0, |span| span.start);
            let message = error
                .message()
                .replace("unknown field", "unknown key")
                .replace("missing field", "missing key")
                .replace(
                    "invalid type: map, expected a sequence",
                    "expected a list, not a table: each tool starts with [[tool]]",
                );
            self.report(Mistake {
                offset,
                template_line: None,
                message: message.replace("unknown variant", "unknown value"),
            })
        })
    }

    pub fn tools(&self) -> Result<Vec<Tool>, String> {
        let pack = self.parse()?;
        if pack.tool.is_empty() {
            return Err(format!("{}:1: there is no tool: add a [[tool]] table", self.name));
        }
        let mut names = HashSet::new();
        let tools = pack.tool.iter().map(|tool| {
            if !names.insert(tool.name.get_ref()) {
                return Err(Mistake::at(
                    &tool.name,
                    format!("there is already a tool `{}`", tool.name),
                ));
            }
            tool.check()
        });
        tools.collect::<Result<_, _>>().map_err(|mistake| self.report(mistake))
    }

    pub fn tool(&self, call: &Call) -> Result<format::Tool, String> {
        let tool = self.parse()?.tool.into_iter().find(|tool| *tool.name.get_ref() == call.tool);
        tool.ok_or_else(|| format!("{} has no tool `{}`", self.name, call.tool))
    }

    /// With `for_each`, as for the first item.
    pub fn render(&self, call: &Call) -> Result<Rendered, String> {
        let tool = self.tool(call)?;
        let items = tool.items(call);
        items
            .zip(tool.for_each.as_ref())
            .map_or(Ok(()), |(items, name)| common::items::check(name.get_ref(), items))?;
        tool.render(call, items.map(|items| &*items[0]), before::describe)
            .map_err(|mistake| self.report(mistake))
    }

    pub fn report(&self, mistake: Mistake) -> String {
        let (before, after) = self.text.split_at(self.text.floor_char_boundary(mistake.offset));
        let within = mistake.template_line.map_or(0, |line| breaks_before_line(after, line));
        format!("{}:{}: {}", self.name, 1 + before.matches('\n').count() + within, mistake.message)
    }
}

/// How many of the file's line breaks precede a line of the TOML string that `raw` starts with.
/// The two differ: `\n` is a break only in the string, and one after `\` only in the file.
fn breaks_before_line(raw: &str, line: usize) -> usize {
    let has_escapes = raw.starts_with('"');
    let mut breaks = 0;
    let mut wanted = line.saturating_sub(1)
        + usize::from(raw.starts_with("\"\"\"\n") || raw.starts_with("'''\n"));
    let mut chars = raw.chars().peekable();
    while let Some(c) = chars.next().filter(|_| wanted > 0) {
        if c == '\n' {
            breaks += 1;
            wanted -= 1;
        } else if c == '\\' && has_escapes {
            match chars.next_if(|next| !next.is_whitespace()) {
                Some('n') => wanted -= 1,
                Some(_) => {}
                None => {
                    let skipped = std::iter::from_fn(|| chars.next_if(char::is_ascii_whitespace));
                    breaks += skipped.filter(|&skipped| skipped == '\n').count();
                }
            }
        }
    }
    breaks
}
