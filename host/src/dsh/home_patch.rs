//! Adding rows to DSH's home-level patch. They are appended, since later rows win: that way the
//! user's comments and `!!js` values are never parsed and written back.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};
use serde_json::Value;

use super::profile::{dump, home_patch, redacted, yaml};
use crate::config::{Config, read_if_present, write_atomically};
use crate::dsh::{Installation, Pool, launch};

/// Rows that DSH has validated, not yet written.
pub struct HomePatch {
    pub file: PathBuf,
    /// As they will be appended. No part counts as a secret yet, or it could hide code from the
    /// person who approves it.
    pub text: String,
    /// What they change in DSH's composed configuration, without secrets.
    pub difference: String,
}

impl HomePatch {
    /// Changes nothing, and runs none of the patch's code. Blocks.
    pub fn prepare(config: &Config, dsh: &Installation, patch: &str) -> anyhow::Result<Self> {
        let rows = rows_of(patch).context("`patch` is not usable")?;
        if rows.is_empty() {
            bail!("`patch` holds no row. Give a YAML list such as `- {{id: ROW, config: {{…}}}}`.");
        }
        // Only a block list at the margin can be appended as it was typed.
        let as_typed = format!("{}\n", patch.trim_start_matches('\u{feff}').trim_end());
        let appendable = rows_of(&format!("- {{}}\n{as_typed}")).is_ok_and(|all| all[1..] == rows);
        let text = if appendable { as_typed } else { yaml::write_rows(&rows) };

        let mut trial =
            tempfile::Builder::new().suffix(".yml").tempfile_in(launch::neutral_dir(config))?;
        trial.write_all(text.as_bytes())?;
        let (before, after) = (dump(config, dsh, None)?, dump(config, dsh, Some(trial.path()))?);
        if let Some(complaint) =
            after.complaints.lines().find(|line| !before.complaints.contains(line))
        {
            let complaint = complaint.rsplit("] ").next().unwrap_or(complaint);
            bail!("DSH does not accept the patch ({complaint}). dsh://self/config lists the ids.");
        }
        let only_in = |these: &[Value], those: &[Value], sign: char| {
            let rows = these.iter().filter(|row| !those.contains(row)).cloned().collect();
            redacted(rows).lines().map(|line| format!("{sign}{}\n", &line[1..])).collect::<String>()
        };
        let rows =
            only_in(&before.rows, &after.rows, '-') + &only_in(&after.rows, &before.rows, '+');
        let rows = if rows.is_empty() { "none in this profile" } else { &rows };
        let difference = format!("The difference in DSH's configuration:\n\n{rows}");
        let patch = Self { file: home_patch(config), text, difference };
        patch.appended_to(patch.read()?.as_deref().unwrap_or_default())?;
        Ok(patch)
    }

    /// Writes the rows, and takes them back unless DSH boots cleanly. Returns the backup's path.
    /// Blocks, on a thread of the runtime's blocking pool.
    pub fn apply(&self, pool: &Pool, dsh: &Installation) -> anyhow::Result<Option<PathBuf>> {
        let earlier = self.read()?;
        let updated = self.appended_to(earlier.as_deref().unwrap_or_default())?;
        let stamp = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S%.3f");
        let backup = self.file.with_extension(format!("yml.{stamp}.bak"));
        if let Some(earlier) = &earlier {
            write_atomically(&backup, earlier.as_bytes()).context("cannot write a backup")?;
        }
        write_atomically(&self.file, updated.as_bytes())
            .with_context(|| format!("cannot write {}", self.file.display()))?;

        let problem = match tokio::runtime::Handle::current().block_on(pool.boot_unrestricted(dsh))
        {
            Ok(None) => return Ok(earlier.map(|_| backup)),
            Ok(Some(broken_rows)) => broken_rows,
            Err(failure) => failure.message,
        };
        match &earlier {
            Some(earlier) => write_atomically(&self.file, earlier.as_bytes())
                .and_then(|()| std::fs::remove_file(&backup)),
            None => std::fs::remove_file(&self.file),
        }
        .with_context(|| format!("DSH no longer boots cleanly: restore {}", backup.display()))?;
        bail!("DSH did not boot cleanly with the patch, so it was rolled back:\n{problem}")
    }

    fn read(&self) -> anyhow::Result<Option<String>> {
        read_if_present(&self.file).with_context(|| format!("cannot read {}", self.file.display()))
    }

    fn appended_to(&self, earlier: &str) -> anyhow::Result<String> {
        let name = self.file.display();
        let mut expected = rows_of(earlier).with_context(|| format!("fix {name} first"))?;
        // DSH's template for an empty patch ends in `[]`.
        let kept = earlier
            .split_inclusive('\n')
            .filter(|line| !expected.is_empty() || line.trim() != "[]");
        let mut text: String = kept.collect();
        let newline = if earlier.contains("\r\n") { "\r\n" } else { "\n" };
        if !text.is_empty() && !text.ends_with('\n') {
            text.push_str(newline);
        }
        text.extend(self.text.lines().flat_map(|line| [line, newline]));
        expected.extend(rows_of(&self.text)?);
        if rows_of(&text).ok() != Some(expected) {
            bail!("rows cannot be appended to {name}: write it as a list with `- ` at the margin");
        }
        Ok(text)
    }
}

fn rows_of(text: &str) -> anyhow::Result<Vec<Value>> {
    match yaml::parse(text).map_err(|error| anyhow!("it is not valid YAML: {error}"))? {
        Value::Null => Ok(Vec::new()),
        Value::Array(rows) if rows.iter().all(Value::is_object) => Ok(rows),
        _ => bail!("it must be a YAML list of rows, such as `- {{id: ROW, config: {{…}}}}`"),
    }
}
