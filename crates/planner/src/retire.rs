//! Which runners go, and how: GitHub first, so that any sign of work keeps the pod.

use std::cmp::Reverse;

use jiff::{SignedDuration, Timestamp};
use startline_model::{
    Removal, RunnerName, Setback,
    budget::{Call, Wait},
};

use crate::{
    Action, Change, Grace, PodState, Ticket, Timing,
    clock::Clock,
    pool::{LONGEST_RETRY, Pool, Turn},
    runner::{Runner, Start},
};

/// A JIT config is said to expire after an hour, so a pod that waits half of that is replaced.
pub const LONGEST_START: SignedDuration = SignedDuration::from_mins(30);
/// How long the kubelet may retry an image or a mount before a fresh pod gets a chance.
const LONGEST_STUCK: SignedDuration = SignedDuration::from_mins(5);
/// A pod that came and went while the watch was down never shows up in the cache.
const LONGEST_UNSEEN: SignedDuration = SignedDuration::from_mins(2);
/// How long, and for how many tries, clean-up waits for GitHub before it relies on the guard.
const PATIENCE: (SignedDuration, u32) = (SignedDuration::from_secs(90), 3);

impl Pool {
    pub fn plan_retirements(&mut self, turn: &mut Turn) {
        // An outdated runner is better than none, so it stays until a new one could start.
        let can_replace = self.blocker().is_none() && self.access.is_verified();
        let template = self.policy().filter(|_| can_replace).map(|policy| &policy.template);
        let (timing, draining) = (&turn.install.timing, self.is_draining());
        let unfit: Vec<_> = (self.runners.iter())
            .filter(|(_, runner)| runner.is_available())
            .filter(|(_, runner)| {
                draining
                    || template.is_some_and(|template| *template != runner.template)
                    || is_overdue(runner, timing, &mut turn.clock)
            })
            .map(|(name, _)| name.clone())
            .collect();
        for name in &unfit {
            self.retire(name, turn);
        }
        for name in self.ripe_surplus(&unfit, &mut turn.clock) {
            self.runner(&name).surplus = true;
            self.retire(&name, turn);
        }
    }

    /// The available runners that have been surplus for the whole delay, least useful first.
    fn ripe_surplus(&mut self, unfit: &[RunnerName], clock: &mut Clock) -> Vec<RunnerName> {
        // A runner that went takes the oldest wait with it. Fresh demand ends the newest.
        for runner in self.runners.values_mut().filter(|runner| !runner.is_available()) {
            if std::mem::take(&mut runner.surplus) {
                self.surplus.pop_front();
            }
        }
        let is_retiring = |r: &&Runner| r.is_live() && !r.busy && r.deregistered.is_some();
        let retiring = self.runners.values().filter(is_retiring).count();
        let surplus = self.demand.surplus(retiring).saturating_sub(unfit.len());
        self.surplus.resize(surplus, clock.now);
        // While its spec is invalid, the set's bounds are unknown and its runners stay.
        let Some(delay) = self.policy().map(|policy| policy.scale_down_delay) else {
            return vec![];
        };
        let ripe = self.surplus.iter().take_while(|since| clock.reached(**since + delay)).count();
        if ripe == 0 {
            return vec![];
        }
        let mut candidates: Vec<_> = (self.runners.iter())
            .filter(|(name, runner)| runner.is_available() && unfit.binary_search(name).is_err())
            .collect();
        candidates.sort_by_key(|(name, runner)| (usefulness(runner), Reverse(name.serial())));
        candidates.into_iter().take(ripe).map(|(name, _)| name.clone()).collect()
    }

    /// Asks GitHub to let go of a runner, or deletes its pod if GitHub cannot be asked.
    pub fn retire(&mut self, name: &RunnerName, turn: &mut Turn) {
        let runner = &self.runners[name];
        if runner.has_call_under_way() || matches!(runner.start, Start::Creating(_)) {
            return;
        }
        let (longest, tries) = PATIENCE;
        let has_way = self.connection().is_some() && !self.access.is_lost();
        let can_ask = has_way && runner.github_call.failures < tries;
        if runner.may_be_registered() && can_ask {
            if !runner.github_call.is_due(&mut turn.clock) {
                return;
            }
            // Under a rate limit a working runner is precious, so only the others are in a hurry.
            let is_useful = runner.is_running() && runner.is_available() && !runner.condemned;
            let can_wait = is_useful && !self.is_draining();
            let limit = turn.clock.now + longest;
            let is_soon = |time: Timestamp| can_wait || time <= limit;
            let wait = match (turn.ticket(Call::Deregister, self), self.access.rate_limited_until) {
                (Ok(ticket), _) => {
                    let action = Action::Deregister { id: runner.id, ticket };
                    self.runner(name).github_call.under_way = true;
                    return turn.act(&self.key, name, action);
                }
                (Err(Wait::Until(time)), _) | (Err(Wait::Turn), Some(time)) => is_soon(time),
                (Err(Wait::Turn), None) => true,
            };
            if wait {
                return;
            }
        }
        self.change(name, Change::Delete(Grace::Guarded), turn);
    }

    pub fn deregistered(
        &mut self,
        name: &RunnerName,
        ticket: &Ticket,
        result: Result<Removal, Setback>,
        timing: &Timing,
        now: Timestamp,
    ) {
        if let Err(Setback::NeedsOperator(problem)) = &result {
            self.access.refused(&ticket.credential, problem, now);
        }
        let Some(runner) = self.runners.get_mut(name).filter(|r| r.github_call.under_way) else {
            return self.leftover_answered(name, &result, now);
        };
        match result {
            Ok(Removal::Removed | Removal::Absent) => {
                runner.github_call.succeeded();
                runner.deregistered = Some(now);
            }
            Ok(Removal::Busy) => {
                runner.github_call.succeeded();
                runner.github_call.postpone(now + timing.completed_wait);
                (runner.busy, runner.doubted_since) = (true, None);
            }
            // The budget knows of the limit by now, and decides who waits for it.
            Err(Setback::WaitUntil(_)) => {
                runner.github_call.postpone(now + SignedDuration::from_secs(1))
            }
            Err(_) => runner.github_call.failed(now, LONGEST_RETRY),
        }
    }
}

/// Whether an available runner has missed a deadline, and must make way for a fresh one.
fn is_overdue(runner: &Runner, timing: &Timing, clock: &mut Clock) -> bool {
    if runner.condemned || runner.start == Start::Failed {
        return true;
    }
    if runner.pod.is_none() {
        return clock.reached(runner.born + LONGEST_UNSEEN);
    }
    let has_no_config = runner.start == Start::Inherited && runner.id.is_none();
    match runner.state() {
        PodState::Running | PodState::Ended(_) => false,
        _ if has_no_config => clock.reached(runner.born + timing.config_wait),
        PodState::Stuck(_) if clock.reached(runner.state_since + LONGEST_STUCK) => true,
        _ => clock.reached(runner.born + LONGEST_START),
    }
}

fn usefulness(runner: &Runner) -> u8 {
    match runner.state() {
        // One that is already being retired must be chosen again, or two would go for one.
        _ if runner.surplus => 0,
        PodState::Stuck(_) => 1,
        PodState::Unschedulable(_) => 2,
        PodState::Starting | PodState::Ended(_) => 3,
        PodState::Running if runner.offline_since.is_some() => 4,
        PodState::Running => 5,
    }
}
