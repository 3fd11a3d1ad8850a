//! A component's machine code, loaded from the cache or compiled when first needed.

use std::borrow::Cow;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use tokio::sync::{OnceCell, Semaphore, oneshot};
use wasmtime::Engine;
use wasmtime::component::Component;

use super::cache::Cache;
use super::content::{self, ContentHash};
use super::sandbox::{Linked, Sandbox};

/// Compiling a large component takes hundreds of megabytes. Built-ins never wait here.
static FILES_COMPILING: Semaphore = Semaphore::const_new(4);

enum Source {
    Embedded(&'static [u8]),
    File(PathBuf),
}

pub struct Code {
    pub hash: ContentHash,
    source: Source,
    cache: Cache,
    linked: OnceCell<Linked>,
}

impl Code {
    pub fn embedded(bytes: &'static [u8], cache: &Cache) -> Arc<Self> {
        Self::new(Source::Embedded(bytes), ContentHash::of(bytes), cache)
    }

    /// Only bytes with this hash will ever run, whatever becomes of the file.
    pub fn file(path: PathBuf, hash: ContentHash, cache: &Cache) -> Arc<Self> {
        Self::new(Source::File(path), hash, cache)
    }

    fn new(source: Source, hash: ContentHash, cache: &Cache) -> Arc<Self> {
        Arc::new(Self { hash, source, cache: cache.clone(), linked: OnceCell::new() })
    }

    pub async fn linked(self: &Arc<Self>) -> anyhow::Result<&Linked> {
        let load = || async {
            // Not tokio's blocking pool, for which a server that is shutting down would wait.
            let (code, (sender, receiver)) = (self.clone(), oneshot::channel());
            std::thread::Builder::new()
                .name("plugin-load".into())
                .spawn(move || sender.send(code.load()).is_ok())?;
            receiver.await.context("the compiler crashed on it")?
        };
        self.linked.get_or_try_init(load).await
    }

    fn load(&self) -> anyhow::Result<Linked> {
        let sandbox = Sandbox::shared()?;
        let engine = &sandbox.engine;
        let compiler = BuildHasherDefault::<DefaultHasher>::new()
            .hash_one(engine.precompile_compatibility_hash());
        let entry = self.cache.entry("code", &format!("{} {compiler}", self.hash));
        let cached = || {
            let file = entry.intact_file()?;
            // SAFETY: the cache is private to this user, the checksum shows this to be the whole
            // output of `precompile_component`, and an entry is only ever replaced by a rename.
            unsafe { Component::deserialize_file(engine, file) }.ok()
        };
        if let Some(component) = cached() {
            return sandbox.link(&component);
        }
        let compiled = self.compile(engine)?;
        entry.write(&compiled);
        self.cache.prune();
        // The mapped file is preferred because its unused pages take no memory.
        // SAFETY: these bytes come straight from `precompile_component`.
        let component =
            cached().map_or_else(|| unsafe { Component::deserialize(engine, &compiled) }, Ok);
        sandbox.link(&component?)
    }

    fn compile(&self, engine: &Engine) -> anyhow::Result<Vec<u8>> {
        // The permit is taken first, so that those who wait hold no file in memory.
        let (bytes, permit) = match &self.source {
            Source::Embedded(bytes) => (Cow::Borrowed(*bytes), None),
            Source::File(path) => {
                let permit = futures::executor::block_on(FILES_COMPILING.acquire())?;
                let bytes = content::read(path)?;
                ensure!(ContentHash::of(&bytes) == self.hash, "its file has changed. Try again");
                (Cow::Owned(bytes), Some(permit))
            }
        };
        check_header(&bytes)?;
        // A pool of its own: on the global one, change tracking would queue behind the compiler.
        let mut pool = rayon::ThreadPoolBuilder::new();
        if permit.is_some() {
            pool = pool.start_handler(|_| lower_thread_priority());
        }
        pool.build()?.install(|| engine.precompile_component(&bytes)).map_err(|error| {
            anyhow!("it is not a valid component ({error:#}). Copy or build it again")
        })
    }
}

fn check_header(bytes: &[u8]) -> anyhow::Result<()> {
    match bytes {
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => bail!(
            "it is a core WebAssembly module, not a component. Build it with `dsh-mcp plugin \
             build`, or convert it with `wasm-tools component new`"
        ),
        [0, b'a', b's', b'm', ..] => Ok(()),
        _ => bail!("it is not a WebAssembly component. Copy or build it again, or remove it"),
    }
}

/// Only on Linux does a nice value belong to the thread and not to the whole process.
fn lower_thread_priority() {
    #[cfg(target_os = "linux")]
    if let Err(error) = rustix::process::nice(10) {
        tracing::debug!("cannot lower the compiler's priority: {error}");
    }
}
