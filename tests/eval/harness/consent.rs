//! Nothing is spent before the user has seen the bound and agreed.

use std::io::{BufRead, Write};

use anyhow::{Context, ensure};
use dsh_mcp::dsh::Dollars;

use super::options::Options;
use super::outcome::Arm;
use super::task::Task;

pub fn obtain(
    options: &Options,
    trials: &[(&Task, Arm)],
    keyboard: Option<&mut dyn BufRead>,
    screen: &mut dyn Write,
) -> anyhow::Result<()> {
    let conditions = &options.conditions;
    let (all, with) = (trials.len(), trials.iter().filter(|(_, arm)| *arm == Arm::With).count());
    let (claude, dsh) = (all as f64 * conditions.claude_cap, with as f64 * conditions.dsh_cap);
    writeln!(
        screen,
        "{all} trials of Claude Code on {}, {with} of them with dsh-mcp, each for up to {} \
         s.\nThey may spend up to {}: {} at Anthropic and {} at DeepSeek.\nBeyond that come one \
         short request to each, and a trial's last requests before its cap stops it.\nThe agents \
         run commands unasked, in a sandbox that has the network and these keys but not your \
         files.",
        conditions.model,
        conditions.seconds,
        Dollars(claude + dsh),
        Dollars(claude),
        Dollars(dsh),
    )?;
    if options.yes {
        return Ok(());
    }
    let keyboard = keyboard.context("there is no terminal to ask on: pass --yes to spend this")?;
    write!(screen, "Go on? [y/N] ")?;
    screen.flush()?;
    let mut answer = String::new();
    keyboard.read_line(&mut answer)?;
    ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was spent");
    Ok(())
}
