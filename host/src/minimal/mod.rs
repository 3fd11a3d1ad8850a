//! The two tools that work without DSH: `bash` and `str_replace_editor`.

pub mod editor;
mod shell;

pub use shell::Shell;

use crate::config::Config;

pub const BASH_DESCRIPTION: &str = "\
Run a command in one long-lived bash, on a terminal and without a sandbox. The directory, \
     variables, functions and background jobs carry over to the next call. Nobody types: a \
     program that waits for input gets end-of-file. A failure ends with `[exit code: N]`. Long \
     output is cut at `<response clipped>`. A timeout, a cancelled call or `exit` resets the \
     shell, so start servers and other slow work with `&` and send their output to a file.";

pub const EDITOR_DESCRIPTION: &str = "\
Read and change text files in the workspace. `path` is absolute. `view`: a file with line numbers \
     (`view_range`: [first, last], from 1; -1 is the end), or a folder two levels deep. `create`: \
     a new file holding `file_text`; it never overwrites. `str_replace`: put `new_str` in place \
     of `old_str`, which must occur exactly once, whitespace included. `insert`: put `new_str` on \
     lines of its own after line `insert_line` (0 is the top). Long output is cut at `<response \
     clipped>`.";

const CLIPPED: &str = "<response clipped>";

/// Masks before it cuts, so that the cut cannot leave half of a credential showing.
/// `has_more` says that `text` is itself only the start of something.
fn clip(config: &Config, text: &str, has_more: bool, advice: &str) -> String {
    let text = config.secrets.mask(text);
    let cut = text.char_indices().nth(config.settings.shell_max_chars).map(|(at, _)| at);
    match cut.or(has_more.then_some(text.len())) {
        Some(at) => format!("{}{CLIPPED}\n{advice}", &text[..at]),
        None => text.into_owned(),
    }
}

/// How many bytes are worth holding for [`clip`], with room for what is stripped or masked first.
fn bytes_to_keep(config: &Config) -> usize {
    config.settings.shell_max_chars.saturating_mul(16).saturating_add(64 * 1024)
}

#[cfg(test)]
mod fixture {
    use super::Config;

    pub fn workspace(variables: &[(&str, &str)]) -> (tempfile::TempDir, Config) {
        let dir = tempfile::Builder::new().prefix("工作 it's ").tempdir().unwrap();
        let (home, path) = (dir.path().to_str().unwrap(), std::env::var("PATH").unwrap());
        let base = [("HOME", home), ("DSH_MCP_HOME", home), ("PATH", &path)];
        let config = Config::load(base.iter().chain(variables).copied().collect()).unwrap();
        (dir, config)
    }
}
