//! Long runs as MCP tasks. A task's id is its run's, so any server can answer for it.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Instant;

use rmcp::ErrorData;
use rmcp::model::{CreateTaskResult, DetailedTask, InputResponses, Task, TaskPayload, TaskStatus};
use serde_json::json;

use super::replies::{approval_request, approves, result};
use crate::calls::{Caller, Question, Reply, View, Wait};
use crate::config::lock;
use crate::history::Record;
use crate::report::Format;
use crate::run::{Header, RunId, State};
use crate::tools::Host;

const POLL_MS: u64 = 1000;
/// Ends the id of a task whose result is to be JSON.
const AS_JSON: &str = ".json";

/// For each task, the question that waits for its person, and since when.
#[derive(Default)]
pub struct Tasks(Mutex<HashMap<String, (Question, Instant)>>);

fn task(id: &str, run: &Header) -> Task {
    let time = |ms| jiff::Timestamp::from_millisecond(ms).unwrap_or_default().to_string();
    let status = format!(
        "{}: {}",
        run.id,
        if run.activity.is_empty() { run.state.to_string() } else { run.activity.clone() }
    );
    Task::new(id, TaskStatus::Working, time(run.created_ms), time(run.updated_ms))
        .with_status_message(status)
        .with_poll_interval_ms(POLL_MS)
}

pub fn create(run: &Header, format: Format) -> CreateTaskResult {
    CreateTaskResult::new(task(
        &format!("{}{}", run.id, if format == Format::Json { AS_JSON } else { "" }),
        run,
    ))
}

fn invalid(error: impl std::fmt::Display) -> ErrorData {
    ErrorData::invalid_params(format!("{error:#}"), None)
}

fn record(host: &Host, id: &str) -> Result<Record, ErrorData> {
    Ok(host.history.record(&id.trim_end_matches(AS_JSON).parse::<RunId>().map_err(invalid)?))
}

pub async fn cancel(host: &Host, id: &str) -> Result<(), ErrorData> {
    let record = record(host, id)?;
    if !record.header().await.map_err(invalid)?.state.is_final() {
        record.cancel().await.map_err(invalid)?;
    }
    Ok(())
}

impl Tasks {
    pub async fn get(
        &self,
        host: &Host,
        id: &str,
        caller: &Caller,
    ) -> Result<DetailedTask, ErrorData> {
        let (record, format) =
            (record(host, id)?, if id.ends_with(AS_JSON) { Format::Json } else { Format::Text });
        let run = record.header().await.map_err(invalid)?;
        if run.state.is_final() || record.live.as_ref().is_some_and(|live| live.is_escalating()) {
            lock(&self.0).remove(id);
            let wait = Wait {
                record,
                until: Some(caller.began),
                owns_run: false,
                view: View::report(format),
            };
            let payload = match host.desk.wait(wait, caller).await.map_err(invalid)? {
                Reply::Ask(question) => {
                    lock(&self.0).insert(id.into(), (question, Instant::now()));
                    None
                }
                Reply::Done(_) if run.state == State::Cancelled => Some(TaskPayload::Cancelled),
                // `failed` is for errors of the protocol. A run that failed has a report.
                Reply::Done(response) => json!(result(response))
                    .as_object()
                    .filter(|_| run.state.is_final())
                    .map(|it| TaskPayload::Completed { result: it.clone() }),
            };
            if let Some(payload) = payload {
                return Ok(DetailedTask::new(task(id, &run), payload));
            }
        }
        let mut questions = lock(&self.0);
        questions.retain(|_, (question, asked)| asked.elapsed() < question.limit);
        let payload = questions.get(id).map_or(TaskPayload::Working, |(question, _)| {
            TaskPayload::InputRequired {
                input_requests: [(question.id.clone(), approval_request(&question.message))].into(),
            }
        });
        Ok(DetailedTask::new(task(id, &run), payload))
    }

    pub async fn update(
        &self,
        host: &Host,
        id: &str,
        answers: &InputResponses,
    ) -> Result<(), ErrorData> {
        record(host, id)?.header().await.map_err(invalid)?;
        let answered = lock(&self.0)
            .extract_if(|task, (question, _)| task == id && answers.contains_key(&question.id))
            .next();
        if let Some((_, (Question { id: key, .. }, _))) = answered {
            // It reads no report.
            let caller = Caller::default();
            caller.cancelled.cancel();
            host.desk.answer(&key, approves(&answers[&key]), &caller).await;
        }
        Ok(())
    }
}
