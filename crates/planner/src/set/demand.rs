//! How many runners a set needs, from its current counts alone. GitHub gives a runner any job whose
//! labels it covers, so no pod is ever paired with the job that caused it.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};

use crate::{
    clock::Clock,
    context::Context,
    set::{
        breaker::Breaker,
        listener::Listener,
        orphans::Orphans,
        runners::{Group, Runners},
        setup::Setup,
    },
};

/// How long the start of a stalled job earns its set one more spare runner.
const EXTRA_SPARE_FOR: SignedDuration = SignedDuration::from_mins(1);

/// What the rest of the install adds to a set's needs, or takes from them.
#[derive(Clone, Copy, Debug)]
pub struct OtherSets {
    /// Their jobs that overflow into this set.
    pub overflow: usize,
    /// Jobs wait for the install's cap, which idle runners must not hold.
    pub are_at_cap: bool,
    /// The install gives its sets disruption budgets.
    pub have_budgets: bool,
}

/// The sized runners that could be started now.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shortage {
    pub runners: usize,
    /// Those of them that are for jobs which are not stalled.
    pub jobs: usize,
}

/// The spare runners for one queue's stalled jobs, which idle runners have passed over.
#[derive(Debug, Default)]
pub struct Spares {
    /// When such jobs lately started.
    starts: VecDeque<Timestamp>,
}

impl Spares {
    pub fn job_started(&mut self, now: Timestamp) {
        self.starts.push_back(now);
    }

    /// Stalled jobs share one spare, and each that starts earns another. So a released backlog
    /// doubles its runners with every round, and a held one costs a single pod.
    pub fn count(&mut self, stalled: usize, clock: &mut Clock) -> usize {
        while self.starts.pop_front_if(|at| clock.reached(*at + EXTRA_SPARE_FOR)).is_some() {}
        stalled.min(1 + self.starts.len())
    }
}

/// A set's needs and counts, as of its last reconcile.
#[derive(Debug, Default)]
pub struct Demand {
    /// Runners that jobs without a size need.
    for_jobs: usize,
    /// How many of those the set may have while jobs wait for the install's cap.
    at_install_cap: usize,
    /// `for_jobs` and the idle runners to keep ready, unless jobs wait for that cap.
    wanted: usize,
    max: Option<usize>,
    live: usize,
    busy: usize,
    /// Those without a size.
    available: usize,
    sized_available: usize,
    sized: Shortage,
    /// Runners that have exited, and are not replaced until we know why.
    unexplained: usize,
    /// Jobs that the overflow set should start runners for.
    overflow: usize,
    spares: Spares,
}

impl Demand {
    pub fn update(
        &mut self,
        (setup, runners, orphans, breaker): (&Setup, &Runners, &Orphans, &Breaker),
        listener: Option<&mut Listener>,
        (others, sized): (OtherSets, Shortage),
        cx: &mut Context,
    ) {
        let (queue, wall_clock, clock) =
            (cx.jobs().queue(setup.key()), cx.wall_clock(), cx.clock());
        let exits = runners.of(Group::Unexplained).filter_map(|it| it.container().unexplained());
        *self = Self {
            live: runners.count(Group::Live),
            busy: runners.count(Group::Busy),
            available: runners.count(Group::Unsized),
            sized_available: runners.count(Group::Available) - runners.count(Group::Unsized),
            unexplained: exits
                .chain(orphans.unexplained())
                .filter(|it| it.holds_replacement(clock))
                .count(),
            spares: std::mem::take(&mut self.spares),
            ..Self::default()
        };
        if setup.is_draining() {
            return;
        }
        let (bounds, next_change) = setup
            .policy()
            .map(|it| it.timetable.at(wall_clock.to_wall(clock.now())))
            .unwrap_or_default();
        clock.requeue_at(next_change.map(|time| wall_clock.to_steady(time)));

        let spares = self.spares.count(queue.stalled_matching(), clock);
        // A broken set gets no jobs, so it needs a runner of its own to find that it works again.
        let probe = usize::from(breaker.problem().is_some());
        let for_webhook = queue.waiting() + others.overflow;
        self.max = bounds.max.map(|max| max as usize);
        self.for_jobs = spares
            + listener.map_or(for_webhook, |listener| {
                listener.update((setup, runners), (for_webhook, spares), self.max, cx);
                (for_webhook - listener.in_doubt()).max(listener.waiting()) + listener.spares()
            });
        // Pods that cannot start must not keep other sets' jobs waiting.
        self.at_install_cap = if probe > 0 { self.for_jobs.min(probe) } else { self.for_jobs };
        self.wanted = if others.are_at_cap {
            self.at_install_cap
        } else {
            (self.for_jobs + bounds.min as usize).max(probe)
        };
        self.sized = if probe > 0 { Shortage::default() } else { sized };
        if let Some(max) = self.max.filter(|_| self.sized.runners > 0) {
            // Idle runners and spares cannot take a sized job, so they must leave room for it.
            let left = max.saturating_sub(self.busy + self.sized_available + self.sized.runners);
            self.wanted = self.wanted.min(left.max(self.for_jobs - spares));
        }

        if setup.overflow_to().is_some() {
            let usable = self.available - runners.count(Group::Overflowing);
            let room = if breaker.is_open() { 0 } else { self.room() };
            let startable = queue.waiting().saturating_sub(self.available).min(room);
            self.overflow =
                queue.waiting().saturating_sub(usable + startable).min(queue.may_overflow());
        }
    }

    /// `sized` is what is still lacking, if the runner has a size.
    pub fn runner_started(&mut self, sized: Option<Shortage>) {
        self.live += 1;
        *if sized.is_some() { &mut self.sized_available } else { &mut self.available } += 1;
        self.sized = sized.unwrap_or(self.sized);
    }

    pub fn stalled_job_started(&mut self, now: Timestamp) {
        self.spares.job_started(now);
    }

    pub fn live(&self) -> usize {
        self.live
    }

    pub fn available(&self) -> usize {
        self.available
    }

    pub fn all_available(&self) -> usize {
        self.available + self.sized_available
    }

    /// The runners that `minRunners` adds.
    pub fn kept_idle(&self) -> usize {
        self.wanted.saturating_sub(self.for_jobs)
    }

    pub fn overflow(&self) -> usize {
        self.overflow
    }

    pub fn has_unexplained_exits(&self) -> bool {
        self.unexplained > 0
    }

    pub fn lacks_runners(&self) -> bool {
        self.wanted > self.available || self.lacks_sized_runners()
    }

    pub fn lacks_sized_runners(&self) -> bool {
        self.sized.runners > 0
    }

    pub fn has_jobs_without_runner(&self) -> bool {
        self.has_unsized_jobs_without_runner() || self.sized.runners > self.unexplained
    }

    pub fn has_unsized_jobs_without_runner(&self) -> bool {
        let needed =
            if self.lacks_sized_runners() { self.for_jobs.min(self.wanted) } else { self.for_jobs };
        needed > self.available + self.unexplained
    }

    /// Whether `maxRunners` keeps a sized job from its runner.
    pub fn sizes_lack_room(&self) -> bool {
        self.room() == 0 && self.sized.jobs > 0
    }

    /// Whether `maxRunners` keeps any job from its runner.
    pub fn is_crowded(&self) -> bool {
        self.sizes_lack_room() || (self.room() == 0 && self.has_unsized_jobs_without_runner())
    }

    /// Whether other sets must give up their idle runners for this one, at the install's cap. The
    /// answer does not depend on whether they already do, or it could flip with every reconcile.
    pub fn needs_room_under_install_cap(&self) -> bool {
        self.at_install_cap > self.available + self.unexplained
            || self.sized.runners > self.unexplained
    }

    /// `maxRunners` and the number of jobs in line, if that cap is what they wait for. `backlog`
    /// counts those that GitHub keeps from the scale set because of it.
    pub fn at_max(&self, backlog: usize) -> Option<(usize, usize)> {
        let has_jobs = self.has_jobs_without_runner() || backlog > 0;
        let max = self.max.filter(|_| has_jobs && self.room() == 0)?;
        Some((max, self.for_jobs.saturating_sub(self.available).max(backlog) + self.sized.runners))
    }

    /// How many runners to start.
    pub fn shortfall(&self) -> usize {
        let lacking = self.wanted.saturating_sub(self.available) + self.sized.runners;
        lacking.min(self.room()).saturating_sub(self.unexplained)
    }

    /// How many runners to retire. A lowered cap makes idle runners surplus even while jobs wait.
    pub fn surplus(&self) -> usize {
        let staying = self.busy + self.available + self.sized_available;
        let over_cap = self.max.map_or(0, |max| staying.saturating_sub(max));
        self.available.saturating_sub(self.wanted).max(over_cap.min(self.available))
    }

    /// How many more pods `maxRunners` allows.
    pub fn room(&self) -> usize {
        self.max.map_or(usize::MAX, |max| max.saturating_sub(self.live))
    }
}
