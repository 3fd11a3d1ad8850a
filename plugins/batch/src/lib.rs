//! `dsh_batch`: one isolated run for each item.

use bindings::exports::dsh::plugin::conductor::{self, Conclusion, Plan};
use bindings::exports::dsh::plugin::templates::{self, Parameter, ParameterKind, Rendered, Tool};
use common::children::{Isolation, Processor, Task};
use common::shell::Shell;
use common::types::{Access, Call, Value};
use common::{field, items, text_of, value_of};

common::plugin!("conducting-plugin", "dsh:plugin/workspace@0.1.1" => workspace, "dsh:plugin/run@0.1.1" => run, "dsh:plugin/children@0.1.1" => children);
common::about_this_crate!();

const PLACEHOLDER: &str = "{item}";
/// It comes first, so that the model's prompt cache covers it.
const METHOD: &str = "Another agent delegated the task below. It cannot answer questions, so make \
                      sensible assumptions. Others are doing the same for other items, so change \
                      only what this item needs. Keep to the code's conventions, and do not \
                      commit. End with one line on what you did.";

impl templates::Guest for Plugin {
    fn tools() -> Result<Vec<Tool>, String> {
        let parameter = |name: &str, kind, required, description: &str| Parameter {
            name: name.into(),
            description: description.into(),
            kind,
            required,
            default: None,
            choices: Vec::new(),
        };
        Ok(vec![Tool {
            name: "dsh_batch".into(),
            description: "Have DSH make the same change for each of up to 500 items (files, \
                          packages), in parallel, each in its own copy of the workspace. What \
                          passes lands; one short report."
                .into(),
            access: Access::Write,
            parameters: vec![
                parameter(
                    "task",
                    ParameterKind::Text,
                    true,
                    "Self-contained, with {item} for the item.",
                ),
                parameter("items", ParameterKind::Texts, true, ""),
                parameter(
                    "verify",
                    ParameterKind::Text,
                    false,
                    "A shell command that must exit 0, with {item}.",
                ),
            ],
        }])
    }

    fn render(call: Call) -> Result<Rendered, String> {
        common::log_panics();
        items::check("items", items_of(&call))?;
        items_of(&call).iter().try_for_each(|item| task(&call, item).map(drop))?;
        let prompt = format!(
            "For each of {} items: {}",
            items_of(&call).len(),
            text_of(&call.arguments, "task").unwrap_or_default()
        );
        Ok(Rendered { prompt, processors: Vec::new(), model: None, effort: None })
    }
}

impl conductor::Guest for Plugin {
    fn plan_for(_: Call) -> Plan {
        Plan::Conduct
    }

    fn conduct(call: Call) -> Result<Conclusion, String> {
        common::log_panics();
        Ok(common::conclusion!(items::run_each(items_of(&call), |item| task(&call, item))))
    }
}

fn items_of(call: &Call) -> &[String] {
    if let Some(Value::Texts(items)) = value_of(&call.arguments, "items") { items } else { &[] }
}

fn task(call: &Call, item: &str) -> Result<Task, String> {
    let task = text_of(&call.arguments, "task").ok_or("`task` is empty: say what DSH should do")?;
    let task = if task.contains(PLACEHOLDER) {
        task.replace(PLACEHOLDER, item)
    } else {
        format!("{task}\n\nThe item: {item}")
    };
    let verify = text_of(&call.arguments, "verify")
        .map(|command| Shell::of(&call.cwd).with_item(command.trim(), item));
    let options =
        Vec::from_iter(verify.transpose()?.map(|command| field("verify", Value::Text(command))));
    Ok(Task {
        title: item.into(),
        prompt: format!("{METHOD}\n\n<task>\n{task}\n</task>"),
        access: Access::Write,
        isolate: Some(Isolation::Merge),
        processors: vec![Processor {
            plugin: Some("delegation".into()),
            required: !options.is_empty(),
            options,
        }],
        model: None,
        effort: None,
    })
}
