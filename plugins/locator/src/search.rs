//! The order of the search, and what it reports.

use crate::disk::{Disk, System};
use crate::launch::{Found, Launch};
use crate::locator::{Candidate, Findings, Machine};
use crate::places::{Holds, Place};

const IN_WORKSPACE: &str =
    "is in the workspace, where an agent can write (to use it anyway, set DSH_BIN)";

pub fn locate(disk: &dyn Disk, machine: &Machine) -> Result<Findings, String> {
    let system = System::new(disk, machine);
    let mut findings = Findings { candidates: Vec::new(), tried: Vec::new() };
    if let Some(named) = system.named_by_user() {
        findings.candidates = named?;
        return Ok(findings);
    }
    findings.tried.push("DSH_BIN and DSH_ROOT: not set".into());
    for place in system.places() {
        system.search(&place, &mut findings);
    }
    Ok(findings)
}

impl System<'_> {
    fn named_by_user(&self) -> Option<Result<Vec<Candidate>, String>> {
        let set = |name| Some((name, self.variable(name)?));
        let (name, value) = set("DSH_BIN").or_else(|| set("DSH_ROOT"))?;
        let path = self.with_home(value);
        let launch = if !self.paths.is_absolute(&path) {
            Err("that is not an absolute path".into())
        } else if name == "DSH_BIN" {
            self.named_file(&path)
        } else {
            self.named_folder(&path)
        };
        let wrong = |why| {
            format!(
                "{name} is set to {value}, but {why}. Correct that, or unset {name} to search for \
                 DSH."
            )
        };
        Some(launch.map(|launch| candidates(launch, name, true)).map_err(wrong))
    }

    fn named_file(&self, path: &str) -> Result<Launch, String> {
        let unbuilt =
            || self.checkout(&self.paths.join(path, "../../../..")).filter(Result::is_err);
        self.file(path).or_else(unbuilt).unwrap_or_else(|| {
            Err(match self.disk.stat(path) {
                Some(_) => {
                    "that is not a file (a checkout or a package's folder goes in DSH_ROOT)".into()
                }
                None => "that file does not exist (it should be DSH's executable or its \
                         lib/bin.js)"
                    .into(),
            })
        })
    }

    fn named_folder(&self, path: &str) -> Result<Launch, String> {
        if self.is_file(path) {
            return Err("that is a file (an executable or lib/bin.js goes in DSH_BIN)".into());
        }
        let found =
            self.checkout(path).or_else(|| self.package(path)).or_else(|| self.package_under(path));
        found.or_else(|| self.wheel(path)).unwrap_or_else(|| {
            Err(match self.disk.stat(path) {
                Some(_) => "that folder is neither a checkout (with apps/cli) nor a package (with \
                            lib/bin.js)"
                    .into(),
                None => "that folder does not exist".into(),
            })
        })
    }

    fn search(&self, place: &Place, findings: &mut Findings) {
        let mut empty = Vec::new();
        for base in &place.bases {
            for pattern in place.patterns {
                let shown = self.paths.join(base, pattern);
                if self.in_workspace(&shown) {
                    findings
                        .tried
                        .push(format!("{}: skipped {shown}, which {IN_WORKSPACE}", place.origin));
                    continue;
                }
                let folders = self.expand(base, pattern);
                let found: Vec<_> =
                    folders.iter().filter_map(|folder| self.look(place.holds, folder)).collect();
                if found.is_empty() {
                    empty.push(shown);
                }
                for launch in found {
                    record(launch, place.origin, findings);
                }
            }
        }
        findings
            .tried
            .extend(common::listed_in_lines(&format!("{}: not in", place.origin), &empty));
    }

    fn look(&self, holds: Holds, folder: &str) -> Found {
        let found = match holds {
            Holds::Command => self.command_in(folder),
            Holds::Package => self.package_under(folder),
            Holds::Checkout => self.checkout(folder),
            Holds::Wheel => self.wheel(folder),
        };
        Some(found?.and_then(|launch| {
            let code = launch.script.as_ref().unwrap_or(&launch.programs[0]);
            if self.agent_can_write(code) {
                return Err(format!("skipped {}, which {IN_WORKSPACE}", self.real(code)));
            }
            Ok(launch)
        }))
    }
}

/// One installation is often reached twice, as from `PATH` and from npm's prefix.
fn record(launch: Result<Launch, String>, origin: &str, findings: &mut Findings) {
    match launch {
        Ok(launch) => {
            for new in candidates(launch, origin, false) {
                let same =
                    |old: &Candidate| old.program == new.program && old.arguments == new.arguments;
                if !findings.candidates.iter().any(same) {
                    findings.candidates.push(new);
                }
            }
        }
        Err(advice) if findings.tried.iter().any(|line| line.ends_with(&advice)) => {}
        Err(advice) => findings.tried.push(format!("{origin}: {advice}")),
    }
}

fn candidates(launch: Launch, origin: &str, explicit: bool) -> Vec<Candidate> {
    let candidate = |program| Candidate {
        program,
        is_node: launch.script.is_some(),
        arguments: launch.script.iter().cloned().collect(),
        origin: origin.into(),
        explicit,
    };
    launch.programs.into_iter().map(candidate).collect()
}
