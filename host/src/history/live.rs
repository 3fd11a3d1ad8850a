//! A run that this process owns. Whatever enters it is masked, since it is shown and stored.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::Serialize;
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;

use super::inbox::Inbox;
use super::saving::Saving;
use super::store::{Text, Update};
use crate::changes::FileChange;
use crate::config::{Config, lock, now_ms, rewrite_texts};
use crate::dsh::Step;
use crate::run::{Header, RunError, RunId, Terms};
use crate::text::one_line;

/// How long a request to leave the sandbox waits to be put to a person, and then for the answer.
pub const ESCALATION_LIMIT: Duration = Duration::from_secs(120);

/// The activity by which a run shows that it has heard a request to stop.
pub const STOPPING: &str = "stopping";

pub struct LiveRun {
    pub id: RunId,
    pub saving: Saving,
    pub inbox: Inbox,
    config: Arc<Config>,
    data: Mutex<Data>,
    /// The run's paths that look as if they held a secret.
    paths: Mutex<Vec<String>>,
    /// True once the run has ended and was stored, if it could be. Also signals every change.
    done: watch::Sender<bool>,
    stop: watch::Sender<Option<RunError>>,
    /// Until a waiting caller puts it to a person.
    escalation: Mutex<Option<(String, oneshot::Sender<oneshot::Receiver<bool>>)>>,
}

struct Data {
    header: Header,
    texts: HashMap<Text, String>,
    steps: Vec<String>,
    /// None while the store has all, or is being given it.
    unsaved: Option<Unsaved>,
}

#[derive(Default)]
struct Unsaved {
    texts: HashSet<Text>,
    steps: BTreeSet<usize>,
}

/// A request to leave the sandbox, which a person is now being asked.
pub struct Escalation {
    pub question: String,
    pub answer: oneshot::Sender<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Permission {
    Given,
    Withheld,
    NobodyAsked,
}

impl LiveRun {
    pub(super) fn new(config: Arc<Config>, mut header: Header) -> Self {
        header.title = one_line(&config.secrets.mask(&header.title), 100);
        let (id, cwd) = (header.id.clone(), header.cwd.clone());
        let data = Data {
            header,
            texts: HashMap::new(),
            steps: Vec::new(),
            unsaved: Some(Unsaved::default()),
        };
        let (saving, inbox, paths, done, stop, escalation) = Default::default();
        let live =
            Self { id, saving, inbox, config, data: data.into(), paths, done, stop, escalation };
        live.spare(&cwd);
        live
    }

    pub fn header(&self) -> Header {
        lock(&self.data).header.clone()
    }

    pub(super) fn text(&self, text: Text) -> Option<String> {
        lock(&self.data).texts.get(&text).cloned()
    }

    pub(super) fn steps(&self) -> Vec<String> {
        lock(&self.data).steps.clone()
    }

    pub fn edit(&self, change: impl FnOnce(&mut Header)) {
        let mut data = lock(&self.data);
        change(&mut data.header);
        data.header.updated_ms = now_ms();
        data.unsaved.get_or_insert_default();
        drop(data);
        self.done.send_modify(|_| {});
    }

    /// From now on masking leaves this path as it is.
    pub fn spare(&self, path: &str) {
        let mut paths = lock(&self.paths);
        if self.config.secrets.appear_in(path) && !paths.iter().any(|known| known == path) {
            paths.push(path.into());
        }
    }

    pub fn spare_changed(&self, files: &[FileChange]) {
        let paths = files.iter().flat_map(|file| file.from.iter().chain([&file.path]));
        paths.for_each(|path| self.spare(path));
    }

    pub fn mask(&self, text: &str) -> String {
        self.config.secrets.mask_outside(text, &lock(&self.paths)).into()
    }

    pub fn set_activity(&self, activity: &str) {
        let activity = if self.stop_reason().is_some() { STOPPING } else { activity };
        let activity = one_line(&self.mask(activity), 120);
        if lock(&self.data).header.activity != activity {
            self.edit(|header| header.activity = activity);
        }
    }

    pub fn put_terms(&self, terms: &Terms) {
        let mut json = serde_json::json!(terms);
        rewrite_texts(&mut json, &mut |text| self.config.secrets.seal(text));
        json["sealed"] = true.into();
        self.put(Text::Terms, json.to_string());
    }

    pub fn put_text(&self, name: Text, text: &str) {
        self.put(name, self.mask(text));
    }

    pub fn put_json(&self, name: Text, value: &impl Serialize) {
        self.put(name, self.masked_json(value));
    }

    fn put(&self, name: Text, content: String) {
        let mut data = lock(&self.data);
        data.texts.insert(name, content);
        data.unsaved.get_or_insert_default().texts.insert(name);
    }

    pub fn put_step(&self, index: usize, step: &Step) {
        let content = self.masked_json(step);
        let mut data = lock(&self.data);
        match data.steps.get_mut(index) {
            Some(known) if *known == content => return,
            Some(known) => *known = content,
            None => data.steps.push(content),
        }
        data.unsaved.get_or_insert_default().steps.insert(index);
    }

    fn masked_json(&self, value: &impl Serialize) -> String {
        let mut json = serde_json::to_value(value).expect("these types have only text keys");
        rewrite_texts(&mut json, &mut |text| self.mask(text));
        json.to_string()
    }

    /// What the store lacks. If it cannot be saved, it goes to `restore_unsaved`.
    pub(super) fn take_unsaved(&self) -> Option<Update> {
        let mut data = lock(&self.data);
        let Unsaved { texts, steps } = data.unsaved.take()?;
        Some(Update {
            header: data.header.clone(),
            texts: texts.into_iter().map(|name| (name, data.texts[&name].clone())).collect(),
            steps: steps.into_iter().map(|index| (index, data.steps[index].clone())).collect(),
        })
    }

    pub(super) fn restore_unsaved(&self, update: &Update) {
        let mut data = lock(&self.data);
        let unsaved = data.unsaved.get_or_insert_default();
        unsaved.texts.extend(update.texts.iter().map(|(name, _)| name));
        unsaved.steps.extend(update.steps.iter().map(|(index, _)| index));
    }

    pub fn set_done(&self) {
        self.done.send_replace(true);
    }

    pub fn watch(&self) -> watch::Receiver<bool> {
        self.done.subscribe()
    }

    pub fn is_done(&self) -> bool {
        *self.done.borrow()
    }

    /// The first reason stands.
    pub fn stop(&self, reason: RunError) {
        self.stop.send_modify(|known| _ = known.get_or_insert(reason));
        if !self.header().state.is_final() {
            self.set_activity(STOPPING);
        }
    }

    pub fn stop_reason(&self) -> Option<RunError> {
        self.stop.borrow().clone()
    }

    pub async fn stopped(&self) -> RunError {
        let mut reasons = self.stop.subscribe();
        let reason = reasons.wait_for(Option::is_some).await.ok().and_then(|reason| reason.clone());
        reason.expect("self holds the sender, and a reason was waited for")
    }

    /// The person's time starts when a caller takes the question to them.
    pub async fn escalate(&self, question: String) -> Permission {
        let (taken, asked) = oneshot::channel();
        *lock(&self.escalation) = Some((question, taken));
        self.done.send_modify(|_| {});
        let Ok(Ok(answer)) = timeout(ESCALATION_LIMIT, asked).await else {
            return Permission::NobodyAsked;
        };
        match timeout(ESCALATION_LIMIT, answer).await {
            Ok(Ok(true)) => Permission::Given,
            _ => Permission::Withheld,
        }
    }

    pub fn is_escalating(&self) -> bool {
        lock(&self.escalation).as_ref().is_some_and(|(_, taken)| !taken.is_closed())
    }

    pub fn take_escalation(&self) -> Option<Escalation> {
        let (question, taken) = lock(&self.escalation).take()?;
        let (answer, decision) = oneshot::channel();
        taken.send(decision).ok().map(|()| Escalation { question, answer })
    }
}
