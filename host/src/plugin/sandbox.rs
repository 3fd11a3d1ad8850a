//! The wasmtime engine, and one call into a fresh instance.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use anyhow::{anyhow, bail};
use wasmtime::component::{Component, HasSelf, Instance, InstancePre, Linker};
use wasmtime::{Engine, Trap, UpdateDeadline};

use super::bindings::{
    PACKAGE, VERSION, about, children, conductor, host, locator, lookup, post_processor,
    pre_processor, run, templates, types, workspace,
};
use super::capabilities::{Capabilities, Grant};
use super::limits::*;
use super::services::{Requester, Services};
use crate::config::lock;

/// How long a busy guest keeps its thread before other tasks get a turn.
const TIME_SLICE: Duration = Duration::from_millis(2);

static RUNNING_CALLS: AtomicUsize = AtomicUsize::new(0);

pub type Store = wasmtime::Store<Capabilities>;

pub struct Sandbox {
    pub engine: Engine,
    linker: Linker<Capabilities>,
    ticker: Thread,
}

impl Sandbox {
    /// Made on first use: a server that only lists its tools needs none.
    pub fn shared() -> anyhow::Result<&'static Self> {
        static SHARED: Mutex<Option<&'static Sandbox>> = Mutex::new(None);
        let mut shared = lock(&SHARED);
        if let Some(sandbox) = *shared {
            return Ok(sandbox);
        }
        let sandbox =
            Self::new().map_err(|error| anyhow!("WebAssembly cannot run here: {error:#}"))?;
        Ok(shared.insert(Box::leak(Box::new(sandbox))))
    }

    fn new() -> wasmtime::Result<Self> {
        let mut config = wasmtime::Config::new();
        config.epoch_interruption(true).max_wasm_stack(MAX_STACK_BYTES);
        // Errors carry no backtrace, so the tables for one would only slow compiling.
        config.wasm_backtrace_max_frames(None).generate_address_map(false);
        let engine = Engine::new(&config)?;
        let mut linker = Linker::<Capabilities>::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        host::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
        workspace::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
        lookup::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
        types::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
        children::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| &mut state.requester)?;
        run::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| &mut state.requester)?;
        let ticked = engine.clone();
        let ticker = thread::Builder::new().name("plugin-epoch".into()).spawn(move || {
            loop {
                while RUNNING_CALLS.load(Ordering::SeqCst) == 0 {
                    thread::park();
                }
                thread::sleep(TIME_SLICE);
                ticked.increment_epoch();
            }
        })?;
        Ok(Self { engine, linker, ticker: ticker.thread().clone() })
    }

    pub fn link(&'static self, component: &Component) -> anyhow::Result<Linked> {
        let shape = component.component_type();
        let imports: Vec<_> = shape.imports(&self.engine).map(|(name, _)| name).collect();
        let exports: Vec<_> = shape.exports(&self.engine).map(|(name, _)| name).collect();
        check_version(imports.iter().chain(&exports).copied())?;
        let pre = self.linker.instantiate_pre(component).map_err(|error| {
            let remedy = if imports.iter().any(|name| name.starts_with("wasi:http/")) {
                "Plugins have no network: with jco, build it with `--disable all`"
            } else {
                "Build it with no imports but those of plugin.wit and WASI 0.2"
            };
            anyhow!("it needs an import that dsh-mcp does not offer ({error}). {remedy}")
        })?;
        let has = |interface: &str| {
            let prefix = format!("{PACKAGE}/{interface}@");
            exports.iter().any(|name| name.starts_with(&prefix))
        };
        if !has("about") {
            bail!("it does not export {PACKAGE}/about. Build it for a world of plugin.wit");
        }
        let link = || {
            wasmtime::Result::Ok(Linked {
                sandbox: self,
                about: about::GuestIndices::new(&pre)?,
                templates: has("templates")
                    .then(|| templates::GuestIndices::new(&pre))
                    .transpose()?,
                pre_processor: has("pre-processor")
                    .then(|| pre_processor::GuestIndices::new(&pre))
                    .transpose()?,
                post_processor: has("post-processor")
                    .then(|| post_processor::GuestIndices::new(&pre))
                    .transpose()?,
                conductor: has("conductor")
                    .then(|| conductor::GuestIndices::new(&pre))
                    .transpose()?,
                locator: has("locator").then(|| locator::GuestIndices::new(&pre)).transpose()?,
                pre,
            })
        };
        link().map_err(|error: wasmtime::Error| {
            anyhow!("it does not match plugin.wit ({error:#}). Rebuild it against that file")
        })
    }
}

fn check_version<'a>(names: impl Iterator<Item = &'a str>) -> anyhow::Result<()> {
    let ours = names.filter_map(|name| name.strip_prefix(PACKAGE)?.strip_prefix('/'));
    for version in ours.map(|name| name.split_once('@').map_or("none", |(_, version)| version)) {
        if version.rsplit_once('.').is_none_or(|(release, _patch)| release != VERSION) {
            bail!(
                "it was built for {PACKAGE} version {version}, and this dsh-mcp offers {VERSION}. \
                 Rebuild it against this version's plugin.wit, or upgrade dsh-mcp"
            );
        }
    }
    Ok(())
}

/// A component whose imports are resolved, ready to instantiate.
pub struct Linked {
    sandbox: &'static Sandbox,
    pre: InstancePre<Capabilities>,
    pub about: about::GuestIndices,
    pub templates: Option<templates::GuestIndices>,
    pub pre_processor: Option<pre_processor::GuestIndices>,
    pub post_processor: Option<post_processor::GuestIndices>,
    pub conductor: Option<conductor::GuestIndices>,
    pub locator: Option<locator::GuestIndices>,
}

impl Linked {
    /// Runs `work` on a fresh instance. The error says which limit or trap ended it.
    pub async fn call<T, F>(
        &self,
        grant: Grant,
        mut services: Option<&mut dyn Services>,
        work: impl FnOnce(Store, Instance) -> F,
    ) -> Result<T, String>
    where
        F: Future<Output = wasmtime::Result<T>>,
    {
        let ((sender, mut requests), plugin) =
            (tokio::sync::mpsc::channel(1), grant.plugin.clone());
        let capabilities =
            Capabilities::new(grant, Requester::new(services.is_some().then_some(sender)));
        let last_words = capabilities.last_words.clone();
        let mut store = Store::new(&self.sandbox.engine, capabilities);
        store.limiter(|capabilities| &mut capabilities.limiter);
        store.set_hostcall_fuel(MAX_TRANSFER_BYTES);
        store.set_max_component_handles(MAX_HANDLES);
        store.set_epoch_deadline(1);
        // Unlike wasmtime's own yield, tokio's also lets timers and I/O make progress.
        store.epoch_deadline_callback(|_| {
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
        });
        let mut call = std::pin::pin!(async {
            let instance = self.pre.instantiate_async(&mut store).await?;
            work(store, instance).await
        });
        let mut time_left = CALL_TIME;
        let mut cause = loop {
            let (running, began) = (RunningCall::begin(self.sandbox), tokio::time::Instant::now());
            let request = tokio::select! {
                biased;
                ended = &mut call => match ended {
                    Ok(result) => return Ok(result),
                    Err(error) => break explain(&error),
                },
                // Epochs alone would never stop a guest that sleeps in a WASI call.
                () = tokio::time::sleep(time_left) => {
                    break format!("it passed the time limit of {} s", CALL_TIME.as_secs());
                }
                Some(request) = requests.recv() => request,
            };
            time_left = time_left.saturating_sub(began.elapsed());
            drop(running);
            if let Some(services) = &mut services {
                services.serve(&plugin, request).await;
            }
        };
        if last_words.printed_too_much() {
            cause +=
                &format!(" after reaching the printing limit of {} KiB", MAX_PRINTED_BYTES >> 10);
        }
        Err(match last_words.get() {
            Some(words) => format!("{cause}. It said: {words}"),
            None => cause,
        })
    }
}

fn explain(error: &wasmtime::Error) -> String {
    let cause = error.root_cause().to_string();
    match error.downcast_ref::<Trap>() {
        Some(Trap::StackOverflow) => {
            format!("it passed the stack limit of {} MiB", MAX_STACK_BYTES / MIB)
        }
        Some(Trap::UnreachableCodeReached) => "it panicked".into(),
        Some(Trap::HostcallFuelExhausted) => {
            format!("it passed the result limit of {} MiB", MAX_TRANSFER_BYTES / MIB)
        }
        Some(_) => cause,
        None => match limit_behind(&cause) {
            Some(limit) => format!("it passed the {limit}"),
            None => format!("{error:#}"),
        },
    }
}

/// wasmtime gives these errors no type of their own.
fn limit_behind(cause: &str) -> Option<String> {
    let limits = [
        ("memory count too high", MAX_MEMORIES, "memories"),
        ("table count too high", MAX_TABLES, "tables"),
        ("instance count too high", MAX_INSTANCES, "instances"),
    ];
    let (_, amount, unit) = limits.into_iter().find(|(words, ..)| cause.contains(words))?;
    Some(format!("limit of {amount} {unit}"))
}

/// Keeps the epoch ticking. With no call running the ticker is parked and costs nothing.
struct RunningCall;

impl RunningCall {
    fn begin(sandbox: &Sandbox) -> Self {
        if RUNNING_CALLS.fetch_add(1, Ordering::SeqCst) == 0 {
            sandbox.ticker.unpark();
        }
        Self
    }
}

impl Drop for RunningCall {
    fn drop(&mut self) {
        RUNNING_CALLS.fetch_sub(1, Ordering::SeqCst);
    }
}
