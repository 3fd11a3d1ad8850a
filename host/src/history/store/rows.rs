//! A run as the store's tables hold it.

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Row, ToSql, Transaction, params};

use crate::dsh::{Dollars, Tokens};
use crate::run::{Header, RunId, State};

pub const COLUMNS: &str = "id, tool, title, cwd, project, state, activity, created_ms, \
                           started_ms, updated_ms, session, tokens_in, tokens_cached, tokens_out, \
                           uncounted_requests, cost, parent";

/// A run's larger texts, read only when asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Text {
    /// JSON, with its secrets sealed.
    #[strum(serialize = "plan")]
    Terms,
    /// JSON.
    Facts,
    Answer,
    /// Kept only if a post-processor rewrote it.
    OriginalAnswer,
    Reasoning,
    /// JSON: what each plugin asked to have remembered.
    Memos,
}

/// A run's header, with the texts and steps that changed since it was last saved.
pub struct Update {
    pub header: Header,
    pub texts: Vec<(Text, String)>,
    pub steps: Vec<(usize, String)>,
}

impl Update {
    pub(super) fn write(
        &self,
        transaction: &Transaction,
        owner: Option<&str>,
    ) -> rusqlite::Result<()> {
        let run = &self.header;
        let count = |pick: fn(Tokens) -> u64| run.tokens.map(|tokens| pick(tokens).cast_signed());
        let sql = format!(
            "INSERT INTO runs ({COLUMNS}, owner)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, \
             ?18)
             ON CONFLICT (id) DO UPDATE SET state = ?6, activity = ?7, started_ms = ?9,
                 updated_ms = ?10, session = ?11, tokens_in = ?12, tokens_cached = ?13,
                 tokens_out = ?14, uncounted_requests = ?15, cost = ?16, owner = ?18"
        );
        transaction.prepare_cached(&sql)?.execute(params![
            run.id,
            run.tool,
            run.title,
            run.cwd,
            run.project,
            run.state.to_string(),
            run.activity,
            run.created_ms,
            run.started_ms,
            run.updated_ms,
            run.session,
            count(|tokens| tokens.input),
            count(|tokens| tokens.cached),
            count(|tokens| tokens.output),
            run.uncounted_requests,
            run.cost.map(|cost| cost.0),
            run.parent,
            owner,
        ])?;
        for (text, content) in &self.texts {
            let mut insert = transaction.prepare_cached("REPLACE INTO parts VALUES (?, ?, ?)")?;
            insert.execute(params![run.id, <&str>::from(text), content])?;
        }
        for (position, content) in &self.steps {
            let mut insert = transaction.prepare_cached("REPLACE INTO steps VALUES (?, ?, ?)")?;
            insert.execute(params![run.id, *position as i64, content])?;
        }
        Ok(())
    }
}

pub fn tokens(row: &Row) -> rusqlite::Result<Option<Tokens>> {
    let count = |name| row.get::<_, Option<i64>>(name).map(|count| count.map(i64::cast_unsigned));
    let counts = count("tokens_in")?.zip(count("tokens_cached")?).zip(count("tokens_out")?);
    Ok(counts.map(|((input, cached), output)| Tokens { input, cached, output }))
}

pub fn header(row: &Row) -> rusqlite::Result<Header> {
    Ok(Header {
        id: row.get("id")?,
        tool: row.get("tool")?,
        title: row.get("title")?,
        cwd: row.get("cwd")?,
        project: row.get("project")?,
        parent: row.get("parent")?,
        state: row.get("state")?,
        activity: row.get("activity")?,
        created_ms: row.get("created_ms")?,
        started_ms: row.get("started_ms")?,
        updated_ms: row.get("updated_ms")?,
        session: row.get("session")?,
        tokens: tokens(row)?,
        uncounted_requests: row.get("uncounted_requests")?,
        cost: row.get::<_, Option<f64>>("cost")?.map(Dollars),
    })
}

impl ToSql for RunId {
    fn to_sql(&self, target: Assign) -> rusqlite::Result<()> {
        self.as_str().to_sql(target)
    }
}

impl FromSql for RunId {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_str()?.parse().map_err(FromSqlError::other)
    }
}

impl FromSql for State {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_str()?.parse().map_err(FromSqlError::other)
    }
}
