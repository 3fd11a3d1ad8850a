//! Checks and renders a prompt. Arguments reach it only as values, never as source.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use common::types::{Call, Value};
use minijinja::machinery::{Instruction, get_compiled_template};
use minijinja::{Environment, Error, ErrorKind};
use toml::Spanned;

use crate::before::{Runner, Values};
use crate::format::Tool;
use crate::source::Mistake;

pub const CWD: &str = "cwd";
pub const ITEM: &str = "item";
/// What Jinja defines inside loops and macros.
const IMPLICIT: [&str; 2] = ["loop", "caller"];
const LOOP_METHODS: [&str; 2] = ["cycle", "changed"];

/// Finds unknown names in every branch, where rendering finds only those in the branches it takes.
///
/// `Template::undeclared_variables` would not do: it gives no line, overlooks `name[:3]`, and
/// objects to a variable that is set inside an `if`.
pub fn check(prompt: &Spanned<String>, parameters: &[&str]) -> Result<(), Mistake> {
    let environment = Environment::new();
    let template =
        environment.template_from_str(prompt.get_ref()).map_err(|error| mistake(prompt, &error))?;
    let compiled = &get_compiled_template(&template).instructions;
    let instructions = || (0..).map_while(|index| Some((index, compiled.get(index)?)));

    let mut known: HashSet<&str> =
        parameters.iter().copied().chain([CWD]).chain(IMPLICIT).collect();
    known.extend(environment.globals().map(|(name, _)| name));
    known.extend(instructions().filter_map(|(_, instruction)| match instruction {
        Instruction::StoreLocal(name) => Some(*name),
        _ => None,
    }));
    let mut state = environment.empty_state();
    let is = |kind| move |error: Error| error.kind() == kind;
    for (index, instruction) in instructions() {
        let message = match instruction {
            Instruction::Lookup(name) if !known.contains(name) => {
                let declared =
                    if parameters.is_empty() { "none".into() } else { parameters.join(", ") };
                format!(
                    "the prompt uses `{name}`, which is not declared: add [tool.params.{name}] \
                     (declared: {declared})"
                )
            }
            Instruction::CallFunction(name, _) if !known.contains(name) => {
                format!("there is no function `{name}`")
            }
            Instruction::CallMethod(name, _) if !LOOP_METHODS.contains(name) => {
                format!("values have no method `{name}`: use a filter, as in `text | upper`")
            }
            Instruction::ApplyFilter(name, ..)
                if state.apply_filter(name, &[]).is_err_and(is(ErrorKind::UnknownFilter)) =>
            {
                format!("there is no filter `{name}`")
            }
            Instruction::PerformTest(name, ..)
                if state.perform_test(name, &[]).is_err_and(is(ErrorKind::UnknownTest)) =>
            {
                format!("there is no test `{name}`")
            }
            _ => continue,
        };
        return Err(Mistake::in_template(prompt, compiled.get_line(index), message));
    }
    Ok(())
}

pub fn render(tool: &Tool, call: &Call, runner: Runner) -> Result<String, Mistake> {
    let mut context: BTreeMap<String, minijinja::Value> = call
        .arguments
        .iter()
        .map(|argument| (argument.name.clone(), jinja_value(&argument.value)))
        .collect();
    context.insert(CWD.into(), call.cwd.as_str().into());
    let (prompt, values) = (&tool.prompt, Arc::new(Values::new(tool, call, context, runner)));
    let rendered = Environment::new()
        .render_str(prompt.get_ref(), minijinja::Value::from_dyn_object(values.clone()));
    values.failure().map_or(Ok(()), |failure| Err(Mistake::at(prompt, failure)))?;
    rendered.map_err(|error| mistake(prompt, &error))
}

fn jinja_value(value: &Value) -> minijinja::Value {
    match value {
        Value::Text(text) => text.into(),
        Value::Integer(integer) => (*integer).into(),
        // The caller wrote 3, not 3.0.
        Value::Number(number) if *number == (*number as i32).into() => (*number as i32).into(),
        Value::Number(number) => (*number).into(),
        Value::Boolean(boolean) => (*boolean).into(),
        Value::Texts(texts) => texts.iter().collect(),
    }
}

fn mistake(prompt: &Spanned<String>, error: &Error) -> Mistake {
    let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
    Mistake::in_template(prompt, error.line(), format!("{} in the prompt{detail}", error.kind()))
}
