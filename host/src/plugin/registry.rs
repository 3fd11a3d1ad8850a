//! Keeps the catalog up to date. A new version is loaded and validated first, then swapped in.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::{Mutex, watch};

use super::catalog::Catalog;
use super::guest::Guest;
use super::scan::{Scanner, Slot, WITH_TOOLS};
use crate::config::{Config, blocking};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

pub struct Plugins {
    pub(super) scanner: Arc<Scanner>,
    pub(super) project: watch::Sender<Option<PathBuf>>,
    current: Arc<Current>,
}

struct Current {
    config: Arc<Config>,
    /// Held while scanning and publishing, never while a guest compiles or runs.
    slots: Mutex<Vec<Slot>>,
    catalog: watch::Sender<Arc<Catalog>>,
}

impl Current {
    /// Tries again, ever more seldom, for as long as this version of the plugin is in its folder.
    async fn load(current: Weak<Self>, guest: Weak<Guest>) {
        let mut pause = FIRST_PAUSE;
        while let Some((current, guest)) = current.upgrade().zip(guest.upgrade()) {
            let failure = guest.describe().await.err();
            if let Some(error) = failure.as_ref().filter(|_| pause == FIRST_PAUSE) {
                tracing::warn!("{error}");
            }
            let mut slots = current.slots.lock().await;
            slots.iter_mut().for_each(Slot::forget_replaced);
            current.publish(&slots);
            if failure.is_none_or(|error| error.is_refusal()) {
                return;
            }
            drop(slots);
            drop((current, guest));
            tokio::time::sleep(pause).await;
            pause = (pause * 4).min(LONGEST_PAUSE);
        }
    }

    fn publish(&self, slots: &[Slot]) {
        let catalog = Arc::new(Catalog::new(&self.config, slots));
        self.catalog
            .send_if_modified(|old| !std::mem::replace(old, catalog.clone()).is_same(&catalog));
    }
}

impl Plugins {
    /// Returns once the built-in tools and every plugin seen before are listed. The rest follow.
    pub async fn start(config: Arc<Config>, project: Option<PathBuf>) -> Arc<Self> {
        let scanner = {
            let config = config.clone();
            Arc::new(blocking(move || Scanner::new(config)).await)
        };
        let catalog = watch::Sender::new(Arc::new(Catalog::new(&config, &[])));
        let current = Arc::new(Current { config, slots: Mutex::default(), catalog });
        // Before the others begin, so that they have the machine to themselves.
        let first = WITH_TOOLS.iter().filter_map(|name| scanner.built_in(name));
        futures::future::join_all(first.map(async |guest| {
            if guest.describe().await.is_err() {
                tokio::spawn(Current::load(Arc::downgrade(&current), Arc::downgrade(guest)));
            }
        }))
        .await;
        let plugins = Self { scanner, project: watch::Sender::new(project), current };
        plugins.refresh().await;
        Arc::new(plugins)
    }

    pub fn project(&self) -> Option<PathBuf> {
        self.project.borrow().clone()
    }

    pub async fn set_project(&self, project: Option<PathBuf>) {
        if self.project.send_if_modified(|old| std::mem::replace(old, project.clone()) != project) {
            self.refresh().await;
        }
    }

    /// Waits until every plugin that is on disk now has loaded or failed.
    pub async fn settled(&self) {
        self.settled_or(|_| false).await;
    }

    /// As `settled`, but ends as soon as the catalog has what the caller needs.
    pub async fn settled_or(&self, suffices: impl Fn(&Catalog) -> bool) {
        self.refresh().await;
        let mut catalog = self.subscribe();
        // `self` holds the sender, so the channel cannot close.
        drop(catalog.wait_for(|catalog| catalog.is_settled() || suffices(catalog)).await);
    }

    /// Also puts all machine code into the cache, so that no later call waits for the compiler.
    pub async fn warm(&self) {
        self.settled().await;
        let catalog = self.catalog();
        for guest in catalog.guests() {
            if let Err(error) = guest.linked().await {
                tracing::warn!("{error}");
            }
        }
        if let Err(error) = self.scanner.pack_reader().linked().await {
            tracing::warn!("cannot load the reader of packs: {error:#}");
        }
    }

    pub(super) async fn slots(&self) -> Vec<Slot> {
        self.current.slots.lock().await.clone()
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.current.catalog.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<Catalog>> {
        self.current.catalog.subscribe()
    }

    pub(super) async fn refresh(&self) {
        let mut slots = self.current.slots.lock().await;
        let (scanner, project) = (self.scanner.clone(), self.project.borrow().clone());
        let before = slots.clone();
        let scan = tokio::task::spawn_blocking(move || scanner.scan(project.as_deref(), &before));
        let Ok(scanned) = scan.await else { return };
        *slots = scanned;
        for guest in slots.iter().filter_map(Slot::loading) {
            tokio::spawn(Current::load(Arc::downgrade(&self.current), Arc::downgrade(guest)));
        }
        self.current.publish(&slots);
    }
}
