//! Giving a caller's text to a command as a variable, so that it is never read as code.

use crate::types::Value;

#[derive(Clone, Copy, PartialEq)]
pub enum Shell {
    Bash,
    PowerShell,
}

/// PowerShell takes each of these for `'`.
const SINGLE_QUOTES: &str = "'‘’‚‛";

impl Shell {
    /// That of the system which has such a path.
    pub fn of(workspace: &str) -> Self {
        if workspace.starts_with('/') { Self::Bash } else { Self::PowerShell }
    }

    fn quoted(self, text: &str) -> String {
        let escaped = |c: char| match self {
            Self::Bash if c == '\'' => r"'\''".into(),
            Self::PowerShell if SINGLE_QUOTES.contains(c) => format!("{c}{c}"),
            _ => c.to_string(),
        };
        format!("'{}'", String::from_iter(text.chars().map(escaped)))
    }

    /// A statement, to stand before a command.
    pub fn assignment(self, name: &str, value: &Value) -> String {
        let all = |texts: &[String]| Vec::from_iter(texts.iter().map(|text| self.quoted(text)));
        let value = match value {
            Value::Text(text) => self.quoted(text),
            Value::Integer(number) => number.to_string(),
            Value::Number(number) => number.to_string(),
            Value::Boolean(flag) => self.quoted(&flag.to_string()),
            Value::Texts(texts) if self == Self::Bash => format!("({})", all(texts).join(" ")),
            Value::Texts(texts) => format!("@({})", all(texts).join(", ")),
        };
        format!("{}{name}={value}; ", if self == Self::Bash { "" } else { "$" })
    }

    /// `command`, with `item` as one word wherever it says `{item}`, inside quotes or not.
    pub fn with_item(self, command: &str, item: &str) -> Result<String, String> {
        if !command.contains("{item}")
            || item.chars().all(|c| c.is_alphanumeric() || "_./-".contains(c))
        {
            return Ok(command.replace("{item}", item));
        }
        let escape = if self == Self::Bash { '\\' } else { '`' };
        let (mut line, mut quote) = (self.assignment("item", &Value::Text(item.into())), None);
        for (at, piece) in command.split("{item}").enumerate() {
            line += match (self, quote) {
                _ if at == 0 => "",
                (Self::Bash, None) => "\"${item}\"",
                (Self::Bash, Some('\'')) => "'\"${item}\"'",
                (Self::PowerShell, Some('\'')) => {
                    return Err(
                        "put `{item}` in double quotes in `verify`, not in single ones".into()
                    );
                }
                _ => "${item}",
            };
            line += piece;
            let mut chars = piece.chars();
            while let Some(c) = chars.next() {
                match quote {
                    Some(open) if c == open => quote = None,
                    None if c == '\'' || c == '"' => quote = Some(c),
                    None | Some('"') if c == escape => drop(chars.next()),
                    _ => {}
                }
            }
        }
        Ok(line)
    }
}

#[cfg(all(test, unix))]
mod tests {
    use proptest::prelude::*;

    use super::Shell;

    proptest! {
        #![proptest_config(crate::seeded!())]

        #[test]
        fn an_item_reaches_bash_as_one_word(item in r#"[a'"$`\\ ;&|*(){}\n测-]{1,12}"#) {
            let line = Shell::Bash.with_item(r#"printf '%s|' {item} "<{item}>" '\{item}' \'{item}"#, &item).unwrap();
            let printed = std::process::Command::new("bash").args(["-c", &line]).output().unwrap().stdout;
            prop_assert_eq!(String::from_utf8(printed).unwrap(), format!("{item}|<{item}>|\\{item}|'{item}|"));
        }
    }
}
