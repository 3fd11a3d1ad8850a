//! A prompt's values: the arguments, and the output of each `before` command that it comes to use.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use common::run::{self, Ending};
use common::shell::Shell;
use common::types::Call;
use minijinja::value::{Object, Value};

use crate::format::Tool;

/// Gives a command's output, or why there is none.
pub type Runner = fn(&str) -> Result<String, String>;

#[derive(Debug)]
pub struct Values {
    commands: BTreeMap<String, String>,
    runner: Runner,
    known: Mutex<BTreeMap<String, Result<Value, String>>>,
}

pub fn describe(command: &str) -> Result<String, String> {
    Ok(format!("(the output of `{command}`)"))
}

pub fn run(command: &str) -> Result<String, String> {
    let ran = run::command(command)?;
    match ran.ending {
        Ending::Code(0) => Ok(ran.output.trim_end().into()),
        _ => Err(format!("`{command}` failed, so nothing was delegated: {}", ran.output.trim())),
    }
}

impl Values {
    pub fn new(tool: &Tool, call: &Call, known: BTreeMap<String, Value>, runner: Runner) -> Self {
        let with_arguments = |command: &str| {
            let is_used = |name: &str| {
                ["$", "${"].iter().any(|mark| command.contains(&format!("{mark}{name}")))
            };
            let used = call.arguments.iter().filter(|argument| is_used(&argument.name));
            String::from_iter(used.map(|it| Shell::of(&call.cwd).assignment(&it.name, &it.value)))
                + command
        };
        let commands = tool
            .before
            .iter()
            .map(|(name, command)| (name.to_string(), with_arguments(command.get_ref().trim())));
        let known = known.into_iter().map(|(name, value)| (name, Ok(value)));
        Self { commands: commands.collect(), runner, known: Mutex::new(known.collect()) }
    }

    pub fn failure(&self) -> Option<String> {
        self.known.lock().ok()?.values().find_map(|value| value.clone().err())
    }
}

impl Object for Values {
    fn get_value(self: &Arc<Self>, name: &Value) -> Option<Value> {
        let (name, mut known) = (name.as_str()?, self.known.lock().ok()?);
        if !known.contains_key(name) {
            known.insert(name.into(), (self.runner)(self.commands.get(name)?).map(Value::from));
        }
        known[name].clone().ok()
    }
}
