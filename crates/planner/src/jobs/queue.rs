//! A set's queues: one for the jobs that take its template, and one for each sized label.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use startline_model::{JobRef, Labels};

/// It sorts before every job.
pub(super) const FIRST_JOB: JobRef = JobRef { host: String::new(), id: 0 };

/// How a job counts in a queue.
pub(super) enum Place {
    Waiting { job: (Timestamp, JobRef), may_overflow: bool },
    Stalled,
    StalledAnywhere,
}

/// Waiting jobs that the same runners can take. A job is stalled once idle, online runners have long passed it over.
#[derive(Debug, Default)]
pub struct Queue {
    /// Oldest first, without the stalled ones.
    waiting: BTreeSet<(Timestamp, JobRef)>,
    /// How many of `waiting` the overflow set matches too.
    may_overflow: usize,
    /// Stalled jobs that are routed here.
    stalled: usize,
    /// Stalled jobs that this set matches, wherever they are routed.
    stalled_matching: usize,
}

impl Queue {
    pub fn empty() -> &'static Self {
        static EMPTY: Queue =
            Queue { waiting: BTreeSet::new(), may_overflow: 0, stalled: 0, stalled_matching: 0 };
        &EMPTY
    }

    /// Counts a job in (`by` 1) or out (`by` -1).
    pub(super) fn count(&mut self, place: Place, by: isize) {
        let shift = |count: &mut usize| *count = count.saturating_add_signed(by);
        match place {
            Place::Stalled => shift(&mut self.stalled),
            Place::StalledAnywhere => shift(&mut self.stalled_matching),
            Place::Waiting { job, may_overflow } => {
                _ = if by > 0 { self.waiting.insert(job) } else { self.waiting.remove(&job) };
                if may_overflow {
                    shift(&mut self.may_overflow);
                }
            }
        }
    }

    pub(super) fn oldest(&self) -> Option<&(Timestamp, JobRef)> {
        self.waiting.first()
    }

    pub(super) fn older_than(&self, job: (Timestamp, JobRef)) -> usize {
        self.waiting.range(..job).count()
    }

    /// How many jobs wait and are not stalled.
    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub fn may_overflow(&self) -> usize {
        self.may_overflow
    }

    pub fn stalled(&self) -> usize {
        self.stalled
    }

    pub fn stalled_matching(&self) -> usize {
        self.stalled_matching
    }

    /// Since when each of the jobs has waited that came after this time, oldest first.
    pub fn queued_after(&self, time: Timestamp) -> impl Iterator<Item = Timestamp> {
        let first = (time + SignedDuration::from_nanos(1), FIRST_JOB);
        self.waiting.range(first..).map(|(since, _)| *since)
    }

    /// Since when the job with this many older ones has waited. The search starts at the nearer
    /// end.
    pub fn waiting_since(&self, older: usize) -> Option<Timestamp> {
        let (mut jobs, newer) = (self.waiting.iter(), self.waiting().checked_sub(older + 1)?);
        Some(if older <= newer { jobs.nth(older) } else { jobs.nth_back(newer) }?.0)
    }
}

/// To GitHub each spelling of a size is another label, so each has a queue of its own.
#[derive(Debug, Default)]
pub struct SizedQueues {
    by_labels: BTreeMap<Labels, Queue>,
    waiting: usize,
    stalled: usize,
}

impl SizedQueues {
    pub fn empty() -> &'static Self {
        static EMPTY: SizedQueues =
            SizedQueues { by_labels: BTreeMap::new(), waiting: 0, stalled: 0 };
        &EMPTY
    }

    pub fn of(&self, labels: &Labels) -> &Queue {
        self.by_labels.get(labels).unwrap_or(Queue::empty())
    }

    /// How many jobs wait in all of them, and are not stalled.
    pub fn waiting(&self) -> usize {
        self.waiting
    }

    pub fn stalled(&self) -> usize {
        self.stalled
    }

    pub fn waiting_since(&self) -> Option<Timestamp> {
        self.by_labels.values().filter_map(|queue| queue.waiting_since(0)).min()
    }

    pub(super) fn into_labels(self) -> impl Iterator<Item = Labels> {
        self.by_labels.into_keys()
    }

    pub(super) fn count(&mut self, labels: &Labels, place: Place, by: isize) {
        let queue = self.by_labels.entry(labels.clone()).or_default();
        let (waiting, stalled) = (self.waiting - queue.waiting(), self.stalled - queue.stalled);
        queue.count(place, by);
        (self.waiting, self.stalled) = (waiting + queue.waiting(), stalled + queue.stalled);
        if queue.waiting() + queue.stalled + queue.stalled_matching == 0 {
            self.by_labels.remove(labels);
        }
    }
}
