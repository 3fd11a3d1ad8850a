use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::delegate::delegation;
use super::invocation::{Delivery, HostTool, Invocation};
use super::listing::Hints;
use super::undo::Undo;
use crate::calls::{Reply, View};
use crate::config::EFFORTS;
use crate::dsh::Preset;
use crate::history::Record;
use crate::plugin::{Field, Processor, Value};
use crate::report::Format;
use crate::run::{ChangedFiles, Header, RunId, RunSpec, State, Terms, Work};
use crate::text::cut_at;

/// The built-in plugin whose options `verify` and `access` set.
const CHECKER: &str = "delegation";
const MOST_FILES_NAMED: usize = 50;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Continue {
    run_id: RunId,
    /// The next message.
    task: String,
    /// Replaces the command that must pass.
    verify: Option<String>,
    /// Lets a read-only conversation edit.
    access: Option<Access>,
    model: Option<String>,
    #[schemars(extend("enum" = EFFORTS))]
    effort: Option<String>,
    max_tokens: Option<u64>,
    detach: Option<bool>,
    wait_ms: Option<u64>,
    timeout_ms: Option<u64>,
    format: Option<Format>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Access {
    Write,
}

impl HostTool for Continue {
    const NAME: &str = "dsh_continue";
    const DESCRIPTION: &str = "Steer a live run, or continue one that ended in any way. The agent \
                               remembers that conversation and keeps its workspace, access and \
                               checks.";
    const HINTS: Hints = Hints::WRITES.open_world();

    async fn call(self, call: Invocation) -> anyhow::Result<Reply> {
        let (id, record, settings) =
            (&self.run_id, call.host.history.record(&self.run_id), call.settings());
        let header = record.header().await?;
        // Its check may hold one of them.
        record.learn_secrets().await?;
        let (terms, unknown) = record.terms().await?.with_context(|| no_conversation(id))?;
        if terms.mode > settings.write_access
            || terms.preset == Preset::Full && !settings.allow_full
        {
            bail!(
                "run {id} had wider access than this server's write_access and allow_full permit: \
                 delegate the task afresh"
            );
        }
        if let Some(name) =
            unknown.first().filter(|_| self.verify.is_none() && header.state.is_final())
        {
            bail!(
                "the check of run {id} holds the value of {name}, which this server lacks: set it"
            );
        }
        match header.state.is_final() {
            true => self.take_up(record, terms, call).await,
            false => self.steer(record, header, terms, call).await,
        }
    }
}

impl Continue {
    async fn steer(
        self,
        record: Record,
        header: Header,
        terms: Terms,
        call: Invocation,
    ) -> anyhow::Result<Reply> {
        let Self { run_id: id, verify, access, model, effort, max_tokens, timeout_ms, .. } = &self;
        ensure!(
            verify.is_none()
                && access.is_none()
                && self.detach != Some(true)
                && model.is_none()
                && effort.is_none()
                && max_tokens.or(*timeout_ms).is_none(),
            "run {id} is still {}, so it takes only `task`: drop the rest, or first stop it with \
             dsh_cancel",
            header.state
        );
        if call.caller.is_remote {
            call.scope.resolve(Some(&header.cwd), terms.mode.writes()).await?;
        }
        let question = format!(
            "Send this to the agent of run {id}, which has {} access in {}?\n\n{}",
            terms.mode.name(),
            header.cwd,
            cut_at(&self.task, 4000)
        );
        let format = self.format.unwrap_or_default();
        call.guarded(terms.mode.writes(), &question, format, move |call| async move {
            if record.steer(&self.task).await? {
                call.watch(record, call.deadline(self.wait_ms), View::report(format)).await
            } else {
                self.take_up(record, terms, call).await
            }
        })
        .await
    }

    async fn take_up(
        self,
        record: Record,
        mut terms: Terms,
        call: Invocation,
    ) -> anyhow::Result<Reply> {
        let (header, settings) = (record.header().await?, call.settings());
        let session = header.session.clone().with_context(|| no_conversation(&header.id))?;
        let mut news = undone_since_its_last_turn(&header, &call).await?;
        if self.access.is_some() && !terms.mode.writes() {
            ensure!(
                settings.write_access.writes(),
                "write_access is read-only: change that setting first"
            );
            call.scope.resolve(Some(&header.cwd), true).await?;
            (terms.mode, terms.track) =
                (settings.write_access, settings.track_changes != Some(false));
            set_check(&mut terms, "last-command", Value::Boolean(true), false);
            news += "The workspace is no longer read-only: you may now edit it. Do not commit \
                     unless asked.\n\n";
        }
        if let Some(command) = self.verify.filter(|command| !command.trim().is_empty()) {
            set_check(&mut terms, "verify", Value::Text(command), true);
        }
        (terms.model, terms.effort) = (self.model.or(terms.model), self.effort.or(terms.effort));
        let origin = PathBuf::from(&header.cwd);
        let mut job = delegation(
            &call,
            &origin,
            terms,
            Some(news + &self.task),
            self.timeout_ms,
            self.max_tokens,
        );
        if job.terms.isolate.is_some() {
            job.carries = unlanded(&record, &call).await?;
        }
        job.memos = record.memos().await?;
        let spec = RunSpec {
            tool: Self::NAME.into(),
            task: self.task,
            project: call.project(&origin),
            origin,
            session: Some(session),
            parent: None,
            work: Work::Delegate(job),
        };
        call.host.executor.check_workspace(&spec).await?;
        call.run(spec, Delivery::new(self.wait_ms, self.format, self.detach)).await
    }
}

fn no_conversation(id: &RunId) -> String {
    format!("run {id} had no conversation with DSH to continue: delegate the task afresh")
}

fn set_check(terms: &mut Terms, name: &str, value: Value, required: bool) {
    let is_checker = |it: &Processor| it.plugin.as_deref() == Some(CHECKER);
    if !terms.processors.iter().any(is_checker) {
        terms
            .processors
            .insert(0, Processor { plugin: Some(CHECKER.into()), options: Vec::new(), required });
    }
    for checker in terms.processors.iter_mut().filter(|it| is_checker(it)) {
        checker.required |= required;
        checker.options.retain(|option| option.name != name);
        checker.options.push(Field { name: name.into(), value: value.clone() });
    }
}

/// The latest run of the conversation to have changes, unless they have landed.
async fn unlanded(record: &Record, call: &Invocation) -> anyhow::Result<Option<RunId>> {
    let history = &call.host.history;
    record.recover().await?;
    for run in history.conversation(&record.header().await?).await?.into_iter().rev() {
        let record = history.record(&run.id);
        if record.holds_changes().await {
            return Ok(Some(run.id));
        } else if record.has_change_set().await {
            break;
        }
    }
    Ok(None)
}

/// For the agent, which would otherwise build on edits that are gone.
async fn undone_since_its_last_turn(run: &Header, call: &Invocation) -> anyhow::Result<String> {
    let history = &call.host.history;
    // A run that the store could not take has no undo that it knows of.
    let runs = history.conversation(run).await.unwrap_or_default();
    let last_turn = runs.iter().rposition(|run| run.tokens.is_some()).map_or(0, |at| at + 1);
    let mut lines = Vec::new();
    for undo in
        runs[last_turn..].iter().filter(|it| it.tool == Undo::NAME && it.state == State::Completed)
    {
        if let ChangedFiles::Listed(files) =
            history.record(&undo.id).facts(undo).await?.changed_files
        {
            lines.extend(files.iter().map(|file| format!("{file}\n")));
        }
    }
    if lines.len() > MOST_FILES_NAMED {
        let more = lines.drain(MOST_FILES_NAMED..).count();
        lines.push(format!("and {more} more\n"));
    }
    Ok(match lines.concat() {
        files if files.is_empty() => files,
        files => format!(
            "Since your last turn, changes of yours were undone. The undo did the following, so \
             read these files again before you rely on them:\n{files}\n"
        ),
    })
}
