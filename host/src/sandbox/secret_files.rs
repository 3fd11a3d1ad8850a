//! Files that commands must be able to load, though they hold secrets. Every call blocks.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::survey;
use crate::changes::untracked;
use crate::config::{Config, Secrets, real_path};
use crate::workspace::{Checkout, small_text};

const TEMPLATES: [&str; 6] = ["example", "sample", "template", "dist", "defaults", "schema"];

/// `NAME=value`, `name: value` and `<name>value<`, as they are written.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?m)([\w.-]+)[ \t]*(?:=|: |>)[ \t]*(?:"([^"\n]*)"|'([^'\n]*)'|([^\s<]+))"#;
    Regex::new(pattern).expect("it is fixed")
});

pub fn is_env_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let is_source = [".js", ".ts", ".mjs", ".py"].iter().any(|end| name.ends_with(end));
    (name.starts_with(".env.") || name.ends_with(".env") || name == ".envrc")
        && !is_source
        && !name.split('.').any(|word| TEMPLATES.contains(&word))
}

/// What git tracks is no secret.
pub fn sealed_among(paths: &[PathBuf]) -> Vec<PathBuf> {
    let is_env = |path: &&PathBuf| {
        path.file_name().is_some_and(|name| is_env_name(&name.to_string_lossy())) && path.is_file()
    };
    untracked(paths.iter().filter(is_env).cloned().collect())
        .iter()
        .map(|path| real_path(path))
        .collect()
}

pub fn learn_workspace_secrets(config: &Config, dir: &Path) {
    let top = Checkout::around(dir).map_or(dir.into(), |checkout| checkout.top);
    let files = sealed_among(&survey::find(dir, &top, is_env_name));
    files.iter().for_each(|file| _ = learn(&config.secrets, file));
}

/// Returns whether it holds any.
pub fn learn(secrets: &Secrets, file: &Path) -> bool {
    let Some(text) = small_text(file) else { return false };
    let text = text.trim_start_matches('\u{feff}');
    let written = ASSIGNMENT.captures_iter(text).filter_map(|found| {
        let value = found.get(2).or(found.get(3)).or(found.get(4))?;
        Some((found[1].to_owned(), value.as_str().to_owned()))
    });
    // What a program loads differs where there are escapes, variables or several lines.
    let loaded = dotenvy::from_read_iter(text.as_bytes()).flatten();
    for (name, value) in written.chain(loaded).filter(|(_, value)| !value.starts_with('$')) {
        let label = format!("{name} in {}", file.display());
        secrets.learn_as(&label, &name, &value);
        if looks_random(&value) {
            secrets.add(&label, &value);
        }
    }
    secrets.appear_in(text)
}

/// A key under a name that does not say so. Ids and names of models have shorter words.
fn looks_random(value: &str) -> bool {
    let is_mixed = |word: &str| {
        word.contains(|c: char| c.is_ascii_digit())
            && word.contains(|c: char| c.is_ascii_alphabetic())
    };
    !value.contains([' ', ':'])
        && !value.starts_with(['/', '.', '~'])
        && value
            .split(|c: char| !c.is_ascii_alphanumeric())
            .any(|word| word.len() >= 16 && is_mixed(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_check_never_gets_another_projects_secret() {
        let files = ["first-value-1", "second-value-2"].map(|value| {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, format!("API_TOKEN={value}")).unwrap();
            file
        });
        let [storing, continuing] = [(); 2].map(|()| Secrets::default());
        learn(&storing, files[1].path());
        files.iter().for_each(|file| _ = learn(&continuing, file.path()));
        let sealed = storing.seal("second-value-2");
        assert_eq!(continuing.unseal(&sealed, &mut Vec::new()), "second-value-2");
    }

    #[test]
    fn secrets_are_learned_however_the_file_was_saved() {
        let clean = "# Ours\nexport API_TOKEN=\"tok en-12345\" # old\n\
            SK=sk_live_4eC39HqLyjWDarjtT1zdp7dc\nbad line\nDB=postgres://me:Hunter2Hunter2@db/x\n\
            MODEL=gpt-4o-mini-2024-07-18\nPORT=30000000\n//mirror/:_authToken=npm-1234-5678\n\
            <password>maven-pass-1</password>\n";
        for saved in [
            clean.into(),
            format!("\u{feff}{}", clean.replace('\n', "\r\n")),
            clean.trim_end().into(),
        ] {
            let (file, secrets) = (tempfile::NamedTempFile::new().unwrap(), Secrets::default());
            std::fs::write(&file, &saved).unwrap();
            assert!(learn(&secrets, file.path()));
            let masked = secrets.mask(&saved);
            assert_eq!(masked.matches("[masked]").count(), 5, "{masked}");
            assert!(
                masked.contains("MODEL=gpt-4o-mini-2024-07-18") && masked.contains("PORT=30000000")
            );
        }
    }
}
