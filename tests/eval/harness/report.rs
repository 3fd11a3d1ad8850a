//! The table of both arms and their difference.

use super::outcome::{Arm, Outcome};
use super::stats::{self, Estimate};

type Pair<'a> = [&'a Outcome; 2];
type Row = [String; 4];
/// A name, its decimal places, and how to read it.
type Measure = (&'static str, usize, fn(&Outcome) -> f64);

const MEASURES: [Measure; 10] = [
    ("Seconds", 1, |it| it.seconds),
    ("Claude tokens in", 0, |it| it.claude.input as f64),
    ("Claude tokens cached", 0, |it| it.claude.cached as f64),
    ("Claude tokens out", 0, |it| it.claude.output as f64),
    ("DSH tokens in", 0, |it| it.dsh.input as f64),
    ("DSH tokens cached", 0, |it| it.dsh.cached as f64),
    ("DSH tokens out", 0, |it| it.dsh.output as f64),
    ("Claude dollars", 4, |it| it.claude.dollars),
    ("DSH dollars", 4, |it| it.dsh.dollars),
    ("All dollars", 4, Outcome::dollars),
];

pub fn render(pairs: &[Pair]) -> String {
    if pairs.is_empty() {
        return "No task has finished in both arms.\n".into();
    }
    let [without, with] = Arm::BOTH.map(|arm| arm.to_string());
    let mut rows = vec![[String::new(), without, with, "difference".into()], success(pairs)];
    rows.extend(MEASURES.map(|measure| amounts(pairs, measure)));

    let tasks = pairs.len();
    let [_, delegated] = count(pairs, |it| it.dsh_runs > 0);
    let mut text = format!(
        "Tasks: {tasks}. Means for a task, with 95% intervals in brackets.\n\n{}\nClaude \
         delegated in {delegated} of {tasks} trials with dsh-mcp.\n",
        table(&rows)
    );
    if delegated == 0 {
        text += "So this shows only what the unused server costs. To ask for delegation, see \
                 --append.\n";
    }
    for (what, [without, with]) in [
        ("Stopped by a limit", count(pairs, |it| it.stopped_by.is_some())),
        ("Tokens or dollars are too low", count(pairs, |it| it.is_undercounted)),
    ] {
        if without + with > 0 {
            text += &format!("{what}: {without} without dsh-mcp, {with} with it.\n");
        }
    }
    text
}

fn count(pairs: &[Pair], is_so: impl Fn(&Outcome) -> bool) -> [usize; 2] {
    [0, 1].map(|side| pairs.iter().filter(|pair| is_so(pair[side])).count())
}

fn success(pairs: &[Pair]) -> Row {
    let percent = |Estimate { value, low, high }| {
        cell(Estimate { value: value * 100.0, low: low * 100.0, high: high * 100.0 }, 0)
    };
    let [without, with] = count(pairs, |it| it.passed).map(|passed| {
        format!("{passed}/{} = {}", pairs.len(), percent(stats::proportion(passed, pairs.len())))
    });
    let verdicts = Vec::from_iter(pairs.iter().map(|pair| pair.map(|it| it.passed)));
    ["Passed, %".into(), without, with, percent(stats::proportion_gain(&verdicts))]
}

fn amounts(pairs: &[Pair], (name, places, read): Measure) -> Row {
    let mean = |of: &dyn Fn(&Pair) -> f64| stats::mean(&Vec::from_iter(pairs.iter().map(of)));
    let [without, with] = [0, 1].map(|side| {
        let amount = mean(&|pair| read(pair[side]));
        cell(Estimate { low: amount.low.max(0.0), ..amount }, places)
    });
    [name.into(), without, with, cell(mean(&|[without, with]| read(with) - read(without)), places)]
}

fn cell(Estimate { value, low, high }: Estimate, places: usize) -> String {
    format!("{value:.places$} [{low:.places$}, {high:.places$}]")
}

fn table(rows: &[Row]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let [first, second, third] = [0, 1, 2].map(width);
    let line = |[name, without, with, difference]: &Row| {
        format!("{name:first$}   {without:second$}   {with:third$}   {difference}\n")
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::super::outcome::Spend;
    use super::*;

    fn outcome(arm: Arm, passed: bool, seconds: f64) -> Outcome {
        Outcome {
            task: String::new(),
            arm,
            passed,
            seconds,
            stopped_by: None,
            claude: Spend::default(),
            dsh: Spend::default(),
            dsh_runs: 0,
            is_undercounted: false,
        }
    }

    #[test]
    fn differences_are_paired_and_count_from_the_arm_without() {
        let outcomes = [10.0, 500.0].map(|seconds| {
            [outcome(Arm::Without, false, seconds), outcome(Arm::With, true, seconds - 2.0)]
        });
        let pairs = outcomes.each_ref().map(|pair| pair.each_ref());
        assert_eq!(amounts(&pairs, MEASURES[0])[3], "-2.0 [-2.0, -2.0]");
        assert_eq!(
            success(&pairs)[1..],
            ["0/2 = 0 [0, 66]", "2/2 = 100 [34, 100]", "100 [7, 100]"]
        );
    }
}
