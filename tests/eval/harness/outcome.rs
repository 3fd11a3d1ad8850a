//! What is kept of a trial.

use std::fmt;
use std::iter::Sum;

use dsh_mcp::dsh::Dollars;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Arm {
    #[strum(to_string = "without dsh-mcp")]
    Without,
    #[strum(to_string = "with dsh-mcp")]
    With,
}

impl Arm {
    pub const BOTH: [Self; 2] = [Self::Without, Self::With];
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Limit {
    #[strum(to_string = "the time limit")]
    Time,
    #[strum(to_string = "Claude's cap")]
    ClaudeCap,
    #[strum(to_string = "DSH's cap")]
    DshCap,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    /// With cache writes, and without cache hits.
    pub input: u64,
    pub cached: u64,
    pub output: u64,
    pub dollars: f64,
}

impl Sum for Spend {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            input: sum.input + part.input,
            cached: sum.cached + part.cached,
            output: sum.output + part.output,
            dollars: sum.dollars + part.dollars,
        })
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Outcome {
    pub task: String,
    pub arm: Arm,
    pub passed: bool,
    pub seconds: f64,
    pub stopped_by: Option<Limit>,
    pub claude: Spend,
    pub dsh: Spend,
    pub dsh_runs: u64,
    /// A request was cut off, or its model has no price.
    pub is_undercounted: bool,
}

impl Outcome {
    pub fn dollars(&self) -> f64 {
        self.claude.dollars + self.dsh.dollars
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { task, arm, seconds, .. } = self;
        let verdict = if self.passed { "passed" } else { "failed" };
        write!(f, "{task} {arm}: {verdict}, {seconds:.1} s, {}", Dollars(self.dollars()))?;
        if self.dsh_runs > 0 {
            write!(f, ", delegated")?;
        }
        self.stopped_by.map_or(Ok(()), |limit| write!(f, ", stopped by {limit}"))
    }
}
