//! The agent's `edit` tool. DSH's own drops a byte-order mark, makes line ends uniform, and can
//! freeze the worker that all runs share.

use anyhow::{Context, bail, ensure};

use super::companion::Edit;
use crate::config::MASK;

/// The new text passes through the worker's one thread.
const LARGEST_FILE: usize = 32 << 20;

/// The file's new content. Blocks. An error is for the agent.
pub fn edited(edit: &Edit) -> anyhow::Result<String> {
    let path = edit.path.display();
    let cannot = |why: &str| format!("cannot edit \"{path}\": {why}");
    let file = edit.path.metadata().ok().filter(std::fs::Metadata::is_file);
    let size = file.with_context(|| cannot("there is no such regular file"))?.len();
    ensure!(size <= LARGEST_FILE as u64, cannot(&too_large()));
    let text = std::fs::read_to_string(&edit.path)
        .with_context(|| cannot("it is not readable as UTF-8"))?;
    replace(&text, edit).with_context(|| format!("cannot edit \"{path}\""))
}

fn too_large() -> String {
    format!("the limit is {} MiB. Use a command such as sed", LARGEST_FILE >> 20)
}

/// The model reads every line end as `\n`, so that matches `\r\n` too.
pub(super) fn replace(text: &str, edit: &Edit) -> anyhow::Result<String> {
    let [seen, old, new] =
        [text, &edit.old_string, &edit.new_string].map(|it| it.replace("\r\n", "\n"));
    ensure!(!old.is_empty(), "old_string must not be empty");
    match seen.matches(&old).count() {
        0 if old.contains(MASK) => bail!(
            "{MASK} stands for a secret that you are not shown: give an old_string without it"
        ),
        0 => bail!("old_string was not found"),
        count @ 2.. if !edit.replace_all => bail!(
            "old_string matched {count} times; provide a more specific old_string or set \
             replace_all to true"
        ),
        count => ensure!(
            text.len() + count * new.len().saturating_sub(old.len()) <= LARGEST_FILE,
            too_large()
        ),
    }
    // What both strings share is only there to find the place, and keeps its own line ends.
    let lead = shared_bytes(old.chars(), new.chars());
    let trail = shared_bytes(old[lead..].chars().rev(), new[lead..].chars().rev());
    let inserted = &new[lead..new.len() - trail];

    let joined: Vec<_> =
        text.match_indices("\r\n").enumerate().map(|(before, (at, _))| at - before).collect();
    let line_ends: Vec<_> = memchr::memchr_iter(b'\n', seen.as_bytes()).collect();
    let in_file = |at: usize| at + joined.partition_point(|end| *end < at);
    let (mut result, mut done) = (String::with_capacity(text.len()), 0);
    for (at, _) in seen.match_indices(&old) {
        let start = at + lead;
        let line_end =
            line_ends.get(line_ends.partition_point(|end| *end < start)).or(line_ends.last());
        let is_crlf = line_end.is_some_and(|end| joined.binary_search(end).is_ok());
        result += &text[done..in_file(start)];
        result += &if is_crlf { inserted.replace('\n', "\r\n") } else { inserted.into() };
        done = in_file(at + old.len() - trail);
    }
    Ok(result + &text[done..])
}

fn shared_bytes(one: impl Iterator<Item = char>, other: impl Iterator<Item = char>) -> usize {
    one.zip(other).take_while(|(a, b)| a == b).map(|(c, _)| c.len_utf8()).sum()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn replaced(text: &str, old: &str, new: &str) -> anyhow::Result<String> {
        let (old_string, new_string) = (old.into(), new.into());
        replace(text, &Edit { path: "".into(), old_string, new_string, replace_all: true })
    }

    #[test]
    fn only_the_named_bytes_change() {
        let text = "\u{feff}a\r\nb\nc\r\nd";
        assert_eq!(replaced(text, "a\nb\nc", "a\nB\nc").unwrap(), "\u{feff}a\r\nB\nc\r\nd");
        assert_eq!(replaced(text, "c", "c\n深").unwrap(), "\u{feff}a\r\nb\nc\r\n深\r\nd");
        assert_eq!(replaced(text, "\nd", "").unwrap(), "\u{feff}a\r\nb\nc");
    }

    proptest! {
        #![proptest_config(crate::config::seeded(512))]

        #[test]
        fn the_model_reads_what_it_asked_for(
            text in "(a|é|\n|\r\n){0,12}", old in "[aé\n]{1,3}", new in "[abé\n]{0,4}",
        ) {
            let seen = text.replace("\r\n", "\n");
            let read = replaced(&text, &old, &new).ok().map(|text| text.replace("\r\n", "\n"));
            prop_assert_eq!(read, seen.contains(&old).then(|| seen.replace(&old, &new)));
        }
    }
}
