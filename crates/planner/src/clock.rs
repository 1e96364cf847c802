//! Deadlines and retries.

use jiff::{SignedDuration, Timestamp};
use startline_model::CallError;

/// The present, and the first deadline that was asked about and is still ahead. Whoever checks a
/// deadline thereby asks to be planned again when it comes, so no wait can be forgotten.
#[derive(Debug)]
pub struct Clock {
    pub now: Timestamp,
    pub wake: Option<Timestamp>,
}

impl Clock {
    pub fn new(now: Timestamp) -> Self {
        Self { now, wake: None }
    }

    pub fn reached(&mut self, deadline: Timestamp) -> bool {
        if deadline > self.now {
            self.wake = Some(self.wake.map_or(deadline, |wake| wake.min(deadline)));
        }
        deadline <= self.now
    }
}

/// 1 s, 2 s, 4 s and so on, up to `longest`.
pub fn backoff(failures: u32, longest: SignedDuration) -> SignedDuration {
    SignedDuration::from_secs(1 << failures.saturating_sub(1).min(20)).min(longest)
}

/// A call that is made once at a time, and less often while it fails.
#[derive(Debug, Default)]
pub struct Attempt {
    pub under_way: bool,
    pub failures: u32,
    pub not_before: Timestamp,
}

impl Attempt {
    pub fn is_due(&self, clock: &mut Clock) -> bool {
        !self.under_way && clock.reached(self.not_before)
    }

    /// Whether to make the call now. If so, it is under way.
    pub fn begin(&mut self, clock: &mut Clock) -> bool {
        let due = self.is_due(clock);
        self.under_way |= due;
        due
    }

    pub fn succeeded(&mut self) {
        *self = Self::default();
    }

    pub fn failed(&mut self, now: Timestamp, longest: SignedDuration) {
        self.failures += 1;
        self.postpone(now + backoff(self.failures, longest));
    }

    /// Like [`Attempt::failed`], but a rate limit is no failure and says when to come back.
    pub fn failed_with(&mut self, setback: &CallError, now: Timestamp, longest: SignedDuration) {
        match setback {
            CallError::WaitUntil(until) => self.postpone((*until).max(now + backoff(1, longest))),
            CallError::Retry(_) | CallError::NeedsOperator(_) => self.failed(now, longest),
        }
    }

    pub fn postpone(&mut self, until: Timestamp) {
        self.under_way = false;
        self.not_before = until;
    }
}
