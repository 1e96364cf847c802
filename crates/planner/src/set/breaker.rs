//! A set's circuit breaker. While its starts fail, it starts one pod at a time as a probe, ever
//! more rarely, until one gets through.

use jiff::{SignedDuration, Timestamp};
use startline_model::{Problem, Reason, RunnerName};

use crate::{
    clock::Clock,
    jobs::Jobs,
    retry::{FAILURE_THRESHOLD, backoff},
    runner::{Runner, container::Container, end::STARTUP, transition::Milestone},
    set::{
        registrar::STARTS_AT_ONCE,
        runners::{Group, Runners},
    },
};

const MAX_BACKOFF: SignedDuration = SignedDuration::from_mins(5);
/// Short, since other workloads free a quota without our seeing it.
const MAX_QUOTA_BACKOFF: SignedDuration = SignedDuration::from_secs(10);
const MAX_SUSPECTS: usize = 16;
const FIRST_CREATIONS_AT_ONCE: usize = 8;

#[derive(Debug)]
pub struct Breaker {
    failure: Option<Failure>,
    /// How many pods may be being created at once. A burst begins with a few, a refusal cuts it to
    /// one, and each success adds one.
    creations_at_once: usize,
}

#[derive(Debug)]
struct Failure {
    problem: Problem,
    /// What a start must reach to show that the problem is gone.
    missed: Milestone,
    last_at: Timestamp,
    retry_at: Timestamp,
    /// Runners that were counted as failures only because we have heard of no job of theirs.
    suspects: Vec<RunnerName>,
    count: u32,
    /// Pods that fail together are one round, so that a burst does not max out the backoff.
    rounds: u32,
}

impl Breaker {
    pub fn new() -> Self {
        Self { failure: None, creations_at_once: FIRST_CREATIONS_AT_ONCE }
    }

    /// Whether starts are held back.
    pub fn is_open(&self) -> bool {
        self.open_failure().is_some()
    }

    /// Why the set is broken. A full quota makes it slow, not broken.
    pub fn problem(&self) -> Option<&Problem> {
        Some(&self.open_failure()?.problem).filter(|it| it.reason != Reason::QuotaExceeded)
    }

    pub fn quota_problem(&self) -> Option<&Problem> {
        Some(&self.open_failure()?.problem).filter(|it| it.reason == Reason::QuotaExceeded)
    }

    pub fn suspects(&self) -> &[RunnerName] {
        self.failure.as_ref().map_or(&[], |failure| &failure.suspects)
    }

    /// How many runners may start now. A runner whose exit is unexplained may have been the probe.
    pub fn allowed_starts(
        &self,
        runners: &Runners,
        has_unexplained: bool,
        clock: &mut Clock,
    ) -> usize {
        let Some(failure) = self.open_failure() else {
            let room = STARTS_AT_ONCE.saturating_sub(runners.count(Group::Unregistered));
            return self.creations_at_once.min(room).saturating_sub(runners.count(Group::Creating));
        };
        let is_probe = |runner: &Runner| {
            !matches!(runner.container(), Container::Stuck)
                && (runner.created() >= failure.last_at
                    || runner.registration().awaits_github()
                    || runner.registration().is_unstored())
        };
        let is_probing = has_unexplained || runners.of(Group::Available).any(is_probe);
        usize::from(!is_probing && clock.reached(failure.retry_at))
    }

    pub fn fail(&mut self, problem: Problem, missed: Milestone, now: Timestamp) {
        let (count, rounds, retry_at, suspects) = match self.failure.take() {
            Some(last) if last.missed == missed => {
                (last.count + 1, last.rounds, last.retry_at, last.suspects)
            }
            _ => (1, 0, now, Vec::new()),
        };
        let max =
            if problem.reason == Reason::QuotaExceeded { MAX_QUOTA_BACKOFF } else { MAX_BACKOFF };
        let (rounds, retry_at) = if retry_at <= now {
            (rounds + 1, now + backoff(rounds + 2, max))
        } else {
            (rounds, retry_at)
        };
        self.failure =
            Some(Failure { problem, missed, last_at: now, retry_at, suspects, count, rounds });
    }

    /// Takes the last failure back if this runner turns out to have had a job.
    pub fn suspect(&mut self, runner: RunnerName) {
        if let Some(failure) = &mut self.failure {
            failure.suspects.insert(0, runner);
            failure.suspects.truncate(MAX_SUSPECTS);
        }
    }

    pub fn reach(&mut self, milestone: Milestone) {
        self.failure.take_if(|failure| failure.missed <= milestone);
        if milestone == Milestone::Created {
            self.creations_at_once = STARTS_AT_ONCE.min(self.creations_at_once + 1);
        }
    }

    pub fn pod_refused(&mut self) {
        self.creations_at_once = 1;
    }

    /// One of the set's pods is gone, so a full quota has room as soon as Kubernetes has noticed.
    pub fn pod_removed(&mut self, now: Timestamp) {
        if let Some(failure) =
            self.failure.as_mut().filter(|it| it.problem.reason == Reason::QuotaExceeded)
        {
            (failure.retry_at, failure.rounds) = (now, 0);
        }
    }

    pub fn reset(&mut self) {
        self.failure = None;
    }

    /// Ends a failure once a runner that started after it works, or once no start is needed anyway.
    pub fn review(
        &mut self,
        runners: &Runners,
        jobs: &Jobs,
        needs_starts: bool,
        clock: &mut Clock,
    ) {
        if !needs_starts && runners.count(Group::Creating) == 0 {
            self.creations_at_once = self.creations_at_once.min(FIRST_CREATIONS_AT_ONCE);
        }
        let Some(failed_at) = self.failure.as_ref().map(|failure| failure.last_at) else { return };
        let is_running = |runner: &Runner| runner.container().is_running();
        let works = |runner: &Runner| {
            runner.work().is_busy()
                || (is_running(runner) && clock.reached(runner.container_since() + STARTUP))
        };
        let has_recovered = runners.all().filter(|runner| runner.created() >= failed_at).any(works)
            || self.suspects().iter().any(|suspect| jobs.assignment(suspect).is_some());
        let has_enough_runners = !needs_starts
            && runners.count(Group::Available) > 0
            && runners
                .of(Group::Available)
                .all(|runner| is_running(runner) && runner.created() < failed_at);
        if has_recovered || (has_enough_runners && clock.reached(failed_at + STARTUP)) {
            self.reset();
        }
    }

    fn open_failure(&self) -> Option<&Failure> {
        // A runner can also crash by chance.
        let counts = |it: &&Failure| {
            it.count >= FAILURE_THRESHOLD || it.problem.reason != Reason::RunnerCrashing
        };
        self.failure.as_ref().filter(counts)
    }
}
