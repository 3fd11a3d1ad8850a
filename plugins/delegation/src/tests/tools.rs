use common::field;
use common::types::{Access, Call, Value};
use proptest::prelude::*;

use crate::templates::Rendered;
use crate::tools::{list, render};

fn rendered(tool: &str, arguments: &[(&str, &str)]) -> Rendered {
    let arguments =
        arguments.iter().map(|(name, text)| field(name, Value::Text((*text).into()))).collect();
    render(&Call { tool: tool.into(), arguments, cwd: super::CWD.into() }).unwrap()
}

#[test]
fn only_investigating_is_read_only() {
    let tools = list();
    let listed: Vec<_> = tools.iter().map(|tool| (tool.name.as_str(), tool.access)).collect();
    let expected = [
        ("delegate_to_dsh", Access::Write),
        ("dsh_investigate", Access::ReadOnly),
        ("dsh_fix", Access::Write),
        ("dsh_execute", Access::Write),
    ];
    assert_eq!(listed, expected);
}

/// The caller pays for the descriptions in every request, and the agent for the prompt.
#[test]
fn fixed_texts_stay_short() {
    let mut described = 0;
    for tool in list() {
        described += tool.description.len();
        described +=
            tool.parameters.iter().map(|parameter| parameter.description.len()).sum::<usize>();
        assert!(rendered(&tool.name, &[("task", "x")]).prompt.len() < 850, "{}", tool.name);
    }
    assert!(described < 2200, "{described}");
}

#[test]
fn each_tool_names_its_checks() {
    let checks = |tool, verify| {
        let processors = rendered(tool, &[("task", "x"), ("verify", verify)]).processors;
        processors
            .into_iter()
            .map(|named| (named.plugin, named.options, named.required))
            .collect::<Vec<_>>()
    };
    let on = |name| field(name, Value::Boolean(true));
    assert_eq!(checks("dsh_investigate", ""), [(Some("citations".into()), vec![], false)]);
    assert_eq!(checks("dsh_fix", " "), [(None, vec![on("last-command")], false)]);
    let options =
        vec![field("verify", Value::Text("make".into())), on("reproduce"), on("last-command")];
    assert_eq!(checks("dsh_fix", "make\n"), [(None, options, true)]);
    assert_eq!(checks("dsh_execute", ""), [(None, vec![on("commands")], false)]);
}

proptest! {
    #![proptest_config(common::seeded!())]

    #[test]
    fn the_task_appears_once_and_unchanged(task in "(?s)[ \r\n-]{0,3}.{0,40}§\\{task\\}.{0,40}[ \r\n]{0,3}") {
        for tool in list() {
            let prompt = rendered(&tool.name, &[("task", &task), ("verify", "make")]).prompt;
            prop_assert_eq!(prompt.matches(&task).count(), 1);
        }
    }
}
