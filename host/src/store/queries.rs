use rusqlite::{
    Connection, OptionalExtension, Params, Row, Transaction, TransactionBehavior, params,
};
use serde::Serialize;

use super::database::version;
use super::{Header, Part, Store};

const COLUMNS: &str = "id, tool, title, cwd, project, state, activity, created_ms, started_ms, \
    updated_ms, session, tokens_in, tokens_cached, tokens_out";

/// A run's header, with the parts and steps that changed since it was last saved.
pub struct Update {
    pub header: Header,
    pub parts: Vec<(Part, String)>,
    pub steps: Vec<(usize, String)>,
}

#[derive(Debug, Serialize)]
pub struct DailyUsage {
    pub day: String,
    pub project: String,
    pub runs: i64,
    #[serde(rename = "in")]
    pub input: i64,
    pub cached: i64,
    #[serde(rename = "out")]
    pub output: i64,
}

impl Store {
    fn write<T>(&self, work: impl FnOnce(&Transaction) -> anyhow::Result<T>) -> anyhow::Result<T> {
        self.with(|connection| {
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
            let run = &update.header;
            let owner = if run.state.is_final() { None } else { Some(self.presence.enter()?) };
            let tokens = |index: usize| run.tokens.map(|tokens| tokens[index]);
            let sql = format!(
                "INSERT INTO runs ({COLUMNS}, owner)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15)
                 ON CONFLICT (id) DO UPDATE SET state = ?6, activity = ?7, started_ms = ?9,
                     updated_ms = ?10, session = ?11, tokens_in = ?12, tokens_cached = ?13,
                     tokens_out = ?14, owner = ?15"
            );
            transaction.prepare_cached(&sql)?.execute(params![
                run.id,
                run.tool,
                run.title,
                run.cwd,
                run.project,
                run.state.name(),
                run.activity,
                run.created_ms,
                run.started_ms,
                run.updated_ms,
                run.session,
                tokens(0),
                tokens(1),
                tokens(2),
                owner,
            ])?;
            for (part, content) in &update.parts {
                let mut insert =
                    transaction.prepare_cached("REPLACE INTO parts VALUES (?, ?, ?)")?;
                insert.execute(params![run.id, part.name(), content])?;
            }
            for (position, content) in &update.steps {
                let mut insert =
                    transaction.prepare_cached("REPLACE INTO steps VALUES (?, ?, ?)")?;
                insert.execute(params![run.id, *position as i64, content])?;
            }
            Ok(())
        })
    }

    /// Every reader of states calls this first, so that a dead server's run never reads as running.
    fn mark_interrupted(&self) -> anyhow::Result<()> {
        let sql = "SELECT DISTINCT owner FROM runs WHERE owner IS NOT NULL";
        let owners: Vec<String> =
            self.with(|connection| all(connection, sql, [], |row| row.get(0)))?;
        for owner in owners.iter().filter(|owner| !self.presence.is_alive(owner)) {
            let sql = "UPDATE runs SET state = 'interrupted', activity = '', owner = NULL WHERE owner = ?";
            self.write(|transaction| Ok(transaction.execute(sql, [owner])?))?;
        }
        Ok(())
    }

    fn headers(&self, clauses: &str, params: impl Params) -> anyhow::Result<Vec<Header>> {
        self.mark_interrupted()?;
        let sql = format!("SELECT {COLUMNS} FROM runs {clauses}");
        self.with(|connection| all(connection, &sql, params, header))
    }

    pub fn header(&self, id: &str) -> anyhow::Result<Option<Header>> {
        Ok(self.headers("WHERE id = ?", [id])?.pop())
    }

    /// Newest first.
    pub fn recent(&self, limit: u32) -> anyhow::Result<Vec<Header>> {
        self.headers("ORDER BY created_ms DESC, rowid DESC LIMIT ?", [limit])
    }

    pub fn unfinished_in(&self, session: &str) -> anyhow::Result<Option<Header>> {
        Ok(self.headers("WHERE owner IS NOT NULL AND session = ?", [session])?.pop())
    }

    pub fn part(&self, id: &str, part: Part) -> anyhow::Result<Option<String>> {
        self.with(|connection| {
            let mut select = connection
                .prepare_cached("SELECT content FROM parts WHERE run = ? AND name = ?")?;
            Ok(select.query_row([id, part.name()], |row| row.get(0)).optional()?)
        })
    }

    pub fn steps(&self, id: &str) -> anyhow::Result<Vec<String>> {
        let sql = "SELECT content FROM steps WHERE run = ? ORDER BY position";
        self.with(|connection| all(connection, sql, [id], |row| row.get(0)))
    }

    pub fn count(&self) -> anyhow::Result<usize> {
        let sql = "SELECT count(*) FROM runs";
        self.with(|connection| {
            Ok(connection.query_row(sql, [], |row| row.get::<_, u32>(0))? as usize)
        })
    }

    /// Those of `ids` that have no record.
    pub fn unknown(&self, mut ids: Vec<String>) -> anyhow::Result<Vec<String>> {
        self.with(|connection| {
            let mut select = connection.prepare("SELECT 1 FROM runs WHERE id = ?")?;
            ids.retain(|id| select.exists([id]) == Ok(false));
            Ok(ids)
        })
    }

    /// Its owner polls for this.
    pub fn request_cancel(&self, id: &str) -> anyhow::Result<()> {
        let sql = "UPDATE runs SET cancel_requested = 1 WHERE id = ?";
        self.write(|transaction| Ok(transaction.execute(sql, [id]).map(drop)?))
    }

    pub fn is_cancel_requested(&self, id: &str) -> anyhow::Result<bool> {
        let sql = "SELECT 1 FROM runs WHERE id = ? AND cancel_requested";
        self.with(|connection| Ok(connection.prepare_cached(sql)?.exists([id])?))
    }

    pub fn mark_collected(&self, id: &str) -> anyhow::Result<()> {
        let sql = "UPDATE runs SET collected = 1 WHERE id = ? AND collected = 0";
        self.write(|transaction| Ok(transaction.prepare_cached(sql)?.execute([id]).map(drop)?))
    }

    /// Up to `limit` finished, uncollected runs of a project, or in it. No caller gets one twice.
    pub fn take_uncollected(&self, project: &str, limit: u32) -> anyhow::Result<Vec<Header>> {
        let clauses = "WHERE collected = 0 AND owner IS NULL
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
                ifnull(sum(tokens_in), 0), ifnull(sum(tokens_cached), 0), ifnull(sum(tokens_out), 0)
            FROM runs GROUP BY day, project ORDER BY day DESC, project";
        self.with(|connection| {
            all(connection, sql, [], |row| {
                let (day, project, runs, input, cached, output) = row.try_into()?;
                Ok(DailyUsage { day, project, runs, input, cached, output })
            })
        })
    }

    /// The ids of the runs that had ended by then.
    pub fn ended_by(&self, time_ms: i64) -> anyhow::Result<Vec<String>> {
        let _ = self.presence.sweep();
        let ended = self
            .headers("WHERE created_ms <= ?1 AND updated_ms <= ?1 AND owner IS NULL", [time_ms])?;
        Ok(ended.into_iter().map(|run| run.id).collect())
    }

    pub fn remove(&self, ids: &[String]) -> anyhow::Result<()> {
        self.write(|transaction| {
            let mut delete = transaction.prepare("DELETE FROM runs WHERE id = ?")?;
            Ok(ids.iter().try_for_each(|id| delete.execute([id]).map(drop))?)
        })
    }

    /// Removed text stays in the file's free pages until this.
    pub fn compact(&self) -> anyhow::Result<()> {
        self.with(|connection| {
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

fn header(row: &Row) -> rusqlite::Result<Header> {
    let tokens = match row.get("tokens_in")? {
        Some(input) => Some([input, row.get("tokens_cached")?, row.get("tokens_out")?]),
        None => None,
    };
    Ok(Header {
        id: row.get("id")?,
        tool: row.get("tool")?,
        title: row.get("title")?,
        cwd: row.get("cwd")?,
        project: row.get("project")?,
        state: row.get("state")?,
        activity: row.get("activity")?,
        created_ms: row.get("created_ms")?,
        started_ms: row.get("started_ms")?,
        updated_ms: row.get("updated_ms")?,
        session: row.get("session")?,
        tokens,
    })
}
