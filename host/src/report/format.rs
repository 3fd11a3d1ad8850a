//! The two forms of a response, and how much text fits in each.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::text::{cut_at, is_invisible, is_line_break};

pub const MARK: &str = "[mcp]";

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Text,
    Json,
}

/// Quotes each line that could pass for one of the host's.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for line in text.split_inclusive(is_line_break) {
        if line.trim_start_matches(|c: char| c.is_whitespace() || is_invisible(c)).starts_with(MARK)
        {
            escaped.push_str("> ");
        }
        escaped.push_str(line);
    }
    escaped
}

/// Sizes are in UTF-16 units, which is how clients count and never less than characters.
pub fn size(text: &str) -> usize {
    text.encode_utf16().count()
}

/// The longest start of `text` whose size, once escaped for `format`, is within `budget`.
pub fn fit(text: &str, budget: usize, format: Format) -> &str {
    let mut used = 0;
    for (at, c) in text.char_indices() {
        used += match (format, c) {
            (Format::Text, '[') if text[at..].starts_with(MARK) => 3,
            (Format::Json, '"' | '\\' | '\n' | '\r' | '\t') => 2,
            (Format::Json, '\0'..='\x1f') => 6,
            _ => c.len_utf16(),
        };
        if used > budget {
            return &text[..at];
        }
    }
    text
}

pub fn clip(text: &str, budget: usize, format: Format) -> String {
    cut_at(text, fit(text, budget, format).len())
}
