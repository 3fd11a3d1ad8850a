//! The resident workers: one for each preset, started on first use.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use tokio_util::task::TaskTracker;

use super::failure::{Code, Failure};
use super::installation::Installation;
use super::lease::Lease;
use super::profile::{Composition, Overlay, Preset};
use super::session::{Session, SessionSpec};
use super::worker::Worker;
use super::{key, launch};
use crate::config::{Config, SandboxMode, blocking, lock};

/// A worker leaks this much, plus the prompt, with every session.
const LEAK_PER_SESSION: usize = 20_000;
const WORN_OUT: usize = 32_000_000;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Role {
    preset: Preset,
    /// A model that sessions cannot switch to, because DSH does not advertise it.
    pinned_model: Option<String>,
}

struct Slot {
    worker: Arc<Worker>,
    composition: Arc<Composition>,
    wear: usize,
    lease: Weak<Lease>,
    idle_since: Arc<Mutex<Instant>>,
}

/// Taking a slot out retires its worker, which ends with its last session.
type Slots = Mutex<HashMap<Role, Slot>>;

#[derive(Clone)]
pub struct Pool {
    config: Arc<Config>,
    slots: Arc<Slots>,
    /// Held while a worker is looked for or started, so that runs that come together share one.
    composition: Arc<tokio::sync::Mutex<Option<Arc<Composition>>>>,
    processes: TaskTracker,
}

impl Pool {
    pub fn new(config: Arc<Config>) -> Self {
        Self {
            config,
            slots: Arc::default(),
            composition: Arc::default(),
            processes: TaskTracker::new(),
        }
    }

    pub fn worker_count(&self) -> usize {
        self.processes.len()
    }

    /// DSH's configuration as its files are now; a running worker would not see an edit.
    pub async fn composition(&self, dsh: &Installation) -> Result<Arc<Composition>, Failure> {
        self.refresh(&mut *self.composition.lock().await, dsh).await
    }

    async fn refresh(
        &self,
        known: &mut Option<Arc<Composition>>,
        dsh: &Installation,
    ) -> Result<Arc<Composition>, Failure> {
        let (config, installation, last) = (self.config.clone(), dsh.clone(), known.clone());
        let current = blocking(move || {
            key::learn_secrets(&config);
            last.filter(|last| last.is_current(&config, &installation))
        });
        if let Some(current) = current.await {
            return Ok(current);
        }
        lock(&self.slots).clear();
        Ok(known.insert(Arc::new(Composition::load(&self.config, dsh).await?)).clone())
    }

    pub async fn open(
        &self,
        dsh: &Installation,
        spec: &SessionSpec,
        prompt_bytes: usize,
    ) -> Result<Session, Failure> {
        let open = async |pinned_model| {
            let (lease, composition) =
                self.lease(dsh, Role { preset: spec.preset, pinned_model }, prompt_bytes).await?;
            // On a task of its own, so that a session opened for a run that has left gets closed.
            let spec = spec.clone();
            let opening = tokio::spawn(async move { Session::open(lease, &spec).await });
            let session =
                opening.await.map_err(|error| Code::SpawnFailed.because(error.to_string()))??;
            Ok::<_, Failure>((session, composition))
        };
        let (mut session, composition) = open(None).await?;
        if let Some(model) = &spec.model
            && session.set_model(model).await.is_err()
        {
            session.close_unused().await;
            (session, _) = open(Some(model.clone())).await?;
            session.set_model(model).await?;
        }
        match (&spec.effort, &composition.effort) {
            (Some(effort), _) => session.set_option("reasoning_effort", effort).await?,
            // The user's default belongs to the default model; another may not have it.
            (None, Some(effort)) if spec.resume.is_none() => {
                let _ = session.set_option("reasoning_effort", effort).await;
            }
            _ => {}
        }
        Ok(session)
    }

    /// Returns once its process has been started.
    pub async fn boot(&self, dsh: &Installation, preset: Preset) {
        let _ = self.lease(dsh, Role { preset, pinned_model: None }, 0).await;
    }

    /// A worker that can run commands.
    pub async fn ready(&self, dsh: &Installation, preset: Preset) -> Result<Arc<Lease>, Failure> {
        let (lease, _) = self.lease(dsh, Role { preset, pinned_model: None }, 0).await?;
        if !lease.worker.is_checked() {
            self.probe(lease.clone()).await?;
        }
        Ok(lease)
    }

    /// Boots a worker, and returns DSH's notice of rows that did not start.
    pub async fn warm(&self, dsh: &Installation) -> Result<Option<String>, Failure> {
        Ok(self.ready(dsh, Preset::Lite).await?.worker.broken_rows())
    }

    /// As `warm`, for a short-lived worker that has every row as the user wrote it.
    pub async fn boot_unrestricted(&self, dsh: &Installation) -> Result<Option<String>, Failure> {
        let composition = self.composition(dsh).await?;
        let worker = self.spawn(dsh, Overlay::minimal(&composition, dsh)).await?;
        let lease = Arc::new(Lease { worker, idle_since: Arc::new(Instant::now().into()) });
        self.probe(lease.clone()).await?;
        Ok(lease.worker.broken_rows())
    }

    /// DSH answers `initialize` before its rows have started; only a session waits for them.
    async fn probe(&self, lease: Arc<Lease>) -> Result<(), Failure> {
        let (cwd, mode) = (launch::neutral_dir(&self.config), SandboxMode::ReadOnly);
        let spec = SessionSpec {
            cwd,
            mode,
            preset: Preset::Lite,
            model: None,
            effort: None,
            resume: None,
        };
        Session::open(lease, &spec).await?.close_unused().await;
        Ok(())
    }

    /// Returns when every process is gone. Sessions must have ended.
    pub async fn shutdown(&self) {
        self.processes.close();
        for (_, slot) in lock(&self.slots).drain() {
            slot.worker.stop();
        }
        self.processes.wait().await;
    }

    async fn lease(
        &self,
        dsh: &Installation,
        role: Role,
        prompt_bytes: usize,
    ) -> Result<(Arc<Lease>, Arc<Composition>), Failure> {
        let mut known = self.composition.lock().await;
        let composition = self.refresh(&mut known, dsh).await?;
        let held = lock(&self.slots).get(&role).map(|slot| slot.worker.clone());
        if let Some(worker) = held
            && worker.is_usable()
            && worker.is_frozen().await
        {
            worker.retire();
        }
        let fit = lock(&self.slots).remove(&role).filter(|slot| {
            slot.worker.is_usable()
                && slot.wear < WORN_OUT
                && Arc::ptr_eq(&slot.composition, &composition)
        });
        let (is_new, mut slot) = match fit {
            Some(slot) => (false, slot),
            None => {
                let overlay =
                    Overlay::new(&composition, dsh, role.preset, role.pinned_model.as_deref())?;
                let (worker, idle_since) =
                    (self.spawn(dsh, overlay).await?, Arc::new(Instant::now().into()));
                (
                    true,
                    Slot {
                        worker,
                        composition: composition.clone(),
                        wear: 0,
                        lease: Weak::new(),
                        idle_since,
                    },
                )
            }
        };
        let lease = slot.lease.upgrade().unwrap_or_else(|| {
            Arc::new(Lease { worker: slot.worker.clone(), idle_since: slot.idle_since.clone() })
        });
        slot.lease = Arc::downgrade(&lease);
        slot.wear += LEAK_PER_SESSION + prompt_bytes;
        let mut slots = lock(&self.slots);
        if is_new {
            // Each mistyped name would otherwise hold a worker's memory until it is idle.
            slots.retain(|other, _| role.pinned_model.is_none() || other.pinned_model.is_none());
            let (idle, watched) =
                (Duration::from_millis(self.config.settings.idle_ms), Arc::downgrade(&slot.worker));
            tokio::spawn(retire_when_idle(self.slots.clone(), role.clone(), watched, idle));
        }
        if !self.processes.is_closed() {
            slots.insert(role, slot);
        }
        Ok((lease, composition))
    }

    async fn spawn(&self, dsh: &Installation, overlay: Overlay) -> Result<Arc<Worker>, Failure> {
        let (config, dsh, processes) = (self.config.clone(), dsh.clone(), self.processes.clone());
        blocking(move || {
            let mut command = dsh.command(&config, &overlay.variables)?;
            for patch in overlay.write(&config)? {
                command.arg("--patch").arg(patch);
            }
            command.env("DSH_PERMISSION_MODE", SandboxMode::ReadOnly.name());
            Worker::spawn(&config, command, &processes).map(Arc::new)
        })
        .await
    }
}

async fn retire_when_idle(slots: Arc<Slots>, role: Role, worker: Weak<Worker>, idle: Duration) {
    let mut wake = Instant::now();
    loop {
        sleep_until(wake).await;
        let mut slots = lock(&slots);
        let ours = |slot: &&Slot| std::ptr::eq(Arc::as_ptr(&slot.worker), worker.as_ptr());
        let Some(slot) = slots.get(&role).filter(ours) else { return };
        let (now, idle_since) = (Instant::now(), *lock(&slot.idle_since));
        if slot.lease.strong_count() > 0 {
            wake = now + idle.max(Duration::from_millis(100));
        } else if idle_since + idle > now {
            wake = idle_since + idle;
        } else {
            slots.remove(&role);
            return;
        }
    }
}
