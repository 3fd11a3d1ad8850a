//! A command whose exit code tells of every stage.

pub fn strict(line: &str) -> String {
    if cfg!(windows) {
        return line.into();
    }
    // Inside `eval`, the shell's messages count lines from the command's first.
    let quoted = format!("{line}\n\n__dsh_end $?").replace('\'', r"'\''");
    format!("{}eval '{quoted}'", include_str!("strict.bash"))
}

#[cfg(all(test, unix))]
mod tests {
    #[test]
    fn a_hidden_failure_counts_and_a_broken_pipe_does_not() {
        for (line, code) in [
            ("echo 'a' | cat # comment", 0),
            ("yes | head -1", 0),
            ("false; test $? = 1", 0),
            ("set -eu; ! grep x /dev/null | grep -v y", 0),
            ("test \"$(grep x /dev/null | wc -l)\" -eq 0", 0),
            ("(exit 3) | tail -5", 3),
            ("(exit 3) | yes | head -1", 3),
            ("yes | head -1 && false", 1),
            ("! (echo ERROR; false) | grep ERROR", 1),
            ("(cd /; false | cat)", 1),
            ("{ false | cat; } 2>&1 | tail && echo ok", 1),
            ("trap 'echo bye' EXIT; false | cat", 1),
            ("false | cat; exit 0", 1),
            ("echo 'unclosed", 2),
        ] {
            let mut bash = std::process::Command::new("bash");
            let ended = bash.arg("-c").arg(super::strict(line)).output().unwrap();
            assert_eq!(ended.status.code(), Some(code), "{line}");
        }
    }
}
