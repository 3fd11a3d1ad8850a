use super::limits::MAX_MESSAGE_CHARS;
use crate::text::shortened;

/// Why a call into a plugin gave no result.
#[derive(Debug, Clone, thiserror::Error)]
#[error("plugin `{plugin}`{} {message}", if self.refusal { ":" } else { " failed:" })]
pub struct PluginError {
    plugin: String,
    message: String,
    refusal: bool,
}

impl PluginError {
    pub(super) fn failure(plugin: &str, message: impl Into<String>) -> Self {
        let message = shortened(&message.into(), MAX_MESSAGE_CHARS);
        Self { plugin: plugin.into(), message, refusal: false }
    }

    pub(super) fn refusal(plugin: &str, message: String) -> Self {
        Self { refusal: true, ..Self::failure(plugin, message) }
    }

    /// The guest worked, and answered with an error of its own.
    pub fn is_refusal(&self) -> bool {
        self.refusal
    }

    /// What went wrong, without the plugin's name.
    pub fn message(&self) -> &str {
        &self.message
    }
}
