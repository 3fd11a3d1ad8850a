//! The four delegation tools, and the processors that hold their answers to the facts.
//!
//! Any plugin can ask for the processors, with the `options` that it wants.

mod commands;
mod excerpt;
mod looks;
mod options;
mod protect;
mod run;
#[cfg(test)]
mod tests;
mod tools;
mod verify;

use bindings::exports::dsh::plugin::{post_processor, pre_processor, templates};
use common::types::Call;
use options::Options;
use post_processor::{Outcome, Verdict};
use pre_processor::Opening;
use run::{Host, Memo, Run};

common::plugin!("checking-plugin", "dsh:plugin/workspace@0.1.1" => workspace, "dsh:plugin/run@0.1.1" => run);
common::about_this_crate!(run::ESCALATE_TO);

impl templates::Guest for Plugin {
    fn tools() -> Result<Vec<templates::Tool>, String> {
        common::log_panics();
        Ok(tools::list())
    }

    fn render(call: Call) -> Result<templates::Rendered, String> {
        common::log_panics();
        tools::render(&call)
    }
}

impl pre_processor::Guest for Plugin {
    fn prepare(opening: Opening) -> Result<String, String> {
        common::log_panics();
        prepare(opening, &mut Host)
    }
}

impl post_processor::Guest for Plugin {
    fn process(outcome: Outcome) -> Result<Verdict, String> {
        common::log_panics();
        process(&outcome, &mut Host)
    }
}

fn prepare(
    Opening { options, mut prompt, continues, .. }: Opening,
    run: &mut dyn Run,
) -> Result<String, String> {
    let Options { verify, reproduce, protect, .. } = Options::parse(&options)?;
    if verify.is_none() && protect.is_empty() {
        return Ok(prompt);
    }
    // First, since a glob that is wrong should not wait for the check.
    protect::digests(protect, run)?;
    let mut memo = Memo { passed_before: false, ..run.recall() };
    if let Some(command) = verify {
        prompt += &verify::brief(command, &prompt);
        if reproduce && !continues {
            prompt += &verify::reproduce(command, run, &mut memo);
        }
    }
    prompt += &protect::begin(protect, run, &mut memo)?;
    run.remember(memo);
    Ok(prompt)
}

fn process(outcome: &Outcome, run: &mut dyn Run) -> Result<Verdict, String> {
    let options = Options::parse(&outcome.options)?;
    let mut verdict = Verdict {
        answer: None,
        notes: Vec::new(),
        warnings: Vec::new(),
        checks: Vec::new(),
        follow_up: None,
    };
    let mut complaints = Vec::new();
    match options.verify {
        Some(command) => complaints.extend(verify::judge(command, outcome, run, &mut verdict)),
        None if options.last_command => verdict.notes.extend(commands::last(outcome)),
        None => {}
    }
    if !options.protect.is_empty() {
        complaints.extend(protect::judge(options.protect, outcome, run, &mut verdict)?);
    }
    if options.commands {
        commands::report(outcome, &mut verdict);
    }
    if !complaints.is_empty() && outcome.completed && outcome.turns_left > 0 {
        verdict.follow_up = Some(format!(
            "{}\nThen give your whole answer again, as it replaces the last one. If it cannot be \
             done, say why.",
            complaints.join("\n")
        ));
        if outcome.turns_left == 1 {
            run.escalate();
        }
    }
    Ok(verdict)
}
