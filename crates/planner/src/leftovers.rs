//! Registrations whose runners have ended. They are removed apart, so no pod waits for GitHub.
//!
//! This is the only place that deregisters a runner. It never does so while the runner's container
//! may be running, or while an open target names it.

use jiff::{SignedDuration, Timestamp};
use startline_model::{CallError, ListedRunner, Removal, RunnerName, budget::Call};

use crate::{
    Action, Notice,
    clock::{Attempt, Clock},
    exits::{Inquiry, LONGEST_INQUIRY},
    pool::{Pool, Turn},
};

/// GitHub holds on to a dead runner's job for a long time, and every try costs budget.
const LONGEST_RETRY: SignedDuration = SignedDuration::from_mins(10);
/// By then GitHub has dropped the runner by itself.
const GIVE_UP_AFTER: SignedDuration = SignedDuration::from_hours(24);

#[derive(Debug)]
pub struct Leftover {
    id: Option<u64>,
    since: Timestamp,
    /// Its pod went without our seeing its container end, so GitHub must first show it offline.
    may_run: bool,
    /// The answer to its deregistration settles this.
    inquiry: Option<Inquiry>,
    call: Attempt,
}

impl Leftover {
    pub fn new(id: Option<u64>, now: Timestamp) -> Self {
        Self { id, since: now, may_run: false, inquiry: None, call: Attempt::default() }
    }

    pub fn is_under_way(&self) -> bool {
        self.call.under_way
    }
}

impl Pool {
    /// Takes over what GitHub may still have of a runner whose container has ended or is gone.
    pub fn release(&mut self, name: &RunnerName, now: Timestamp) {
        let runner = self.runner(name);
        runner.released = true;
        // GitHub drops an ephemeral runner after its job, so one that went well costs no call.
        if runner.may_be_registered() && !runner.has_finished_its_job() {
            let (may_run, inquiry) = (runner.may_run(), runner.inquiry.take());
            let leftover = Leftover { may_run, inquiry, ..Leftover::new(runner.id, now) };
            self.leftovers.entry(name.clone()).or_insert(leftover);
        }
    }

    /// Forgets a runner whose pod is gone.
    pub fn bury(&mut self, name: &RunnerName, now: Timestamp) {
        if !self.runners[name].released {
            self.release(name, now);
        }
        let Some(runner) = self.runners.remove(name) else { return };
        self.health.pod_went(now);
        self.audit.runners_changed(now);
        if runner.busy && runner.completed().is_none() && runner.exit().is_none() {
            self.tell(
                Notice::RUNNER_LOST,
                format!("the pod of runner {name} vanished during its job"),
            );
        }
    }

    /// The exits that may yet turn out to be failures. Their replacements wait for the verdict.
    pub fn open_inquiries(&self, clock: &mut Clock) -> usize {
        let of_runners = self.runners.values().filter_map(|runner| runner.inquiry.as_ref());
        let of_leftovers = self.leftovers.values().filter_map(|left| left.inquiry.as_ref());
        let inquiries = of_runners.chain(of_leftovers);
        inquiries.filter(|inquiry| !clock.reached(inquiry.since + LONGEST_INQUIRY)).count()
    }

    pub fn plan_leftovers(&mut self, turn: &mut Turn) {
        let now = turn.clock.now;
        // GitHub drops a runner when it concludes its job. If it does not, an audit finds it again.
        self.leftovers.retain(|name, left| {
            left.call.under_way
                || (now < left.since + GIVE_UP_AFTER && turn.jobs.phase_on(name).is_none())
        });
        if self.access.credentials.is_empty() {
            return;
        }
        let is_due = |(name, left): &(&RunnerName, &Leftover)| {
            self.runners.get(name).is_none_or(|runner| runner.released)
                && left.call.is_due(&mut turn.clock)
        };
        let due: Vec<_> =
            self.leftovers.iter().filter(is_due).map(|(name, _)| name.clone()).collect();
        for name in due {
            let Leftover { id, may_run, .. } = self.leftovers[&name];
            let call = if may_run { Call::Read } else { Call::Deregister };
            let Ok(ticket) = turn.ticket(call, self) else { return };
            self.leftovers.get_mut(&name).expect("it was just listed").call.under_way = true;
            let action = if may_run {
                Action::LookUp { id, ticket }
            } else {
                Action::Deregister { id, ticket }
            };
            turn.act(&self.key, &name, action);
        }
    }

    pub fn leftover_looked_up(
        &mut self,
        name: &RunnerName,
        result: &Result<Option<ListedRunner>, CallError>,
        now: Timestamp,
    ) {
        let Some(leftover) = self.leftovers.get_mut(name) else { return };
        match result {
            Ok(None) => _ = self.leftovers.remove(name),
            Ok(Some(row)) if row.online => leftover.call.failed(now, LONGEST_RETRY),
            Ok(Some(row)) => *leftover = Leftover::new(Some(row.id), leftover.since),
            Err(setback) => leftover.call.failed_with(setback, now, LONGEST_RETRY),
        }
    }

    pub fn deregistered(
        &mut self,
        name: &RunnerName,
        result: &Result<Removal, CallError>,
        now: Timestamp,
    ) {
        let Some(leftover) = self.leftovers.get_mut(name) else { return };
        let removal = match result {
            Ok(removal) => *removal,
            Err(setback) => return leftover.call.failed_with(setback, now, LONGEST_RETRY),
        };
        let inquiry = leftover.inquiry.take();
        if removal == Removal::Busy {
            leftover.call.failed(now, LONGEST_RETRY);
        } else {
            self.leftovers.remove(name);
        }
        if let Some(inquiry) = inquiry {
            self.judge_by_removal(name, &inquiry, removal, now);
        }
    }
}
