//! Finding refusals in a command's output, since the kernel tells only the command. A complaint
//! counts if the policy bears it out, and the command did not merely print it. Every call blocks.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::places::is_socket;
use super::policy::{Access, Policy};
use super::refusal::Refusal;
use crate::config::{Config, Network};
use crate::workspace::small_text;

const MOST_COMPLAINTS: usize = 200;
const MOST_REFUSALS: usize = 5;
/// Cargo and others name the path a few lines before the cause.
const LINES_BACK: usize = 4;
const PRINTERS: [&str; 12] = [
    "cat",
    "cd",
    "echo",
    "git",
    "grep",
    "head",
    "journalctl",
    "printf",
    "rg",
    "sed",
    "sort",
    "tail",
];

static COMPLAINT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = "(?i-u)(?<unwritable>read-only file system|EROFS|resource \
                   busy|EBUSY)|(?<barred>connect EACCES)|(?<denied>permission \
                   denied|EACCES|operation not permitted)|(?<missing>no such \
                   file|ENOENT)|(?<unconnected>connection refused|ECONNREFUSED|cannot \
                   connect|error connecting|failed to connect|could not resolve|name \
                   resolution|EAI_AGAIN|network is unreachable)";
    Regex::new(pattern).expect("it is fixed")
});
static QUOTED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?:^|[\s(:])['"`‘]([^'"`’]+)['"`’]"#).expect("it is fixed"));

struct Scene<'a> {
    config: &'a Config,
    policy: &'a Policy,
    /// The command's, as the shell would split it.
    words: Vec<String>,
    /// Where a relative path may start.
    folders: Vec<PathBuf>,
    /// Writes fail as a lack of permission, and not as a read-only file system.
    by_permission: bool,
}

pub fn refusals_in(
    config: &Config,
    policy: &Policy,
    has_mounts: bool,
    (command, folder): (&str, &Path),
    [stdout, stderr]: [&str; 2],
) -> Vec<Refusal> {
    let stages =
        || command.split(['|', '&', ';', '\n']).filter_map(|stage| stage.split_whitespace().next());
    let only_prints = !command.contains("2>&1")
        && !command.contains("|&")
        && stages().all(|program| PRINTERS.contains(&program));
    let streams = [stderr, if only_prints { "" } else { stdout }];
    if !policy.is_enforced() || !streams.iter().any(|text| COMPLAINT.is_match(text)) {
        return Vec::new();
    }
    let words = shlex::split(command).unwrap_or_default();
    let words: Vec<_> = words.iter().map(|word| word.trim_end_matches(';').to_owned()).collect();
    let moves = words
        .windows(2)
        .filter(|pair| pair[0] == "cd")
        .map(|pair| folder.join(config.dirs.expand(Path::new(&pair[1]))));
    let folders = moves.rev().chain([folder.into()]).collect();
    let scene = Scene { config, policy, words, folders, by_permission: !has_mounts };
    let named = scene.words.iter().take(MOST_COMPLAINTS).flat_map(|word| scene.places(word));
    let printable: Vec<_> = named
        .filter_map(|path| small_text(&policy.site.physical(&path)))
        .chain([command.into()])
        .collect();

    let mut refusals = Vec::new();
    for lines in streams.map(|text| Vec::from_iter(text.lines())) {
        for at in (0..lines.len()).filter(|at| COMPLAINT.is_match(lines[*at])).take(MOST_COMPLAINTS)
        {
            let is_copied = printable.iter().any(|text| text.contains(lines[at].trim()));
            let refusal =
                scene.explain(&lines[at.saturating_sub(LINES_BACK)..=at]).filter(|_| !is_copied);
            refusals.extend(
                refusal.filter(|it| !refusals.contains(it) && refusals.len() < MOST_REFUSALS),
            );
        }
    }
    refusals
}

impl Scene<'_> {
    fn places(&self, name: &str) -> Vec<PathBuf> {
        let name = self.config.dirs.expand(Path::new(name.trim_start_matches("unix://")));
        self.folders.iter().map(|folder| self.policy.site.resolve(&folder.join(&name))).collect()
    }

    /// The last line is the complaint.
    fn explain(&self, lines: &[&str]) -> Option<Refusal> {
        let (line, policy) = (*lines.last()?, self.policy);
        let says = |kind| COMPLAINT.captures_iter(line).any(|found| found.name(kind).is_some());
        // A word in quotes on an earlier line may be anything.
        let earlier = lines.iter().rev().map(|line| {
            Vec::from_iter(names_in(line).into_iter().filter(|name| name.contains('/')))
        });
        let own = names_in(line).into_iter().filter(|name| !COMPLAINT.is_match(name)).collect();
        let names = [own].into_iter().chain(earlier).find(|names: &Vec<_>| !names.is_empty());
        let paths: Vec<_> =
            names.into_iter().flatten().flat_map(|name| self.places(name)).collect();

        let agent = self.config.env.get("SSH_AUTH_SOCK").filter(|_| line.contains("agent"));
        let hinted =
            self.words.iter().map(String::as_str).chain(agent).flat_map(|word| self.places(word));
        let is_barred = |path: &PathBuf| {
            is_socket(path) && !policy.sockets.iter().any(|allowed| path.starts_with(allowed))
        };
        // The run's own socket refuses a connection too, when nothing listens on it.
        let is_foreign = |path: &PathBuf| {
            says("denied")
                || says("barred")
                || says("unconnected") && !path.starts_with(&policy.site.workspace)
        };
        if let Some(socket) =
            paths.iter().cloned().chain(hinted).find(|path| is_barred(path) && is_foreign(path))
        {
            return Some(Refusal::Socket(socket));
        }
        if (says("unconnected") || says("barred")) && policy.network == Network::Off {
            return Some(Refusal::Network);
        }
        let could_write = |path: &Path| {
            says("unwritable") || says("denied") && self.by_permission && is_users(path)
        };
        paths.iter().find_map(|path| match policy.access(path) {
            Access::Hidden if !says("unwritable") => Some(Refusal::Read(path.clone())),
            Access::Write => None,
            _ => policy.may_write(path).err().filter(|_| could_write(path)),
        })
    }
}

/// The paths that a message may be about: those in quotes, else the one before its cause, and absolute ones.
fn names_in(line: &str) -> Vec<&str> {
    let quoted: Vec<_> =
        QUOTED.captures_iter(line).filter_map(|found| Some(found.get(1)?.as_str())).collect();
    if !quoted.is_empty() {
        return quoted;
    }
    let parts: Vec<_> = line.split(": ").collect();
    let cause = parts.iter().position(|part| COMPLAINT.is_match(part)).unwrap_or(0);
    let subject = parts[..cause].last().filter(|_| cause > 1 || !parts[0].ends_with("Error"));
    let subject = subject.map(|part| {
        let is_sentence =
            ["can", "could", "failed", "unable"].iter().any(|verb| part.starts_with(verb));
        let start = part.find(" /").or(part.rfind(' ').filter(|_| is_sentence));
        start.map_or(part.trim(), |at| &part[at + 1..])
    });
    let words =
        parts.iter().skip(usize::from(cause > 0)).flat_map(|part| part.split([' ', ',', '(', ')']));
    let absolute = words.filter(|word| word.starts_with('/') || word.starts_with("unix://"));
    subject.into_iter().chain(absolute.map(|word| word.trim_end_matches('.'))).collect()
}

/// Whether the user could have written it.
fn is_users(path: &Path) -> bool {
    let existing = path.ancestors().find(|it| it.exists());
    #[cfg(unix)]
    return existing
        .is_some_and(|path| rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok());
    #[cfg(not(unix))]
    existing.is_some()
}
