//! A tool, `dsh_race`, that starts runs of its own.

wit_bindgen::generate!({ path: "../../../wit", world: "conducting-plugin" });

use dsh::plugin::children::{self, Ended, Isolation, Processor, Task};
use dsh::plugin::types::{Access, Call, Field, Value};
use exports::dsh::plugin::about::{self, Manifest};
use exports::dsh::plugin::conductor::{self, Check, Conclusion, Plan};
use exports::dsh::plugin::templates::{self, Parameter, ParameterKind, Rendered, Tool};

pub struct Race;

#[cfg(target_family = "wasm")]
export!(Race);

impl about::Guest for Race {
    fn describe() -> Manifest {
        Manifest {
            description: env!("CARGO_PKG_DESCRIPTION").into(),
            version: env!("CARGO_PKG_VERSION").into(),
            settings: Vec::new(),
        }
    }
}

impl templates::Guest for Race {
    fn tools() -> Result<Vec<Tool>, String> {
        let text = |name: &str, description: &str| Parameter {
            name: name.into(),
            description: description.into(),
            kind: ParameterKind::Text,
            required: true,
            default: None,
            choices: Vec::new(),
        };
        let attempts = Parameter {
            kind: ParameterKind::Integer,
            required: false,
            default: Some(Value::Integer(3)),
            choices: (2..=8).map(Value::Integer).collect(),
            ..text("attempts", "Each costs tokens until one has passed.")
        };
        Ok(vec![Tool {
            name: "dsh_race".into(),
            description: "Have DSH make several attempts at a hard task at once. The first to pass `verify` lands.".into(),
            access: Access::Write,
            parameters: vec![text("task", "Self-contained. {attempt} stands for the attempt's number."), text("verify", "A shell command that must exit 0."), attempts],
        }])
    }

    fn render(call: Call) -> Result<Rendered, String> {
        let Value::Text(prompt) = argument(&call, "task")? else {
            return Err("`task` is no text".into());
        };
        Ok(Rendered { prompt, processors: Vec::new(), model: None, effort: None })
    }
}

impl conductor::Guest for Race {
    fn plan_for(_: Call) -> Plan {
        Plan::Conduct
    }

    fn conduct(call: Call) -> Result<Conclusion, String> {
        let Value::Integer(attempts) = argument(&call, "attempts")? else {
            return Err("`attempts` is no number".into());
        };
        let ids = (1..=attempts).map(|number| children::start(&attempt(&call, number)?));
        let ids = ids.collect::<Result<Vec<_>, _>>()?;

        let mut failures = Vec::new();
        while let Some(Ended { id, error, answer, changed, .. }) = children::wait_any() {
            if let Some((code, message)) = error {
                failures.push(format!("{id}: {code}: {message}"));
                continue;
            }
            ids.iter().for_each(|other| children::cancel(other));
            let landing = (changed > 0).then(|| children::apply(&id)).transpose()?;
            let landed =
                children::wait_all().into_iter().find(|ended| Some(&ended.id) == landing.as_ref());
            let failure = landed
                .and_then(|ended| ended.error)
                .map(|(code, message)| format!("{id} did not land: {code}: {message}"));
            return Ok(conclusion(format!("{id} won.\n{answer}"), failure));
        }
        Ok(conclusion(failures.join("\n"), Some("no attempt passed".into())))
    }
}

/// Held, so that only the winner's changes land.
fn attempt(call: &Call, number: i64) -> Result<Task, String> {
    let options = vec![Field { name: "verify".into(), value: argument(call, "verify")? }];
    Ok(Task {
        title: format!("attempt {number}"),
        prompt: <Race as templates::Guest>::render(call.clone())?
            .prompt
            .replace("{attempt}", &number.to_string()),
        access: Access::Write,
        isolate: Some(Isolation::Hold),
        processors: vec![Processor { plugin: Some("delegation".into()), options, required: true }],
        model: None,
        effort: None,
    })
}

fn conclusion(answer: String, failure: Option<String>) -> Conclusion {
    let check = Check {
        name: "verify".into(),
        passed: failure.is_none(),
        detail: failure.unwrap_or_default(),
    };
    Conclusion { answer, checks: vec![check] }
}

fn argument(call: &Call, name: &str) -> Result<Value, String> {
    let found = call.arguments.iter().find(|field| field.name == name);
    found.map(|field| field.value.clone()).ok_or_else(|| format!("`{name}` is missing"))
}
