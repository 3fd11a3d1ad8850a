//! Opening and migrating the database, and explaining its failures.

use std::fs::OpenOptions;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail, ensure};
use rusqlite::{Connection, ErrorCode, TransactionBehavior};

use super::presence::{Claim, Presence};
use crate::config::{create_private_dir, lock};

/// Each takes the schema to the version that is its place in this list, from 1.
const MIGRATIONS: &[&str] = &[include_str!("1.sql"), include_str!("2.sql")];
pub const LOCK_PATIENCE: Duration = Duration::from_secs(3);

pub struct Store {
    path: PathBuf,
    /// Opened on first use, and again after a failure, so that a repair needs no restart.
    writer: Mutex<Option<Connection>>,
    /// A second one, so that reading never waits behind a write that waits for a lock.
    reader: Mutex<Option<Connection>>,
    pub(super) presence: Presence,
}

impl Store {
    pub fn new(data_dir: &Path) -> Self {
        Self {
            path: data_dir.join("runs.db"),
            writer: Mutex::default(),
            reader: Mutex::default(),
            presence: Presence::new(data_dir.join("live")),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The right to write in `workspace`, or None while another process writes in, above or below it.
    pub fn claim(
        &self,
        workspace: &Path,
        waiting: &mut Option<Claim>,
    ) -> std::io::Result<Option<Claim>> {
        self.presence.claim(workspace, waiting)
    }

    /// Leaves no file that says that this process is alive.
    pub fn close(&self) {
        lock(&self.reader).take();
        lock(&self.writer).take();
        self.presence.leave();
    }

    /// Deletes the whole store, which takes no room, and returns the number of its runs. It fails
    /// while another process has the store open or owns a run.
    pub fn start_afresh(&self) -> anyhow::Result<usize> {
        let mut slots = [lock(&self.writer), lock(&self.reader)];
        slots.iter_mut().for_each(|slot| **slot = None);
        ensure!(self.presence.is_alone(), "a server is running");
        let connection = Connection::open(&self.path)?;
        // This mode needs no shared-memory file.
        connection.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
        let count = match version(&connection)? {
            0 => 0,
            _ => {
                connection.query_row("SELECT count(*) FROM runs", [], |row| row.get::<_, u32>(0))?
            }
        };
        drop(connection);
        for journal in ["db-wal", "db-shm"] {
            let _ = std::fs::remove_file(self.path.with_extension(journal));
        }
        std::fs::remove_file(&self.path)?;
        Ok(count as usize)
    }

    pub(super) fn read<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        self.with(&self.reader, work)
    }

    pub(super) fn change<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        self.with(&self.writer, work)
    }

    fn with<T>(
        &self,
        slot: &Mutex<Option<Connection>>,
        work: impl FnOnce(&mut Connection) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let mut slot = lock(slot);
        let result = slot.take().map_or_else(|| self.open(), Ok).and_then(|mut connection| {
            let value = work(&mut connection)?;
            *slot = Some(connection);
            Ok(value)
        });
        result.map_err(|error| self.explain(error))
    }

    fn open(&self) -> anyhow::Result<Connection> {
        create_private_dir(self.path.parent().unwrap_or(&self.path))?;
        // SQLite gives its journals the permissions of this file. An existing one is never opened
        // here: closing it would drop this process's SQLite locks.
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let _ = options.write(true).create_new(true).open(&self.path);

        let mut connection = Connection::open(&self.path)?;
        connection.busy_timeout(LOCK_PATIENCE)?;
        if version(&connection)? < MIGRATIONS.len() {
            migrate(&mut connection)?;
        }
        connection.execute_batch(
            "PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = \
             8000000",
        )?;
        Ok(connection)
    }

    fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let remedy = match error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code) {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                "Close the program that holds it, and try again"
            }
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                "It is corrupt: move it away to start a new history"
            }
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
                return DiskFull { path: self.path.clone(), cause: error.to_string() }.into();
            }
            _ if error.is::<Newer>() => "Upgrade dsh-mcp, or give this one its own DSH_MCP_HOME",
            _ => "Check its folder's permissions, or set DSH_MCP_HOME",
        };
        anyhow!("the run store {} cannot be used: {error}. {remedy}.", self.path.display())
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the run store {} cannot be used: {cause}. Free some disk space, for example with `dsh-mcp runs purge`.",
    path.display()
)]
pub struct DiskFull {
    pub path: PathBuf,
    cause: String,
}

#[derive(Debug, thiserror::Error)]
#[error("a newer dsh-mcp wrote it (schema {0}; this one knows {known})", known = MIGRATIONS.len())]
struct Newer(u32);

/// Also checked before each write, since a newer server can migrate under an older one.
pub(super) fn version(connection: &Connection) -> anyhow::Result<usize> {
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version as usize > MIGRATIONS.len() {
        bail!(Newer(version));
    }
    Ok(version as usize)
}

fn migrate(connection: &mut Connection) -> anyhow::Result<()> {
    // This switch ignores the busy timeout, and servers do start together on a new store.
    let deadline = Instant::now() + LOCK_PATIENCE;
    while let Err(error) = connection.pragma_update(None, "journal_mode", "WAL") {
        if Instant::now() > deadline || error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) {
            bail!(error);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for migration in &MIGRATIONS[version(&transaction)?..] {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    Ok(transaction.commit()?)
}
