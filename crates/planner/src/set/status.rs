//! The messages of the `Scaling` condition. Each function names one thing that can hold a set's
//! jobs up, if it does.

use std::collections::BTreeMap;

use jiff::Timestamp;
use startline_model::{Problem, Reason, RunnerName, text::counted};

use crate::{
    caps::Cap,
    jobs::{Queue, SizedQueues},
    report::Counts,
    runner::{container::Container, presence::Listing},
    set::{
        demand::Demand,
        listener::Listener,
        rules::SLOW_START,
        runners::{Group, Runners},
    },
    wall_clock::WallClock,
};

/// Why a start that a set wanted has to wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Throttle {
    Cap(Cap),
    RateLimit(Timestamp),
}

pub fn counts(
    runners: &Runners,
    (queue, sized): (&Queue, &SizedQueues),
    listener: Option<&Listener>,
) -> Counts {
    let [live, busy, available, idle] =
        [Group::Live, Group::Busy, Group::Available, Group::Idle].map(|group| runners.count(group));
    let (waiting, stalled) = (queue.waiting() + queue.stalled(), queue.stalled());
    let assigned = listener.map_or(0, |it| it.waiting() + it.stalled() + it.backlog());
    Counts {
        waiting: waiting.max(assigned) + sized.waiting() + sized.stalled(),
        stalled: stalled.max(listener.map_or(0, Listener::stalled)) + sized.stalled(),
        starting: available - idle,
        idle,
        busy,
        retiring: live - busy - available,
    }
}

pub fn unschedulable(runners: &Runners) -> Option<Problem> {
    let runner = runners.of(Group::Unschedulable).next()?;
    let Container::Unschedulable { message, .. } = runner.container() else { return None };
    let size = runner.runs_on().map(|labels| format!(", or the size in {labels}"));
    let message = format!(
        "no node for {}: {}; add nodes, or change the requests and placement in spec.template{}",
        counted(runners.count(Group::Unschedulable), "pod"),
        message.trim_end_matches('.'),
        size.unwrap_or_default()
    );
    Some(Problem::new(Reason::Unschedulable, message))
}

pub fn gated(runners: &Runners) -> Option<Problem> {
    let Container::Gated { gates, .. } = runners.of(Group::Gated).next()?.container() else {
        return None;
    };
    let message = format!(
        "a scheduling gate holds {}: {gates}; they keep their turn until its controller admits \
         them, so check that controller's queue and quota",
        counted(runners.count(Group::Gated), "pod")
    );
    Some(Problem::new(Reason::WaitingForAdmission, message))
}

pub fn slow_start(name: &RunnerName) -> Problem {
    let message = format!(
        "pod {name} has been starting for over {SLOW_START:#}; `kubectl describe pod {name}` shows \
         the volume, image or init container that holds it"
    );
    Problem::new(Reason::PodNotStarting, message)
}

pub fn throttled(throttle: Throttle, wall_clock: WallClock) -> Problem {
    match throttle {
        Throttle::Cap(Cap::Install(cap)) => {
            let message = format!(
                "the install's cap of {} over all sets is reached; raise maxRunners in the \
                 startline chart, or this set's priority",
                counted(cap, "runner")
            );
            Problem::new(Reason::AtInstallCap, message)
        }
        Throttle::Cap(cap @ (Cap::Team(runners) | Cap::Share(runners))) => {
            let what = match cap {
                Cap::Share(_) => "its equal share of the install's cap",
                _ => "its cap over all of its sets",
            };
            let message = format!(
                "this namespace has reached {what}, {}; have the operator give it a higher \
                 maxRunners under `namespaces` in the startline chart",
                counted(runners, "runner")
            );
            Problem::new(Reason::AtNamespaceCap, message)
        }
        Throttle::RateLimit(until) => {
            let until = wall_clock.to_wall(until);
            let message = format!(
                "GitHub's rate limit allows the next registration at {until:.0}; add a credential \
                 in spec.additionalGithubConfigSecrets for more"
            );
            Problem::new(Reason::RateLimited, message)
        }
    }
}

/// `busy_for` counts the set's runners that run other sets' jobs, by the name of that set.
pub fn at_max(
    demand: &Demand,
    listener: Option<&Listener>,
    busy_for: &BTreeMap<String, usize>,
) -> Option<Problem> {
    let (max, jobs) = demand.at_max(listener.map_or(0, Listener::backlog))?;
    let lent: String = (busy_for.iter())
        .map(|(set, count)| format!(" Jobs of set {set} hold {}.", counted(*count, "runner")))
        .collect();
    let advice =
        if lent.is_empty() { "" } else { " Labels that those jobs do not name keep them off." };
    let jobs = counted(jobs, "job");
    let message = format!(
        "maxRunners is {max}, with {jobs} in line; raise it to run more at once.{lent}{advice}"
    );
    Some(Problem::new(Reason::AtMaxRunners, message))
}

/// Counts only runners that were offline before the last audit too: one audit may catch a runner
/// just before it connects.
pub fn offline(runners: &Runners, audited_at: Timestamp) -> Option<Problem> {
    let listings = runners.of(Group::Offline).map(|runner| runner.listing());
    let count = listings
        .filter(|it| matches!(it, Listing::OfflineSince(since) if *since < audited_at))
        .count();
    let message = format!(
        "GitHub shows {} offline; check that pods can reach GitHub. They are replaced a few at a time",
        counted(count, "running runner")
    );
    (count > 0).then(|| Problem::new(Reason::RunnersOffline, message))
}

pub fn stalled(jobs: usize) -> Option<Problem> {
    let message = format!(
        "idle, online runners have passed over {}; unless max-parallel or concurrency holds them, \
         check that the runner group admits their repository and workflow",
        counted(jobs, "job")
    );
    (jobs > 0).then(|| Problem::new(Reason::JobsStalled, message))
}

pub fn stalled_assignments(listener: &Listener) -> Option<Problem> {
    let message = format!(
        "GitHub counts {} for the scale set that idle, online runners do not get; if none is queued, \
         its count is stuck: suspend the set, run `startline scale-set remove --force`, and resume",
        counted(listener.stalled(), "job")
    );
    (listener.stalled() > 0).then(|| Problem::new(Reason::JobsStalled, message))
}
