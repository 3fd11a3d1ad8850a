//! Every bound on a plugin. `docs/plugins.md` lists them.

use std::time::Duration;

use wasmtime::{ResourceLimiter, ensure};

pub const MIB: usize = 1 << 20;

pub const MAX_COMPONENT_BYTES: usize = 64 * MIB;
pub const MAX_PACK_BYTES: usize = MIB;
pub const MAX_FILES_IN_FOLDER: usize = 1_000;
pub const MAX_CACHE_BYTES: u64 = 1 << 30;

pub const CALL_TIME: Duration = Duration::from_secs(5);
pub const MAX_STACK_BYTES: usize = MIB;
const MAX_MEMORY_BYTES: usize = 256 * MIB;
const MAX_TABLE_ELEMENTS: usize = 200_000;
pub const MAX_MEMORIES: usize = 16;
pub const MAX_TABLES: usize = 64;
pub const MAX_INSTANCES: usize = 256;
pub const MAX_HANDLES: usize = 10_000;
/// What a guest may hand over at once, as a result or as an import's arguments.
pub const MAX_TRANSFER_BYTES: usize = 16 * MIB;

pub const MAX_LOG_MESSAGES: usize = 1_000;
pub const MAX_PRINTED_BYTES: usize = 64 << 10;
pub const MAX_REQUESTS: usize = 4_096;
/// Linux takes no longer argument, with room for what is put around it.
pub const MAX_COMMAND_BYTES: usize = 100_000;
pub const MAX_READ_BYTES: usize = 4 * MIB;
pub const MAX_DIRECTORY_ENTRIES: usize = 100_000;

pub const MAX_NAME_CHARS: usize = 48;
pub const MAX_TOOLS: usize = 256;
pub const MAX_PARAMETERS: usize = 64;
pub const MAX_DESCRIPTION_CHARS: usize = 4_000;
/// One tool as JSON, defaults and choices included.
pub const MAX_TOOL_BYTES: usize = 32 << 10;
pub const MAX_PROMPT_BYTES: usize = 4 * MIB;
pub const MAX_PROCESSORS: usize = 16;
pub const MAX_CHECKS: usize = 8;
pub const MAX_CHECK_NAME_CHARS: usize = 32;
pub const MAX_NOTES: usize = 10;
pub const MAX_NOTE_CHARS: usize = 500;
/// An error, a log message or a check's detail.
pub const MAX_MESSAGE_CHARS: usize = 2_000;
pub const MAX_FINDINGS: usize = 100;

/// Counts across all of a call's memories and tables: wasmtime's own limits apply to each alone.
#[derive(Default)]
pub struct Limiter {
    memory_bytes: usize,
    table_elements: usize,
}

impl ResourceLimiter for Limiter {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.memory_bytes = self.memory_bytes.saturating_add(desired - current);
        let limit = MAX_MEMORY_BYTES / MIB;
        ensure!(self.memory_bytes <= MAX_MEMORY_BYTES, "it passed the memory limit of {limit} MiB");
        Ok(true)
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.table_elements = self.table_elements.saturating_add(desired - current);
        ensure!(
            self.table_elements <= MAX_TABLE_ELEMENTS,
            "it passed the table limit of {MAX_TABLE_ELEMENTS} elements"
        );
        Ok(true)
    }

    fn instances(&self) -> usize {
        MAX_INSTANCES
    }

    fn tables(&self) -> usize {
        MAX_TABLES
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }
}
