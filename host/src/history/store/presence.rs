//! Which processes are alive, and where they are writing. Each holds a lock on a file of its own,
//! which the system releases however it dies; a process id could be reused.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::config::{create_private_dir, lock, now_ms, random_id};

pub(super) struct Presence {
    dir: PathBuf,
    owner: String,
    held: Mutex<Option<File>>,
}

/// A file `OWNER.NAME` that holds a workspace's path. It counts while its owner lives. Names sort
/// in order of right: those that are held, then those that wait, by age.
#[derive(Debug)]
pub struct Claim(PathBuf);

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl Presence {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, owner: random_id("p"), held: Mutex::default() }
    }

    /// This process's name, which from now on reads as alive.
    pub fn enter(&self) -> io::Result<&str> {
        let mut held = lock(&self.held);
        let path = self.dir.join(&self.owner);
        // A sweep can remove the file between its creation and its locking.
        while held.is_none() || !path.exists() {
            create_private_dir(&self.dir)?;
            let file = File::create(&path)?;
            file.lock()?;
            *held = Some(file);
        }
        Ok(&self.owner)
    }

    pub fn leave(&self) {
        if lock(&self.held).take().is_some() {
            let _ = fs::remove_file(self.dir.join(&self.owner));
        }
    }

    /// Removes the file of an owner that is not.
    pub fn is_alive(&self, owner: &str) -> bool {
        let path = self.dir.join(owner);
        let file = match File::open(&path) {
            Ok(file) => file,
            Err(error) => return error.kind() != io::ErrorKind::NotFound,
        };
        match file.try_lock_shared() {
            Ok(()) => drop(fs::remove_file(path)),
            Err(TryLockError::WouldBlock | TryLockError::Error(_)) => return true,
        }
        false
    }

    pub fn is_alone(&self) -> bool {
        let files =
            fs::read_dir(&self.dir).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut owners = files.filter_map(|file| Some(file.file_stem()?.to_str()?.to_owned()));
        owners.all(|owner| owner == self.owner || !self.is_alive(&owner))
    }

    /// Other living processes' claims, each with its workspace. What dead ones left is removed.
    pub fn sweep(&self) -> io::Result<Vec<(PathBuf, PathBuf)>> {
        let mut claims = Vec::<(PathBuf, PathBuf)>::new();
        for entry in fs::read_dir(&self.dir)? {
            let file = entry?.path();
            let owner = file.file_stem().unwrap_or_default().to_string_lossy();
            if owner == self.owner {
                continue;
            }
            match (self.is_alive(&owner), file.extension().is_some()) {
                (true, true) => {
                    claims.extend(fs::read_to_string(&file).map(|dir| (file, dir.into())))
                }
                (false, true) => drop(fs::remove_file(&file)),
                (_, false) => {}
            }
        }
        // An empty one is being written, and its owner will see ours.
        claims.retain(|(_, dir)| !dir.as_os_str().is_empty());
        Ok(claims)
    }

    /// Writes first and looks second, so of two that overlap at least one sees the other. One that
    /// must wait leaves its place in line in `waiting`, so that a busy process cannot starve it.
    pub fn claim(
        &self,
        workspace: &Path,
        waiting: &mut Option<Claim>,
    ) -> io::Result<Option<Claim>> {
        let write = |kind: &str| {
            let claim = Claim(self.dir.join(self.enter()?).with_extension(random_id(kind)));
            fs::write(&claim.0, workspace.as_os_str().as_encoded_bytes()).map(|()| claim)
        };
        let held = write("held")?;
        let goes_first = |(file, dir): &(PathBuf, PathBuf)| {
            (dir.starts_with(workspace) || workspace.starts_with(dir))
                && waiting.as_ref().is_none_or(|ours| file.extension() < ours.0.extension())
        };
        if !self.sweep()?.iter().any(goes_first) {
            return Ok(Some(held));
        }
        if waiting.is_none() {
            *waiting = Some(write(&format!("waiting-{:016}", now_ms()))?);
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_that_waits_goes_before_the_holders_next() {
        let dir = tempfile::tempdir().unwrap();
        let (busy, patient) = (Presence::new(dir.path().into()), Presence::new(dir.path().into()));
        let (shop, mut place) = (Path::new("/shop"), None);
        let held = busy.claim(shop, &mut None).unwrap();
        assert!(held.is_some() && patient.claim(shop, &mut place).unwrap().is_none());
        drop(held);
        assert!(busy.claim(shop, &mut None).unwrap().is_none());
        assert!(patient.claim(shop, &mut place).unwrap().is_some());
    }

    #[test]
    fn a_claim_excludes_nested_workspaces_while_its_owner_lives() {
        let dir = tempfile::tempdir().unwrap();
        let (first, second) = (Presence::new(dir.path().into()), Presence::new(dir.path().into()));
        let claim = first.claim(Path::new("/code/shop"), &mut None).unwrap();
        let is_free = |path: &str| second.claim(Path::new(path), &mut None).unwrap().is_some();
        assert!(!is_free("/code") && !is_free("/code/shop") && !is_free("/code/shop/src"));
        assert!(is_free("/code/shop2"));

        std::mem::forget(claim);
        drop(first);
        assert!(is_free("/code/shop"));
        second.leave();
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
    }
}
