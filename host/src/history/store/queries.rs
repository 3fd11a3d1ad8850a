use rusqlite::{
    Connection, OptionalExtension, Params, Row, Transaction, TransactionBehavior, params,
};

use super::database::{Store, version};
use super::rows::{COLUMNS, Text, Update, header};
use crate::run::{Header, RunId};

impl Store {
    pub(super) fn write<T>(
        &self,
        work: impl FnOnce(&Transaction) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        self.change(|connection| {
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            version(&transaction)?;
            let value = work(&transaction)?;
            transaction.commit()?;
            Ok(value)
        })
    }

    /// Saves a run that this process owns.
    pub fn save(&self, update: &Update) -> anyhow::Result<()> {
        self.write(|transaction| {
            let is_over = update.header.state.is_final();
            Ok(update
                .write(transaction, if is_over { None } else { Some(self.presence.enter()?) })?)
        })
    }

    /// Every reader of states calls this first, so that a dead server's run never reads as running.
    fn mark_interrupted(&self) -> anyhow::Result<()> {
        let sql = "SELECT DISTINCT owner FROM runs WHERE owner IS NOT NULL";
        let owners: Vec<String> =
            self.read(|connection| all(connection, sql, [], |row| row.get(0)))?;
        for owner in owners.iter().filter(|owner| !self.presence.is_alive(owner)) {
            let sql = "UPDATE runs SET state = 'interrupted', activity = '', owner = NULL WHERE \
                       owner = ?";
            self.write(|transaction| Ok(transaction.execute(sql, [owner])?))?;
        }
        Ok(())
    }

    pub(super) fn headers(
        &self,
        clauses: &str,
        params: impl Params,
    ) -> anyhow::Result<Vec<Header>> {
        self.mark_interrupted()?;
        let sql = format!("SELECT {COLUMNS} FROM runs {clauses}");
        self.read(|connection| all(connection, &sql, params, header))
    }

    pub fn header(&self, id: &RunId) -> anyhow::Result<Option<Header>> {
        Ok(self.headers("WHERE id = ?", [id])?.pop())
    }

    pub fn children(&self, id: &RunId) -> anyhow::Result<Vec<Header>> {
        self.headers("WHERE parent = ? ORDER BY created_ms, rowid", [id])
    }

    pub fn unfinished_in(&self, session: &str) -> anyhow::Result<Option<Header>> {
        Ok(self.headers("WHERE owner IS NOT NULL AND session = ?", [session])?.pop())
    }

    /// Oldest first.
    pub fn conversation(&self, session: &str) -> anyhow::Result<Vec<Header>> {
        self.headers("WHERE session = ? ORDER BY created_ms, rowid", [session])
    }

    /// Returns the message's number.
    pub fn post(&self, id: &RunId, text: &str) -> anyhow::Result<i64> {
        let sql = "INSERT INTO messages (run, text) VALUES (?, ?) RETURNING id";
        self.write(|transaction| {
            Ok(transaction.query_row(sql, params![id, text], |row| row.get(0))?)
        })
    }

    /// Those that the run's owner has not taken, by number.
    pub fn messages(&self, id: &RunId) -> anyhow::Result<Vec<(i64, String)>> {
        let sql = "SELECT id, text FROM messages WHERE run = ? ORDER BY id";
        self.read(|connection| all(connection, sql, [id], |row| row.try_into()))
    }

    pub fn remove_message(&self, number: i64) -> anyhow::Result<()> {
        let sql = "DELETE FROM messages WHERE id = ?";
        self.write(|transaction| Ok(transaction.execute(sql, [number]).map(drop)?))
    }

    pub fn text(&self, id: &RunId, text: Text) -> anyhow::Result<Option<String>> {
        self.read(|connection| {
            let mut select = connection
                .prepare_cached("SELECT content FROM parts WHERE run = ? AND name = ?")?;
            Ok(select.query_row(params![id, <&str>::from(text)], |row| row.get(0)).optional()?)
        })
    }

    pub fn steps(&self, id: &RunId) -> anyhow::Result<Vec<String>> {
        let sql = "SELECT content FROM steps WHERE run = ? ORDER BY position";
        self.read(|connection| all(connection, sql, [id], |row| row.get(0)))
    }

    pub fn count(&self) -> anyhow::Result<usize> {
        let sql = "SELECT count(*) FROM runs";
        self.read(|connection| {
            Ok(connection.query_row(sql, [], |row| row.get::<_, u32>(0))? as usize)
        })
    }

    /// Those of `ids` that have no record.
    pub fn unknown(&self, mut ids: Vec<String>) -> anyhow::Result<Vec<String>> {
        self.read(|connection| {
            let mut select = connection.prepare("SELECT 1 FROM runs WHERE id = ?")?;
            ids.retain(|id| select.exists([id]) == Ok(false));
            Ok(ids)
        })
    }

    /// Its owner polls for this.
    pub fn request_cancel(&self, id: &RunId) -> anyhow::Result<()> {
        let sql = "UPDATE runs SET cancel_requested = 1 WHERE id = ?";
        self.write(|transaction| Ok(transaction.execute(sql, [id]).map(drop)?))
    }

    pub fn is_cancel_requested(&self, id: &RunId) -> anyhow::Result<bool> {
        let sql = "SELECT 1 FROM runs WHERE id = ? AND cancel_requested";
        self.read(|connection| Ok(connection.prepare_cached(sql)?.exists([id])?))
    }

    pub fn mark_collected(&self, id: &RunId, chars: usize) -> anyhow::Result<()> {
        let sql = "UPDATE runs SET collected = 1, read_chars = read_chars + ? WHERE id = ?";
        self.write(|transaction| {
            Ok(transaction.prepare_cached(sql)?.execute(params![chars as i64, id]).map(drop)?)
        })
    }

    pub fn check_writable(&self) -> anyhow::Result<()> {
        self.write(|_| self.presence.enter().map(drop).map_err(Into::into))
    }

    /// The ids of the runs that had ended by then, but for those whose parent still needs their changes.
    pub fn ended_by(&self, time_ms: i64) -> anyhow::Result<Vec<RunId>> {
        let _ = self.presence.sweep();
        let ended = self.headers(
            "WHERE created_ms <= ?1 AND updated_ms <= ?1 AND owner IS NULL
                AND (parent IS NULL OR parent NOT IN (SELECT id FROM runs WHERE owner IS NOT NULL))",
            [time_ms],
        )?;
        Ok(ended.into_iter().map(|run| run.id).collect())
    }

    pub fn remove(&self, ids: &[RunId]) -> anyhow::Result<()> {
        self.write(|transaction| {
            let mut delete = transaction.prepare("DELETE FROM runs WHERE id = ?")?;
            Ok(ids.iter().try_for_each(|id| delete.execute([id]).map(drop))?)
        })
    }

    /// Removed text stays in the file's free pages until this.
    pub fn compact(&self) -> anyhow::Result<()> {
        self.change(|connection| {
            Ok(connection.execute_batch(
                "PRAGMA temp_store = MEMORY; PRAGMA wal_checkpoint(TRUNCATE); VACUUM; PRAGMA \
                 wal_checkpoint(TRUNCATE)",
            )?)
        })
    }
}

pub(super) fn all<T>(
    connection: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnMut(&Row) -> rusqlite::Result<T>,
) -> anyhow::Result<Vec<T>> {
    Ok(connection.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
}
