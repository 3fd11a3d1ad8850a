//! Output: colour and tables on a terminal, plain and verbatim when piped.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use console::{Alignment, Term, measure_text_width, pad_str, style, truncate_str};
use indicatif::{ProgressBar, ProgressStyle};

use super::wording::{report_line, with_commands};
use crate::report::{Content, Format, Response};
use crate::text::printable;

pub fn write(bytes: &[u8]) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    Ok(out.write_all(bytes).and_then(|()| out.flush())?)
}

/// A line of our own words, which may be styled.
pub fn say(line: impl std::fmt::Display) -> anyhow::Result<()> {
    write(format!("{line}\n").as_bytes())
}

/// A line for the person, apart from the result.
pub fn remark(line: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Text that others wrote, which must not drive a terminal.
pub fn show(text: &[u8]) -> anyhow::Result<()> {
    if io::stdout().is_terminal() {
        return say(printable(String::from_utf8_lossy(text).trim_end()));
    }
    write(text)
}

pub fn diff(patch: &str) -> anyhow::Result<()> {
    if !io::stdout().is_terminal() {
        return write(patch.as_bytes());
    }
    let mut is_heading = false;
    printable(patch).lines().try_for_each(|line| {
        is_heading = line.starts_with("diff ") || is_heading && !line.starts_with("@@");
        say(match line.chars().next() {
            _ if is_heading => style(line).bold(),
            Some('+') => style(line).green(),
            Some('-') => style(line).red(),
            Some('@') => style(line).cyan(),
            _ => style(line),
        })
    })
}

pub fn json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    say(serde_json::to_string_pretty(value)?)
}

pub fn fail(message: &str) -> ExitCode {
    remark(format_args!(
        "{} {}",
        style("error:").red().bold().for_stderr(),
        printable(&with_commands(message))
    ));
    ExitCode::FAILURE
}

/// A tool's response. A call that was refused goes to standard error.
pub fn respond(response: &Response) -> anyhow::Result<ExitCode> {
    if let (Content::Refused(error), Format::Text) = (&response.content, response.format) {
        return Ok(fail(&error.headed()));
    }
    let mut response = response.print();
    if response.json.is_none() {
        response.text = Vec::from_iter(response.text.split('\n').map(report_line)).join("\n");
    }
    if io::stdout().is_terminal() {
        for line in printable(&response.text).lines() {
            match line.strip_prefix("[mcp]") {
                Some(fact) if fact.starts_with(" error:") => say(style(line).red())?,
                Some(fact) if fact.starts_with(" warning:") => say(style(line).yellow())?,
                Some(fact) => say(format_args!("{}{fact}", style("[mcp]").dim()))?,
                None => say(line)?,
            }
        }
    } else {
        say(&response.text)?;
    }
    Ok(if response.is_error { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Piped, it is the rows alone, with tabs between their cells. Each cell is one line.
pub fn table<const N: usize>(headings: [&str; N], rows: &[[String; N]]) -> anyhow::Result<()> {
    if !io::stdout().is_terminal() {
        return write(rows.iter().map(|row| row.join("\t") + "\n").collect::<String>().as_bytes());
    }
    let headings = headings.map(|heading| style(heading).bold().to_string());
    let all = || std::iter::once(&headings).chain(rows);
    let widths: [usize; N] = std::array::from_fn(|column| {
        all().map(|row| measure_text_width(&row[column])).max().unwrap_or(0)
    });
    let screen = usize::from(Term::stdout().size().1);
    all().try_for_each(|row| {
        let cells =
            row.iter().zip(widths).map(|(cell, width)| pad_str(cell, width, Alignment::Left, None));
        say(truncate_str(cells.collect::<Vec<_>>().join("  ").trim_end(), screen, "…"))
    })
}

/// What is being waited for, on standard error: a spinner on a terminal, and else a line a step. An
/// activity that starts with `DONE/TOTAL` gets a bar.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn start() -> Self {
        let look = ProgressStyle::with_template("{spinner:.cyan} {elapsed:>3.dim} {wide_msg}");
        Self(ProgressBar::new_spinner().with_style(look.expect("the template is valid")))
    }

    pub fn set(&self, activity: &str) {
        if self.0.is_hidden() {
            return remark(format_args!("… {activity}"));
        }
        let counts = activity.split(' ').next().and_then(|word| word.split_once('/'));
        if let Some((Ok(done), Ok(total))) =
            counts.map(|(done, total)| (done.parse(), total.parse()))
        {
            let look = ProgressStyle::with_template(
                "{spinner:.cyan} {elapsed:>3.dim} {bar:30.cyan} {wide_msg}",
            );
            self.0.set_style(look.expect("the template is valid"));
            self.0.set_length(total);
            self.0.set_position(done);
        }
        self.0.set_message(activity.to_owned());
        self.0.enable_steady_tick(Duration::from_millis(100));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
