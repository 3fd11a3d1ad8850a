//! A run that this process owns. Whatever enters it is masked, since it is shown and stored.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde::Serialize;
use tokio::sync::{oneshot, watch};

use super::facts::RunError;
use super::plan::Plan;
use super::report::one_line;
use crate::changes::FileChange;
use crate::config::{Config, lock, rewrite_texts};
use crate::dsh::Step;
use crate::store::{Header, Part, Store, Update, now_ms};

pub struct Live {
    pub id: String,
    config: Arc<Config>,
    data: Mutex<Data>,
    /// The run's paths that look as if they held a secret.
    paths: Mutex<Vec<String>>,
    /// Keeps an older save from landing after a newer.
    saving: Mutex<()>,
    ever_saved: AtomicBool,
    /// True once the run has ended and was stored, if it could be. Also signals every change.
    done: watch::Sender<bool>,
    stop: watch::Sender<Option<RunError>>,
    /// Requests to leave the sandbox, until a waiting caller puts them to a person.
    escalations: Mutex<VecDeque<(String, oneshot::Sender<bool>)>>,
}

struct Data {
    header: Header,
    parts: HashMap<Part, String>,
    steps: Vec<String>,
    /// None while the store is up to date.
    unsaved: Option<Unsaved>,
}

#[derive(Default)]
struct Unsaved {
    parts: HashSet<Part>,
    steps: BTreeSet<usize>,
}

impl Live {
    pub fn new(config: Arc<Config>, mut header: Header) -> Self {
        header.title = one_line(&config.secrets.mask(&header.title), 100);
        Self {
            id: header.id.clone(),
            config,
            data: Mutex::new(Data {
                header,
                parts: HashMap::new(),
                steps: Vec::new(),
                unsaved: Some(Unsaved::default()),
            }),
            paths: Mutex::default(),
            saving: Mutex::default(),
            ever_saved: AtomicBool::new(false),
            done: watch::Sender::new(false),
            stop: watch::Sender::new(None),
            escalations: Mutex::default(),
        }
    }

    pub fn header(&self) -> Header {
        lock(&self.data).header.clone()
    }

    pub fn part(&self, part: Part) -> Option<String> {
        lock(&self.data).parts.get(&part).cloned()
    }

    pub fn steps(&self) -> Vec<String> {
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

    pub fn put_plan(&self, plan: &Plan) {
        let mut json = serde_json::json!(plan);
        rewrite_texts(&mut json, &mut |text| self.config.secrets.seal(text));
        json["sealed"] = true.into();
        self.put(Part::Plan, json.to_string());
    }

    pub fn set_activity(&self, activity: &str) {
        let activity = one_line(&self.mask(activity), 120);
        if lock(&self.data).header.activity != activity {
            self.edit(|header| header.activity = activity);
        }
    }

    pub fn put_text(&self, part: Part, text: &str) {
        self.put(part, self.mask(text));
    }

    pub fn put_json(&self, part: Part, value: &impl Serialize) {
        self.put(part, self.masked_json(value));
    }

    fn put(&self, part: Part, content: String) {
        let mut data = lock(&self.data);
        data.parts.insert(part, content);
        data.unsaved.get_or_insert_default().parts.insert(part);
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

    /// Writes what the store lacks. Blocks.
    pub fn save(&self, store: &Store) -> anyhow::Result<()> {
        let _saving = lock(&self.saving);
        let mut data = lock(&self.data);
        let Some(unsaved) = data.unsaved.take() else { return Ok(()) };
        let update = Update {
            header: data.header.clone(),
            parts: unsaved.parts.iter().map(|part| (*part, data.parts[part].clone())).collect(),
            steps: unsaved.steps.iter().map(|&index| (index, data.steps[index].clone())).collect(),
        };
        drop(data);
        store.save(&update).inspect_err(|_| {
            let mut data = lock(&self.data);
            let pending = data.unsaved.get_or_insert_default();
            pending.parts.extend(unsaved.parts);
            pending.steps.extend(unsaved.steps);
        })?;
        self.ever_saved.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// If not, the store may be locked, and each try would keep the run waiting.
    pub fn was_ever_saved(&self) -> bool {
        self.ever_saved.load(Ordering::Relaxed)
    }

    pub fn is_saved(&self) -> bool {
        lock(&self.data).unsaved.is_none()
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
    }

    pub async fn stopped(&self) -> RunError {
        let mut reasons = self.stop.subscribe();
        let reason = reasons.wait_for(Option::is_some).await.ok().and_then(|reason| reason.clone());
        reason.expect("self holds the sender, and a reason was waited for")
    }

    pub fn escalate(&self, question: String) -> oneshot::Receiver<bool> {
        let (answer, decision) = oneshot::channel();
        lock(&self.escalations).push_back((question, answer));
        self.done.send_modify(|_| {});
        decision
    }

    pub fn is_escalating(&self) -> bool {
        let mut escalations = lock(&self.escalations);
        escalations.retain(|(_, answer)| !answer.is_closed());
        !escalations.is_empty()
    }

    pub fn take_escalation(&self) -> Option<(String, oneshot::Sender<bool>)> {
        lock(&self.escalations).pop_front()
    }
}
