//! A stored run, as a plugin saw it or would have. Nothing is run again.

use std::path::PathBuf;

use anyhow::Context;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::assistant::{as_seen, digests, paths};
use super::review::{Turn, outcome};
use crate::dsh::Step;
use crate::history::{Record, Text};
use crate::plugin::{Outcome, Request, Services};
use crate::run::{ChangedFiles, Memos, State};

pub struct Replay {
    workspace: PathBuf,
    steps: Vec<Step>,
    by_others: Vec<String>,
    memos: Memos,
}

pub async fn replay(record: &Record, plugin: &str) -> anyhow::Result<(Outcome, Replay)> {
    let (header, id) = (record.finished().await?, &record.id);
    let (terms, _) =
        record.terms().await?.with_context(|| format!("run {id} is an undo: name a delegation"))?;
    let answer = match record.text(Text::OriginalAnswer).await? {
        Some(answer) => answer,
        None => record.text(Text::Answer).await?.unwrap_or_default(),
    };
    let (facts, steps) = (record.facts(&header).await?, record.steps().await?);
    let turn = Turn {
        number: steps.last().map_or(1, |step| step.turn.max(1)),
        // A run that a check failed had completed when the check saw it.
        completed: header.state == State::Completed
            || facts.checks.iter().any(|(_, passed)| !passed),
        turns_left: 0,
        answer: &answer,
        steps: &steps,
        changes: if let ChangedFiles::Listed(files) = &facts.changed_files {
            Some(files)
        } else {
            None
        },
    };
    let processor = terms.processors.into_iter().find(|it| it.plugin.as_deref() == Some(plugin));
    let options = processor.map(|it| it.options).unwrap_or_default();
    let outcome = Outcome { options, ..outcome(&str::to_owned, &terms.call, turn) };
    let (by_others, memos) = (paths(&facts.changed_by_others), record.memos().await?);
    Ok((outcome, Replay { workspace: header.cwd.into(), steps, by_others, memos }))
}

impl Services for Replay {
    fn serve<'a>(&'a mut self, plugin: &'a str, request: Request) -> BoxFuture<'a, ()> {
        async move {
            match request {
                Request::Command(line, answer) => {
                    let step =
                        self.steps.iter().rfind(|it| it.plugin.is_some() && it.subject == line);
                    let step = step.ok_or_else(|| {
                        "a replay runs nothing, and the stored run did not run this".to_owned()
                    });
                    drop(answer.send(step.and_then(|step| as_seen(step, &str::to_owned))));
                }
                Request::Digests(glob, answer) => {
                    drop(answer.send(digests(&self.workspace, glob).await))
                }
                Request::ChangedByOthers(answer) => drop(answer.send(self.by_others.clone())),
                Request::Recall(answer) => {
                    drop(answer.send(self.memos.get(plugin).cloned().unwrap_or_default()))
                }
                Request::Children(_) => {}
                Request::Remember(_, answer) | Request::ChooseModel(_, answer) => {
                    _ = answer.send(())
                }
            }
        }
        .boxed()
    }
}
