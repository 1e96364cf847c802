//! Waiting on conditions instead of sleeping. The harness re-exports all of this.

use std::fmt::Debug;
use std::time::{Duration, UNIX_EPOCH};

use tokio::time::{Instant, sleep, timeout};

/// How long any wait may take. Only a failing test pays for it, so it suits a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// What a condition may return. An `Err` describes what was seen instead.
pub trait Outcome {
    type Value;
    fn settle(self) -> Result<Self::Value, String>;
}

impl Outcome for bool {
    type Value = ();
    fn settle(self) -> Result<(), String> {
        if self { Ok(()) } else { Err("false".into()) }
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;
    fn settle(self) -> Result<T, String> {
        self.ok_or_else(|| "nothing".into())
    }
}

impl<T, E: Debug> Outcome for Result<T, E> {
    type Value = T;
    fn settle(self) -> Result<T, String> {
        self.map_err(|seen| format!("{seen:?}"))
    }
}

/// Waits until `check` gives `true`, `Some` or `Ok`, and returns what it found.
pub async fn eventually<O: Outcome>(what: &str, check: impl AsyncFnMut() -> O) -> O::Value {
    within(PATIENCE, what, check).await
}

/// [`eventually`], for something that takes longer than [`PATIENCE`] allows.
pub async fn within<O: Outcome>(
    limit: Duration,
    what: &str,
    mut check: impl AsyncFnMut() -> O,
) -> O::Value {
    let deadline = Instant::now() + limit;
    let mut pause = Duration::from_millis(20);
    loop {
        let seen = match timeout(limit, check()).await.map(Outcome::settle) {
            Ok(Ok(value)) => return value,
            Ok(Err(seen)) => seen,
            Err(_) => "no answer".into(),
        };
        assert!(Instant::now() < deadline, "waited {limit:?} for {what}; last saw {seen}");
        sleep(pause).await;
        pause = (pause * 3 / 2).min(Duration::from_millis(400));
    }
}

/// Waits until the wall clock shows a new second, so that what happens next gets a later timestamp.
pub async fn next_second() {
    let second = || UNIX_EPOCH.elapsed().expect("a clock after 1970").as_secs();
    let present = second();
    eventually("the next second", async || second() > present).await;
}

/// Asserts that `check` keeps holding for `period`: the way to see that something does not happen.
pub async fn throughout<O: Outcome>(
    period: Duration,
    what: &str,
    mut check: impl AsyncFnMut() -> O,
) {
    let end = Instant::now() + period;
    loop {
        if let Err(seen) = check().await.settle() {
            panic!("expected {what} throughout, but saw {seen}");
        }
        if Instant::now() >= end {
            return;
        }
        sleep(Duration::from_millis(200)).await;
    }
}
