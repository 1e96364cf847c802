//! The agent's brain. It is told what the cluster looks like and what became of its steps, and
//! answers with the next steps. It never waits, so no call can block another.
//!
//! Per set, from levels alone:
//!
//! ```text
//! start   min(waiting + minRunners - available, maxRunners - live)
//! retire  available - waiting - minRunners, after scaleDownDelay
//! ```
//!
//! Only the sets that an event or a deadline touched are planned again.

mod access;
mod audit;
mod budgets;
mod claim;
mod clock;
mod demand;
mod exits;
mod health;
mod input;
mod jobs;
mod leftovers;
mod lookup;
mod observe;
mod outcome;
mod pods;
mod pool;
mod report;
mod retire;
mod runner;
mod share;
mod start;
mod step;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use startline_model::{JobRef, Rate, RunnerName, SetKey, routing::Route};

pub use budgets::Ticket;
pub use input::*;
pub use report::{Counts, Report};
pub use step::*;

use budgets::Budgets;
use clock::Clock;
use jobs::{Jobs, Lane};
use pool::{Pool, Turn};

#[derive(Debug)]
pub struct Planner {
    install: Install,
    /// By name, duplicates included.
    sets: BTreeMap<String, Set>,
    pools: BTreeMap<SetKey, Pool>,
    jobs: Jobs,
    budgets: Budgets,

    /// Pools that need a turn now, at a time, or when a call to GitHub ends.
    dirty: BTreeSet<SetKey>,
    wakes: BTreeSet<(Timestamp, SetKey)>,
    awaiting_ticket: BTreeSet<SetKey>,
    /// Pools whose reports may have changed.
    changed: BTreeSet<SetKey>,
    sets_changed: bool,

    /// How many runners each pool would start.
    wanting: BTreeMap<SetKey, usize>,
    starts_wake: Option<Timestamp>,
    /// Jobs wait for the install's cap.
    starved: bool,
    stopping: bool,
    /// The pools that share each audit under way, by the one that asked.
    audits: BTreeMap<SetKey, Vec<SetKey>>,
}

impl Planner {
    pub fn new(install: Install) -> Self {
        Self {
            install,
            sets: BTreeMap::new(),
            pools: BTreeMap::new(),
            jobs: Jobs::default(),
            budgets: Budgets::default(),
            dirty: BTreeSet::new(),
            wakes: BTreeSet::new(),
            awaiting_ticket: BTreeSet::new(),
            changed: BTreeSet::new(),
            sets_changed: false,
            wanting: BTreeMap::new(),
            starts_wake: None,
            starved: false,
            stopping: false,
            audits: BTreeMap::new(),
        }
    }

    /// The steps to take now. Call it only once every set, claim, target and pod has been told.
    pub fn plan(&mut self, now: Timestamp) -> Vec<Step> {
        let mut steps = Vec::new();
        while let Some((_, key)) = self.wakes.first().filter(|(time, _)| *time <= now).cloned() {
            self.set_wake(&key, None);
            self.dirty.insert(key);
        }
        loop {
            self.review_routes(now);
            self.dirty.append(&mut self.jobs.touched);
            while let Some(key) = self.dirty.pop_first() {
                self.take_turn(&key, now, &mut steps);
            }
            self.share_starts(now, &mut steps);
            if self.dirty.is_empty() {
                break;
            }
        }
        while let Some((job, version)) = self.jobs.take_expired(now) {
            steps.push(Step::DeleteTarget { job, version });
        }
        steps
    }

    /// Begins no more starts. Those under way are finished, since no other process could.
    pub fn stop_starting(&mut self) {
        self.stopping = true;
        self.wanting.clear();
    }

    /// The name of the set whose runner this is.
    pub fn set_of(&self, runner: &RunnerName) -> Option<&str> {
        self.holder(&self.pools.values().find(|pool| pool.runners.contains_key(runner))?.key)
    }

    /// The name of the set that holds a key.
    pub fn holder(&self, key: &SetKey) -> Option<&str> {
        Some(&self.pools.get(key)?.set.as_ref()?.route.name)
    }

    /// When to plan again if nothing happens.
    pub fn next_wake(&self) -> Option<Timestamp> {
        let pools = self.wakes.first().map(|(time, _)| *time);
        [pools, self.starts_wake, self.jobs.next_expiry()].into_iter().flatten().min()
    }

    /// The keys whose sets' reports may have changed since the last call.
    pub fn take_changed(&mut self) -> BTreeSet<SetKey> {
        std::mem::take(&mut self.changed)
    }

    /// The set that a waiting job is routed to, and how many older jobs wait there.
    pub fn place(&self, job: &JobRef) -> Option<(&Route, usize)> {
        self.jobs.place(job)
    }

    pub fn rates(&self) -> impl Iterator<Item = (&str, &Rate)> {
        self.budgets.rates()
    }

    /// The connection of a key that still has a set, a claim or pods.
    pub fn connection(&self, key: &SetKey) -> Option<&str> {
        self.pools.get(key)?.connection()
    }

    /// Whether all that is left to do is to wait for running jobs.
    pub fn has_only_busy_runners(&self) -> bool {
        self.pools.values().all(Pool::has_only_busy_runners)
    }

    /// Routes the jobs anew if a set came, went, broke or recovered.
    fn review_routes(&mut self, now: Timestamp) {
        for key in &self.dirty {
            let Some(pool) = self.pools.get_mut(key).filter(|pool| pool.set.is_some()) else {
                continue;
            };
            pool.review_health(&self.jobs, &mut Clock::new(now));
            let routed_as = self.jobs.lane(key).map(|lane| lane.route.broken);
            self.sets_changed |= routed_as != Some(pool.is_broken());
        }
        if !std::mem::take(&mut self.sets_changed) {
            return;
        }
        let lane = |pool: &Pool| {
            let route = Route { broken: pool.is_broken(), ..pool.set.as_ref()?.route.clone() };
            let to = pool.policy().and_then(|policy| self.sets.get(&policy.overflow.as_ref()?.to));
            let overflow = to.map(|set| set.route.key.clone()).filter(|key| *key != pool.key);
            Some((pool.key.clone(), Lane { route, overflow }))
        };
        self.jobs.set_lanes(self.pools.values().filter_map(lane).collect());
    }

    fn take_turn(&mut self, key: &SetKey, now: Timestamp, steps: &mut Vec<Step>) {
        let Some(pool) = self.pools.get_mut(key) else { return };
        let (install, jobs, budgets) = (&self.install, &self.jobs, &mut self.budgets);
        let mut turn =
            Turn { install, jobs, budgets, steps, clock: Clock::new(now), awaits_ticket: false };
        let queue = self.jobs.queue(key);

        pool.review_health(jobs, &mut turn.clock);
        pool.review_slow_starts(&mut turn.clock);
        pool.plan_check(&mut turn);
        pool.plan_pods(&mut turn);
        pool.weigh_demand(queue, self.starved, &mut turn.clock);
        if pool.plan_retirements(&mut turn) {
            // Those that retire now are no longer available, and their replacements start at once.
            pool.weigh_demand(queue, self.starved, &mut turn.clock);
        }
        pool.plan_leftovers(&mut turn);
        pool.plan_claim(&mut turn);
        let began_audit = pool.plan_audit(&mut turn);
        let wanted_starts = pool.wanted_starts(&mut turn.clock);
        turn.steps.extend(pool.notices.drain(..).map(Step::Tell));

        let (wake, awaits_ticket) = (turn.clock.wake, turn.awaits_ticket);
        let (overflow, is_empty) = (pool.demand.overflow, pool.is_empty());
        if wanted_starts > 0 && !self.stopping {
            self.wanting.insert(key.clone(), wanted_starts);
        } else {
            self.wanting.remove(key);
            pool.denied = None;
        }
        if awaits_ticket {
            self.awaiting_ticket.insert(key.clone());
        }
        if began_audit {
            self.share_audit(key, now);
        }
        self.pass_on_overflow(key, overflow);
        self.changed.insert(key.clone());
        self.set_wake(key, wake.filter(|_| !is_empty));
        if is_empty && !began_audit {
            self.pools.remove(key);
        }
    }

    fn pass_on_overflow(&mut self, from: &SetKey, jobs: usize) {
        let to = self.jobs.lane(from).and_then(|lane| lane.overflow.clone());
        let now = to.filter(|_| jobs > 0).map(|to| (to, jobs));
        let Some(pool) = self.pools.get_mut(from).filter(|pool| pool.overflow_out != now) else {
            return;
        };
        if let Some((to, _)) = std::mem::replace(&mut pool.overflow_out, now.clone()) {
            self.pool(&to).overflow_in.remove(from);
        }
        if let Some((to, jobs)) = now {
            self.pool(&to).overflow_in.insert(from.clone(), jobs);
        }
    }

    fn set_wake(&mut self, key: &SetKey, wake: Option<Timestamp>) {
        let Some(pool) = self.pools.get_mut(key) else { return };
        if let Some(before) = std::mem::replace(&mut pool.wake, wake) {
            self.wakes.remove(&(before, key.clone()));
        }
        self.wakes.extend(wake.map(|time| (time, key.clone())));
    }

    /// The key's pool, which gets a turn since the caller is about to change it.
    fn pool(&mut self, key: &SetKey) -> &mut Pool {
        self.dirty.insert(key.clone());
        self.pools.entry(key.clone()).or_insert_with(|| Pool::new(key.clone()))
    }
}
