//! Which kinds of call keep failing, for one set or for the whole install.
//!
//! A failure that lasts is named, and calls of its kind can be cut down to one probe per backoff.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use startline_model::{
    CallError, Problem,
    calls::{ApiCall, Harm},
};

use crate::{
    clock::Clock,
    retry::{FAILURE_THRESHOLD, MAX_BACKOFF, backoff},
};

/// Calls that have had no success for this long are failing, however few they were. So one timeout
/// is enough.
const LASTING: SignedDuration = SignedDuration::from_secs(10);
/// A failure is forgotten if its call has not been needed for this long.
const FORGET_AFTER: SignedDuration = SignedDuration::from_mins(2);

#[derive(Debug, Default)]
pub struct Health(BTreeMap<ApiCall, Record>);

#[derive(Debug, Default)]
struct Record {
    in_flight: usize,
    /// Since when calls have been made without a success.
    since: Timestamp,
    failures: u32,
    last_failure: Timestamp,
    /// Set once the failures have lasted.
    problem: Option<Problem>,
    probes: u32,
    next_probe: Timestamp,
}

impl Record {
    fn schedule_probe(&mut self, now: Timestamp) {
        self.next_probe = now + backoff(self.probes + 3, MAX_BACKOFF);
        self.probes += 1;
    }
}

impl Health {
    pub fn began(&mut self, call: ApiCall, now: Timestamp) {
        let record = self.0.entry(call).or_default();
        if record.in_flight == 0 && record.failures == 0 {
            record.since = now;
        }
        record.in_flight += 1;
    }

    /// Returns the problem, if the call failed and such failures have lasted.
    pub fn finished(
        &mut self,
        call: ApiCall,
        error: Option<&CallError>,
        now: Timestamp,
    ) -> Option<Problem> {
        let record = self.0.entry(call).or_default();
        record.in_flight = record.in_flight.saturating_sub(1);
        // A server that names its rate limit works.
        let Some(error) = error.filter(|error| !matches!(error, CallError::WaitUntil(_))) else {
            *record = Record { in_flight: record.in_flight, since: now, ..Record::default() };
            return None;
        };
        (record.failures, record.last_failure) = (record.failures + 1, now);
        let has_lasted = record.problem.is_some()
            || matches!(error, CallError::NeedsOperator(_))
            || record.failures >= FAILURE_THRESHOLD
            || record.since + LASTING <= now;
        if has_lasted && record.problem.replace(call.problem(error)).is_none() {
            record.schedule_probe(now);
        }
        record.problem.clone()
    }

    /// Ends a call whose answer says nothing about the others of its kind.
    pub fn set_aside(&mut self, call: ApiCall) {
        self.0.entry(call).and_modify(|it| it.in_flight = it.in_flight.saturating_sub(1));
    }

    pub fn is_failing(&self, call: ApiCall) -> bool {
        self.next_probe(call).is_some()
    }

    /// While such calls fail, the earliest time for the next.
    pub fn next_probe(&self, call: ApiCall) -> Option<Timestamp> {
        self.0.get(&call).filter(|it| it.problem.is_some()).map(|it| it.next_probe)
    }

    /// Whether the call may be made now. If it is a probe, the next one must wait for its backoff.
    pub fn admit(&mut self, call: ApiCall, clock: &mut Clock) -> bool {
        let Some(record) = self.0.get_mut(&call).filter(|it| it.problem.is_some()) else {
            return true;
        };
        let is_due = clock.reached(record.next_probe);
        if is_due {
            record.schedule_probe(clock.now());
            clock.requeue_at(Some(record.next_probe));
        }
        is_due
    }

    pub fn problem_of(&self, call: ApiCall) -> Option<&Problem> {
        self.0.get(&call)?.problem.as_ref()
    }

    /// The first lasting failure that does this harm.
    pub fn problem(&self, harm: Harm) -> Option<&Problem> {
        let mut records = self.0.iter().filter(|(call, _)| call.harm() == harm);
        records.find_map(|(_, record)| record.problem.as_ref())
    }

    /// Forgets the failures of calls that are no longer made, since no success could end them. Says
    /// whether a problem went.
    pub fn forget_old(&mut self, is_needed: impl Fn(ApiCall) -> bool, clock: &mut Clock) -> bool {
        let is_old = |call: &ApiCall, record: &mut Record| {
            record.failures > 0
                && record.in_flight == 0
                && !is_needed(*call)
                && clock.reached(record.last_failure + FORGET_AFTER)
        };
        self.0.extract_if(.., is_old).filter(|(_, record)| record.problem.is_some()).count() > 0
    }

    /// Lets every kind of call be tried at once, since its cause may have been mended.
    pub fn probe_now(&mut self) {
        for record in self.0.values_mut() {
            (record.probes, record.next_probe) = (0, Timestamp::UNIX_EPOCH);
        }
    }
}
