use common::field;
use common::types::{Access, Call, Value};
use proptest::prelude::*;

use crate::source::Source;
use crate::templates::{ParameterKind, Rendered};

const STARTER: &str = include_str!("../../../examples/packs/starter.toml");
/// Four lines.
const HEAD: &str = "[[tool]]\nname = \"t\"\ndescription = \"说明\"\naccess = \"write\"\n";
const PARAMETER: &str = "[tool.params.x]\ntype = \"string\"\n";

fn source(text: &str) -> Source {
    Source::new("my.toml".into(), text)
}

fn render(text: &str, tool: &str, arguments: &[(&str, Value)]) -> Result<Rendered, String> {
    source(text).tools()?;
    let arguments = arguments.iter().map(|(name, value)| field(name, value.clone())).collect();
    source(text).render(&Call { tool: tool.into(), arguments, cwd: "/shop".into() })
}

fn with_prompt(prompt: &str) -> String {
    format!("{HEAD}prompt = '''{prompt}'''\n{PARAMETER}")
}

fn from_windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}

#[test]
fn parameters_keep_their_order_types_and_defaults() {
    let text = format!(
        "{HEAD}prompt = 'p'\n[tool.params]\nz = {{ type = 'number', default = 2 }}\na = {{ type = \
         'array', enum = ['x', 'y'], default = ['y'] }}\nm = {{ type = 'boolean', required = true \
         }}"
    );
    let tool = source(&text).tools().unwrap().remove(0);
    assert_eq!((tool.description.as_str(), tool.access), ("说明", Access::Write));
    let seen: Vec<_> = tool
        .parameters
        .iter()
        .map(|p| (p.name.as_str(), p.kind, p.required, p.default.clone(), p.choices.len()))
        .collect();
    let expected = [
        ("z", ParameterKind::Number, false, Some(Value::Number(2.0)), 0),
        ("a", ParameterKind::Texts, false, Some(Value::Texts(vec!["y".into()])), 2),
        ("m", ParameterKind::Boolean, true, None, 0),
    ];
    assert_eq!(seen, expected);
}

#[test]
fn a_mistake_is_reported_with_its_line() {
    let parameter = |rest: &str| format!("prompt = 'p'\n{PARAMETER}{rest}");
    for (rest, line, message) in [
        ("promt = 'p'".into(), 5, "unknown key `promt`, expected one of `name`"),
        (String::new(), 1, "missing key `prompt`"),
        ("prompt = 'p".into(), 5, "string"),
        ("prompt = ' '".into(), 5, "`prompt` is empty"),
        ("prompt = 'p'\nverify = ''".into(), 6, "`verify` is empty"),
        ("prompt = 'p'\neffort = 'medium'".into(), 6, "`medium` is not an effort: use off"),
        ("prompt = 'p'\n[[tools]]".into(), 6, "unknown key `tools`"),
        (format!("prompt = 'p'\n{HEAD}prompt = 'p'"), 7, "already a tool `t`"),
        (format!("prompt = 'p'\nverify = 'test {{{{ x }}}}'\n{PARAMETER}"), 6, "cannot use `x`"),
        ("prompt = 'p'\n[tool.params.model]\ntype = 'string'".into(), 6, "is reserved"),
        ("prompt = 'p'\n[tool.params.my-x]\ntype = 'string'".into(), 6, "cannot name a parameter"),
        ("prompt = 'p'\n[tool.params.x]\ntype = 'str'".into(), 7, "unknown value `str`"),
        (parameter("requird = true"), 8, "unknown key `requird`"),
        (parameter("default = 3"), 8, "the default of `x` must be a string"),
        (parameter("enum = ['a']\ndefault = 'b'"), 9, "is not in its `enum`"),
        (parameter("enum = [\n'a',\n1]"), 10, "each `enum` value of `x` must be a string"),
        (parameter("enum = []"), 8, "is empty"),
        (parameter("required = true\ndefault = 'b'"), 9, "never used"),
        (
            "prompt = '''\na\n{% if false %}{{ y }}{% endif %}'''".into(),
            7,
            "uses `y`, which is not declared",
        ),
        ("prompt = '''a\n{{ y[:3] }}'''".into(), 6, "uses `y`"),
        ("prompt = \"a\\n\\n{{ y }}\"\n\n".into(), 5, "uses `y`"),
        ("prompt = \"\"\"\na \\\n\n  b\\\\n\n{{ y }}\"\"\"".into(), 9, "uses `y`"),
        ("prompt = '''\n\n{% if %}'''".into(), 7, "syntax error in the prompt"),
        ("prompt = '{{ 1 | jion }}'".into(), 5, "no filter `jion`"),
        ("prompt = '{{ 1 is od }}'".into(), 5, "no test `od`"),
        ("prompt = '{{ now() }}'".into(), 5, "no function `now`"),
        ("prompt = '{{ cwd.upper() }}'".into(), 5, "no method `upper`"),
        ("prompt = '{% include \"/etc/passwd\" %}'".into(), 5, "unknown statement include"),
    ] {
        let text = format!("{HEAD}{rest}");
        let error = source(&text).tools().unwrap_err();
        assert!(
            error.starts_with(&format!("my.toml:{line}: ")) && error.contains(message),
            "{rest}\n{error}"
        );
        assert_eq!(source(&from_windows(&text)).tools().unwrap_err(), error);
    }
}

#[test]
fn a_file_without_a_tool_table_says_how_to_write_one() {
    for text in ["", "[tool]\nname = 't'"] {
        let error = source(text).tools().unwrap_err();
        assert!(error.starts_with("my.toml:1: ") && error.contains("[[tool]]"), "{error}");
    }
}

#[test]
fn jinja_s_own_names_and_absent_arguments_render() {
    for (prompt, expected) in [
        ("{% if x %}{% set y = 1 %}{% else %}{% set y = 2 %}{% endif %}{{ y }}", "2"),
        ("{% for n in range(2) %}{{ loop.index }}{{ n }}{% endfor %}", "1021"),
        ("{% macro m(a) %}<{{ a }}>{% endmacro %}{{ m(cwd) }}", "</shop>"),
        ("[{{ x }}{{ x | join(',') }}{% for a in x %}a{% endfor %}{{ x | default('d') }}]", "[d]"),
    ] {
        assert_eq!(render(&with_prompt(prompt), "t", &[]).unwrap().prompt, expected);
    }
}

#[test]
fn numbers_print_as_the_caller_wrote_them() {
    for (number, expected) in [(3.0, "3"), (0.5, "0.5")] {
        assert_eq!(
            render(&with_prompt("{{ x }}"), "t", &[("x", Value::Number(number))]).unwrap().prompt,
            expected
        );
    }
}

#[test]
fn a_failure_to_render_has_its_line() {
    let error = render(&with_prompt("\n\n{{ x + 1 }}"), "t", &[("x", Value::Text("a".into()))])
        .unwrap_err();
    assert!(error.starts_with("my.toml:7: invalid operation"), "{error}");
    assert!(render(&with_prompt("{{ x }}"), "t", &[]).unwrap_err().contains("the prompt is empty"));
}

#[test]
fn verify_is_fixed_text_and_required() {
    let command = "docker inspect -f '{{.State}}' $x";
    let text = format!(
        "{HEAD}prompt = 'p'\nverify = \"{command}\"\nmodel = 'm'\neffort = 'max'\n{PARAMETER}"
    );
    let rendered = render(&text, "t", &[("x", Value::Text("; rm".into()))]).unwrap();
    let [processor] = &rendered.processors[..] else { panic!("{rendered:?}") };
    assert!(processor.required && processor.plugin.as_deref() == Some("delegation"));
    assert_eq!(processor.options, [field("verify", Value::Text(command.into()))]);
    assert!(rendered.prompt.contains(command));
    assert_eq!((rendered.model.as_deref(), rendered.effort.as_deref()), (Some("m"), Some("max")));
}

#[test]
fn each_starter_argument_reaches_its_prompt_from_any_checkout() {
    let tools = source(STARTER).tools().unwrap();
    assert_eq!(tools.len(), 5);
    for tool in &tools {
        let usual = tool.parameters.iter().filter_map(|parameter| {
            let value = parameter
                .default
                .clone()
                .or(parameter.required.then(|| Value::Text("usual".into())));
            Some((parameter.name.as_str(), value?))
        });
        let prompt = |text, arguments: &[_]| render(text, &tool.name, arguments).unwrap().prompt;
        let usual: Vec<_> = usual.collect();
        let windows = from_windows(STARTER);
        assert_eq!(prompt(&windows, &usual), prompt(STARTER, &usual));
        for parameter in &tool.parameters {
            let value = match parameter.kind {
                ParameterKind::Texts => Value::Texts(vec!["other".into()]),
                _ => Value::Text("other".into()),
            };
            let changed = [usual.clone(), vec![(parameter.name.as_str(), value)]].concat();
            assert_ne!(prompt(STARTER, &changed), prompt(STARTER, &usual), "{}", parameter.name);
        }
    }
}

proptest! {
    #![proptest_config(common::seeded!())]

    #[test]
    fn a_value_is_never_template_code(value in r#"(\{\{|\}\}|\{%|%\}|\{#|cwd|7\*7|[ <&"'测\r\n]){0,20}"#) {
        let rendered = render(&with_prompt("[{{ x }}]"), "t", &[("x", Value::Text(value.clone()))]);
        prop_assert_eq!(rendered.unwrap().prompt, format!("[{value}]"));
    }

    #[test]
    fn a_damaged_pack_loads_or_names_a_line_that_it_has(at in 0..1500usize, cut in 0..20usize, text in "[\"'{}%\\[\\]=\n\\\\测]{0,3}") {
        let damaged = format!("{}{text}{}", &STARTER[..at], &STARTER[at + cut..]);
        if let Err(error) = source(&damaged).tools() {
            let line: usize = error.split(':').nth(1).unwrap().parse().unwrap();
            prop_assert!((1..=damaged.lines().count() + 1).contains(&line), "{}", error);
        }
    }
}
