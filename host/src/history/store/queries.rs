use rusqlite::{
    Connection, OptionalExtension, Params, Row, Transaction, TransactionBehavior, params,
};
use serde::Serialize;

use super::database::{Store, version};
use super::rows::{self, COLUMNS, Text, Update, header};
use crate::dsh::Tokens;
use crate::run::{Header, RunId};

#[derive(Debug, Serialize)]
pub struct DailyUsage {
    pub day: String,
    pub project: String,
    pub runs: i64,
    #[serde(flatten)]
    pub tokens: Tokens,
    /// The runs of which some or all tokens are missing from the sums.
    #[serde(rename = "uncountedRuns")]
    pub uncounted_runs: i64,
}

impl Store {
    fn write<T>(&self, work: impl FnOnce(&Transaction) -> anyhow::Result<T>) -> anyhow::Result<T> {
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
            let sql = "UPDATE runs SET state = 'interrupted', activity = '', owner = NULL WHERE owner = ?";
            self.write(|transaction| Ok(transaction.execute(sql, [owner])?))?;
        }
        Ok(())
    }

    fn headers(&self, clauses: &str, params: impl Params) -> anyhow::Result<Vec<Header>> {
        self.mark_interrupted()?;
        let sql = format!("SELECT {COLUMNS} FROM runs {clauses}");
        self.read(|connection| all(connection, &sql, params, header))
    }

    pub fn header(&self, id: &RunId) -> anyhow::Result<Option<Header>> {
        Ok(self.headers("WHERE id = ?", [id])?.pop())
    }

    /// Newest first, and a run with children as one.
    pub fn recent(&self, limit: u32) -> anyhow::Result<Vec<Header>> {
        self.headers("WHERE parent IS NULL ORDER BY created_ms DESC, rowid DESC LIMIT ?", [limit])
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

    pub fn mark_collected(&self, id: &RunId) -> anyhow::Result<()> {
        let sql = "UPDATE runs SET collected = 1 WHERE id = ? AND collected = 0";
        self.write(|transaction| Ok(transaction.prepare_cached(sql)?.execute([id]).map(drop)?))
    }

    /// Up to `limit` finished, uncollected runs of a project, or in it. No caller gets one twice.
    pub fn take_uncollected(&self, project: &str, limit: u32) -> anyhow::Result<Vec<Header>> {
        let clauses = "WHERE collected = 0 AND owner IS NULL AND parent IS NULL
             AND (project = ?1 OR cwd = ?1 OR substr(cwd, 1, length(?2)) = ?2)
             ORDER BY created_ms LIMIT ?3";
        let inside = format!("{project}{}", std::path::MAIN_SEPARATOR);
        let values = params![project, inside, limit];
        // Nearly always there is none, and then no write lock is needed.
        if self.headers(clauses, values)?.is_empty() {
            return Ok(Vec::new());
        }
        let sql = format!(
            "UPDATE runs SET collected = 1 WHERE id IN (SELECT id FROM runs {clauses}) RETURNING {COLUMNS}"
        );
        self.write(|transaction| all(transaction, &sql, values, header))
    }

    /// By local day, newest first.
    pub fn usage(&self) -> anyhow::Result<Vec<DailyUsage>> {
        let sql =
            "SELECT date(created_ms / 1000, 'unixepoch', 'localtime') AS day, project, count(*),
                count(*) FILTER (WHERE uncounted_requests OR session IS NOT NULL AND tokens_in IS NULL AND tool != 'dsh_undo'),
                sum(tokens_in) AS tokens_in, sum(tokens_cached) AS tokens_cached,
                sum(tokens_out) AS tokens_out
            FROM runs WHERE parent IS NULL GROUP BY day, project ORDER BY day DESC, project";
        self.read(|connection| {
            all(connection, sql, [], |row| {
                let (day, project, runs, uncounted_runs) = row.try_into()?;
                let tokens = rows::tokens(row)?.unwrap_or_default();
                Ok(DailyUsage { day, project, runs, tokens, uncounted_runs })
            })
        })
    }

    /// The ids of the runs that had ended by then.
    pub fn ended_by(&self, time_ms: i64) -> anyhow::Result<Vec<RunId>> {
        let _ = self.presence.sweep();
        let ended = self
            .headers("WHERE created_ms <= ?1 AND updated_ms <= ?1 AND owner IS NULL", [time_ms])?;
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
            Ok(connection.execute_batch("PRAGMA temp_store = MEMORY; PRAGMA wal_checkpoint(TRUNCATE); VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")?)
        })
    }
}

fn all<T>(
    connection: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnMut(&Row) -> rusqlite::Result<T>,
) -> anyhow::Result<Vec<T>> {
    Ok(connection.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
}
