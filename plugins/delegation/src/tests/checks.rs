use common::field;
use common::types::Value;

use super::*;
use crate::pre_processor::Opening;
use crate::verify::is_test;
use crate::{prepare, process};

fn verified() -> Outcome {
    outcome(field("verify", Value::Text("make test".into())), vec![ran("make test", 0)])
}

#[test]
fn only_the_hosts_run_of_the_check_counts_and_the_last_repair_escalates() {
    for (turns_left, completed, is_sent_back) in
        [(3, true, true), (1, true, true), (0, true, false), (3, false, false)]
    {
        let mut run = Fake { exit_code: 2, ..Fake::default() };
        let verdict = process(&Outcome { turns_left, completed, ..verified() }, &mut run).unwrap();
        assert!(
            !verdict.checks[0].passed && verdict.checks[0].detail.contains("expected 3, got 4")
        );
        assert_eq!(
            verdict.follow_up.is_some_and(|it| it.contains("```\nexpected 3, got 4\n```")),
            is_sent_back
        );
        assert_eq!(run.has_escalated, turns_left == 1);
    }
    assert!(verdict(Outcome { steps: Vec::new(), ..verified() }).checks[0].passed);
}

#[test]
fn an_option_that_would_check_nothing_is_an_error() {
    for option in [
        field("verfy", Value::Text("make".into())),
        field("verify", Value::Text(" ".into())),
        field("protect", Value::Text("tests".into())),
    ] {
        assert!(process(&outcome(option, Vec::new()), &mut Fake::default()).is_err());
    }
}

#[test]
fn tests_are_known_by_the_usual_names() {
    let tests =
        ["tests/a.rs", "test_a.py", "a_test.go", "src/a.spec.ts", "CartTest.java", "conftest.py"];
    assert!(tests.into_iter().all(is_test));
    assert!(!["src/latest.rs", "contest/a.py", "inspect.js"].into_iter().any(is_test));
}

#[test]
fn a_protected_file_stays_owed_in_the_next_run_unless_others_have_written_it() {
    let outcome = outcome(field("protect", Value::Texts(vec!["tests".into()])), Vec::new());
    let mut run = Fake::default();
    let passes = |run: &mut Fake, [at_first, at_last]: [&str; 2]| {
        let (call, options) = (outcome.call.clone(), outcome.options.clone());
        run.files.insert("tests/a".into(), at_first.into());
        prepare(Opening { call, options, prompt: "p".into(), continues: true }, run).unwrap();
        run.files.insert("tests/a".into(), at_last.into());
        process(&outcome, run).unwrap().checks[0].passed
    };
    assert!(!passes(&mut run, ["strict", "weak"]));
    assert!(!passes(&mut run, ["weak", "weak"]));
    assert!(passes(&mut run, ["weak", "strict"]));
    assert!(passes(&mut run, ["the user's", "the user's"]));
    run.by_others.push("tests/a".into());
    assert!(passes(&mut run, ["the user's", "the user's next"]));
}
