//! A set's running totals of idle time. They ride on status writes that are made anyway.

use jiff::{SignedDuration, Timestamp};
use startline_cluster::IdleTime;
use startline_model::{Held, SetKey};
use startline_planner::{Now, Records};

/// How long idle time may go unwritten while nothing else changes.
const MAX_AGE: SignedDuration = SignedDuration::from_mins(10);

#[derive(Default)]
pub struct IdleTotals {
    totals: Option<IdleTime>,
    next_look: Option<Timestamp>,
}

impl IdleTotals {
    pub fn new(stored: Option<IdleTime>) -> Self {
        Self { totals: stored, next_look: None }
    }

    /// Whether the totals need a write of their own, if they have changed.
    pub fn take_due(&mut self, now: Now) -> bool {
        self.next_look.take_if(|time| *time <= now.steady).is_some()
    }

    /// When to look at the set again, unless that is arranged.
    pub fn arrange_look(&mut self, now: Now) -> Option<Timestamp> {
        self.next_look.is_none().then(|| *self.next_look.insert(now.steady + MAX_AGE))
    }

    pub fn update(&mut self, records: &mut Records, key: &SetKey, now: Now) -> Option<IdleTime> {
        let before = self.totals.clone().unwrap_or_default();
        let added = records.take_idle(key, before.until.as_ref().map(|time| time.0), now);
        if added != Held::default() {
            self.totals = Some(IdleTime::new(before.held() + added, now.wall));
        }
        self.totals.clone()
    }
}
