//! Coverage-guided fuzzing of the project's own parsers, through `scripts/fuzz`. Their files are
//! compiled in directly, since instrumenting the whole host would take longer than the fuzzing.

#![no_main]
#![allow(dead_code, reason = "only the parsers in these files are used")]

#[path = "../../host/src/minimal/shell/capture.rs"]
mod capture;
#[path = "../../plugins/citations/src/scan.rs"]
mod scan;
#[path = "../../host/src/dsh/surrogates.rs"]
mod surrogates;

use std::sync::LazyLock;

use surrogates::mend_surrogates;

static PARSER: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("PARSER").as_deref() {
    Ok("citations") => citations,
    Ok("surrogates") => surrogates,
    Ok("shell-markers") => shell_markers,
    _ => panic!("PARSER must be citations, surrogates or shell-markers"),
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
