//! A command whose exit code is its own, and tells of every stage.

/// As callers are told of it.
pub const SHELL: &str = if cfg!(windows) { "PowerShell (5.1 has no &&)" } else { "bash" };

pub fn strict(line: &str) -> String {
    if cfg!(windows) {
        return for_powershell(line);
    }
    // Inside `eval`, the shell's messages count lines from the command's first.
    let quoted = format!("{line}\n\n__dsh_end $?").replace('\'', r"'\''");
    format!("{}eval '{quoted}'", include_str!("strict.bash"))
}

/// What `strict.ps1` ends its standard output with.
pub(super) const PROOF_OF_RUNNING: &str = "[dsh-mcp: it ran]";

fn for_powershell(line: &str) -> String {
    // It takes each of these for `'`.
    let doubled = |c: char| c.to_string().repeat(if "'‘’‚‛".contains(c) { 2 } else { 1 });
    format!(
        "$line = '{}'\n{}",
        String::from_iter(line.chars().map(doubled)),
        include_str!("strict.ps1")
    )
}

#[cfg(all(test, unix))]
mod tests {
    #[test]
    #[ignore = "slow: needs PowerShell"]
    fn under_powershell_the_exit_code_is_the_commands_own() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("my check.ps1"), "sh -c 'exit 3'").unwrap();
        for (line, code) in [
            ("sh -c 'exit 101'", 101),
            ("& './my check.ps1'", 3),
            ("'./my check.ps1'", 3),
            ("\"/no/such/check\"", 1),
            ("no-such-command", 1),
            ("Get-Item missing", 1),
            ("sh -c 'exit 4' | Select-Object -Last 1", 4),
            ("exit 7", 7),
            ("(", 1),
            ("'it’’s' | Select-String it # comment", 0),
            ("exit 0", 0),
            ("[IO.Path]::GetTempPath()", 1),
        ] {
            let mut shell =
                std::process::Command::new(std::env::var_os("DSH_MCP_TEST_POWERSHELL").unwrap());
            shell
                .env_clear()
                .env("PATH", "/usr/bin:/bin")
                .env("HOME", dir.path())
                .env("POWERSHELL_TELEMETRY_OPTOUT", "1");
            shell.args(["-NoLogo", "-NoProfile", "-NonInteractive", "-Command"]).current_dir(&dir);
            let mode = "$ExecutionContext.SessionState.LanguageMode = 'ConstrainedLanguage'";
            let quoted = super::for_powershell(line).replace('\'', "''").replace('’', "’’");
            let ended =
                shell.arg(format!("{mode}; Invoke-Expression '{quoted}'")).output().unwrap();
            let said = String::from_utf8_lossy(&ended.stdout);
            assert_eq!(
                (ended.status.code(), said.contains(super::PROOF_OF_RUNNING)),
                (Some(code), true),
                "{line}: {said}"
            );
        }
    }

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
