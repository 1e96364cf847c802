//! An audit compares a set's runners with GitHub's runner list, which knows what lost events did
//! not tell us. It finds busy runners, offline runners, orphaned registrations and stalled jobs.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use startline_model::{ListedRunner, Phase, RunnerName, budget::Call};

use crate::{
    context::Context,
    input::Timing,
    jobs::Jobs,
    retry::Retry,
    runner::{Runner, presence::Listing},
    set::{
        orphans::Orphans,
        runners::{Group, Runners},
        setup::Setup,
    },
    step::Step,
};

/// Audits may spend one part in this many of an hourly rate limit.
const RATE_LIMIT_SHARE: i64 = 10;
const PAGE: usize = 100;
/// A runner that came online less than this long ago has not had the chance to pass a job over.
const SETTLES_IN: SignedDuration = SignedDuration::from_secs(20);
const HURRY_AFTER: SignedDuration = SignedDuration::from_secs(3);

/// The rows of GitHub's list that have names of Startline's making.
pub type RunnerList<'a> = BTreeMap<RunnerName, &'a ListedRunner>;

pub fn by_name(rows: &[ListedRunner]) -> RunnerList<'_> {
    rows.iter().filter_map(|row| Some((RunnerName::parse(&row.name)?, row))).collect()
}

/// The pause after an audit, stretched where a long list would eat into the rate limit.
pub fn interval(rows: usize, hourly_limit: Option<u32>, timing: &Timing) -> SignedDuration {
    let pages = rows.div_ceil(PAGE).max(1) as i64;
    let fair =
        hourly_limit.map_or(0, |limit| pages * 3600 * RATE_LIMIT_SHARE / i64::from(limit.max(1)));
    timing.audit_interval.max(SignedDuration::from_secs(fair.min(3600)))
}

#[derive(Debug, Default)]
pub struct Audit {
    call: Retry,
    /// When the audit in flight, or the last one, was asked for.
    asked_at: Timestamp,
    /// When the last one that GitHub answered was asked for.
    audited_at: Timestamp,
    /// When a runner or an orphan last came or went.
    changed_at: Timestamp,
    /// The last audit found nothing of the set's, and nothing has changed since it was asked for.
    is_clean: bool,
    idle: IdleSpell,
    /// When an audit is due, whatever its interval.
    hurried_to: Option<Timestamp>,
}

impl Audit {
    pub fn is_clean(&self) -> bool {
        self.is_clean
    }

    pub fn is_in_flight(&self) -> bool {
        self.call.is_in_flight()
    }

    pub fn audited_at(&self) -> Timestamp {
        self.audited_at
    }

    pub fn runners_changed(&mut self, now: Timestamp) {
        (self.is_clean, self.changed_at) = (false, now);
    }

    /// Brings the next audit forward. The short wait is for a message that is on its way.
    pub fn hurry(&mut self, now: Timestamp) {
        self.hurried_to.get_or_insert((now + HURRY_AFTER).max(self.asked_at + 2 * HURRY_AFTER));
    }

    pub fn stop_hurrying(&mut self) {
        self.hurried_to = None;
    }

    /// Asks for the list if an audit is due, and says whether it did. The set must then
    /// [`Audit::join`] it.
    pub fn request(&self, setup: &Setup, has_nothing_left: bool, cx: &mut Context) -> bool {
        // A set with nothing to audit still asks now and then, to learn of a scope that has moved.
        let rounds = i32::try_from(cx.jobs().set_count() / 2).unwrap_or(i32::MAX).clamp(5, 1440);
        let idle_until = self.asked_at + cx.install().timing.audit_interval * rounds;
        let is_needed = setup.lease().claim().is_some()
            && (!self.is_clean || (setup.spec().is_some() && cx.clock().reached(idle_until)));
        if !is_needed || setup.credentials().working().is_empty() || self.is_in_flight() {
            return false;
        }
        // The last audit before the Lease is deleted does not wait for its interval.
        let is_last = setup.spec().is_none() && has_nothing_left && self.changed_at > self.asked_at;
        let is_urgent = self.hurried_to.is_some_and(|time| cx.clock().reached(time));
        if !is_last && !is_urgent && !self.call.is_due(cx.clock()) {
            return false;
        }
        let Ok(permit) = setup.acquire(Call::Audit, cx) else { return false };
        cx.push(Step::Audit { key: setup.key().clone(), ticket: permit });
        true
    }

    /// Waits for a list that some set has just asked for. False if it waits for an earlier one.
    pub fn join(&mut self, now: Timestamp) -> bool {
        let is_free = !self.is_in_flight();
        if is_free {
            self.call.begin();
            (self.asked_at, self.hurried_to) = (now, None);
        }
        is_free
    }

    /// The next audit is at `next`. One that failed is repeated sooner, to see if that lasts.
    pub fn finished(&mut self, has_failed: bool, next: Timestamp, now: Timestamp) {
        if has_failed {
            return self.call.failed(now, next.duration_since(now));
        }
        self.call.succeeded();
        self.call.repeat_at(next);
    }

    pub fn update_runners(&mut self, list: &RunnerList, runners: &mut Runners, jobs: &Jobs) {
        self.audited_at = self.asked_at;
        for name in Vec::from_iter(runners.of(Group::Live).map(|runner| runner.name().clone())) {
            let has_job = jobs.phase_on(&name) == Some(Phase::Running);
            runners.update(&name, |runner| {
                runner.audited(list.get(&name).copied(), has_job, self.asked_at)
            });
        }
    }

    /// The runners to replace for having been offline too long. They are at most a quarter of the
    /// `available` ones: if GitHub itself is at fault, a mass replacement would only add to it.
    pub fn offline_runners(
        &self,
        runners: &Runners,
        available: usize,
        timing: &Timing,
    ) -> Vec<RunnerName> {
        let cutoff = self.asked_at - timing.offline_after;
        let overdue = |runner: &Runner| match runner.listing() {
            Listing::OfflineSince(since) if since <= cutoff => Some((since, runner.name().clone())),
            _ => None,
        };
        let mut offline: Vec<_> = runners.of(Group::Offline).filter_map(overdue).collect();
        offline.sort();
        offline.into_iter().take(available.div_ceil(4)).map(|(_, name)| name).collect()
    }

    pub fn find_orphans(
        &mut self,
        list: &RunnerList,
        (setup, runners, jobs): (&Setup, &Runners, &Jobs),
        orphans: &mut Orphans,
        now: Timestamp,
    ) {
        let claim = setup.lease().claim().map(|claim| claim.id());
        self.is_clean = runners.is_empty() && self.changed_at <= self.asked_at;
        for (name, row) in list.iter().filter(|(name, _)| Some(name.claim()) == claim.as_ref()) {
            self.is_clean = false;
            // A runner that is online has a container somewhere, whatever became of its pod.
            if runners.get(name).is_none() && !row.online && jobs.phase_on(name).is_none() {
                orphans.add(name.clone(), Some(row.id), false, None, now);
                self.changed_at = now;
            }
        }
    }

    /// See [`IdleSpell::stall_cutoff`]. This is for the runners without a size.
    pub fn stall_cutoff(&mut self, runners: &Runners, timing: &Timing) -> Option<Timestamp> {
        self.idle.stall_cutoff(runners.of(Group::Unsized), self.asked_at, timing)
    }
}

/// Since when every audit has found an idle, online runner of one kind.
#[derive(Debug, Default)]
pub struct IdleSpell(Option<Timestamp>);

impl IdleSpell {
    /// If such runners have long been passing jobs over, the jobs queued before this are stalled.
    pub fn stall_cutoff<'a>(
        &mut self,
        available: impl Iterator<Item = &'a Runner>,
        audited_at: Timestamp,
        timing: &Timing,
    ) -> Option<Timestamp> {
        let is_free = |it: &&Runner| {
            it.listing() == Listing::Free && it.has_run_for(settles_in(timing), audited_at)
        };
        let oldest = available.filter(is_free).map(Runner::container_since).min();
        self.0 = oldest.map(|oldest| self.0.unwrap_or(oldest).min(oldest));
        let cutoff = audited_at - timing.stall_after;
        self.0.filter(|since| *since <= cutoff).map(|_| cutoff)
    }
}

pub fn settles_in(timing: &Timing) -> SignedDuration {
    SETTLES_IN.min(timing.stall_after / 2)
}
