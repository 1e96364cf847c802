//! Holding our runners against GitHub's list, which knows what lost events did not tell us.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use startline_model::{ListedRunner, Phase, Reason, RunnerName, budget::Call};

use crate::{
    Step, Timing,
    clock::Attempt,
    jobs::Jobs,
    leftovers::Leftover,
    pool::{Pool, Turn},
    runner::Runner,
};

/// Audits may spend one part in this many of an hourly budget.
const BUDGET_SHARE: i64 = 10;
const PAGE: usize = 100;
/// A runner that has just come online has not had the chance to pass a job over.
const SETTLES_IN: SignedDuration = SignedDuration::from_secs(20);

#[derive(Debug, Default)]
pub struct Audit {
    pub call: Attempt,
    /// When the audit under way, or the last one, was asked for.
    pub asked: Timestamp,
    /// When the last one that was answered was asked for.
    pub heard: Timestamp,
    /// The last audit found nothing of ours, and nothing has happened since it was asked for.
    clean: bool,
    changed: Timestamp,
    /// Since when every audit has found an idle, online runner.
    idle_since: Option<Timestamp>,
}

impl Audit {
    pub fn is_clean(&self) -> bool {
        self.clean
    }

    pub fn runners_changed(&mut self, now: Timestamp) {
        (self.clean, self.changed) = (false, now);
    }
}

/// The pause after an audit, stretched where a long list would eat into the budget.
pub fn interval(listed: usize, hourly_limit: Option<u32>, timing: &Timing) -> SignedDuration {
    let pages = listed.div_ceil(PAGE).max(1) as i64;
    let fair =
        hourly_limit.map_or(0, |limit| pages * 3600 * BUDGET_SHARE / i64::from(limit.max(1)));
    timing.audit_interval.max(SignedDuration::from_secs(fair.min(3600)))
}

impl Pool {
    /// Says whether it began an audit, which sets with the same connection then share.
    pub fn plan_audit(&mut self, turn: &mut Turn) -> bool {
        let is_needed = !self.audit.clean && self.claiming.own().is_some();
        if !is_needed || self.access.credentials.is_empty() || self.audit.call.under_way {
            return false;
        }
        // The last look before a claim goes need not wait for its hour.
        let is_last = self.set.is_none()
            && self.runners.is_empty()
            && self.leftovers.is_empty()
            && self.audit.changed > self.audit.asked;
        if !is_last && !self.audit.call.is_due(&mut turn.clock) {
            return false;
        }
        let Ok(ticket) = turn.ticket(Call::Audit, self) else { return false };
        turn.steps.push(Step::Audit { key: self.key.clone(), ticket });
        true
    }

    /// Takes in the list. Returns a cutoff if jobs that have waited since then are stalled.
    pub fn audited(
        &mut self,
        listed: &BTreeMap<RunnerName, &ListedRunner>,
        jobs: &Jobs,
        timing: &Timing,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let asked = self.audit.asked;
        self.audit.heard = asked;
        for (name, runner) in self.runners.iter_mut().filter(|(_, runner)| runner.is_live()) {
            let has_job = jobs.phase_on(name) == Some(Phase::Running);
            compare(runner, listed.get(name).copied(), has_job, asked);
        }
        self.condemn_offline(timing);

        let claim = self.claiming.own().map(|claim| claim.id());
        let mut is_clean = self.runners.is_empty() && self.audit.changed <= asked;
        for (name, row) in listed.iter().filter(|(name, _)| Some(name.claim()) == claim.as_ref()) {
            is_clean = false;
            // A runner that is online has a container somewhere, whatever became of its pod.
            if !self.runners.contains_key(name) && !row.online && jobs.phase_on(name).is_none() {
                self.leftovers.entry(name.clone()).or_insert(Leftover::new(Some(row.id), now));
                self.audit.changed = now;
            }
        }
        self.audit.clean = is_clean;

        let settles_in = SETTLES_IN.min(timing.stall_after / 2);
        let idle = self.runners.values().filter(|runner| {
            runner.is_available() && runner.listed_free && runner.has_run_for(settles_in, asked)
        });
        let oldest = idle.map(|runner| runner.state_since).min();
        self.audit.idle_since =
            oldest.map(|oldest| self.audit.idle_since.unwrap_or(oldest).min(oldest));
        let cutoff = asked - timing.stall_after;
        self.audit.idle_since.filter(|since| *since <= cutoff).map(|_| cutoff)
    }

    /// A quarter at a time: if GitHub itself is at fault, a mass replacement would only add to it.
    fn condemn_offline(&mut self, timing: &Timing) {
        let cutoff = self.audit.asked - timing.offline_after;
        let is_deaf = |runner: &Runner| {
            runner.is_available() && runner.offline_since.is_some_and(|since| since <= cutoff)
        };
        let mut deaf: Vec<_> =
            self.runners.iter_mut().filter(|(_, runner)| is_deaf(runner)).collect();
        deaf.sort_by_key(|(_, runner)| runner.offline_since);
        let mut replaced = Vec::new();
        for (name, runner) in deaf.into_iter().take(self.demand.available.div_ceil(4)) {
            if !std::mem::replace(&mut runner.condemned, true) {
                replaced.push(format!("runner {name} runs but is offline at GitHub; replacing it"));
            }
        }
        replaced
            .into_iter()
            .for_each(|message| self.tell(Reason::RunnersOffline.as_str(), message));
    }
}

/// `has_job` says that the target of a running job names the runner.
fn compare(runner: &mut Runner, row: Option<&ListedRunner>, has_job: bool, asked: Timestamp) {
    let (online, busy) = row.map_or((false, false), |row| (row.online, row.busy));
    runner.busy |= busy;
    let was_running = runner.has_run_for(SignedDuration::ZERO, asked);
    let since = |before: Option<Timestamp>, holds: bool| holds.then(|| before.unwrap_or(asked));
    runner.offline_since = since(runner.offline_since, was_running && !online);
    runner.listed_free = online && !busy;
    let is_doubted = runner.busy && !has_job && (runner.listed_free || row.is_none());
    runner.doubted_since = since(runner.doubted_since, is_doubted);
    if runner.busy && !is_doubted && !runner.hung && runner.deleted.is_none() {
        runner.lookup = None;
    }
}
