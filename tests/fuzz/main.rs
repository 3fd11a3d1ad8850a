//! Coverage-guided fuzzing of the project's own parsers, through `scripts/fuzz`. Their files are
//! compiled in directly, since instrumenting the whole host would take longer than the fuzzing.

#![no_main]
#![allow(dead_code, reason = "only the parsers in these files are used")]

#[path = "../../host/src/minimal/shell/capture.rs"]
mod capture;
#[path = "../../host/src/config/secrets.rs"]
mod config;
#[path = "../../host/src/config/credentials.rs"]
mod credentials;
#[path = "../../host/src/dsh/edit.rs"]
mod edit;
#[path = "../../host/src/config/environment.rs"]
mod environment;
#[path = "../../host/src/changes/lines.rs"]
mod lines;
#[path = "../../host/src/changes/reftable.rs"]
mod reftable;
#[path = "../../plugins/citations/src/scan.rs"]
mod scan;
#[path = "../../host/src/dsh/surrogates.rs"]
mod surrogates;
#[path = "../../host/src/changes/text_merge.rs"]
mod text_merge;

/// What `edit` imports.
mod companion {
    pub struct Edit {
        pub path: std::path::PathBuf,
        pub old_string: String,
        pub new_string: String,
        pub replace_all: bool,
    }
}

use std::collections::BTreeSet;
use std::sync::LazyLock;

use surrogates::mend_surrogates;

static PARSER: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("PARSER").as_deref() {
    Ok("citations") => citations,
    Ok("surrogates") => surrogates,
    Ok("shell-markers") => shell_markers,
    Ok("reftable") => reftable,
    Ok("merge") => merge,
    Ok("edit") => edit,
    Ok("secrets") => secrets,
    _ => panic!("PARSER must be one of those in scripts/fuzz"),
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| PARSER(input));

/// Every citation is a piece of the text.
fn citations(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    assert!(scan::citations(&text, "/work").all(|citation| text.contains(citation.lines)));
}

/// Nothing panics, and mending changes only what could not be read.
fn surrogates(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let mended = mend_surrogates(&text);
    assert_eq!(mend_surrogates(&mended), mended);
    if serde_json::from_str::<serde_json::Value>(&text).is_ok() {
        assert_eq!(mended, text);
    }
}

/// The result does not depend on how the terminal splits its bytes.
fn shell_markers(input: &[u8]) {
    let Some((size, bytes)) = input.split_first() else { return };
    let capture = |size: usize| {
        let mut capture = capture::Capture::new("M", 64);
        bytes.chunks(size).for_each(|chunk| capture.feed(chunk));
        (capture.began, capture.status, capture.text())
    };
    assert_eq!(capture(usize::from(*size % 16) + 1), capture(usize::MAX));
}

fn three_texts(input: &[u8]) -> [String; 3] {
    let mut pieces = input.splitn(3, |byte| *byte == b'|');
    [(); 3].map(|()| String::from_utf8_lossy(pieces.next().unwrap_or_default()).into_owned())
}

/// A damaged table is refused or read, with no panic and no hang.
fn reftable(input: &[u8]) {
    for hash in [gix_hash::Kind::Sha1, gix_hash::Kind::Sha256] {
        reftable::Stack::default().add_table(input, hash);
    }
}

/// The sides' order makes no difference, no line is invented, and no line that a side added is lost.
fn merge(input: &[u8]) {
    let [base, ours, theirs] = three_texts(input);
    let merged = text_merge::texts(base.as_bytes(), ours.as_bytes(), theirs.as_bytes());
    assert_eq!(merged, text_merge::texts(base.as_bytes(), theirs.as_bytes(), ours.as_bytes()));
    let Ok(merged) = merged.map(|bytes| String::from_utf8(bytes).unwrap()) else { return };
    let [base, ours, theirs, merged] = [&base, &ours, &theirs, &merged]
        .map(|text| BTreeSet::from_iter(text.split_inclusive('\n')));
    let of_either = &ours | &theirs;
    assert!(merged.is_subset(&(&of_either | &base)) && (&of_either - &base).is_subset(&merged));
}

/// Whatever the file's line ends, the model then reads what it asked for.
fn edit(input: &[u8]) {
    let [text, old_string, new_string] = three_texts(input);
    let [seen, old, new] = [&text, &old_string, &new_string].map(|it| it.replace("\r\n", "\n"));
    let edit = companion::Edit { path: "".into(), old_string, new_string, replace_all: true };
    if let Ok(edited) = edit::replace(&text, &edit) {
        assert_eq!(edited.replace('\r', ""), seen.replace(&old, &new).replace('\r', ""));
    }
}

/// Sealing loses nothing, and no piece of text between the masks holds a secret.
fn secrets(input: &[u8]) {
    let ([one, other, text], secrets) = (three_texts(input), config::Secrets::default());
    secrets.learn("API_TOKEN", &one);
    secrets.learn("DATABASE_URL", &other);
    let text = text.replace('1', &one).replace('2', &other);
    assert_eq!(secrets.unseal(&secrets.seal(&text), &mut Vec::new()), text);
    assert!(!secrets.mask(&text).split(config::MASK).any(|piece| secrets.appear_in(piece)));
}
