//! One revision of a git repository, in a temporary folder. The user's git has their credentials.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use tempfile::TempDir;

use crate::cli::ui;
use crate::plugin::Source;

pub struct Checkout {
    pub url: String,
    pub revision: Option<String>,
    commit: String,
    scratch: TempDir,
}

/// `SCHEME://…` or `USER@HOST:PATH`.
pub fn is_url(text: &str) -> bool {
    let is_login = |(login, _): (&str, _)| login.contains('@') && !login.contains('/');
    text.contains("://") || text.split_once(':').is_some_and(is_login)
}

/// For showing and storing. Over HTTP the user name and the query may hold a token too.
pub fn without_credentials(text: &str) -> String {
    let Ok(typed) = url::Url::parse(text) else { return text.into() };
    let mut url = typed.clone();
    let _ = url.set_password(None);
    if url.scheme().starts_with("http") {
        let _ = url.set_username("");
        url.set_query(None);
    }
    if url == typed { text.into() } else { url.into() }
}

impl Checkout {
    pub fn fetch(url: &str, revision: Option<&str>) -> anyhow::Result<Self> {
        let shown = without_credentials(url);
        // No spinner: it would draw over git's question for a password.
        ui::remark(format_args!("Fetching {shown}"));
        let scratch = tempfile::tempdir()?;
        let in_clone = |arguments: &[&str]| {
            let place = ["--git-dir=git", "--work-tree=files"];
            git(scratch.path(), &[&place, arguments].concat())
        };
        let clone = ["clone", "--quiet", "--bare", "--filter=blob:none", "--", url, "git"];
        git(scratch.path(), &clone).with_context(|| format!("cannot fetch {shown}"))?;
        std::fs::create_dir(scratch.path().join("files"))?;
        let wanted = revision.unwrap_or("HEAD");
        let peeled = format!("{wanted}^{{commit}}");
        let commit = in_clone(&["rev-parse", "--verify", "--end-of-options", &peeled]).ok();
        let commit = commit.with_context(|| {
            format!("{shown} has no revision `{wanted}`. Name a branch, tag or commit with --rev")
        })?;
        in_clone(&["read-tree", "--reset", "-u", &commit])?;
        Ok(Self { url: url.into(), revision: revision.map(Into::into), commit, scratch })
    }

    /// What is recorded of it from now on holds no credential. Git's credential helper can.
    pub fn forget_credentials(&mut self) {
        let url = without_credentials(&self.url);
        if std::mem::replace(&mut self.url, url) != self.url {
            ui::remark(
                "The URL's credentials are not kept: `plugin update` uses git's credential helper.",
            );
        }
    }

    pub fn root(&self) -> PathBuf {
        self.scratch.path().join("files")
    }

    pub fn source(&self, path: &Path) -> Source {
        let Self { url, revision, commit, .. } = self;
        let (url, revision, commit) = (url.clone(), revision.clone(), commit.clone());
        Source::Git { url, revision, commit, path: path.into() }
    }
}

fn git(folder: &Path, arguments: &[&str]) -> anyhow::Result<String> {
    let output = Command::new("git")
        // A link could pass off any file on this machine as the repository's.
        .args(["-c", "core.symlinks=false", "-c", "core.autocrlf=false"])
        .args(arguments)
        .current_dir(folder)
        // Set in a git hook, where they name the user's own repository.
        .env_remove("GIT_INDEX_FILE")
        .env_remove("GIT_WORK_TREE")
        .stdin(Stdio::null())
        .output()
        .context("git cannot be started. Install it, or download the file and add its path")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_told_from_paths_and_shown_without_credentials() {
        assert!(["file:///r", "git@example.invalid:r.git"].into_iter().all(is_url));
        assert!(!["a.toml", r"C:\p@1\a.toml", "./me@work:1/a.toml"].into_iter().any(is_url));
        assert_eq!(
            without_credentials("https://me:pw@example.invalid/r"),
            "https://example.invalid/r"
        );
        assert_eq!(
            without_credentials("https://t@example.invalid/r?k=t"),
            "https://example.invalid/r"
        );
        assert_eq!(
            without_credentials("ssh://git:pw@example.invalid/r"),
            "ssh://git@example.invalid/r"
        );
        assert_eq!(without_credentials("git@example.invalid:r"), "git@example.invalid:r");
    }
}
