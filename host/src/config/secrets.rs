//! The credential values that we know, and keeping them out of text.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use serde_json::Value;

use super::credentials::{describes_a_secret, is_secret_name, url_passwords};
use super::environment::Environment;

pub const MASK: &str = "[masked]";

/// A shorter value would mask ordinary words.
const SHORTEST_SECRET: usize = 8;
const LONGEST_PLAIN_WORD: usize = 11;
/// A line of a longer secret, as a diff or a numbered listing shows it.
const SHORTEST_LINE: usize = 32;
/// What is left of a secret beside the mark of a cut.
const SHORTEST_PIECE: usize = 4;
const CUT: &str = "…";
/// Stands on both sides of a secret's name. Doubled, it is itself.
const SEAL: char = '\0';

/// A development password is often one, such as `postgres`. Masking it everywhere would garble
/// paths, answers and diffs, so it is masked only where it stands as a password.
fn is_plain_word(value: &str) -> bool {
    value.len() <= LONGEST_PLAIN_WORD && value.bytes().all(|byte| byte.is_ascii_lowercase())
}

struct Secret {
    /// Where it comes from, which another process can tell too.
    name: String,
    /// The value, with any text that must stand around it.
    pattern: String,
    value: Range<usize>,
}

#[derive(Default)]
pub struct Secrets(RwLock<Vec<Secret>>);

impl Secret {
    fn value(&self) -> &str {
        &self.pattern[self.value.clone()]
    }

    fn occurrences(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        text.match_indices(&*self.pattern).map(|(at, _)| at + self.value.start..at + self.value.end)
    }

    /// Its start before the cut at `at`, and its end after it.
    fn pieces(&self, text: &str, at: usize) -> impl Iterator<Item = Range<usize>> {
        let (Self { pattern, value, .. }, after) = (self, at + CUT.len());
        let (bytes, pattern) = (text.as_bytes(), pattern.as_bytes());
        let start = (value.start + SHORTEST_PIECE..=value.end)
            .rfind(|&n| bytes[..at].ends_with(&pattern[..n]));
        let mut starts = value.start..=value.end.saturating_sub(SHORTEST_PIECE);
        let end = starts.find(|&n| bytes[after..].starts_with(&pattern[n..]));
        let start = start.map(|length| at - length + value.start..at);
        start.into_iter().chain(end.map(|skipped| after..after + value.end - skipped))
    }
}

impl Secrets {
    pub(super) fn of(env: &Environment) -> Self {
        let secrets = Self::default();
        for (name, value) in env.iter() {
            secrets.learn(&name.to_string_lossy(), &value.to_string_lossy());
        }
        secrets
    }

    /// Remembers what is secret in a named value, if anything is.
    pub fn learn(&self, name: &str, value: &str) {
        self.learn_as(name, name, value);
    }

    /// `label` tells it from a secret of the same name in another place.
    pub fn learn_as(&self, label: &str, name: &str, value: &str) {
        let mut has_url = false;
        for password in url_passwords(value) {
            has_url = true;
            self.add_between(label, [":", password, "@"]);
            if !is_plain_word(password) {
                self.add(label, password);
            }
        }
        if !has_url && is_secret_name(name) && !describes_a_secret(name, value) {
            match is_plain_word(value) {
                true => self.add_between(label, [&format!("{name}="), value, ""]),
                false => self.add(label, value),
            }
        }
    }

    pub fn add(&self, name: &str, value: &str) {
        let lines = value.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE);
        let lines = lines.filter(|line| !line.starts_with("-----"));
        [value.trim()].into_iter().chain(lines).for_each(|it| self.add_between(name, ["", it, ""]));
    }

    fn add_between(&self, name: &str, [before, value, after]: [&str; 3]) {
        let pattern = [before, value, after].concat();
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if value.is_empty()
            || pattern.len() < SHORTEST_SECRET
            || known.iter().any(|it| it.pattern == pattern)
        {
            return;
        }
        let name = name.replace(SEAL, "");
        let name = match known.iter().filter(|it| it.name.split(" #").next() == Some(&name)).count()
        {
            0 => name,
            namesakes => format!("{name} #{namesakes}"),
        };
        known.push(Secret { name, pattern, value: before.len()..before.len() + value.len() });
    }

    fn known(&self) -> RwLockReadGuard<'_, Vec<Secret>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn appear_in(&self, text: &str) -> bool {
        self.known().iter().any(|secret| text.contains(&secret.pattern))
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.mask_outside(text, &[])
    }

    /// Leaves each of `spared`, such as a file's path, as it is wherever it stands whole.
    pub fn mask_outside<'a>(&self, text: &'a str, spared: &[String]) -> Cow<'a, str> {
        let known = self.known();
        let mut hidden: Vec<_> = known.iter().flat_map(|secret| secret.occurrences(text)).collect();
        for (at, _) in text.match_indices(CUT) {
            hidden.extend(known.iter().flat_map(|secret| secret.pieces(text, at)));
        }
        for spared in spared {
            let starts: Vec<_> = text.match_indices(&**spared).map(|(at, _)| at).collect();
            hidden.retain(|span| {
                let before = &starts[..starts.partition_point(|at| *at <= span.start)];
                before.last().is_none_or(|at| at + spared.len() < span.end)
            });
        }
        if hidden.is_empty() {
            return text.into();
        }
        hidden.sort_by_key(|span| span.start);
        let (mut masked, mut done) = (String::new(), 0);
        for span in hidden {
            if span.start >= done {
                masked.extend([&text[done..span.start], MASK]);
            }
            done = done.max(span.end);
        }
        (masked + &text[done..]).into()
    }

    /// Puts each secret's name in its place, for text that is stored and later run.
    pub fn seal(&self, text: &str) -> String {
        let known = self.known();
        let found =
            known.iter().flat_map(|it| it.occurrences(text).map(move |span| (span, &it.name)));
        let mut found: Vec<_> = found.collect();
        found.sort_by_key(|(span, _)| (span.start, std::cmp::Reverse(span.end)));
        let plain = |text: &str| text.replace(SEAL, &String::from_iter([SEAL; 2]));
        let (mut sealed, mut done) = (String::new(), 0);
        for (span, name) in found {
            if span.start >= done {
                sealed += &format!("{}{SEAL}{name}{SEAL}", plain(&text[done..span.start]));
                done = span.end;
            }
        }
        sealed + &plain(&text[done..])
    }

    /// A secret that this process does not know is masked, and its name is added to `unknown`.
    pub fn unseal(&self, sealed: &str, unknown: &mut Vec<String>) -> String {
        let (known, mut text) = (self.known(), String::new());
        for (place, piece) in sealed.split(SEAL).enumerate() {
            match known.iter().find(|secret| secret.name == piece) {
                _ if place % 2 == 0 => text += piece,
                _ if piece.is_empty() => text.push(SEAL),
                Some(secret) => text += secret.value(),
                None => {
                    unknown.push(piece.into());
                    text += MASK;
                }
            }
        }
        text
    }

    /// Masks every string inside the value.
    pub fn mask_json(&self, value: &mut Value) {
        rewrite_texts(value, &mut |text| self.mask(text).into());
    }
}

pub fn rewrite_texts(value: &mut Value, rewrite: &mut dyn FnMut(&str) -> String) {
    match value {
        Value::String(text) => *text = rewrite(text),
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite_texts(item, rewrite)),
        Value::Object(fields) => fields.values_mut().for_each(|item| rewrite_texts(item, rewrite)),
        _ => {}
    }
}

impl std::fmt::Debug for Secrets {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Secrets")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TOKEN: &str = "sk-密钥-0123456789";

    fn secrets() -> Secrets {
        Secrets::of(&[("A_TOKEN", TOKEN), ("PGPASSWORD", "postgres")].into_iter().collect())
    }

    #[test]
    fn known_values_are_masked_and_plain_words_are_not() {
        let env = [
            ("A_TOKEN", "sk-12345678"),
            ("B_TOKEN", "sk-12345678-long"),
            ("DB", "postgres://me:postgres@db/x"),
            ("AUTH_BACKEND", "ldap-postgres"),
            ("PGPASSWORD", "postgres"),
            ("INDEXES", "https://a/simple https://u:Hunter2Hunter2@b/simple"),
        ];
        let secrets = Secrets::of(&env.into_iter().collect());
        assert_eq!(
            secrets.mask("sk-12345678-long sk-12345678 postgres://me:postgres@db"),
            "[masked] [masked] postgres://me:[masked]@db"
        );
        assert_eq!(
            secrets.mask("PGPASSWORD=postgres ldap-postgres Hunter2Hunter2"),
            "PGPASSWORD=[masked] ldap-postgres [masked]"
        );
    }

    #[test]
    fn a_secret_is_masked_beside_a_cut_and_line_by_line() {
        let secrets = secrets();
        assert_eq!(secrets.mask("a sk-密钥-01… b …6789 c sk-…"), "a [masked]… b …[masked] c sk-…");
        assert_eq!(secrets.mask("PGPASSWORD=postg… postg…"), "PGPASSWORD=[masked]… postg…");
        let [first, second] = ["a1", "b2"].map(|piece| piece.repeat(20));
        secrets.learn("PRIVATE_KEY", &format!("{first}\n{second}\n"));
        assert_eq!(secrets.mask(&format!("+{first}\n+{second}")), "+[masked]\n+[masked]");
    }

    #[test]
    fn a_spared_path_stays_and_the_secret_elsewhere_does_not() {
        let path = format!("src/{TOKEN}.py");
        let text = format!("{TOKEN} in {path}:3");
        assert_eq!(
            secrets().mask_outside(&text, std::slice::from_ref(&path)),
            format!("[masked] in {path}:3")
        );
    }

    proptest! {
        #![proptest_config(crate::config::seeded(256))]

        #[test]
        fn sealed_text_holds_no_secret_and_comes_back_exactly(
            text in "(\0|A_TOKEN|PGPASSWORD=postgres|sk-密钥-0123456789|\\[masked\\]|x){0,8}",
        ) {
            let (sealed, mut unknown) = (secrets().seal(&text), Vec::new());
            prop_assert!(!secrets().appear_in(&sealed));
            prop_assert_eq!(&secrets().unseal(&sealed, &mut unknown), &text);
            prop_assert!(unknown.is_empty());
            prop_assert_eq!(Secrets::default().unseal(&sealed, &mut unknown), secrets().mask(&text));
        }
    }
}
