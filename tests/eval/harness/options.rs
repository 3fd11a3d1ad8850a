use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Run coding tasks through Claude Code with and without dsh-mcp, and compare
///
/// Needs ANTHROPIC_API_KEY and DEEPSEEK_API_KEY. It says what it may spend, and asks first.
#[derive(clap::Parser)]
#[command(name = "scripts/eval", bin_name = "scripts/eval")]
pub struct Options {
    /// Spend without asking
    #[arg(long)]
    pub yes: bool,
    /// Only the tasks whose names hold this; may be repeated
    #[arg(long, value_name = "TEXT")]
    pub only: Vec<String>,
    /// The folder of task files
    #[arg(long, value_name = "DIR", default_value = super::task::FOLDER, hide_default_value = true)]
    pub tasks: PathBuf,
    /// Where results go; trials that it already holds are not run again [default: new, in target/eval]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub conditions: Conditions,
}

/// What must be the same for trials to be compared.
#[derive(clap::Args, Clone, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    /// Claude Code's model
    #[arg(long, default_value = "sonnet")]
    pub model: String,
    /// DSH's model [default: DSH's own]
    #[arg(long, value_name = "MODEL")]
    pub dsh_model: Option<String>,
    /// Added to each prompt in both arms, such as "Delegate to DSH if you can."
    #[arg(long, value_name = "TEXT")]
    pub append: Option<String>,
    /// A trial stops once Claude has cost this many US dollars
    #[arg(long, value_name = "USD", default_value_t = 1.0, value_parser = positive)]
    pub claude_cap: f64,
    /// A trial stops once DSH has cost this many US dollars
    #[arg(long, value_name = "USD", default_value_t = 0.25, value_parser = positive)]
    pub dsh_cap: f64,
    /// A trial stops after this long
    #[arg(long, default_value_t = 900, value_parser = clap::value_parser!(u32).range(1..))]
    pub seconds: u32,
}

impl Conditions {
    pub fn time_limit(&self) -> Duration {
        Duration::from_secs(self.seconds.into())
    }
}

fn positive(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0);
    number.ok_or("give a number above 0")
}
