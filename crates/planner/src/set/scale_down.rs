//! Which of a set's available runners retire: the unfit ones at once, and the surplus after
//! `scaleDownDelay`.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, VecDeque},
};

use jiff::{SignedDuration, Timestamp};
use startline_model::RunnerName;

use crate::{
    clock::Clock,
    context::Context,
    runner::{Runner, container::Container, presence::Listing, retirement::Retirement},
    set::{
        demand::Demand,
        listener::Listener,
        rules::Rules,
        runners::{Group, Runners},
        setup::Setup,
    },
};

/// The longest pause between two fresh runners for stalled jobs, in multiples of `stall_after`.
const MAX_REFRESH_INTERVAL: i32 = 16;

#[derive(Debug, Default)]
pub struct ScaleDown {
    /// When the surplus grew to each of its runners, oldest first. No runner is picked until its
    /// delay ends.
    surplus_since: VecDeque<Timestamp>,
    /// The runners that were picked as surplus, and were still available then.
    picked: BTreeSet<RunnerName>,
    /// How many of the set's runners have passed its stalled jobs over.
    passed_over_by: usize,
}

impl ScaleDown {
    /// The runners to retire now, in the order of their names.
    pub fn choose(
        &mut self,
        runners: &mut Runners,
        (setup, rules, demand): (&Setup, &Rules, &Demand),
        listener: Option<&mut Listener>,
        cx: &mut Context,
    ) -> BTreeSet<RunnerName> {
        if setup.can_start_runners() {
            let has_stalled = cx.jobs().queue(setup.key()).stalled_matching() > 0
                || listener.as_ref().is_some_and(|listener| listener.stalled() > 0);
            let stale = self.stale_spare(runners, has_stalled, demand, rules, cx.clock());
            let misfits = listener.map(|listener| listener.misfits(runners, cx));
            for name in stale.into_iter().chain(misfits.into_iter().flatten()) {
                runners.update(&name, Runner::mark_unfit);
            }
        }
        let mut due = runners.due();
        due.retain(|name| runners.get(name).is_some_and(Runner::is_available));
        let is_unfit =
            |name: &&RunnerName| runners.get(name).is_some_and(|it| rules.is_unfit(it, cx.clock()));
        let mut chosen: BTreeSet<_> = due.iter().filter(is_unfit).cloned().collect();

        // While the spec is invalid, the set's bounds are unknown and its runners stay.
        let delay = setup.policy().map(|policy| policy.scale_down_delay);
        let delay =
            delay.map(|delay| if demand.sizes_lack_room() { SignedDuration::ZERO } else { delay });
        let count = self.overdue_surplus(
            runners,
            demand.surplus().saturating_sub(chosen.len()),
            delay,
            cx.clock(),
        );
        let surplus = self.least_useful(runners, count, &chosen);
        self.picked.retain(|name| chosen.contains(name));
        self.picked.extend(surplus.iter().cloned());
        chosen.extend(surplus);

        // A runner that is needed again is looked up afresh if it is chosen later.
        for name in due.iter().filter(|name| !chosen.contains(name)) {
            runners.update(name, Runner::cancel_lookup);
        }
        chosen
    }

    /// A runner can read as online and idle and still never get a job. So stalled jobs get a fresh
    /// one now and then: the more runners have passed them over, the more rarely.
    fn stale_spare(
        &mut self,
        runners: &Runners,
        has_stalled_jobs: bool,
        demand: &Demand,
        rules: &Rules,
        clock: &mut Clock,
    ) -> Option<RunnerName> {
        if !has_stalled_jobs {
            self.passed_over_by = 0;
            return None;
        }
        let is_free =
            |it: &&Runner| it.listing() == Listing::Free && it.retirement() != Retirement::Unfit;
        let free = runners.of(Group::Unsized).filter(is_free);
        let free: BTreeSet<_> = free.map(|it| (it.container_since(), it.name())).collect();
        self.passed_over_by = self.passed_over_by.max(free.len());
        let ((_, oldest), (newest, _)) = free.first().zip(free.last())?;
        let is_steady = free.len() == demand.available() && demand.surplus() == 0;
        let times = MAX_REFRESH_INTERVAL.min(1 << (self.passed_over_by - 1).min(8));
        (is_steady && clock.reached(*newest + rules.timing.stall_after * times)).then(|| {
            self.passed_over_by += 1;
            (*oldest).clone()
        })
    }

    /// How much of the surplus has lasted for the whole delay.
    fn overdue_surplus(
        &mut self,
        runners: &Runners,
        surplus: usize,
        delay: Option<SignedDuration>,
        clock: &mut Clock,
    ) -> usize {
        // A runner that went takes the oldest wait with it. Fresh demand ends the newest.
        let went = |name: &RunnerName| runners.get(name).is_some_and(|it| !it.is_available());
        for _ in self.picked.extract_if(.., went) {
            self.surplus_since.pop_front();
        }
        self.surplus_since.resize(surplus, clock.now());
        delay.map_or(0, |delay| {
            self.surplus_since.iter().take_while(|at| clock.reached(**at + delay)).count()
        })
    }

    fn least_useful(
        &self,
        runners: &Runners,
        count: usize,
        except: &BTreeSet<RunnerName>,
    ) -> Vec<RunnerName> {
        if count == 0 {
            return Vec::new();
        }
        let usefulness = |runner: &Runner| match runner.container() {
            // One that is already being retired must be picked again, or two would go for one.
            _ if self.picked.contains(runner.name()) => 0,
            Container::Stuck => 1,
            Container::Gated { .. } | Container::Unschedulable { .. } => 2,
            Container::Running if matches!(runner.listing(), Listing::OfflineSince(_)) => 4,
            Container::Running => 5,
            _ => 3,
        };
        let mut candidates: Vec<_> =
            runners.of(Group::Unsized).filter(|it| !except.contains(it.name())).collect();
        candidates
            .sort_by_cached_key(|runner| (usefulness(runner), Reverse(runner.name().serial())));
        candidates.into_iter().take(count).map(|runner| runner.name().clone()).collect()
    }
}
