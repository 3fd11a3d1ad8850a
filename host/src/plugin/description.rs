use serde::{Deserialize, Serialize};

use super::bindings::{Manifest, Tool};

/// What a plugin offers. It is cached, so that listing tools runs no guest.
#[derive(Debug, Serialize, Deserialize)]
pub struct Description {
    pub manifest: Manifest,
    pub tools: Vec<Tool>,
    pub post_processor: bool,
    /// For a locator, the variables that it asks for.
    pub locator: Option<Vec<String>>,
}
