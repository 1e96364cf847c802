//! What a set's status says: its counts, and the one thing that most holds its jobs.

use std::collections::BTreeMap;

use jiff::Timestamp;
use startline_model::{Problem, Reason, SetKey, text::counted};

use crate::{
    Planner, PodState,
    pods::slow_start,
    pool::{Denial, Pool},
    runner::Runner,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub key: SetKey,
    /// False until the claim and the credentials have been tried.
    pub settled: bool,
    /// Why the set is broken.
    pub problem: Option<Problem>,
    /// Why jobs wait for more than a pod's start.
    pub hold: Option<Problem>,
    /// What is wrong with one of several credentials.
    pub warning: Option<Problem>,
    pub counts: Counts,
    /// Since when the oldest job that is not stalled has waited.
    pub waiting_since: Option<Timestamp>,
    /// Busy runners whose jobs are routed to other sets, by the name of that set.
    pub busy_for: BTreeMap<String, usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// With the stalled ones.
    pub waiting: usize,
    pub stalled: usize,
    pub starting: usize,
    pub idle: usize,
    pub busy: usize,
    pub retiring: usize,
}

impl Counts {
    pub fn runners(&self) -> usize {
        self.starting + self.idle + self.busy + self.retiring
    }
}

impl Planner {
    /// The state of the set with this name, as of the last plan.
    pub fn report(&self, name: &str) -> Option<Report> {
        let pool = self.pools.get(&self.sets.get(name)?.route.key)?;
        let holder = &pool.set.as_ref()?.route.name;
        let mut report = Report {
            key: pool.key.clone(),
            settled: true,
            problem: None,
            hold: None,
            warning: None,
            counts: Counts::default(),
            waiting_since: None,
            busy_for: BTreeMap::new(),
        };
        if holder != name {
            let message = format!(
                "ScaleSet {holder} has the same URL, runner group and labels; change one of them \
                 or delete either set. This one takes over if {holder} goes"
            );
            return Some(Report {
                problem: Some(Problem::new(Reason::Duplicate, message)),
                ..report
            });
        }
        (report.settled, report.problem) = (pool.is_settled(), pool.problem());
        report.warning = pool.access.warning.clone().or_else(|| self.missing_overflow(pool));
        (report.counts, report.busy_for) = (self.counts(pool), self.busy_for(pool));
        report.waiting_since = self.jobs.queue(&pool.key).waiting.first().map(|(since, _)| *since);
        report.hold = self.hold(pool, &report);
        Some(report)
    }

    fn counts(&self, pool: &Pool) -> Counts {
        let queue = self.jobs.queue(&pool.key);
        let waiting = queue.waiting.len() + queue.stalled;
        let mut counts = Counts { waiting, stalled: queue.stalled, ..Counts::default() };
        for runner in pool.runners.values().filter(|runner| runner.is_live()) {
            *match runner {
                Runner { busy: true, .. } => &mut counts.busy,
                _ if runner.is_leaving() => &mut counts.retiring,
                _ if runner.is_running() => &mut counts.idle,
                _ => &mut counts.starting,
            } += 1;
        }
        counts
    }

    fn busy_for(&self, pool: &Pool) -> BTreeMap<String, usize> {
        let mut sets = BTreeMap::new();
        for runner in pool.runners.values().filter(|runner| runner.is_live()) {
            let key = runner.assignment.as_ref().and_then(|job| job.routed_to.as_ref());
            if let Some(lane) =
                key.filter(|key| **key != pool.key).and_then(|key| self.jobs.lane(key))
            {
                *sets.entry(lane.route.name.clone()).or_default() += 1;
            }
        }
        sets
    }

    fn missing_overflow(&self, pool: &Pool) -> Option<Problem> {
        let to = &pool.policy()?.overflow.as_ref()?.to;
        let message = format!("spec.overflow.to: there is no ScaleSet {to}, so nothing overflows");
        (!self.sets.contains_key(to)).then(|| Problem::new(Reason::InvalidSpec, message))
    }

    fn hold(&self, pool: &Pool, report: &Report) -> Option<Problem> {
        let lacks_runners = pool.demand.wanted > pool.demand.available;
        (pool.health.quota().filter(|_| lacks_runners).cloned())
            .or_else(|| unschedulable(pool))
            .or_else(|| pool.runners.iter().find(|(_, r)| r.slow).map(|(name, _)| slow_start(name)))
            .or_else(|| self.denied(pool))
            .or_else(|| at_max(pool, report))
            .or_else(|| offline(pool))
            .or_else(|| stalled(report))
    }

    fn denied(&self, pool: &Pool) -> Option<Problem> {
        let available = pool.runners.values().filter(|runner| runner.is_available());
        let unregistered = available.filter_map(|runner| runner.rate_limited_until).min();
        let limited = unregistered.or(pool.access.rate_limited_until).map(Denial::RateLimit);
        Some(match pool.denied.or(limited)? {
            Denial::InstallCap => {
                let cap = counted(self.install.max_runners?, "runner");
                let message = format!(
                    "the install's cap of {cap} over all sets is reached; raise maxRunners in the \
                     startline chart, or this set's priority"
                );
                Problem::new(Reason::AtInstallCap, message)
            }
            Denial::RateLimit(until) => {
                let message = format!(
                    "GitHub's rate limit allows the next registration at {until:.0}; add a \
                     credential in spec.additionalGithubConfigSecrets for more"
                );
                Problem::new(Reason::RateLimited, message)
            }
        })
    }
}

fn unschedulable(pool: &Pool) -> Option<Problem> {
    let available = pool.runners.values().filter(|runner| runner.is_available());
    let causes: Vec<_> = available
        .filter_map(|runner| match runner.state() {
            PodState::Unschedulable(cause) => Some(cause.trim_end_matches('.')),
            _ => None,
        })
        .collect();
    let message = format!(
        "no node for {}: {}; add nodes, or change the requests and placement in spec.template",
        counted(causes.len(), "pod"),
        causes.first()?
    );
    Some(Problem::new(Reason::Unschedulable, message))
}

fn at_max(pool: &Pool, report: &Report) -> Option<Problem> {
    let demand = &pool.demand;
    let max = demand.max.filter(|_| demand.has_jobs_without_runner() && demand.room() == 0)?;
    let jobs = counted(demand.for_jobs - demand.available, "job");
    let lent: String = (report.busy_for.iter())
        .map(|(set, count)| format!(" Jobs of set {set} hold {}.", counted(*count, "runner")))
        .collect();
    let advice =
        if lent.is_empty() { "" } else { " Labels that those jobs do not name keep them off." };
    let message = format!(
        "maxRunners is {max}, with {jobs} in line; raise it to run more at once.{lent}{advice}"
    );
    Some(Problem::new(Reason::AtMaxRunners, message))
}

fn offline(pool: &Pool) -> Option<Problem> {
    // One audit may just have caught a runner before it connected.
    let is_offline = |runner: &&Runner| {
        runner.is_available() && runner.offline_since.is_some_and(|since| since < pool.audit.heard)
    };
    let count = pool.runners.values().filter(is_offline).count();
    let message = format!(
        "GitHub shows {} offline; check that pods can reach GitHub. They are replaced a few at a time",
        counted(count, "running runner")
    );
    (count > 0).then(|| Problem::new(Reason::RunnersOffline, message))
}

fn stalled(report: &Report) -> Option<Problem> {
    let message = format!(
        "idle, online runners have passed over {}; unless max-parallel or concurrency holds them, \
         check that the runner group admits their repository and workflow",
        counted(report.counts.stalled, "job")
    );
    (report.counts.stalled > 0).then(|| Problem::new(Reason::JobsStalled, message))
}
