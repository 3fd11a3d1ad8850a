//! Offers the tools of a template pack: a TOML file whose prompts are Jinja templates.

mod format;
mod parameter;
mod source;
mod template;
#[cfg(test)]
mod tests;
mod tool;

use bindings::exports::dsh::plugin::{about, templates};
use common::types::Call;
use source::Source;

common::plugin!("template-plugin", "dsh:plugin/workspace@0.1.1" => workspace);

/// None when the host asks about this component itself.
fn source() -> Option<Source> {
    common::log_panics();
    common::host::source().map(|file| Source::new(file.name, &file.text))
}

impl about::Guest for Plugin {
    fn describe() -> about::Manifest {
        let (description, version) = match source().map(|source| source.parse()) {
            None => (env!("CARGO_PKG_DESCRIPTION").into(), env!("CARGO_PKG_VERSION").into()),
            Some(Ok(pack)) => (pack.description, pack.version),
            // `tools` reports the mistake.
            Some(Err(_)) => Default::default(),
        };
        about::Manifest { description, version, settings: Vec::new() }
    }
}

impl templates::Guest for Plugin {
    fn tools() -> Result<Vec<templates::Tool>, String> {
        source().map_or(Ok(Vec::new()), |source| source.tools())
    }

    fn render(call: Call) -> Result<templates::Rendered, String> {
        source().ok_or("there is no pack to read")?.render(&call)
    }
}
