//! Small things that every layer needs.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks, whether or not another thread panicked: every guarded value stays valid at each step.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Such as `r-7f3k2m9q`: 40 random bits, in letters that are not mistaken for each other.
pub fn random_id(prefix: &str) -> String {
    const DIGITS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    let bits = getrandom::u64().expect("the system has a random source");
    let digits = (0..8).map(|place| char::from(DIGITS[(bits >> (5 * place)) as usize % 32]));
    format!("{prefix}-{}", digits.collect::<String>())
}

/// 256 random bits.
pub fn random_token() -> String {
    let mut random = [0; 32];
    getrandom::fill(&mut random).expect("the system has a random source");
    blake3::Hash::from_bytes(random).to_string()
}

pub fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// Runs blocking work off the async threads. Its panic becomes ours.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // Only the runtime's shutdown cancels it, and that drops this future too.
        Err(_) => std::future::pending().await,
    }
}

/// For a property test that is the same on every run.
#[cfg(test)]
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
