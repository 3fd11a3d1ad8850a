//! The async runtime, and the signals that end it.

use std::sync::Arc;
use std::time::Duration;

use crate::config::Config;
use crate::tools::Host;

/// Tasks get this long to be dropped, which ends their processes. A read of stdin never returns.
const DROP_GRACE: Duration = Duration::from_millis(100);
/// The work is waiting for DSH; more threads would only cost memory.
const MAX_THREADS: usize = 4;

pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let threads =
        std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, MAX_THREADS));
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_timeout(DROP_GRACE);
    result
}

/// However `work` ends, no DSH process is left.
pub fn with_host<T>(
    config: Arc<Config>,
    work: impl AsyncFnOnce(&Arc<Host>) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    block_on(async {
        let host = Host::start(config).await;
        let result = work(&host).await;
        host.shutdown().await;
        result
    })
}

/// Ends at the first request to stop. From this call on, such a request no longer kills the process.
#[cfg(unix)]
pub fn stop_requested() -> anyhow::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let hangup = (!ignores_hangup()).then(SignalKind::hangup);
    let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup);
    let mut signals = kinds.map(signal).collect::<Result<Vec<_>, _>>()?;
    Ok(async move {
        futures::future::select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    })
}

/// As under `nohup`, which a handler of ours would undo.
#[cfg(unix)]
fn ignores_hangup() -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

#[cfg(windows)]
pub fn stop_requested() -> anyhow::Result<impl Future<Output = ()>> {
    use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close, ctrl_shutdown};
    let mut events = (ctrl_c()?, ctrl_break()?, ctrl_close()?, ctrl_shutdown()?);
    Ok(async move {
        tokio::select! {
            _ = events.0.recv() => {}
            _ = events.1.recv() => {}
            _ = events.2.recv() => {}
            _ = events.3.recv() => {}
        }
    })
}
