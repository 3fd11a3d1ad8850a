//! The server's messages name MCP tools, and a person at a terminal needs commands.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

static TOOL: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?<before>^|[ (])dsh_(?<tool>result without a runId|result|continue|cancel|undo|apply|status)(?: (?<given>\{"[^}]*\}))?(?<after>$|[ ,;:)]|\.$|\. )"#;
    Regex::new(pattern).expect("it is fixed")
});

pub fn with_commands(message: &str) -> String {
    let command = |found: &Captures| {
        let given: Value = found
            .name("given")
            .and_then(|it| serde_json::from_str(it.as_str()).ok())
            .unwrap_or_default();
        let command = match &found["tool"] {
            "result without a runId" => "runs".into(),
            "result" if given["offset"].is_number() && given["runId"].is_null() => {
                "runs --limit 0".into()
            }
            "result" => "runs show".into(),
            "status" => "doctor".into(),
            same => format!("runs {same}"),
        };
        let id = given["runId"].as_str().map(|id| format!(" {id}")).unwrap_or_default();
        let part = given["part"].as_str().map(|part| format!(" --part {part}")).unwrap_or_default();
        format!("{}`dsh-mcp {command}{id}{part}`{}", &found["before"], &found["after"])
    };
    TOOL.replace_all(message, command).into()
}

/// Of a report's lines, only those that give advice: the rest hold paths and others' words.
pub fn report_line(line: &str) -> String {
    let advises = [" error:", " warning:", " note:", " next:", "   and "]
        .iter()
        .any(|name| line.strip_prefix("[mcp]").is_some_and(|fact| fact.starts_with(name)));
    if advises { with_commands(line) } else { line.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tools_become_commands_and_paths_stay() {
        let next = r#"[mcp] next: dsh_result {"runId":"r-1","part":"answer","offset":9}"#;
        assert_eq!(report_line(next), "[mcp] next: `dsh-mcp runs show r-1 --part answer`");
        assert_eq!(
            with_commands("see dsh_undo.rs, or use dsh_undo."),
            "see dsh_undo.rs, or use `dsh-mcp runs undo`."
        );
        assert_eq!(report_line("[mcp]   M dsh_undo (modified)"), "[mcp]   M dsh_undo (modified)");
    }
}
