//! Which runners go, and how: ask GitHub, mark the pod, delete it under its guard. The registration
//! goes last, since GitHub's `busy` lags and a runner cancels its job when it is deregistered.

use std::cmp::Reverse;

use jiff::SignedDuration;
use startline_model::{RunnerName, budget::Wait};

use crate::{
    Change, Grace, PodState, Timing,
    clock::Clock,
    lookup::{Lookup, Presence},
    pool::{Pool, Turn},
    runner::{Runner, Start},
};

/// A JIT config is said to expire after an hour, so a pod that waits half of that is replaced.
pub const LONGEST_START: SignedDuration = SignedDuration::from_mins(30);
/// How long the kubelet may retry an image or a mount before a fresh pod gets a chance.
const LONGEST_STUCK: SignedDuration = SignedDuration::from_mins(5);
/// A pod that came and went while the watch was down never shows up in the cache.
const LONGEST_UNSEEN: SignedDuration = SignedDuration::from_mins(2);
/// How long a retirement waits for GitHub's answer before it relies on the guard alone.
const LONGEST_LOOKUP: SignedDuration = SignedDuration::from_secs(10);
/// The longest pause between two fresh runners for stalled jobs, in multiples of `stall_after`.
const LONGEST_REFRESH: i32 = 16;

impl Pool {
    /// Says whether any runner is to go.
    pub fn plan_retirements(&mut self, turn: &mut Turn) -> bool {
        // An outdated runner is better than none, so it stays until a new one could start.
        let can_replace = self.blocker().is_none() && self.access.is_verified();
        if can_replace {
            self.refresh_for_stalled_jobs(turn);
        }
        let template = self.policy().filter(|_| can_replace).map(|policy| &policy.template);
        let (timing, draining) = (&turn.install.timing, self.is_draining());
        let mut chosen: Vec<_> = (self.runners.iter())
            .filter(|(_, runner)| runner.is_available())
            .filter(|(_, runner)| {
                draining
                    || template.is_some_and(|template| *template != runner.template)
                    || is_overdue(runner, timing, &mut turn.clock)
            })
            .map(|(name, _)| name.clone())
            .collect();
        let surplus = self.ripe_surplus(&chosen, &mut turn.clock);
        chosen.extend(surplus.iter().cloned());
        chosen.sort();
        // A runner that is needed again is looked up anew when its turn next comes.
        let is_in_question = |runner: &Runner| runner.surplus || runner.lookup.is_some();
        for (name, runner) in &mut self.runners {
            if is_in_question(runner)
                && runner.is_available()
                && chosen.binary_search(name).is_err()
            {
                (runner.surplus, runner.lookup) = (false, None);
            }
        }
        surplus.iter().for_each(|name| self.runner(name).surplus = true);
        chosen.iter().for_each(|name| self.retire(name, turn));
        !chosen.is_empty()
    }

    /// A runner can read as online and idle and still never get a job. So stalled jobs get a fresh
    /// one now and then: the more runners have passed them over, the more rarely.
    fn refresh_for_stalled_jobs(&mut self, turn: &mut Turn) {
        if turn.jobs.queue(&self.key).stalled_matching == 0 {
            self.passed_over_by = 0;
            return;
        }
        let available = || self.runners.iter().filter(|(_, runner)| runner.is_available());
        let idle = available().filter(|(_, runner)| runner.listed_free && !runner.condemned);
        let mut idle: Vec<_> = idle.map(|(name, it)| (it.state_since, name.clone())).collect();
        idle.sort();
        self.passed_over_by = self.passed_over_by.max(idle.len());
        let (Some((_, oldest)), Some((newest, _))) = (idle.first(), idle.last()) else { return };
        let is_steady = idle.len() == self.demand.available && self.demand.surplus() == 0;
        let times = LONGEST_REFRESH.min(1 << (self.passed_over_by - 1).min(8));
        if is_steady && turn.clock.reached(*newest + turn.install.timing.stall_after * times) {
            self.passed_over_by += 1;
            self.runner(oldest).condemned = true;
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
        self.surplus.resize(self.demand.surplus().saturating_sub(unfit.len()), clock.now);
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

    /// Asks GitHub whether the runner has a job, and dismisses it unless it has.
    pub fn retire(&mut self, name: &RunnerName, turn: &mut Turn) {
        if self.has_asked_github(name, turn) {
            self.dismiss(name, turn);
        }
    }

    /// Looks the runner up, and says whether that is over: answered, in vain, or not needed.
    fn has_asked_github(&mut self, name: &RunnerName, turn: &mut Turn) -> bool {
        let has_way = self.connection().is_some() && !self.access.is_lost();
        let runner = self.runner(name);
        if runner.has_call_under_way() || matches!(runner.start, Start::Creating(_)) {
            return false;
        }
        let Lookup { since, answer } = *runner.lookup(turn.clock.now);
        let deadline = since + LONGEST_LOOKUP;
        !(runner.may_have_config() && has_way)
            || answer.is_some()
            || turn.clock.reached(deadline)
            || matches!(self.look_up(name, turn), Err(Wait::Until(time)) if time > deadline)
    }

    /// Marks the pod retiring, and then deletes it: under its guard, unless its job has completed
    /// and GitHub has let go of its runner.
    pub fn dismiss(&mut self, name: &RunnerName, turn: &mut Turn) {
        let runner = self.runner(name);
        runner.retiring = true;
        let Some(marked) = runner.marked_retiring else {
            return self.change(name, Change::MarkRetiring, turn);
        };
        let can_stop = runner.is_running() && !runner.busy && !runner.has_lost_its_node();
        if can_stop
            && runner.pod.as_ref().is_some_and(|pod| pod.stops_itself)
            && !turn.clock.reached(marked + turn.install.timing.exit_wait)
        {
            return;
        }
        let is_gone = runner.lookup.is_some_and(|it| it.answer == Some(Presence::Absent));
        let grace = if runner.hung && is_gone { Grace::Short } else { Grace::Guarded };
        self.change(name, Change::Delete(grace), turn);
    }
}

/// Whether an available runner has missed a deadline, and must make way for a fresh one.
fn is_overdue(runner: &Runner, timing: &Timing, clock: &mut Clock) -> bool {
    if runner.condemned || runner.start == Start::Failed || runner.has_lost_its_node() {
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
