//! The time of one reconcile.

use jiff::Timestamp;

/// The present, and the earliest deadline that was checked and is still ahead. The reconcile is
/// requeued for that deadline, so code that checks one cannot forget to come back.
#[derive(Debug)]
pub struct Clock {
    now: Timestamp,
    next_deadline: Option<Timestamp>,
}

impl Clock {
    pub fn new(now: Timestamp) -> Self {
        Self { now, next_deadline: None }
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.next_deadline
    }

    pub fn reached(&mut self, deadline: Timestamp) -> bool {
        self.requeue_at(Some(deadline));
        deadline <= self.now
    }

    pub fn requeue_at(&mut self, time: Option<Timestamp>) {
        let ahead = time.filter(|time| *time > self.now);
        self.next_deadline = self.next_deadline.into_iter().chain(ahead).min();
    }
}
