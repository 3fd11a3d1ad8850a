//! The telling part of a command's output.

use common::abridge;

const MAX_LINE: usize = 300;
/// What a line that says how many were left out can cost.
const GAP_COST: usize = 28;
/// An error's location and values usually follow it.
const LINES_AFTER_ERROR: usize = 3;
const ERROR_WORDS: [&str; 10] = [
    "error",
    "fail",
    "panic",
    "fatal",
    "exception",
    "traceback",
    "assert",
    "not ok",
    "错误",
    "失败",
];

/// All of a short output. Of a long one: its end, where summaries are, and its first errors, which
/// tend to cause the rest. The result exceeds `limit` bytes by at most one gap's mark.
pub fn excerpt(output: &str, limit: usize) -> String {
    let output = without_passing_tests(output);
    if output.len() <= limit {
        return output;
    }
    let width = MAX_LINE.min(limit / 3);
    let lines: Vec<&str> = output.lines().collect();
    let mut selection =
        Selection { lines: &lines, width, kept: vec![false; lines.len()], spent: 0 };
    let from_the_end = (0..lines.len()).rev();
    let errors = (0..lines.len()).filter(|&at| tells_of_error(lines[at]));
    selection.keep(from_the_end.clone(), limit * 2 / 5);
    selection.keep(errors.flat_map(|at| at..lines.len().min(at + 1 + LINES_AFTER_ERROR)), limit);
    selection.keep(from_the_end, limit);
    selection.text()
}

/// As many of the last lines as fit in `limit` bytes, up to five.
pub fn closing_lines(output: &str, limit: usize) -> String {
    let output = without_passing_tests(output);
    let lines = output.lines().rev().filter(|line| !line.trim().is_empty()).take(5);
    let mut room = limit;
    let fitting = lines
        .map(|line| abridge(line, limit / 2))
        .take_while(|line| room.checked_sub(line.len() + 1).inspect(|left| room = *left).is_some());
    let mut lines: Vec<_> = fitting.collect();
    lines.reverse();
    lines.join("\n")
}

fn without_passing_tests(output: &str) -> String {
    let lines: Vec<_> = without_exit_marker(output).lines().collect();
    let fold = |run: &[&str]| match run {
        [first, _, _, ..] if tells_of_pass(first) => {
            format!("[… {} lines of passing tests …]", run.len())
        }
        _ => run.join("\n"),
    };
    Vec::from_iter(lines.chunk_by(|a, b| tells_of_pass(a) == tells_of_pass(b)).map(fold)).join("\n")
}

/// As cargo, unittest, pytest, Go, TAP and the JavaScript runners write it.
fn tells_of_pass(line: &str) -> bool {
    let line = line.trim();
    line.ends_with("... ok")
        || line.contains("::") && line.contains(" PASSED")
        || ["✓", "✔", "√", "ok ", "PASS ", "--- PASS", "=== RUN"]
            .iter()
            .any(|mark| line.starts_with(mark))
}

/// DSH's own last line repeats the exit code, which is reported anyway.
fn without_exit_marker(output: &str) -> &str {
    let output = output.trim_end();
    let (before, last) = output.rsplit_once('\n').unwrap_or(("", output));
    if last.starts_with("[exit code: ") { before.trim_end() } else { output }
}

fn tells_of_error(line: &str) -> bool {
    // A passing test can have any of the words in its name.
    let lower = line.to_ascii_lowercase();
    !tells_of_pass(line) && ERROR_WORDS.iter().any(|word| lower.contains(word))
}

struct Selection<'a> {
    lines: &'a [&'a str],
    width: usize,
    kept: Vec<bool>,
    spent: usize,
}

impl Selection<'_> {
    /// Keeps the lines at `positions` until the next would take the total past `limit`.
    fn keep(&mut self, positions: impl Iterator<Item = usize>, limit: usize) {
        for at in positions {
            if self.kept[at] {
                continue;
            }
            let joins =
                self.kept.get(at + 1).is_none_or(|&next| next) || (at > 0 && self.kept[at - 1]);
            let cost = self.line(at).len() + 1 + if joins { 0 } else { GAP_COST };
            if self.spent + cost > limit {
                return;
            }
            self.spent += cost;
            self.kept[at] = true;
        }
    }

    fn line(&self, at: usize) -> String {
        abridge(self.lines[at], self.width)
    }

    fn text(&self) -> String {
        let mut parts = Vec::new();
        let mut at = 0;
        for run in self.kept.chunk_by(|a, b| a == b) {
            if run[0] {
                parts.extend((at..at + run.len()).map(|at| self.line(at)));
            } else {
                parts.push(format!("[… {} lines …]", run.len()));
            }
            at += run.len();
        }
        parts.join("\n")
    }
}
