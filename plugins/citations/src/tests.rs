use std::cell::Cell;
use std::collections::BTreeMap;

use common::types::{FileInfo, FileKind};
use common::workspace::Failure;
use proptest::prelude::*;

use crate::files::Workspace;

const CWD: &str = "/home/me/我的 shop";
/// Each has three lines.
const FILES: [&str; 11] = [
    "Makefile",
    "app/[id]/(auth)/page.tsx",
    "bin/run",
    "docs/My Notes.md",
    "main.py",
    "node_modules/left-pad/pad.js",
    "pkg/chart.js/draw.js",
    "src/cart.rs",
    "src/deep/my_tax.rs",
    "src/shader.wgsl",
    "文档/说明.md",
];

struct Fake {
    files: BTreeMap<String, &'static str>,
    calls: Cell<usize>,
}

impl Fake {
    fn of(paths: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            files: paths.into_iter().map(|path| (path.into(), "one\r\ntwo\nthree")).collect(),
            calls: Cell::new(0),
        }
    }
}

impl Workspace for Fake {
    fn stat(&self, path: &str) -> Result<FileInfo, Failure> {
        if path.starts_with("link-out/") {
            return Err(Failure::Outside);
        }
        let (kind, size) = match (self.list(path), self.files.get(path)) {
            (_, Some(text)) => (FileKind::File, text.len() as u64),
            (names, None) => names.map(|_| (FileKind::Directory, 0))?,
        };
        Ok(FileInfo { kind, size, executable: false })
    }

    fn list(&self, path: &str) -> Result<Vec<String>, Failure> {
        self.calls.set(self.calls.get() + 1);
        let folder = if path == "." { String::new() } else { format!("{path}/") };
        let inside =
            self.files.range(folder.clone()..).map_while(|(file, _)| file.strip_prefix(&folder));
        let mut names: Vec<_> =
            inside.filter_map(|rest| rest.split('/').next()).map(String::from).collect();
        names.dedup();
        if names.is_empty() { Err(Failure::NotFound) } else { Ok(names) }
    }

    /// In small pieces, as a large file would come.
    fn read(&self, path: &str, offset: u64) -> Result<Vec<u8>, Failure> {
        Ok(self.files[path].bytes().skip(offset as usize).take(5).collect())
    }
}

fn notes(answer: &str) -> Vec<String> {
    crate::notes(answer, CWD, &Fake::of(FILES))
}

/// Ways to cite line `N` of a file that exists.
const CITATIONS: [&str; 29] = [
    "src/cart.rs:N",
    "See src/cart.rs:N.",
    "(./src/cart.rs:N:80)",
    "`src/cart.rs:1-N`",
    "**src/cart.rs**:1–N",
    "_src/cart.rs:N_",
    "`src/cart.rs`:LN",
    "[the cart](src/cart.rs#LN)",
    "[src/cart.rs:N](https://example.com/x)",
    "| src/cart.rs:N | x |",
    "at /home/me/我的 shop/src/cart.rs:N",
    "in 我的 shop/src/cart.rs:N",
    "b/src/cart.rs:N",
    "src\\cart.rs:N",
    "问题在src/cart.rs:N中。",
    "位置：src/cart.rs：N，",
    "详见文档/说明.md:N。",
    "（说明.md:N）",
    "see docs/My Notes.md:N",
    "`My Notes.md:N`",
    "[notes](docs/My%20Notes.md:N)",
    "app/[id]/(auth)/page.tsx:N",
    "cart.rs:N",
    "deep/my\\_tax.rs:N",
    "left-pad/pad.js:N",
    "draw.js:N",
    "Makefile:N",
    "bin/run:N",
    "src/shader.wgsl:N",
];

#[test]
fn a_line_that_exists_passes_and_the_next_is_noted() {
    for citation in CITATIONS {
        let citing = |line: &str| {
            let at = citation.rfind('N').unwrap();
            notes(&format!("{}{line}{}", &citation[..at], &citation[at + 1..]))
        };
        assert_eq!(citing("3"), [""; 0], "{citation}");
        assert!(
            citing("4").concat().ends_with("4 (the file has 3 lines)"),
            "{citation}: {:?}",
            citing("4")
        );
    }
}

#[test]
fn a_missing_file_is_noted_once() {
    for (answer, cited) in [
        ("src/nope.rs:12 and again src/nope.rs:12", "src/nope.rs:12"),
        ("nope.rs:1-2", "nope.rs:1-2"),
        ("lib/cart.rs:1", "lib/cart.rs:1"),
        ("src/main.py:1", "src/main.py:1"),
        ("src/nope.wgsl:1", "src/nope.wgsl:1"),
        ("art.rs:1", "art.rs:1"),
        ("pad.js:1", "pad.js:1"),
        ("app/[id]/nope.tsx:2", "app/[id]/nope.tsx:2"),
        ("问题在src/nope.rs:7中", "src/nope.rs:7"),
        ("见https://example.com，src/nope.rs:7", "src/nope.rs:7"),
        ("`/home/me/我的 shop/src/nope.rs:7`", "src/nope.rs:7"),
    ] {
        assert_eq!(
            notes(answer),
            [format!("cited, but not in the workspace: {cited} (no such file)")]
        );
    }
}

#[test]
fn other_things_with_a_colon_raise_no_alarm() {
    let text = "https://example.com/app.js:12 http://localhost:8080/src/x.js:3 https://x.io/a?f=b.rs:3 \
        https://github.com/a/b/blob/main/x.rs#L9 12:30 2027-01-02T10:30:00Z 1/2/2027:10 localhost:3000 \
        example.com:443 docs.rs:443 db.internal:5432 127.0.0.1:80 [::1]:80 git@host.sh:22 v1.2.3:4 3:1 \
        1.5:1 std::fmt a::b::1 node:20 python:3.12-slim ghcr.io/a/b:1 library/redis:7 src/api:2 Node.js:18 \
        org.slf4j:slf4j-api:2.0.1 x.js:1.2 width:4px {\"a.js\":1} items[i.start:3] Note:1 A/B:2 issue#12 \
        /usr/lib/python3/os.py:12 ../other/a.rs:1 ~/a.rs:1 C:\\other\\a.rs:1 link-out/a.rs:1 .../a.rs:1 \
        github.com/a/b/c.go:12 serde-1.0.2/src/de.rs:9 nope.rs:0 比例是3：1 下午3:30";
    for word in text.split(' ').chain([text]) {
        assert_eq!(notes(word), [""; 0], "{word}");
    }
}

#[test]
fn windows_paths_are_read() {
    let notes = crate::notes(
        r"C:\my shop\src\cart.rs:3, C:\my shop\src\_no.rs:3",
        r"C:\my shop",
        &Fake::of(FILES),
    );
    assert_eq!(notes, ["cited, but not in the workspace: src/_no.rs:3 (no such file)"]);
}

#[test]
fn in_a_workspace_too_large_to_search_only_sure_faults_are_noted() {
    let workspace = Fake::of((0..6000).map(|n| format!("p{n}/f{n}.rs")));
    let notes = crate::notes("f999.rs:1 nope.rs:1 p1/nope.rs:1", CWD, &workspace);
    assert_eq!(notes, ["cited, but not in the workspace: p1/nope.rs:1 (no such file)"]);
}

#[test]
fn a_huge_answer_gets_few_notes_and_look_ups() {
    let workspace = Fake::of(FILES);
    let answer: String = (0..250_000).map(|n| format!("see src/no{n}.rs:1 ")).collect();
    let notes = crate::notes(&answer, CWD, &workspace);
    assert!(notes.len() == 10 && notes.iter().all(|note| note.len() < 500), "{notes:?}");
    assert_eq!(notes[9], "only the first 300 citations were checked");
    assert!(workspace.calls.get() < 5000);
}

proptest! {
    #![proptest_config(common::seeded!())]

    #[test]
    fn true_citations_pass_in_any_prose(
        prose in "[a-z说明 ,，。()`*]{0,60}",
        opening in "[ (`，（\"]",
        file in prop::sample::select(&FILES[..]),
        line in 1..=3,
    ) {
        prop_assert_eq!(notes(&format!("{prose}{opening}{file}:{line} {prose}")), [""; 0]);
    }

    #[test]
    fn no_text_panics(answer in "([a./\\\\:：#L1 _\\[\\]()说é-]|\\.rs|/home/me/我的 shop){0,200}") {
        prop_assert!(notes(&answer).len() <= 10);
    }
}
