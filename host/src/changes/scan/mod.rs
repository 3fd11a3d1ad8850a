//! Deciding which files a snapshot holds, and what is known of them before any is read.

mod first;
mod later;

pub use first::{Scanned, first};
pub use later::{is_ignored, later};

/// The path of a folder as rules and indexes see it: from the repository's top, ending with `/`.
fn rule_path(prefix: &[u8], folder: &[u8]) -> Vec<u8> {
    if folder.is_empty() { prefix.into() } else { [prefix, folder, b"/"].concat() }
}
