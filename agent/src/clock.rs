//! The time by which the leader waits. It begins at the wall clock's, and never jumps with it.

use std::time::Instant;

use jiff::{SignedDuration, Timestamp};

/// Less than this is the ordinary drift between two clocks.
const STEP: SignedDuration = SignedDuration::from_secs(1);

pub struct SteadyClock {
    began: (Instant, Timestamp),
    wall_ahead: SignedDuration,
}

impl SteadyClock {
    pub fn new() -> Self {
        Self { began: (Instant::now(), Timestamp::now()), wall_ahead: SignedDuration::ZERO }
    }

    pub fn now(&self) -> Timestamp {
        self.at(Instant::now())
    }

    pub fn at(&self, instant: Instant) -> Timestamp {
        self.began.1 + instant.saturating_duration_since(self.began.0)
    }

    /// How far the wall clock is ahead, if it was set since the last call.
    pub fn wall_clock_set(&mut self) -> Option<SignedDuration> {
        let ahead = Timestamp::now().duration_since(self.now());
        ((ahead - self.wall_ahead).abs() >= STEP).then(|| {
            self.wall_ahead = ahead;
            ahead
        })
    }
}
