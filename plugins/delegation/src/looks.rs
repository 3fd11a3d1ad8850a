//! Commands that only show what is there. Whatever is in doubt is not one.

const PROGRAMS: [&str; 24] = [
    "cat",
    "cd",
    "cut",
    "du",
    "echo",
    "file",
    "find",
    "grep",
    "head",
    "ls",
    "nl",
    "pwd",
    "rg",
    "sort",
    "stat",
    "tail",
    "tree",
    "type",
    "uniq",
    "wc",
    "which",
    "Get-ChildItem",
    "Get-Content",
    "Select-String",
];
const OF_GIT: [&str; 8] =
    ["blame", "diff", "grep", "log", "ls-files", "rev-parse", "show", "status"];
const HARMLESS: [&str; 3] = ["2>&1", "2>/dev/null", ">/dev/null"];
const ACTING: [&str; 5] = [">", "$(", "`", " -exec", " -delete"];

pub fn is_look(line: &str) -> bool {
    let line = HARMLESS.iter().fold(without_quoted(line), |line, part| line.replace(part, ""));
    let only_looks = |stage: &str| match stage.split_whitespace().collect::<Vec<_>>()[..] {
        [] | ["sed", "-n", ..] => true,
        ["git", "--no-pager", verb, ..] | ["git", verb, ..] => OF_GIT.contains(&verb),
        [program, ..] => PROGRAMS.contains(&program),
    };
    !ACTING.iter().any(|part| line.contains(part))
        && line.split(['|', '&', ';', '\n']).all(only_looks)
}

/// A pattern can hold any operator. What double quotes would run stays.
fn without_quoted(line: &str) -> String {
    let mut open = None;
    let is_kept = |c: &char| match open {
        None => {
            open = ['\'', '"'].contains(c).then_some(*c);
            true
        }
        Some(quote) => {
            open = open.filter(|_| *c != quote);
            quote == '"' && ['$', '(', '`'].contains(c)
        }
    };
    line.chars().filter(is_kept).collect()
}
