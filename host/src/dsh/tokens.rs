use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::config::Price;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Usage")]
pub struct Tokens {
    /// Without the cache hits.
    #[serde(rename = "in")]
    pub input: u64,
    pub cached: u64,
    #[serde(rename = "out")]
    pub output: u64,
}

/// As DSH counts them.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Usage {
    input_tokens: u64,
    output_tokens: u64,
    #[serde(default)]
    cache_read_tokens: u64,
    #[serde(default)]
    cache_write_tokens: u64,
}

impl From<Usage> for Tokens {
    fn from(usage: Usage) -> Self {
        let input = usage.input_tokens.saturating_add(usage.cache_write_tokens);
        Self { input, cached: usage.cache_read_tokens, output: usage.output_tokens }
    }
}

impl Tokens {
    pub fn total(self) -> u64 {
        self.input.saturating_add(self.cached).saturating_add(self.output)
    }

    pub fn cost(self, price: &Price) -> Dollars {
        let parts =
            [(self.input, price.input), (self.cached, price.cached), (self.output, price.output)];
        Dollars(parts.iter().map(|(count, each)| *count as f64 * each).sum::<f64>() / 1e6)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Dollars(pub f64);

/// To the cent, or to two digits below ten cents.
impl std::fmt::Display for Dollars {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let places =
            if self.0 > 0.0 { (1.0 - self.0.log10().floor()).clamp(2.0, 8.0) } else { 2.0 };
        write!(f, "${:.*}", places as usize, self.0)
    }
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, more: Self) {
        self.input = self.input.saturating_add(more.input);
        self.cached = self.cached.saturating_add(more.cached);
        self.output = self.output.saturating_add(more.output);
    }
}

impl std::fmt::Display for Tokens {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} in, {} cached, {} out", self.input, self.cached, self.output)
    }
}
