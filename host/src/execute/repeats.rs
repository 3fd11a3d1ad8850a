//! Telling a loop from work: calls that bring nothing new, again and again.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde_json::Value;

use crate::run::{ErrorCode, RunError};

const REPEATS_BEFORE_WARNING: usize = 4;
const REQUESTS_AFTER_WARNING: usize = 5;
const SHORTEST_WAIT: Duration = Duration::from_millis(100);
const WARNING: &str = "You are repeating the same calls and getting the same results. Do \
                       something different, or stop and say what blocks you. If you are waiting \
                       for something, sleep between tries. If you go on repeating, the run will \
                       be ended.";

/// What differs between two runs of one failing test: times, addresses and temporary names.
static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?-u)\d+(\.\d+)? ?(ms|s|secs?|seconds)\b|duration_ms:? [\d.]+|\d+:\d\d:\d\d(\.\d+)?|0x[0-9a-f]{6,}|/tmp/[\w./-]+|pytest-\d+";
    Regex::new(pattern).expect("it is fixed")
});
static WAITING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i-u)\b(sleep|wait|setTimeout)\b|^job_").expect("it is fixed"));

#[derive(Default)]
pub struct Repeats {
    known: HashSet<u64>,
    /// The calls since the last one that brought something new.
    stale: Vec<u64>,
    requests_since_warning: Option<usize>,
    warning: Option<&'static str>,
}

/// A call, without the words that only describe it.
pub fn signature(tool: &str, input: &Value) -> String {
    let fields = input.as_object().into_iter().flatten().filter(|(name, _)| *name != "description");
    let mut fields: Vec<_> = fields.map(|(name, value)| format!("{name}={value}")).collect();
    fields.sort();
    format!("{tool} {}", fields.join(" "))
}

impl Repeats {
    pub fn note(&mut self, signature: &str, result: &str, took: Duration) {
        let mut hasher = DefaultHasher::new();
        signature.hash(&mut hasher);
        NOISE.split(result).for_each(|piece| piece.hash(&mut hasher));
        let call = hasher.finish();
        if self.known.insert(call) || took >= SHORTEST_WAIT && WAITING.is_match(signature) {
            *self = Self { known: std::mem::take(&mut self.known), ..Self::default() };
            return;
        }
        // Reading several files once more is no loop yet.
        let has_come_round = self.stale.contains(&call);
        self.stale.push(call);
        if has_come_round
            && self.stale.len() >= REPEATS_BEFORE_WARNING
            && self.requests_since_warning.is_none()
        {
            (self.warning, self.requests_since_warning) = (Some(WARNING), Some(0));
        }
    }

    pub fn take_warning(&mut self) -> Option<&'static str> {
        self.warning.take()
    }

    pub fn allow_request(&mut self) -> Result<(), RunError> {
        let Some(count) = &mut self.requests_since_warning else { return Ok(()) };
        *count += 1;
        if *count <= REQUESTS_AFTER_WARNING {
            return Ok(());
        }
        Err(ErrorCode::Loop.because(
            "the agent went on repeating the same calls with the same results after a warning. \
             Its work is kept: see `part: \"commands\"`, then guide it with dsh_continue.",
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of requests that are allowed, up to 100.
    fn requests(call: impl Fn(usize) -> (String, String), took_ms: u64) -> usize {
        let mut repeats = Repeats::default();
        let goes_on = |number: &usize| {
            let (is_allowed, (signature, result)) =
                (repeats.allow_request().is_ok(), call(*number));
            repeats.note(&signature, &result, Duration::from_millis(took_ms));
            is_allowed
        };
        (0..100).take_while(goes_on).count()
    }

    #[test]
    fn a_cycle_ends_within_twenty_requests_whatever_its_timings() {
        for length in 1..=7 {
            let call =
                |n| (format!("test {}", n % length), format!("1 failed in 0.{n}s at 0x7f00a{n}"));
            assert!(requests(call, 5000) <= 20, "{length}");
        }
        assert!(requests(|_| ("grep sleep".into(), String::new()), 5) <= 20);
    }

    #[test]
    fn progress_and_waiting_are_no_loop() {
        assert_eq!(requests(|n| ("make".into(), format!("{n} errors")), 5), 100);
        let edit_and_test =
            |n| (if n % 2 == 0 { "test".into() } else { format!("edit {n}") }, "red".into());
        assert_eq!(requests(edit_and_test, 5), 100);
        assert_eq!(
            requests(|n| (["sleep 1", "cat status"][n % 2].into(), "busy".into()), 1000),
            100
        );
    }
}
