//! The imports `run` and `children`. A guest's request is served by whoever called it, while its clock stands still.

use std::path::PathBuf;

use futures::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};
use wasmtime::{ensure, format_err};

use super::bindings::{
    Access, Ended, Field, Isolation, Processor, Ran, Rendered, Task, children, run,
};
use super::limits::{MAX_COMMAND_BYTES, MAX_REQUESTS};
use super::validate;

pub type Answer<T> = oneshot::Sender<T>;

/// `wit/plugin.wit` explains each.
pub enum Request {
    Command(String, Answer<Result<Ran, String>>),
    Digests(String, Answer<Result<Vec<(String, String)>, String>>),
    ChangedByOthers(Answer<Vec<String>>),
    Recall(Answer<Vec<Field>>),
    Remember(Vec<Field>, Answer<()>),
    ChooseModel(String, Answer<()>),
    Children(ChildRequest),
}

pub enum ChildRequest {
    Start(Box<Child>, Answer<Result<String, String>>),
    Apply(String, Answer<Result<String, String>>),
    Expect(u32, Answer<()>),
    Wait(Answer<Option<Ended>>),
    Cancel(String, Answer<()>),
}

/// A `Task` that has been validated.
pub struct Child {
    pub title: String,
    pub rendered: Rendered,
    pub access: Access,
    pub isolate: Option<Isolation>,
}

/// A request that is dropped traps the guest.
pub trait Services: Send {
    /// The folder that the guest reads, if not the call's own.
    fn workspace(&self) -> Option<PathBuf> {
        None
    }

    fn serve<'a>(&'a mut self, plugin: &'a str, request: Request) -> BoxFuture<'a, ()>;
}

/// The guest's end.
pub struct Requester {
    requests: Option<mpsc::Sender<Request>>,
    made: usize,
}

impl Requester {
    pub fn new(requests: Option<mpsc::Sender<Request>>) -> Self {
        Self { requests, made: 0 }
    }

    async fn ask<T>(&mut self, request: impl FnOnce(Answer<T>) -> Request) -> wasmtime::Result<T> {
        self.made += 1;
        ensure!(
            self.made <= MAX_REQUESTS,
            "it passed the limit of {MAX_REQUESTS} requests to its run"
        );
        let no_run = || format_err!("it used `run` or `children` in a call that has none");
        let (answer, answered) = oneshot::channel();
        self.requests
            .as_ref()
            .ok_or_else(no_run)?
            .send(request(answer))
            .await
            .map_err(|_| no_run())?;
        answered.await.map_err(|_| no_run())
    }
}

impl run::Host for Requester {
    async fn command(&mut self, line: String) -> wasmtime::Result<Result<Ran, String>> {
        if line.len() > MAX_COMMAND_BYTES || line.contains('\0') {
            return Ok(Err(format!(
                "a command has at most {MAX_COMMAND_BYTES} bytes, and no NUL: put it in a script"
            )));
        }
        self.ask(|answer| Request::Command(line, answer)).await
    }

    async fn digests(
        &mut self,
        glob: String,
    ) -> wasmtime::Result<Result<Vec<(String, String)>, String>> {
        self.ask(|answer| Request::Digests(glob, answer)).await
    }

    async fn changed_by_others(&mut self) -> wasmtime::Result<Vec<String>> {
        self.ask(Request::ChangedByOthers).await
    }

    async fn recall(&mut self) -> wasmtime::Result<Vec<Field>> {
        self.ask(Request::Recall).await
    }

    async fn remember(&mut self, fields: Vec<Field>) -> wasmtime::Result<()> {
        validate::storable(&fields).map_err(wasmtime::Error::from_anyhow)?;
        self.ask(|answer| Request::Remember(fields, answer)).await
    }

    async fn choose_model(&mut self, model: String) -> wasmtime::Result<()> {
        validate::model(&model).map_err(wasmtime::Error::from_anyhow)?;
        self.ask(|answer| Request::ChooseModel(model, answer)).await
    }
}

impl children::Host for Requester {
    async fn start(&mut self, task: Task) -> wasmtime::Result<Result<String, String>> {
        let Task { title, prompt, access, isolate, processors, model, effort } = task;
        let processor = |children::Processor { plugin, options, required }| Processor {
            plugin,
            options,
            required,
        };
        let rendered = Rendered {
            prompt,
            processors: processors.into_iter().map(processor).collect(),
            model,
            effort,
        };
        let rendered = validate::rendered(rendered).map_err(wasmtime::Error::from_anyhow)?;
        let child = Box::new(Child { title, rendered, access, isolate });
        self.ask(|answer| Request::Children(ChildRequest::Start(child, answer))).await
    }

    async fn apply(&mut self, id: String) -> wasmtime::Result<Result<String, String>> {
        self.ask(|answer| Request::Children(ChildRequest::Apply(id, answer))).await
    }

    async fn expect(&mut self, count: u32) -> wasmtime::Result<()> {
        self.ask(|answer| Request::Children(ChildRequest::Expect(count, answer))).await
    }

    async fn wait_any(&mut self) -> wasmtime::Result<Option<Ended>> {
        self.ask(|answer| Request::Children(ChildRequest::Wait(answer))).await
    }

    async fn wait_all(&mut self) -> wasmtime::Result<Vec<Ended>> {
        let mut all = Vec::new();
        while let Some(ended) = self.wait_any().await? {
            all.push(ended);
        }
        Ok(all)
    }

    async fn cancel(&mut self, id: String) -> wasmtime::Result<()> {
        self.ask(|answer| Request::Children(ChildRequest::Cancel(id, answer))).await
    }
}
