//! What a plugin would start for a call. Nothing runs, and each child is said to complete.

use std::collections::VecDeque;

use futures::FutureExt;
use futures::future::BoxFuture;

use crate::plugin::{Child, ChildRequest, Ended, Ending, Ran, Request, Services};
use crate::run::MOST_CHILDREN;

#[derive(Default)]
pub struct Rehearsal {
    pub commands: Vec<String>,
    pub children: Vec<Child>,
    going: VecDeque<String>,
    count: usize,
}

impl Rehearsal {
    fn begin(&mut self) -> Result<String, String> {
        self.count += 1;
        let id = (self.count <= MOST_CHILDREN).then(|| format!("r-{}", self.count));
        self.going.extend(id.clone());
        id.ok_or_else(|| format!("a run starts at most {MOST_CHILDREN} others"))
    }
}

impl Services for Rehearsal {
    fn serve<'a>(&'a mut self, _: &'a str, request: Request) -> BoxFuture<'a, ()> {
        match request {
            Request::Command(line, answer) => {
                drop(answer.send(Ok(Ran { ending: Ending::Code(0), output: "(not run)".into() })));
                self.commands.push(line);
            }
            Request::Digests(_, answer) => drop(answer.send(Ok(Vec::new()))),
            Request::ChangedByOthers(answer) => drop(answer.send(Vec::new())),
            Request::Recall(answer) => drop(answer.send(Vec::new())),
            Request::Remember(_, answer)
            | Request::ChooseModel(_, answer)
            | Request::Children(
                ChildRequest::Cancel(_, answer) | ChildRequest::Expect(_, answer),
            ) => _ = answer.send(()),
            Request::Children(ChildRequest::Start(child, answer)) => {
                drop(answer.send(self.begin().inspect(|_| self.children.push(*child))));
            }
            Request::Children(ChildRequest::Apply(_, answer)) => drop(answer.send(self.begin())),
            Request::Children(ChildRequest::Wait(answer)) => {
                let ended = |id| Ended {
                    id,
                    error: None,
                    answer: String::new(),
                    changed: 0,
                    applied: true,
                };
                drop(answer.send(self.going.pop_front().map(ended)));
            }
        }
        async {}.boxed()
    }
}
