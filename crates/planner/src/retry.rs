//! When a call may be made again.

use jiff::{SignedDuration, Timestamp};
use startline_model::CallError;

use crate::clock::Clock;

/// The longest backoff of an ordinary call to the API server or GitHub.
pub const MAX_BACKOFF: SignedDuration = SignedDuration::from_secs(30);
/// How many times in a row something must fail to be reported, if it can also fail by chance.
pub const FAILURE_THRESHOLD: u32 = 3;

/// 1 s, 2 s, 4 s and so on, up to `max`.
pub fn backoff(failures: u32, max: SignedDuration) -> SignedDuration {
    SignedDuration::from_secs(1 << failures.saturating_sub(1).min(20)).min(max)
}

/// A call that is made once at a time, and less often while it fails.
#[derive(Debug, Default)]
pub struct Retry {
    in_flight: bool,
    failures: u32,
    not_before: Timestamp,
}

impl Retry {
    pub fn is_in_flight(&self) -> bool {
        self.in_flight
    }

    pub fn failures(&self) -> u32 {
        self.failures
    }

    pub fn is_due(&self, clock: &mut Clock) -> bool {
        !self.in_flight && clock.reached(self.not_before)
    }

    pub fn begin(&mut self) {
        self.in_flight = true;
    }

    /// Begins the call if it is due, and says whether it did.
    pub fn try_begin(&mut self, clock: &mut Clock) -> bool {
        let is_due = self.is_due(clock);
        self.in_flight |= is_due;
        is_due
    }

    pub fn succeeded(&mut self) {
        *self = Self::default();
    }

    pub fn failed(&mut self, now: Timestamp, max: SignedDuration) {
        self.failures += 1;
        self.repeat_at(now + backoff(self.failures, max));
    }

    /// Like [`Retry::failed`], but a rate limit does not count as a failure, and sets the time
    /// itself.
    pub fn failed_with(&mut self, error: &CallError, now: Timestamp, max: SignedDuration) {
        match error {
            CallError::WaitUntil(until) => self.repeat_at((*until).max(now + backoff(1, max))),
            CallError::Retry(_) | CallError::NeedsOperator(_) => self.failed(now, max),
        }
    }

    /// Ends the call in flight, and sets the time of the next.
    pub fn repeat_at(&mut self, time: Timestamp) {
        (self.in_flight, self.not_before) = (false, time);
    }

    /// Moves the time of the next call. A call in flight goes on.
    pub fn reschedule(&mut self, time: impl FnOnce(Timestamp) -> Timestamp) {
        self.not_before = time(self.not_before);
    }

    /// Forgets the failures so far. A call in flight goes on.
    pub fn reset_backoff(&mut self) {
        *self = Self { in_flight: self.in_flight, ..Self::default() };
    }
}
