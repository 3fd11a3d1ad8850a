//! Landings and undos under SIGHUP, SIGSTOP and SIGKILL, with a second writer in the same files.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use proptest::prelude::Rng;
use sysinfo::Signal;

use super::*;

const FILES: u32 = 300;
const SIGNALS: [Signal; 3] = [Signal::Kill, Signal::Stop, Signal::Hangup];

/// Runs change each file's first line, and this adds lines to its end.
struct SecondWriter<'a> {
    world: &'a World,
    random: TestRng,
    written: Vec<(String, String)>,
}

impl SecondWriter<'_> {
    fn write_in(&mut self, name: String) {
        let line = format!("mine {}\n", self.written.len());
        if append(self.world, &name, &line) {
            self.written.push((name, line));
        }
    }

    fn write_in_the_runs_files(&mut self) {
        for _ in 0..3 {
            let name = format!("f{}", self.random.next_u32() % FILES);
            self.write_in(name);
        }
    }

    fn lost_nothing(&self) {
        self.written.iter().for_each(|(name, line)| assert_has(&self.world.read(name), &[line]));
    }
}

#[track_caller]
fn first_line_of_all(world: &World) -> String {
    let first = |number| world.read(format!("f{number}")).lines().next().unwrap().to_owned();
    let mut lines = BTreeSet::from_iter((0..FILES).map(first));
    assert_eq!(lines.len(), 1, "it was done in part: {lines:?}");
    lines.pop_first().unwrap()
}

#[tokio::test]
#[ignore = "slow: it boots DSH after each kill"]
async fn nothing_lands_in_part_and_nothing_of_the_second_writers_is_lost() {
    let world = World::new().await;
    (0..FILES).for_each(|number| drop(world.write(format!("f{number}"), "start\n\n\n")));
    world.write("own", "");
    let mut writer = SecondWriter { world: &world, random: random(100), written: Vec::new() };
    let (mut client, mut moments) = (world.serve().await, random(101));
    let (mut undoable, mut outcomes) = (None::<String>, BTreeMap::<_, u32>::new());
    for round in 0..runs() as usize / 16 {
        let (before, stamp) = (first_line_of_all(&world), format!("round {round}"));
        let sent = SIGNALS[(round + round / 6) % SIGNALS.len()];
        let (tool, arguments) = match undoable.take().filter(|_| round % 2 == 1) {
            Some(id) => ("dsh_undo", json!({"runId": id})),
            None => {
                let steps = [bash(&format!("sed -i '1s/.*/{stamp}/' f*")), say("Done.")];
                let held = json!({"task": script(steps), "isolate": "hold"});
                ("dsh_apply", json!({"runId": client.call("dsh_fix", held).await.completed().id()}))
            }
        };
        writer.write_in_the_runs_files();
        let server = client.server().id;
        let sabotage = async {
            let began = std::time::Instant::now();
            while !has_temporary_files(&world) {
                assert!(began.elapsed() < HANG, "{tool} never began to write");
                tokio::task::yield_now().await;
            }
            std::thread::sleep(Duration::from_micros(u64::from(moments.next_u32() % 15_000)));
            assert!(signal(server, sent));
            writer.write_in("own".into());
            if sent == Signal::Stop {
                tokio::time::sleep(Duration::from_millis(50)).await;
                writer.write_in_the_runs_files();
                assert!(signal(server, Signal::Continue));
            }
        };
        let (report, ()) = tokio::join!(client.try_call(tool, arguments), sabotage);
        if sent != Signal::Stop {
            world.nothing_is_left().await;
            client = world.serve().await;
            client.play("dsh_investigate", [say("Settled.")]).await.completed();
        }
        let is_done = first_line_of_all(&world) != before;
        assert!(!has_temporary_files(&world));
        writer.lost_nothing();
        if let Ok(report) = report {
            assert!(is_done || report.is_error, "{}", report.text);
            undoable = (!report.is_error && tool == "dsh_apply").then(|| report.id().into());
        }
        *outcomes.entry(format!("{tool} under {sent:?}, done: {is_done}")).or_default() += 1;
    }
    println!("{outcomes:#?}; the second writer wrote {} lines", writer.written.len());
    assert!(outcomes.keys().any(|outcome| outcome.starts_with("dsh_undo")), "{outcomes:?}");
    client.close().await;
    no_litter_is_left(&world).await;
}
