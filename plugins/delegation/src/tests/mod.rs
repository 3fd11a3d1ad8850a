mod checks;
mod commands;
mod tools;

use common::run::{Ending, Ran};
use common::types::{Call, Field};

use crate::post_processor::{Action, Command, Exit, Outcome, Step, Verdict};
use crate::run::{Digests, Memo, Run};

const CWD: &str = "/home/me/my shop";

fn step(action: Action) -> Step {
    let (tool, output) = ("some_tool".into(), String::new());
    Step { turn: 1, tool, action, started: 0, finished: None, failed: false, output }
}

fn ended(line: &str, exit: Exit) -> Step {
    step(Action::Command(Command { line: line.into(), workdir: None, exit }))
}

fn ran(line: &str, code: i32) -> Step {
    ended(line, Exit::Code(code))
}

/// A completed turn whose steps ran one after another.
fn outcome(option: Field, mut steps: Vec<Step>) -> Outcome {
    for (position, step) in (0..).step_by(10).zip(&mut steps) {
        (step.started, step.finished) = (position, Some(position + 5));
    }
    Outcome {
        call: Call { tool: "any".into(), arguments: Vec::new(), cwd: CWD.into() },
        options: vec![option],
        answer: "Done.".into(),
        completed: true,
        turn: 1,
        turns_left: 3,
        steps,
        changes: Some(Vec::new()),
    }
}

fn verdict(outcome: Outcome) -> Verdict {
    crate::process(&outcome, &mut Fake::default()).unwrap()
}

#[derive(Default)]
struct Fake {
    exit_code: i32,
    files: Digests,
    by_others: Vec<String>,
    memo: Memo,
    has_escalated: bool,
}

impl Run for Fake {
    fn command(&mut self, _: &str) -> Result<Ran, String> {
        Ok(Ran { ending: Ending::Code(self.exit_code), output: "expected 3, got 4".into() })
    }

    fn digests(&self, _: &str) -> Result<Vec<(String, String)>, String> {
        Ok(self.files.clone().into_iter().collect())
    }

    fn changed_by_others(&self) -> Vec<String> {
        self.by_others.clone()
    }

    fn recall(&self) -> Memo {
        self.memo.clone()
    }

    fn remember(&mut self, memo: Memo) {
        self.memo = memo;
    }

    fn escalate(&mut self) {
        self.has_escalated = true;
    }
}
