//! A set whose starts fail starts one pod at a time, ever more rarely, until one gets through.

use jiff::{SignedDuration, Timestamp};
use startline_model::{Problem, Reason, RunnerName};

use crate::clock::backoff;

const LONGEST_BACKOFF: SignedDuration = SignedDuration::from_mins(5);
/// Other workloads free a quota without our seeing it.
const LONGEST_QUOTA_BACKOFF: SignedDuration = SignedDuration::from_secs(10);
/// For failures that also happen by chance.
pub const STRIKES: u32 = 3;
const MOST_SUSPECTS: usize = 16;

/// How far a start got, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Milestone {
    Created,
    Registered,
    Running,
    /// It took a job, or has stayed up.
    Working,
}

#[derive(Debug)]
pub struct Failing {
    pub problem: Problem,
    /// What a start must reach to show that the problem is gone.
    pub missed: Milestone,
    pub last: Timestamp,
    pub retry_at: Timestamp,
    /// The runners that were blamed for want of a sign of their jobs.
    suspects: Vec<RunnerName>,
    strikes: u32,
    /// Pods that fail together are one round, so that a burst does not max out the backoff.
    rounds: u32,
}

#[derive(Debug, Default)]
pub struct Health(Option<Failing>);

impl Health {
    pub fn fail(&mut self, problem: Problem, missed: Milestone, now: Timestamp) {
        let (strikes, rounds, retry_at, suspects) = match self.0.take() {
            Some(last) if last.missed == missed => {
                (last.strikes + 1, last.rounds, last.retry_at, last.suspects)
            }
            _ => (1, 0, now, Vec::new()),
        };
        let is_quota = problem.reason == Reason::QuotaExceeded;
        let longest = if is_quota { LONGEST_QUOTA_BACKOFF } else { LONGEST_BACKOFF };
        let (rounds, retry_at) = if retry_at <= now {
            (rounds + 1, now + backoff(rounds + 2, longest))
        } else {
            (rounds, retry_at)
        };
        self.0 = Some(Failing { problem, missed, last: now, retry_at, suspects, strikes, rounds });
    }

    /// Notes that the last failure was none, should this runner turn out to have had a job.
    pub fn suspect(&mut self, runner: RunnerName) {
        if let Some(failing) = &mut self.0 {
            failing.suspects.insert(0, runner);
            failing.suspects.truncate(MOST_SUSPECTS);
        }
    }

    pub fn suspects(&self) -> &[RunnerName] {
        self.0.as_ref().map_or(&[], |failing| &failing.suspects)
    }

    pub fn reach(&mut self, milestone: Milestone) {
        self.0.take_if(|failing| failing.missed <= milestone);
    }

    /// Something changed that may have been the cause.
    pub fn reset(&mut self) {
        self.0 = None;
    }

    /// When the last failure that still stands happened, even if it may have been chance.
    pub fn last_failure(&self) -> Option<Timestamp> {
        self.0.as_ref().map(|failing| failing.last)
    }

    /// The failure that holds starts back.
    pub fn failing(&self) -> Option<&Failing> {
        self.0.as_ref().filter(|failing| {
            let by_chance = [Reason::RunnerCrashing, Reason::GitHubUnreachable];
            failing.strikes >= STRIKES || !by_chance.contains(&failing.problem.reason)
        })
    }

    pub fn quota(&self) -> Option<&Problem> {
        self.problem().filter(|problem| problem.reason == Reason::QuotaExceeded)
    }

    /// A full quota makes a set slow, not broken.
    pub fn breakage(&self) -> Option<&Problem> {
        self.problem().filter(|problem| problem.reason != Reason::QuotaExceeded)
    }

    /// One of our own pods went, so the quota has room as soon as Kubernetes has noticed.
    pub fn pod_went(&mut self, now: Timestamp) {
        if let Some(failing) = self.0.as_mut().filter(|f| f.problem.reason == Reason::QuotaExceeded)
        {
            (failing.retry_at, failing.rounds) = (now, 0);
        }
    }

    fn problem(&self) -> Option<&Problem> {
        self.failing().map(|failing| &failing.problem)
    }
}
