//! How many runners a set needs, from levels alone. GitHub gives a runner any job whose labels it
//! covers, so no pod is ever paired with the job that caused it.

use jiff::SignedDuration;

use crate::{PodState, clock::Clock, jobs::Queue, pool::Pool};

/// How long the start of a stalled job earns its set one more spare.
const STALLED_START_COUNTS: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Demand {
    /// Runners that jobs need.
    pub for_jobs: usize,
    /// Those and the idle ones to keep ready.
    pub wanted: usize,
    pub max: Option<usize>,
    pub live: usize,
    pub available: usize,
    /// Those of `live` that have no job and are on their way out.
    pub leaving: usize,
    /// Runners that have exited, and are not replaced until we know why.
    pub unexplained: usize,
    /// Jobs that the overflow set should start runners for.
    pub overflow: usize,
}

impl Demand {
    pub fn room(&self) -> usize {
        self.max.map_or(usize::MAX, |max| max.saturating_sub(self.live))
    }

    pub fn shortfall(&self) -> usize {
        self.wanted.saturating_sub(self.available).min(self.room()).saturating_sub(self.unexplained)
    }

    /// A lowered cap makes idle runners surplus even while jobs wait.
    pub fn surplus(&self) -> usize {
        let over_cap = self.max.map_or(0, |max| (self.live - self.leaving).saturating_sub(max));
        self.available.saturating_sub(self.wanted).max(over_cap.min(self.available))
    }

    pub fn has_jobs_without_runner(&self) -> bool {
        self.for_jobs > self.available + self.unexplained
    }
}

impl Pool {
    /// `starved` says that jobs wait for the install's cap, which idle runners must not hold.
    pub fn weigh_demand(&mut self, queue: &Queue, starved: bool, clock: &mut Clock) {
        let live = self.runners.values().filter(|runner| runner.is_live()).count();
        let available = self.runners.values().filter(|runner| runner.is_available()).count();
        let leaving = self.runners.values().filter(|runner| runner.is_leaving()).count();
        let unexplained = self.open_inquiries(clock);
        self.demand = Demand { live, available, leaving, unexplained, ..Demand::default() };
        if self.is_draining() {
            return;
        }

        let (bounds, change) = self.policy().map(|p| p.timetable.at(clock.now)).unwrap_or_default();
        change.map(|time| clock.reached(time));
        let overflowing: usize = self.overflow_in.values().sum();
        let for_jobs = queue.waiting.len() + overflowing + self.spares_for_stalled(queue, clock);
        let idle = if starved { 0 } else { bounds.min as usize };
        // A broken set gets no jobs, so it needs a runner of its own to find that it works again.
        let probe = usize::from(self.health.breakage().is_some() && !starved);
        self.demand.for_jobs = for_jobs;
        self.demand.wanted = (for_jobs + idle).max(probe);
        self.demand.max = bounds.max.map(|max| max as usize);
        self.demand.overflow = self.overflow(queue, clock);
    }

    /// Stalled jobs share one spare, and each that starts earns another: a released backlog doubles
    /// its runners with every round, and a held one costs a single pod.
    fn spares_for_stalled(&mut self, queue: &Queue, clock: &mut Clock) -> usize {
        let mut is_old = |start: &mut _| clock.reached(*start + STALLED_START_COUNTS);
        while self.stalled_starts.pop_front_if(&mut is_old).is_some() {}
        queue.stalled_matching.min(1 + self.stalled_starts.len())
    }

    /// The jobs stay routed here and only their number moves, so none can bounce between sets.
    fn overflow(&self, queue: &Queue, clock: &mut Clock) -> usize {
        let Some(overflow) = self.policy().and_then(|policy| policy.overflow.as_ref()) else {
            return 0;
        };
        let without_node = self.runners.values().filter(|runner| {
            runner.is_available()
                && matches!(runner.state(), PodState::Unschedulable(_))
                && clock.reached(runner.born + overflow.after)
        });
        let usable = self.demand.available - without_node.count();
        let room = if self.health.failing().is_some() { 0 } else { self.demand.room() };
        let startable = queue.waiting.len().saturating_sub(self.demand.available).min(room);
        queue.waiting.len().saturating_sub(usable + startable).min(queue.may_overflow)
    }
}
