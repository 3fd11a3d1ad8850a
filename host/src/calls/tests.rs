//! Waiting and asking, on a paused clock.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::questions::{CONFIRMATION_LIMIT, MAX_OPEN};
use super::*;
use crate::history::{ESCALATION_LIMIT, Permission, Record};
use crate::report::{Content, Format, Response};
use crate::run::{Facts, State};
use crate::schedule::tests::{MINUTE, Server};

const SECOND: Duration = Duration::from_secs(1);

fn desk(home: &tempfile::TempDir) -> (Server, Arc<Desk>) {
    let server = Server::new(home);
    let desk = Desk::new(server.config.clone(), server.scheduler.clone());
    (server, desk)
}

async fn wait(desk: &Arc<Desk>, record: &Record, caller: &Caller) -> Reply {
    let (record, until) = (record.clone(), caller.deadline(caller.patience));
    desk.wait(Wait { record, until, owns_run: true, view: View::default() }, caller).await.unwrap()
}

fn state(reply: Reply) -> State {
    let Reply::Done(Response { content: Content::Run(report), .. }) = reply else {
        panic!("no report")
    };
    report.run.state
}

#[tokio::test(start_paused = true)]
async fn a_wait_ends_with_the_callers_patience_or_the_run_and_a_cancel_ends_only_its_own_run() {
    let home = tempfile::tempdir().unwrap();
    let (server, desk) = desk(&home);
    let (run, began) = (server.run("/a", 9 * SECOND).await, Instant::now());
    let hasty = Caller { patience: Some(5 * SECOND), ..Caller::default() };
    assert_eq!(
        (state(wait(&desk, &run, &hasty).await), began.elapsed().as_secs()),
        (State::Running, 5)
    );
    assert_eq!(state(wait(&desk, &run, &Caller::default()).await), State::Completed);

    let run = server.run("/a", MINUTE).await;
    for (cancels_run, expected) in [(false, State::Running), (true, State::Cancelled)] {
        let caller = Caller { cancels_run, ..Caller::default() };
        caller.cancelled.cancel();
        assert_eq!(state(wait(&desk, &run, &caller).await), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_persons_two_minutes_start_when_they_are_asked() {
    let home = tempfile::tempdir().unwrap();
    let (server, desk) = desk(&home);
    let almost = ESCALATION_LIMIT - SECOND;
    for (before_asking, thinking, expected) in [
        (almost, almost, Permission::Given),
        (SECOND, almost + 2 * SECOND, Permission::Withheld),
        (almost + 2 * SECOND, SECOND, Permission::NobodyAsked),
    ] {
        let (decided, decision) = tokio::sync::oneshot::channel();
        let run = server.start("/a", async |live| {
            decided.send(live.escalate("May I?".into()).await).unwrap();
            Facts::default()
        });
        let (run, person) = (run.await.unwrap(), Caller { can_ask: true, ..Caller::default() });
        sleep(before_asking).await;
        if let Reply::Ask(question) = wait(&desk, &run, &person).await {
            sleep(thinking).await;
            assert_eq!(state(desk.answer(&question.id, true, &person).await), State::Completed);
        }
        assert_eq!(decision.await.unwrap(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_expires_and_only_so_many_wait() {
    let home = tempfile::tempdir().unwrap();
    let ((_server, desk), person) = (desk(&home), Caller { can_ask: true, ..Caller::default() });
    let ask = || {
        let act = async |_| Ok(Reply::Done(Response::text(Content::Plain("Done.".into()))));
        let Reply::Ask(question) = desk.confirm("Sure?", &person, Format::Text, act).ok()? else {
            panic!("nobody was asked")
        };
        Some(question.id)
    };
    let oldest = ask().unwrap();
    sleep(SECOND).await;
    let others: Vec<_> = std::iter::from_fn(ask).collect();
    assert_eq!(others.len(), MAX_OPEN - 1);
    sleep(CONFIRMATION_LIMIT - SECOND).await;
    assert!(ask().is_some());
    for (id, is_refused) in [(&oldest, true), (&others[0], false), (&others[0], true)] {
        let Reply::Done(response) = desk.answer(id, true, &person).await else {
            panic!("it asks again")
        };
        assert_eq!(response.print().is_error, is_refused);
    }
}
