use serde::Deserialize;

/// US dollars for a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    #[serde(rename = "in")]
    pub input: f64,
    pub cached: f64,
    #[serde(rename = "out")]
    pub output: f64,
}

/// DeepSeek's peak prices on 2027-01-04. Off-peak is half.
pub const PRICES: [(&str, Price); 2] = [
    ("deepseek-flash", Price { input: 0.30, cached: 0.006, output: 1.20 }),
    ("deepseek-v4-pro", Price { input: 1.32, cached: 0.044, output: 3.96 }),
];

impl Price {
    pub fn is_valid(&self) -> bool {
        [self.input, self.cached, self.output].iter().all(|it| it.is_finite() && *it >= 0.0)
    }
}
