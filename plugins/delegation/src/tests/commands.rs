use common::field;
use common::types::Value;
use proptest::prelude::*;

use super::*;
use crate::excerpt::excerpt;
use crate::post_processor::{Change, ChangeKind};

fn run(steps: Vec<Step>) -> Outcome {
    outcome(field("commands", Value::Boolean(true)), steps)
}

#[test]
fn commands_follow_the_answer_with_their_real_ends() {
    let failing = Step { output: "1 failed\n[exit code: 101]".into(), ..ran("cargo test", 101) };
    let verdict = verdict(run(vec![ran("true", 0), ran("ls -la", 0), step(Action::Look), failing]));
    let expected = "Done.\n\nCommands, as the server saw them:\n\n$ true\nexit code 0\n\n$ cargo \
                    test\nexit code 101\n```\n1 failed\n```";
    assert_eq!(verdict.answer.unwrap(), expected);
    assert!(verdict.warnings.is_empty() && verdict.checks.is_empty());
}

#[test]
fn an_answer_without_a_command_gets_a_warning() {
    assert!(verdict(run(Vec::new())).warnings[0].contains("ran no command"));
}

#[test]
fn only_files_that_existed_are_warned_of() {
    let change = |path: &str, kind| Change { path: path.into(), kind, ignored: false };
    let changes = vec![
        change("new", ChangeKind::Added),
        change("a", ChangeKind::Modified),
        change("b", ChangeKind::Deleted),
    ];
    let verdict = verdict(Outcome { changes: Some(changes), ..run(vec![ran("make", 0)]) });
    assert_eq!(verdict.warnings, ["Files that existed before the run were changed: a, b."]);
}

#[test]
fn a_flood_of_commands_stays_within_a_report() {
    let noisy = Step { output: "error: 测试\n".repeat(2000), ..ran(&"x".repeat(5000), 1) };
    let answer = verdict(run(vec![noisy; 100])).answer.unwrap();
    assert!(answer.len() < 18_000, "{}", answer.len());
    assert!(answer.contains("70 earlier ones, of which 70 failed"));
}

#[test]
fn a_long_log_keeps_its_first_error_and_its_summary() {
    let passing = "test handles_error ... ok\n".repeat(500);
    let log = format!(
        "{passing}error[E0308]: mismatched types\n --> src/a.rs:3:5\n{passing}1000 run, 1 broken"
    );
    let excerpt = excerpt(&log, 600);
    assert!(
        excerpt.starts_with(
            "[… 500 lines of passing tests …]\nerror[E0308]: mismatched types\n --> src/a.rs:3:5\n"
        ),
        "{excerpt}"
    );
    assert!(excerpt.ends_with("1000 run, 1 broken"));
}

#[test]
fn only_a_command_that_can_change_nothing_is_a_look() {
    for line in
        ["ls", "cd a && git status; cat b | head 2>&1", "grep -i 'a|b > c' x", "sed -n 1,5p a"]
    {
        assert!(crate::looks::is_look(line), "{line}");
    }
    for line in [
        "pytest | tail",
        "cat a > b",
        "git commit",
        "find . -delete",
        "echo \"$(make)\"",
        "sed -i s/a/b/ c",
    ] {
        assert!(!crate::looks::is_look(line), "{line}");
    }
}

proptest! {
    #![proptest_config(common::seeded!())]

    #[test]
    fn an_excerpt_is_bounded_and_keeps_the_last_line(
        lines in prop::collection::vec("(error )?[a-z测 ]{0,150}", 0..40),
        limit in 80..2000usize,
    ) {
        let excerpt = excerpt(&format!("{}\nthe end", lines.join("\n")), limit);
        prop_assert!(excerpt.len() <= limit + 28 && excerpt.ends_with("the end"), "{}", excerpt);
    }
}
