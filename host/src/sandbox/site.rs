//! Where a run works. An isolated run's paths are the workspace's own, and lead into its copy.

use std::path::{Component, Path, PathBuf};

use crate::changes::Sharing;
use crate::config::SandboxMode;

const MOST_LINKS: usize = 40;

#[derive(Debug, Clone)]
pub struct Site {
    pub workspace: PathBuf,
    pub mode: SandboxMode,
    /// The same for all runs of a conversation.
    pub conversation: String,
    pub replica: Option<Replica>,
}

#[derive(Debug, Clone)]
pub struct Replica {
    pub tree: PathBuf,
    pub sharing: Sharing,
    /// The paths for which the copy has only a stand-in.
    pub shared: Vec<PathBuf>,
}

impl Site {
    pub fn is_shared(&self, path: &Path) -> bool {
        self.replica
            .iter()
            .flat_map(|replica| &replica.shared)
            .any(|shared| path.starts_with(shared))
    }

    /// Where the file is that the run knows by this real path.
    pub fn physical(&self, path: &Path) -> PathBuf {
        let moved = self
            .replica
            .as_ref()
            .zip(path.strip_prefix(&self.workspace).ok())
            .filter(|_| !self.is_shared(path));
        moved.map_or(path.into(), |(replica, rest)| {
            replica.tree.components().chain(rest.components()).collect()
        })
    }

    pub fn logical(&self, path: &Path) -> PathBuf {
        let rest = self.replica.as_ref().and_then(|replica| path.strip_prefix(&replica.tree).ok());
        rest.map_or(path.into(), |rest| {
            self.workspace.components().chain(rest.components()).collect()
        })
    }

    /// An absolute path with its links followed as the run would find them. Blocks.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        if self.replica.is_none() {
            return crate::config::real_path(path);
        }
        let steps = |path: &Path| {
            Vec::from_iter(path.components().rev().map(|step| PathBuf::from(step.as_os_str())))
        };
        let (mut done, mut waiting, mut links) =
            (PathBuf::new(), steps(&self.logical(dunce::simplified(path))), 0);
        while let Some(step) = waiting.pop() {
            match step.components().next() {
                Some(Component::ParentDir) => drop(done.pop()),
                Some(Component::Normal(_)) => match self.physical(&done.join(&step)).read_link() {
                    Ok(target) if links < MOST_LINKS => {
                        links += 1;
                        waiting.extend(steps(&self.logical(&target)));
                    }
                    // No file has this name, so the tool fails as it would on such a loop.
                    Ok(_) => return done.join("\0"),
                    Err(_) => done.push(self.stored_name(&done.join(&step)).unwrap_or(step)),
                },
                Some(Component::CurDir) | None => {}
                Some(_) => done.push(step),
            }
        }
        done
    }

    /// Rules compare names exactly, and most disks of macOS and Windows ignore their case.
    fn stored_name(&self, path: &Path) -> Option<PathBuf> {
        (!cfg!(target_os = "linux") && path != self.workspace).then_some(())?;
        Some(dunce::canonicalize(self.physical(path)).ok()?.file_name()?.into())
    }
}
