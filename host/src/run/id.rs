use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::config::random_id;
use crate::text::one_line;

/// Such as `r-7f3k2m9q`. It is safe as a file's name.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
#[schemars(description = "")]
pub struct RunId(String);

#[derive(Debug, thiserror::Error)]
#[error(
    "unknown runId `{}`: it is mistyped, or its record has expired. dsh_result without a runId lists recent runs.",
    one_line(.0, 40)
)]
pub struct UnknownRun(String);

impl RunId {
    pub fn random() -> Self {
        Self(random_id("r"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn unknown(&self) -> UnknownRun {
        UnknownRun(self.0.clone())
    }
}

impl FromStr for RunId {
    type Err = UnknownRun;

    fn from_str(text: &str) -> Result<Self, UnknownRun> {
        let text = text.trim();
        let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        if is_plain && (1..=64).contains(&text.len()) {
            Ok(Self(text.into()))
        } else {
            Err(UnknownRun(text.into()))
        }
    }
}

impl TryFrom<String> for RunId {
    type Error = UnknownRun;

    fn try_from(text: String) -> Result<Self, UnknownRun> {
        text.parse()
    }
}

impl std::fmt::Display for RunId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&self.0)
    }
}
