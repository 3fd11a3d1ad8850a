//! Each task goes through the real Claude Code twice: without dsh-mcp, and with it.

pub mod check;
mod claude;
mod consent;
mod dsh;
pub mod jail;
mod machine;
mod options;
pub mod outcome;
mod report;
mod results;
mod stats;
pub mod task;
mod trial;

use std::collections::BTreeMap;
use std::io::{BufRead, Write};

use anyhow::{Context, anyhow};

use machine::Machine;
pub use options::Options;
use outcome::Arm;
use results::Results;
use task::Task;
use trial::Bench;

/// `keyboard` is `None` without a terminal. However the trials end, those that finished are reported.
pub async fn evaluate(
    options: Options,
    variables: BTreeMap<String, String>,
    keyboard: Option<&mut dyn BufRead>,
    screen: &mut dyn Write,
    interrupt: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let machine = Machine::new(variables)?;
    let tasks = Task::load_all(&options.tasks, &options.only)?;
    let mut results = Results::open(options.out.clone(), &options.conditions)?;
    let trials = tasks.iter().enumerate().flat_map(|(index, task)| {
        // The second of a pair may find the provider's cache warm.
        let [first, second] = Arm::BOTH;
        (if index % 2 == 0 { [first, second] } else { [second, first] }).map(|arm| (task, arm))
    });
    let left = Vec::from_iter(trials.filter(|(task, arm)| results.find(task, *arm).is_none()));

    let mut ended = Ok(());
    if !left.is_empty() {
        consent::obtain(&options, &left, keyboard, screen)?;
        results.create()?;
        ended = tokio::select! {
            ended = run(&machine, &options, &left, &mut results, screen) => ended,
            () = interrupt => Err(anyhow!("interrupted")),
        };
    }
    write!(screen, "\n{}", report::render(&results.pairs(&tasks)))?;
    let folder = results.folder.display();
    writeln!(screen, "Results and transcripts are in {folder}")?;
    ended.map_err(|error| {
        anyhow!("{error:#}\nFinished trials are kept. To go on, run again with --out {folder}")
    })
}

async fn run(
    machine: &Machine,
    options: &Options,
    trials: &[(&Task, Arm)],
    results: &mut Results,
    screen: &mut dyn Write,
) -> anyhow::Result<()> {
    writeln!(screen, "Trying the checks and both models.")?;
    for same_task in trials.chunk_by(|one, next| one.0.name == next.0.name) {
        check::prove(same_task[0].0).await?;
    }
    let bench = Bench::prepare(machine, &options.conditions).await?;
    for (index, &(task, arm)) in trials.iter().enumerate() {
        let outcome = bench
            .run(task, arm, &results.logs(task, arm))
            .await
            .with_context(|| format!("{} {arm} does not count", task.name))?;
        results.add(outcome.clone())?;
        writeln!(screen, "{}/{} {outcome}", index + 1, trials.len())?;
    }
    Ok(())
}
