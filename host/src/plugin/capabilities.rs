//! What a guest can reach besides its run: the imports `host`, `workspace` and `lookup`, and an empty WASI.

use std::ffi::OsString;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use cap_std::fs::{Dir, Metadata, OpenOptions};
use wasmtime::component::ResourceTable;
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::bindings::host::{Level, SourceFile};
use super::bindings::workspace::Failure;
use super::bindings::{Field, FileInfo, FileKind, host, lookup, types, workspace};
use super::limits::{
    Limiter, MAX_DIRECTORY_ENTRIES, MAX_HANDLES, MAX_LOG_MESSAGES, MAX_MESSAGE_CHARS,
    MAX_PRINTED_BYTES, MAX_READ_BYTES, MIB,
};
use super::services::Requester;
use crate::config::lock;
use crate::text::shortened;

/// The files that one call may see.
#[derive(Clone)]
pub enum Reach {
    Nothing,
    Workspace(PathBuf),
    Lookup,
}

/// What one call is given.
pub struct Grant {
    pub plugin: String,
    pub settings: Vec<Field>,
    pub source: Option<Arc<SourceFile>>,
    pub reach: Reach,
}

/// What a guest said before it crashed. Clones share it, so that it outlives the instance.
#[derive(Clone)]
pub struct LastWords {
    error: Arc<Mutex<Option<String>>>,
    /// The guest's stdout and stderr. It must never get ours: stdout is the MCP channel.
    printed: MemoryOutputPipe,
}

impl LastWords {
    /// The last error that the guest logged, or else the end of what it printed, which is where
    /// language runtimes put a panic or a traceback.
    pub fn get(&self) -> Option<String> {
        self.error().clone().or_else(|| {
            let printed = self.printed.contents();
            let end = &printed[printed.len().saturating_sub(MAX_MESSAGE_CHARS / 2)..];
            Some(String::from_utf8_lossy(end).trim().to_owned()).filter(|text| !text.is_empty())
        })
    }

    /// The guest's next write fails, which many runtimes do not survive.
    pub fn printed_too_much(&self) -> bool {
        self.printed.contents().len() >= MAX_PRINTED_BYTES
    }

    fn error(&self) -> MutexGuard<'_, Option<String>> {
        lock(&self.error)
    }
}

pub struct Capabilities {
    grant: Grant,
    pub requester: Requester,
    pub limiter: Limiter,
    pub last_words: LastWords,
    wasi: WasiCtx,
    handles: ResourceTable,
    logged: usize,
}

impl Capabilities {
    pub fn new(grant: Grant, requester: Requester) -> Self {
        let printed = MemoryOutputPipe::new(MAX_PRINTED_BYTES);
        let mut wasi = WasiCtx::builder();
        wasi.stdout(printed.clone()).stderr(printed.clone()).max_random_size(MIB as u64);
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(MAX_HANDLES);
        let last_words = LastWords { error: Arc::default(), printed };
        Self {
            grant,
            requester,
            limiter: Limiter::default(),
            last_words,
            wasi: wasi.build(),
            handles,
            logged: 0,
        }
    }

    async fn in_workspace<T: Send + 'static>(
        &mut self,
        path: String,
        work: impl FnOnce(&Dir, &str) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let Reach::Workspace(root) = self.grant.reach.clone() else { return Err(Failure::Outside) };
        let result = off_thread(move || {
            let root = Dir::open_ambient_dir(root, cap_std::ambient_authority())?;
            work(&root, if path.is_empty() { "." } else { &path })
        });
        result.await.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Failure::NotFound,
            // cap-std's own refusal; the system's has an error number.
            io::ErrorKind::PermissionDenied if error.raw_os_error().is_none() => Failure::Outside,
            _ => Failure::Other(error.to_string()),
        })
    }

    async fn look_up<T: Send + 'static>(
        &mut self,
        path: String,
        work: fn(&Path) -> io::Result<T>,
    ) -> Option<T> {
        if !matches!(self.grant.reach, Reach::Lookup) || !Path::new(&path).is_absolute() {
            return None;
        }
        off_thread(move || work(path.as_ref())).await.ok()
    }
}

impl Drop for Capabilities {
    fn drop(&mut self) {
        let printed = self.last_words.printed.contents();
        if !printed.is_empty() {
            let text = String::from_utf8_lossy(&printed);
            tracing::debug!("plugin {} printed {text:?}", self.grant.plugin);
        }
    }
}

/// A stalled network drive must hold up neither other calls nor this one's time limit.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

impl WasiView for Capabilities {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.handles }
    }
}

impl types::Host for Capabilities {}

impl host::Host for Capabilities {
    fn log(&mut self, level: Level, message: String) -> wasmtime::Result<()> {
        self.logged += 1;
        wasmtime::ensure!(
            self.logged <= MAX_LOG_MESSAGES,
            "it passed the log limit of {MAX_LOG_MESSAGES} messages"
        );
        let message = shortened(&message, MAX_MESSAGE_CHARS);
        // Quoted, so that a message cannot pass for other lines of the log.
        let line = format!("plugin {}: {message:?}", self.grant.plugin);
        match level {
            Level::Debug => tracing::debug!("{line}"),
            Level::Info => tracing::info!("{line}"),
            Level::Warning => tracing::warn!("{line}"),
            Level::Error => {
                tracing::error!("{line}");
                *self.last_words.error() = Some(message);
            }
        }
        Ok(())
    }

    fn settings(&mut self) -> Vec<Field> {
        self.grant.settings.clone()
    }

    fn source(&mut self) -> Option<SourceFile> {
        self.grant.source.as_deref().cloned()
    }
}

impl workspace::Host for Capabilities {
    async fn stat(&mut self, path: String) -> Result<FileInfo, Failure> {
        self.in_workspace(path, |root, path| Ok(file_info(&root.metadata(path)?))).await
    }

    async fn list_dir(&mut self, path: String) -> Result<Vec<String>, Failure> {
        let list = |root: &Dir, path: &str| {
            sorted_names(root.read_dir(path)?.map(|entry| Ok(entry?.file_name())))
        };
        self.in_workspace(path, list).await
    }

    async fn read(&mut self, path: String, offset: u64, length: u32) -> Result<Vec<u8>, Failure> {
        self.in_workspace(path, move |root, path| read_part(root, path, offset, length)).await
    }
}

impl lookup::Host for Capabilities {
    async fn stat(&mut self, path: String) -> Option<FileInfo> {
        let stat = |path: &Path| Ok(file_info(&Metadata::from_just_metadata(path.metadata()?)));
        self.look_up(path, stat).await
    }

    async fn list_dir(&mut self, path: String) -> Vec<String> {
        let list = |path: &Path| sorted_names(path.read_dir()?.map(|entry| Ok(entry?.file_name())));
        self.look_up(path, list).await.unwrap_or_default()
    }

    async fn resolve(&mut self, path: String) -> Option<String> {
        let resolved = self.look_up(path, |path| dunce::canonicalize(path)).await?;
        resolved.into_os_string().into_string().ok()
    }
}

fn read_part(root: &Dir, path: &str, offset: u64, length: u32) -> io::Result<Vec<u8>> {
    let mut options = OpenOptions::new();
    // Opening a FIFO would otherwise wait for a writer.
    #[cfg(unix)]
    cap_std::fs::OpenOptionsExt::custom_flags(
        &mut options,
        rustix::fs::OFlags::NONBLOCK.bits().cast_signed(),
    );
    let mut file = root.open_with(path, options.read(true))?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let start = offset.min(metadata.len());
    let length = (metadata.len() - start).min(length.into()).min(MAX_READ_BYTES as u64);
    let mut bytes = Vec::with_capacity(length as usize);
    file.seek(io::SeekFrom::Start(start))?;
    file.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn sorted_names(entries: impl Iterator<Item = io::Result<OsString>>) -> io::Result<Vec<String>> {
    let names = entries.map(|name| Ok(name?.to_string_lossy().into_owned()));
    let mut names = names.take(MAX_DIRECTORY_ENTRIES + 1).collect::<io::Result<Vec<_>>>()?;
    if names.len() > MAX_DIRECTORY_ENTRIES {
        return Err(io::Error::other(format!("more than {MAX_DIRECTORY_ENTRIES} entries")));
    }
    names.sort_unstable();
    Ok(names)
}

fn file_info(metadata: &Metadata) -> FileInfo {
    let kind = if metadata.is_file() {
        FileKind::File
    } else if metadata.is_dir() {
        FileKind::Directory
    } else {
        FileKind::Other
    };
    #[cfg(unix)]
    let executable = metadata.is_file() && cap_std::fs::MetadataExt::mode(metadata) & 0o111 != 0;
    #[cfg(not(unix))]
    let executable = metadata.is_file();
    FileInfo { kind, size: metadata.len(), executable }
}
