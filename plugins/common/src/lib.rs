//! What the built-in components share: bindings to the host's imports, and a few helpers.

pub mod items;
pub mod shell;

mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "
            package dsh:builtin;
            world imports {
                import dsh:plugin/host@0.1.1;
                import dsh:plugin/workspace@0.1.1;
                import dsh:plugin/run@0.1.1;
                import dsh:plugin/children@0.1.1;
                import dsh:plugin/lookup@0.1.1;
            }
        ",
        world: "dsh:builtin/imports",
        additional_derives: [PartialEq],
        generate_all,
    });
}

pub use bindings::dsh::plugin::{children, host, lookup, run, types, workspace};
use types::{Field, Value};

/// Generates the bindings of a world's exports as the module `bindings`, for a type `Plugin` to
/// implement.
#[macro_export]
macro_rules! plugin {
    ($world:literal $(in $inline:literal)? $(, $import:literal => $module:ident)+) => {
        mod bindings {
            wit_bindgen::generate!({
                path: "../../wit",
                $(inline: $inline, generate_all,)?
                world: $world,
                with: {
                    "dsh:plugin/types@0.1.1": common::types,
                    "dsh:plugin/host@0.1.1": common::host,
                    $($import: common::$module,)+
                },
            });
        }

        pub struct Plugin;

        // The exports' names are not valid symbols for a native linker, which the tests use.
        #[cfg(target_family = "wasm")]
        bindings::export!(Plugin with_types_in bindings);
    };
}

/// Implements `about` from the crate's manifest and the names of its settings.
#[macro_export]
macro_rules! about_this_crate {
    ($($setting:expr),*) => {
        impl bindings::exports::dsh::plugin::about::Guest for Plugin {
            fn describe() -> bindings::exports::dsh::plugin::about::Manifest {
                bindings::exports::dsh::plugin::about::Manifest {
                    description: env!("CARGO_PKG_DESCRIPTION").into(),
                    version: env!("CARGO_PKG_VERSION").into(),
                    settings: vec![$($setting.into()),*],
                }
            }
        }
    };
}

/// The `conclusion` of the calling plugin's `conductor`, from a summary of items.
#[macro_export]
macro_rules! conclusion {
    ($summary:expr) => {{
        use bindings::exports::dsh::plugin::conductor::{Check, Conclusion};
        use $crate::items::Summary;
        let Summary { answer, failure } = $summary;
        let (passed, detail) = (failure.is_none(), failure.unwrap_or_default());
        Conclusion { answer, checks: vec![Check { name: "items".into(), passed, detail }] }
    }};
}

/// Settings for `proptest!` that give the same cases on every run.
#[macro_export]
macro_rules! seeded {
    () => {
        proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        }
    };
}

/// A panic's message is lost in a component unless it is logged. Each export calls this first,
/// because each call gets a fresh instance.
pub fn log_panics() {
    if cfg!(target_family = "wasm") {
        std::panic::set_hook(Box::new(|panic| host::log(host::Level::Error, &panic.to_string())));
    }
}

/// Whether the host keeps this name of a `tool` or a `parameter` for itself.
pub fn is_reserved(what: &str, name: &str) -> bool {
    let mut lines =
        include_str!("../../../wit/reserved.txt").lines().filter_map(|line| line.split_once(": "));
    lines.any(|(kind, names)| kind == what && names.split(' ').any(|reserved| reserved == name))
}

pub fn field(name: &str, value: Value) -> Field {
    Field { name: name.into(), value }
}

pub fn value_of<'a>(fields: &'a [Field], name: &str) -> Option<&'a Value> {
    fields.iter().find(|field| field.name == name).map(|field| &field.value)
}

/// Models fill optional arguments with `""`, so a blank one counts as absent.
pub fn text_of<'a>(fields: &'a [Field], name: &str) -> Option<&'a str> {
    match value_of(fields, name) {
        Some(Value::Text(text)) if !text.trim().is_empty() => Some(text),
        _ => None,
    }
}

/// `text` on one line, and cut to about `limit` bytes.
pub fn abridge(text: &str, limit: usize) -> String {
    let kept = &text[..text.floor_char_boundary(limit)];
    let mark = if kept.len() < text.len() { "…" } else { "" };
    kept.replace(char::is_control, " ") + mark
}

/// `a, b, c and 7 more`, or nothing.
pub fn listed<'a>(mut names: impl Iterator<Item = &'a str>) -> Option<String> {
    let shown: Vec<_> = names.by_ref().take(10).map(|name| abridge(name, 200)).collect();
    let rest = match names.count() {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    (!shown.is_empty()).then(|| shown.join(", ") + &rest)
}

/// The items, joined by commas into lines that the host will not cut short.
pub fn listed_in_lines(heading: &str, items: &[String]) -> Vec<String> {
    const MAX_LINE: usize = 480;
    let mut lines: Vec<String> = Vec::new();
    for item in items {
        match lines.last_mut().filter(|line| line.len() + item.len() < MAX_LINE) {
            Some(line) => *line += &format!(", {item}"),
            None => lines.push(format!("{heading} {item}")),
        }
    }
    lines
}

/// `text` as a Markdown code block that nothing in it can close.
pub fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{text}\n{fence}")
}

/// Tells the agent of the `verify` check of the `delegation` plugin.
pub fn verify_instruction(command: &str) -> String {
    format!(
        "After your last message this command is run for you in the workspace root, and must exit \
         0; if it fails you get its output. Do not weaken what it checks.\n{}",
        fenced(command)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn abridging_keeps_whole_characters_on_one_line() {
        assert_eq!(abridge("a\n测试", 6), "a 测…");
        assert_eq!(abridge("short", 6), "short");
    }

    #[test]
    fn a_long_list_goes_on_in_another_line() {
        let items = ["a".into(), "b".repeat(300), "c".repeat(300)];
        let expected = [format!("in a, {}", items[1]), format!("in {}", items[2])];
        assert_eq!(listed_in_lines("in", &items), expected);
    }

    #[test]
    fn a_fence_is_longer_than_any_in_its_text() {
        assert_eq!(fenced("a"), "```\na\n```");
        assert_eq!(fenced("a ```` b"), "`````\na ```` b\n`````");
    }
}
