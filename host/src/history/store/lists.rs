//! Queries over many runs. A run with children counts as one, and a project is a list of folders.

use std::path::{MAIN_SEPARATOR, PathBuf};

use rusqlite::params;
use serde::Serialize;

use super::database::Store;
use super::queries::all;
use super::rows::{self, COLUMNS, header};
use crate::dsh::{Dollars, Tokens};
use crate::run::Header;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub runs: i64,
    #[serde(flatten)]
    pub tokens: Tokens,
    /// The runs of which some or all tokens are missing from the sums.
    pub uncounted_runs: i64,
    /// Of the runs that have one.
    pub cost: Option<Dollars>,
    pub unpriced_runs: i64,
    /// Of the reports and parts that callers were given.
    pub read_chars: i64,
}

#[derive(Debug, Clone, Copy)]
pub enum Grouping {
    /// Newest first.
    DayAndProject,
    /// Here a run's children count in its place, each for its last model.
    Model,
    All,
}

/// SQL, for a project in `?1`: whether the run was asked for in it, or worked in it or around it.
fn is_in_project() -> String {
    format!(
        "EXISTS (SELECT 1 FROM json_each(?1) WHERE instr(cwd || '{MAIN_SEPARATOR}', value) = 1
            OR instr(project || '{MAIN_SEPARATOR}', value) = 1 OR instr(value, cwd || \
         '{MAIN_SEPARATOR}') = 1)"
    )
}

fn folders(project: &[PathBuf]) -> String {
    serde_json::Value::from_iter(
        project.iter().map(|folder| folder.join("").to_string_lossy().into_owned()),
    )
    .to_string()
}

const NEWEST_FIRST: &str = "created_ms DESC, rowid DESC";

impl Store {
    /// The project's, and then the others.
    pub fn recent(
        &self,
        project: &[PathBuf],
        skipped: usize,
        limit: usize,
    ) -> anyhow::Result<Vec<Header>> {
        let clauses = format!(
            "WHERE parent IS NULL ORDER BY {} DESC, {NEWEST_FIRST} LIMIT ?2 OFFSET ?3",
            is_in_project()
        );
        let [limit, skipped] =
            [limit, skipped].map(|count| i64::try_from(count).unwrap_or(i64::MAX));
        self.headers(&clauses, params![folders(project), limit, skipped])
    }

    /// The project's newest run, or without a project anybody's. `prefers_live` looks among the live ones first.
    pub fn newest(
        &self,
        project: &[PathBuf],
        prefers_live: bool,
    ) -> anyhow::Result<Option<Header>> {
        let own = is_in_project();
        let clauses = format!(
            "WHERE parent IS NULL AND (?1 = '[]' OR {own} OR ?2 AND owner IS NOT NULL)
             ORDER BY ?2 AND owner IS NOT NULL DESC, {own} DESC, {NEWEST_FIRST} LIMIT 1"
        );
        Ok(self.headers(&clauses, params![folders(project), prefers_live])?.pop())
    }

    /// Some of those whose id starts so, with or without its `r-`.
    pub fn starting_with(&self, prefix: &str) -> anyhow::Result<Vec<Header>> {
        self.headers(
            &format!(
                "WHERE instr(id, ?1) = 1 OR instr(id, 'r-' || ?1) = 1 ORDER BY {NEWEST_FIRST} \
                 LIMIT 6"
            ),
            [prefix],
        )
    }

    /// The project's runs that are live, or that ended after `since_ms` and are uncollected.
    pub fn pending(
        &self,
        project: &[PathBuf],
        since_ms: i64,
        limit: u32,
    ) -> anyhow::Result<Vec<Header>> {
        let clauses = format!(
            "WHERE collected = 0 AND parent IS NULL AND (owner IS NOT NULL OR updated_ms > ?2) \
             AND {} ORDER BY {NEWEST_FIRST} LIMIT ?3",
            is_in_project()
        );
        self.headers(&clauses, params![folders(project), since_ms, limit])
    }

    /// Up to `limit` finished, uncollected runs of the project. No caller gets one twice.
    pub fn take_uncollected(&self, project: &[PathBuf], limit: u32) -> anyhow::Result<Vec<Header>> {
        let clauses = format!(
            "WHERE collected = 0 AND owner IS NULL AND parent IS NULL AND {} ORDER BY created_ms \
             LIMIT ?2",
            is_in_project()
        );
        let values = params![folders(project), limit];
        // Nearly always there is none, and then no write lock is needed.
        if self.headers(&clauses, values)?.is_empty() {
            return Ok(Vec::new());
        }
        let sql = format!(
            "UPDATE runs SET collected = 1 WHERE id IN (SELECT id FROM runs {clauses}) RETURNING \
             {COLUMNS}"
        );
        self.write(|transaction| all(transaction, &sql, values, header))
    }

    /// Each group with its names.
    pub fn usage(
        &self,
        since_ms: i64,
        grouping: Grouping,
    ) -> anyhow::Result<Vec<([String; 2], Usage)>> {
        let (names, counts) = match grouping {
            Grouping::DayAndProject => {
                ("date(created_ms / 1000, 'unixepoch', 'localtime'), project", "parent IS NULL")
            }
            Grouping::Model => (
                "'', coalesce((SELECT content ->> 'model' FROM parts WHERE run = runs.id AND name \
                 = 'facts'), 'unknown')",
                "session IS NOT NULL AND tokens_in IS NOT NULL",
            ),
            Grouping::All => ("'', ''", "parent IS NULL"),
        };
        let sql = format!(
            "SELECT {names}, count(*) FILTER (WHERE {counts}) AS runs,
                count(*) FILTER (WHERE {counts} AND (uncounted_requests OR session IS NOT NULL AND \
             tokens_in IS NULL AND tool != 'dsh_undo')) AS uncounted,
                count(*) FILTER (WHERE {counts} AND cost IS NULL AND tokens_in > 0) AS unpriced,
                sum(tokens_in) FILTER (WHERE {counts}) AS tokens_in,
                sum(tokens_cached) FILTER (WHERE {counts}) AS tokens_cached,
                sum(tokens_out) FILTER (WHERE {counts}) AS tokens_out,
                sum(cost) FILTER (WHERE {counts}) AS dollars, sum(read_chars) AS chars
            FROM runs WHERE created_ms >= ? GROUP BY 1, 2 HAVING runs > 0 ORDER BY 1 DESC, 2"
        );
        self.read(|connection| {
            all(connection, &sql, [since_ms], |row| {
                let usage = Usage {
                    runs: row.get("runs")?,
                    tokens: rows::tokens(row)?.unwrap_or_default(),
                    uncounted_runs: row.get("uncounted")?,
                    cost: row.get::<_, Option<f64>>("dollars")?.map(Dollars),
                    unpriced_runs: row.get("unpriced")?,
                    read_chars: row.get("chars")?,
                };
                Ok(([row.get(0)?, row.get(1)?], usage))
            })
        })
    }
}
