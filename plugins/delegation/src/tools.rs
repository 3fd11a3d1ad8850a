//! What the calling model reads, and what the agent is told.

use common::types::{Access, Call, Value};
use common::{field, text_of, value_of, verify_instruction};

use crate::options::{COMMANDS, LAST_COMMAND, PROTECT, REPRODUCE, VERIFY};
use crate::templates::{Parameter, ParameterKind, Processor, Rendered, Tool};

const TASK: &str = "task";

struct Recipe {
    name: &'static str,
    access: Access,
    description: &'static str,
    task: &'static str,
    /// How the agent should go about it.
    method: &'static [&'static str],
    /// What its last message should hold.
    answer: &'static str,
}

const FINISH_EVERYWHERE: &str = "When you rename, move or change something that is used \
                                 elsewhere, search the whole workspace for every use (code, \
                                 tests, config, docs, strings), update them all, then search \
                                 again to confirm that none is left. Keep to the task and the \
                                 code's conventions, and do not commit unless asked.";

const DELEGATE: Recipe = Recipe {
    name: "delegate_to_dsh",
    access: Access::Write,
    description: "Hand a coding task to DSH, a local agent on a cheap model that reads, edits and \
                  runs commands in the workspace. Use it for well-specified work that would take \
                  you many steps: a feature, a refactor, a rename or migration across files, \
                  tests, docs. Returns a short answer plus the changed files as the server saw \
                  them; dsh_undo reverts them.",
    task: "Self-contained, as DSH cannot see this conversation: the goal, known paths, \
           constraints and how to tell that it is done.",
    method: &[
        "Carry out the task completely, and run the checks that cover your change.",
        FINISH_EVERYWHERE,
    ],
    answer: "what you did, with path:line, what you checked, and anything left undone",
};

const INVESTIGATE: Recipe = Recipe {
    name: "dsh_investigate",
    access: Access::ReadOnly,
    description: "Have DSH, a local agent on a cheap model, answer a question about the code \
                  instead of reading many files yourself: where something is, how it works, why \
                  it fails, what a change would touch, a review. Read-only, enforced by a \
                  sandbox; calls can run in parallel. Returns a short answer with path:line \
                  evidence, and flags citations that do not exist.",
    task: "The question, self-contained, as DSH cannot see this conversation. Give known paths or \
           symbols, and what the answer should hold.",
    method: &["Investigate; the workspace is read-only. Read the code before you make a claim \
               about it, and follow it across files. If asked for all of something, search until \
               the list is complete."],
    answer: "the conclusion first, then the evidence as path:line, relative to the workspace and \
             only for lines that you saw. Say what is inferred or was not found",
};

const FIX: Recipe = Recipe {
    name: "dsh_fix",
    access: Access::Write,
    description: "Have DSH, a local agent on a cheap model, find and fix the cause of a bug, a \
                  failing test, or build or lint errors. Give `verify` whenever a command can \
                  prove the fix: the server runs it, and sends DSH back up to 3 times while it \
                  fails. Returns the cause, the fix and the changed files.",
    task: "Self-contained, as DSH cannot see this conversation: the symptom or error text, how to \
           reproduce it, the right behaviour.",
    method: &[
        "Reproduce the problem if you can, find its root cause, and make the smallest change that \
         fixes it wherever it occurs. Never skip or weaken a test to make it pass.",
        FINISH_EVERYWHERE,
    ],
    answer: "the cause and the fix, with path:line, what you checked, and anything still broken",
};

const EXECUTE: Recipe = Recipe {
    name: "dsh_execute",
    access: Access::Write,
    description: "Have DSH, a local agent on a cheap model, run builds, tests or scripts and \
                  digest their output, so that long logs stay out of your context. Returns a \
                  summary, then each command's real exit code and key output. It is told not to \
                  repair anything (use dsh_fix), and you are warned if existing files change.",
    task: "What to run and what you want to know. Self-contained, as DSH cannot see this \
           conversation.",
    method: &["Run what the task asks for and report on it. Do not edit files or repair failures \
               unless it says to. Run each command by itself, without a pipe or `|| true` that \
               would hide its exit code."],
    answer: "the result and, for a failure, its likely cause with path:line. Exit codes and key \
             output are appended for you, so do not retype them",
};

const RECIPES: [&Recipe; 4] = [&DELEGATE, &INVESTIGATE, &FIX, &EXECUTE];

pub fn list() -> Vec<Tool> {
    RECIPES.into_iter().map(describe).collect()
}

fn describe(recipe: &Recipe) -> Tool {
    let mut parameters = vec![text_parameter(TASK, recipe.task, true)];
    if [FIX.name, DELEGATE.name].contains(&recipe.name) {
        let description =
            "A shell command that must exit 0 in the workspace, such as `cargo test`.";
        parameters.push(text_parameter(VERIFY, description, false));
        let protect = text_parameter(
            PROTECT,
            "Globs of files that must end unchanged, such as tests.",
            false,
        );
        parameters.push(Parameter { kind: ParameterKind::Texts, ..protect });
    }
    Tool {
        name: recipe.name.into(),
        description: recipe.description.into(),
        access: recipe.access,
        parameters,
    }
}

fn text_parameter(name: &str, description: &str, required: bool) -> Parameter {
    Parameter {
        name: name.into(),
        description: description.into(),
        kind: ParameterKind::Text,
        required,
        default: None,
        choices: Vec::new(),
    }
}

pub fn render(call: &Call) -> Result<Rendered, String> {
    let recipe = RECIPES.into_iter().find(|recipe| recipe.name == call.tool);
    let recipe = recipe.ok_or_else(|| format!("there is no tool `{}`", call.tool))?;
    let task = text_of(&call.arguments, TASK).ok_or("`task` is empty: say what DSH should do")?;

    // The fixed text comes first, so that the model's prompt cache covers it.
    let mut prompt = format!(
        "Another agent delegated the task below. It cannot answer questions, so make sensible \
         assumptions and state them. {}\nIt reads only your last message. Keep that short, in the \
         task's language and without pasted files: {}.\n\n<task>\n{task}\n</task>",
        recipe.method.join(" "),
        recipe.answer,
    );
    let mut options = Vec::new();
    if let Some(command) = text_of(&call.arguments, VERIFY).map(str::trim) {
        prompt = format!("{prompt}\n\n{}", verify_instruction(command));
        options.push(field(VERIFY, Value::Text(command.into())));
        options.extend((recipe.name == FIX.name).then(|| field(REPRODUCE, Value::Boolean(true))));
    }
    if let Some(Value::Texts(globs)) = value_of(&call.arguments, PROTECT) {
        let globs: Vec<_> = globs.iter().filter(|glob| !glob.trim().is_empty()).cloned().collect();
        options.extend((!globs.is_empty()).then(|| field(PROTECT, Value::Texts(globs))));
    }
    let required = !options.is_empty();
    let processor = if recipe.name == INVESTIGATE.name {
        Processor { plugin: Some("citations".into()), options: Vec::new(), required: false }
    } else {
        let shown = if recipe.name == EXECUTE.name { COMMANDS } else { LAST_COMMAND };
        options.push(field(shown, Value::Boolean(true)));
        Processor { plugin: None, options, required }
    };
    Ok(Rendered { prompt, processors: vec![processor], model: None, effort: None })
}
