//! Cutting and escaping text that others wrote. Every cut is marked with `…`, beside which masking
//! still finds a piece of a secret.

/// Whatever some terminal, language or model takes for the end of a line.
pub fn is_line_break(c: char) -> bool {
    matches!(
        c,
        '\n' | '\r' | '\x0b' | '\x0c' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}'
    )
}

pub fn is_invisible(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// With the characters that could hide or reorder text on a screen spelt out.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if is_invisible(c) && !matches!(c, '\n' | '\t') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// At most `limit` characters.
pub fn shortened(text: &str, limit: usize) -> String {
    match text.char_indices().skip(limit.saturating_sub(1)).take(2).collect::<Vec<_>>()[..] {
        [(end, _), _] => format!("{}…", &text[..end]),
        _ => text.into(),
    }
}

/// At most `limit` characters, with one space between words.
pub fn one_line(text: &str, limit: usize) -> String {
    let words =
        text.split(|c: char| c.is_whitespace() || is_invisible(c)).filter(|word| !word.is_empty());
    let chars = words.flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    shortened(&chars.take(limit.saturating_add(1)).collect::<String>(), limit)
}

/// The first `end` bytes, and how many more there are.
pub fn cut_at(text: &str, end: usize) -> String {
    match text.split_at(text.floor_char_boundary(end)) {
        (whole, "") => whole.into(),
        (start, rest) => format!("{start}… ({} more bytes)", rest.len()),
    }
}

/// About `limit` bytes: the start and the end.
pub fn both_ends(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.into();
    }
    let (head, tail) =
        (text.floor_char_boundary(limit / 2), text.ceil_char_boundary(text.len() - limit / 2));
    format!("{}…\n[{} bytes left out]\n…{}", &text[..head], tail - head, &text[tail..])
}
