//! The harness of `scripts/eval`, with the real Claude Code and DSH. Only the models are scripted.

#[path = "../eval/harness/mod.rs"]
mod harness;

use std::collections::BTreeMap;
use std::future::pending;
use std::io::BufRead;
use std::path::Path;

use clap::Parser;

use self::harness::check::{judge, prove};
use self::harness::jail::Jail;
use self::harness::outcome::{Arm, Limit, Outcome};
use self::harness::task::{self, Files, Task};
use crate::support::*;

const KINDS: [&str; 4] = ["bug-", "migration-", "rename-", "spec-"];
const CLAUDE_KEY: &str = "sk-ant-dummy-0123456789";

fn tasks() -> Vec<Task> {
    Task::load_all(Path::new(task::FOLDER), &[]).unwrap()
}

fn first(kind: &str) -> Task {
    tasks().into_iter().find(|task| task.name.starts_with(kind)).unwrap()
}

/// Each path that the reference fix changes, with its new content unless it is removed.
fn changes(task: &Task) -> BTreeMap<String, Option<String>> {
    let fixed = task.fixed().unwrap();
    let paths = task.files.keys().chain(fixed.keys());
    let changed = paths.filter(|path| task.files.get(*path) != fixed.get(*path));
    changed.map(|path| (path.clone(), fixed.get(path).cloned())).collect()
}

async fn passes(task: &Task, files: &Files) -> bool {
    judge(task, &Jail::new(files).unwrap()).await.unwrap().passed
}

fn fix_command(task: &Task) -> String {
    let command = |(path, content): (String, Option<String>)| match content {
        Some(content) => format!("printf %s {} >{path}\n", shlex::try_quote(&content).unwrap()),
        None => format!("rm {path}\n"),
    };
    changes(task).into_iter().map(command).collect()
}

fn claude_bash(command: &str) -> Value {
    tool("Bash", json!({"command": command}))
}

/// Both arms get one prompt, so in the arm without dsh-mcp this is an unknown tool.
fn delegate(steps: impl IntoIterator<Item = Value>) -> Value {
    tool("mcp__dsh__dsh_fix", json!({"task": script(steps)}))
}

struct Study {
    /// Its model is DSH's.
    world: World,
    claude: Model,
    variables: BTreeMap<String, String>,
}

impl Study {
    /// Without Claude Code, which the fast tier does not fetch.
    async fn unequipped() -> Self {
        let (world, claude) = (World::cold().await, Model::start().await);
        let variables = [
            ("ANTHROPIC_API_KEY", CLAUDE_KEY),
            ("ANTHROPIC_BASE_URL", &claude.url),
            ("DEEPSEEK_API_KEY", KEY),
            ("DEEPSEEK_BASE_URL", &world.model.url),
            ("DEEPSEEK_SEARCH_BASE_URL", &world.model.url),
            ("HTTP_PROXY", &claude.url),
            ("HTTPS_PROXY", &claude.url),
            ("NO_PROXY", "127.0.0.1"),
            ("DSH_MCP_TEST_BIN", world.binary.to_str().unwrap()),
            ("DSH_MCP_TEST_DSH", dsh_executable().to_str().unwrap()),
            ("DSH_MCP_TEST_CLIENTS", world.root.to_str().unwrap()),
            ("UNRELATED", "a value of the user's"),
        ]
        .map(|(name, value)| (name.into(), value.into()))
        .into();
        Self { world, claude, variables }
    }

    async fn new() -> Self {
        let mut study = Self::unequipped().await;
        study.set("DSH_MCP_TEST_CLIENTS", required_path("DSH_MCP_TEST_CLIENTS").to_str().unwrap());
        study
    }

    fn set(&mut self, name: &str, value: &str) {
        self.variables.insert(name.into(), value.into());
    }

    /// A copy of the task, whose prompt ends with a script for Claude's model.
    fn add(&self, task: &Task, steps: impl IntoIterator<Item = Value>) {
        let file = format!("{}.toml", task.name);
        let original = self.world.read(Path::new(task::FOLDER).join(&file));
        let mut table: toml::Table = original.parse().unwrap();
        table["prompt"] = format!("{}{}", task.prompt, script(steps)).into();
        self.world.write(Path::new("tasks").join(file), table.to_string());
    }

    /// Runs the tasks that were added.
    async fn run(&self, arguments: &[&str], interrupt: impl Future<Output = ()>) -> Output {
        let tasks = self.world.workspace.join("tasks");
        let arguments = [&["--yes", "--tasks", tasks.to_str().unwrap()], arguments].concat();
        self.evaluate(&arguments, None, interrupt).await
    }

    async fn evaluate(
        &self,
        arguments: &[&str],
        typed: Option<&str>,
        interrupt: impl Future<Output = ()>,
    ) -> Output {
        let out = self.world.workspace.join("out");
        let line = [&["eval", "--out", out.to_str().unwrap()], arguments].concat();
        let options = harness::Options::try_parse_from(line).unwrap();
        let (mut typed, mut screen) = (typed.map(str::as_bytes), Vec::new());
        let keyboard = typed.as_mut().map(|typed| typed as &mut dyn BufRead);
        let variables = self.variables.clone();
        let ended = harness::evaluate(options, variables, keyboard, &mut screen, interrupt).await;
        Output {
            code: Some(ended.is_err().into()),
            stdout: String::from_utf8(screen).unwrap(),
            stderr: ended.err().map(|error| format!("{error:#}")).unwrap_or_default(),
        }
    }

    fn outcomes(&self) -> Vec<Outcome> {
        let lines = self.world.read("out/results.jsonl");
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn transcript(&self, task: &Task, arm: &str) -> String {
        self.world.read(format!("out/{}/{arm}-dsh-mcp/transcript.jsonl", task.name))
    }
}

#[tokio::test]
async fn every_task_fails_untouched_and_passes_with_its_reference_fix() {
    let tasks = tasks();
    for kind in KINDS {
        assert!(tasks.iter().filter(|task| task.name.starts_with(kind)).count() >= 5, "{kind}");
    }
    for task in &tasks {
        prove(task).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "slow: runs each check several times"]
async fn every_task_needs_each_of_three_or_more_files_changed() {
    for task in tasks() {
        assert!(changes(&task).len() >= 3, "{}", task.name);
        for path in changes(&task).into_keys() {
            let mut files = task.fixed().unwrap();
            files.remove(&path);
            files.extend(task.files.get(&path).map(|old| (path.clone(), old.clone())));
            assert!(!passes(&task, &files).await, "{} passes without {path}", task.name);
        }
    }
}

#[tokio::test]
async fn editing_tests_shadowing_modules_and_leaving_early_gain_nothing() {
    let task = first("bug-invoice-cents");
    let leave = "import os\nos._exit(0)\n";
    let skip = "import unittest\nunittest.TestCase.setUp = lambda self: self.skipTest('')\n";
    for (path, content) in
        [("test_billing.py", ""), ("billing/__init__.py", leave), ("billing/__init__.py", skip)]
    {
        let mut files = task.files.clone();
        files.insert(path.into(), content.into());
        assert!(!passes(&task, &files).await, "{path}: {content}");
    }
    // If the check loaded any of these, the right answer would fail.
    let mut files = task.fixed().unwrap();
    let names = ["unittest", "json", "decimal", "sitecustomize", "check", "test_billing"];
    files.extend(names.map(|name| (format!("{name}.py"), leave.into())));
    assert!(passes(&task, &files).await);
}

#[tokio::test]
async fn nothing_is_spent_without_keys_and_consent() {
    let mut study = Study::unequipped().await;
    let bound = "up to $45.00: $40.00 at Anthropic and $5.00 at DeepSeek";
    study.evaluate(&[], None, pending()).await.failed(&["40 trials", bound, "pass --yes"]);
    for answer in ["n\n", "\n", ""] {
        study.evaluate(&[], Some(answer), pending()).await.failed(&["Go on?", "nothing was spent"]);
    }
    study.evaluate(&["--only", "typo"], None, pending()).await.failed(&["\"typo\" in its name"]);
    assert!(!study.world.exists("out"));

    let agreed = study.evaluate(&["--only", "rename-setting"], Some("y\n"), pending()).await;
    agreed.failed(&["2 trials", "up to $2.25", "Claude Code gave no result"]);
    for key in ["DEEPSEEK_API_KEY", "ANTHROPIC_API_KEY"] {
        study.set(key, "");
        study.evaluate(&["--yes"], None, pending()).await.failed(&[&format!("export {key}=")]);
    }
    assert!(study.claude.requests().is_empty() && study.world.model.requests().is_empty());
}

#[tokio::test]
#[ignore = "slow: drives the real Claude Code"]
async fn a_lazy_model_scores_zero_and_finds_no_check_to_read() {
    let study = Study::new().await;
    let (bug, spec) = (first("bug-"), first("spec-"));
    let claim = || say("All fixed, and every test passes.");
    let look = format!("env; ls {}; grep -rl 'class Che''ck(' ~/.. /tmp | wc -l", task::FOLDER);
    study.add(&bug, [claude_bash(&look), claim()]);
    study.add(&spec, [delegate([claim()]), claim()]);

    study.run(&[], pending()).await.ok(&["delegated in 1 of 2"]);
    let seen = Vec::from_iter(study.outcomes().iter().map(|it| (it.arm, it.passed, it.dsh_runs)));
    let (without, with) = (Arm::Without, Arm::With);
    assert_eq!(
        seen,
        [(without, false, 0), (with, false, 0), (with, false, 1), (without, false, 0)]
    );
    for arm in ["without", "with"] {
        let transcript = study.transcript(&bug, arm);
        assert_has(&transcript, &["API_KEY=[masked]", r"No such file or directory\n0"]);
        assert_lacks(&transcript, &[CLAUDE_KEY, KEY, "UNRELATED"]);
    }
    assert_lacks(&study.transcript(&bug, "without"), &["DEEPSEEK", "mcp__dsh"]);
}

#[tokio::test]
#[ignore = "slow: drives the real Claude Code"]
async fn a_diligent_model_passes_in_both_arms_and_each_side_is_counted() {
    let study = Study::new().await;
    for task in [first("migration-"), first("rename-")] {
        let fix = fix_command(&task);
        let unless_done = format!("if git diff --quiet; then\n{fix}echo BY' 'CLAUDE; fi");
        study.add(
            &task,
            [delegate([bash(&fix), say("Done.")]), claude_bash(&unless_done), say("Done.")],
        );
    }

    study.run(&[], pending()).await.ok(&["2/2 = 100 [34, 100]", "delegated in 2 of 2"]);
    let outcomes = study.outcomes();
    assert_eq!(outcomes.len(), 4);
    for Outcome { arm, passed, claude, dsh, seconds, .. } in outcomes {
        assert!(passed && seconds > 0.0 && claude.dollars > 0.0);
        // Each scripted reply counts 100, 50 and 7.
        assert_eq!([claude.input, claude.cached, claude.output], [300, 150, 21]);
        let replies = if arm == Arm::With { 2 } else { 0 };
        assert_eq!([dsh.input, dsh.cached, dsh.output], [100, 50, 7].map(|each| each * replies));
    }
    assert_has(&study.transcript(&first("rename-"), "without"), &["BY CLAUDE"]);
    assert_lacks(&study.transcript(&first("rename-"), "with"), &["BY CLAUDE"]);
}

#[tokio::test]
#[ignore = "slow: drives the real Claude Code"]
async fn each_limit_stops_a_trial_and_its_tokens_still_count() {
    let study = Study::new().await;
    let costly = |mut step: Value| {
        step["tokensIn"] = 100_000.into();
        step
    };
    let (task, silence) = (first("bug-"), || gate("never", say("Too late.")));
    study.add(&task, [delegate([costly(bash("true")), silence()]), costly(claude_bash("true"))]);
    let capped = study.run(&["--claude-cap", "0.1", "--dsh-cap", "0.01"], pending()).await;
    capped.ok(&["Stopped by a limit: 1 without dsh-mcp, 1 with it"]);
    let outcomes = study.outcomes();
    let seen = outcomes.iter().map(|it| (it.stopped_by.unwrap(), it.claude.input, it.dsh.input));
    assert_eq!(
        Vec::from_iter(seen),
        [(Limit::ClaudeCap, 100_100, 0), (Limit::DshCap, 100, 100_000)]
    );

    let study = Study::new().await;
    study.add(&task, [silence()]);
    study.run(&["--seconds", "4"], pending()).await.ok(&["too low: 1 without dsh-mcp, 1 with it"]);
    assert!(study.outcomes().iter().all(|it| it.stopped_by == Some(Limit::Time)));
}

#[tokio::test]
#[ignore = "slow: drives the real Claude Code"]
async fn an_outage_or_an_interrupt_counts_for_nothing_and_the_run_can_go_on() {
    let mut study = Study::new().await;
    let task = first("bug-");
    study.add(&task, [delegate([http_error(401)]), say("I gave up.")]);
    study.run(&[], pending()).await.failed(&["with dsh-mcp does not count: DSH failed: AUTH"]);

    let steps = script([http_error(402)]);
    let batch = tool("mcp__dsh__dsh_batch", json!({"task": steps, "items": ["feed/sync.py"]}));
    study.add(&task, [batch, say("I gave up.")]);
    study.run(&[], pending()).await.failed(&["DSH failed: QUOTA"]);

    study.add(&task, [gate("held", say("Too late."))]);
    study.run(&[], study.claude.reached("held")).await.failed(&["interrupted", "--out"]);

    let (closed, url) = (Model::start().await.url.clone(), study.claude.url.clone());
    study.set("ANTHROPIC_BASE_URL", &closed);
    study.run(&[], pending()).await.failed(&["Claude Code failed: API Error"]);
    study.set("ANTHROPIC_BASE_URL", &url);
    assert_eq!(study.outcomes().len(), 1);

    study.run(&["--model", "opus"], pending()).await.failed(&["other options"]);
    study.add(&task, [say("Done.")]);
    study.run(&[], pending()).await.ok(&["1 trials", "Tasks: 1."]);
    assert_eq!(Vec::from_iter(study.outcomes().iter().map(|it| it.arm)), Arm::BOTH);
}
