//! The log, on standard error, without secrets.

use std::io::{self, Write};
use std::sync::Arc;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::Config;
use crate::text::printable;

pub fn start(config: Arc<Config>) {
    let level = if config.settings.debug { Level::DEBUG } else { Level::WARN };
    let lines = tracing_subscriber::fmt::layer().with_target(false).log_internal_errors(false);
    // Libraries log whole messages, whose text the user never meant to be logged.
    let own = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    tracing_subscriber::registry()
        .with(lines.with_writer(move || Masked(config.clone())))
        .with(own)
        .init();
}

struct Masked(Arc<Config>);

impl Write for Masked {
    /// Each call brings a whole event, so no secret is split.
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = printable(&self.0.secrets.mask(&String::from_utf8_lossy(event)));
        io::stderr().write_all(text.as_bytes()).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
