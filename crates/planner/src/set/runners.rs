//! A set's runners, indexed as they change so that no count needs a walk over all of them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use startline_model::{Labels, RunnerName, SetKey};

use crate::{
    clock::Clock,
    permits::Permit,
    runner::{Runner, container::Container, presence::Listing},
    work_queue::WorkQueue,
};

/// The runners that have something in common. One runner can be in several groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    /// They count against the caps.
    Live,
    /// Live, with a job.
    Busy,
    /// Live, and made for a size.
    Sized,
    /// Live, with no job, and not on their way out.
    Available,
    /// Available, with the set's own labels.
    Unsized,
    /// Available, and in a scale set at GitHub or meant for one.
    Members,
    /// Available, and their containers run.
    Idle,
    /// Available, and slow to start although they have a node.
    Slow,
    /// Available, without a node.
    Unschedulable,
    /// Available, and held by a scheduling gate.
    Gated,
    /// Unsized, and gated or unschedulable for longer than `spec.overflow.after`.
    Overflowing,
    /// Available and running, but offline at GitHub.
    Offline,
    /// Available, and their registrations wait for a rate limit.
    RateLimited,
    /// Their pods are being created.
    Creating,
    /// Their pods exist, and they hold a permit for their registration.
    Reserved,
    /// Their next step is their registration.
    Unregistered,
    /// Their registration is in flight.
    Registering,
    /// Available and registered, but their config is not in a Secret yet.
    Unstored,
    /// A call to the API server is in flight for them.
    PodCallInFlight,
    /// They have exited, and we do not know yet why.
    Unexplained,
}

#[derive(Debug, Default)]
pub struct Runners {
    by_name: BTreeMap<RunnerName, Runner>,
    groups: BTreeMap<Group, BTreeSet<RunnerName>>,
    /// How many live runners have a job, by the set that this job is routed to.
    busy_for: BTreeMap<SetKey, usize>,
    /// The available runners that were made for a size, by their labels.
    sized: BTreeMap<Labels, BTreeSet<RunnerName>>,
    changed_sizes: BTreeSet<Labels>,
    queue: WorkQueue<RunnerName>,
}

impl Runners {
    pub fn get(&self, name: &RunnerName) -> Option<&Runner> {
        self.by_name.get(name)
    }

    pub fn all(&self) -> impl Iterator<Item = &Runner> {
        self.by_name.values()
    }

    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    pub fn count(&self, group: Group) -> usize {
        self.groups.get(&group).map_or(0, BTreeSet::len)
    }

    /// In the order of their names.
    pub fn of(&self, group: Group) -> impl Iterator<Item = &Runner> {
        self.groups.get(&group).into_iter().flatten().map(|name| &self.by_name[name])
    }

    /// The available ones with these labels, oldest first.
    pub fn of_size(&self, labels: &Labels) -> impl ExactSizeIterator<Item = &Runner> {
        static NONE: BTreeSet<RunnerName> = BTreeSet::new();
        self.sized.get(labels).unwrap_or(&NONE).iter().map(|name| &self.by_name[name])
    }

    /// The labels whose available runners have changed since the last call.
    pub fn take_changed_sizes(&mut self) -> BTreeSet<Labels> {
        std::mem::take(&mut self.changed_sizes)
    }

    pub fn busy_for(&self) -> &BTreeMap<SetKey, usize> {
        &self.busy_for
    }

    pub fn insert(&mut self, runner: Runner) {
        let name = runner.name().clone();
        self.by_name.insert(name.clone(), runner);
        self.index(&name, true);
        self.queue.add([name]);
    }

    /// The only way to change a runner. It is then due for a reconcile.
    pub fn update<T>(
        &mut self,
        name: &RunnerName,
        change: impl FnOnce(&mut Runner) -> T,
    ) -> Option<T> {
        self.index(name, false);
        let result = change(self.by_name.get_mut(name)?);
        self.index(name, true);
        self.queue.add([name.clone()]);
        Some(result)
    }

    pub fn remove(&mut self, name: &RunnerName) {
        self.index(name, false);
        self.queue.remove(name);
        self.by_name.remove(name);
    }

    /// Gives up a start that has no pod yet, and returns its permit. If the pod exists after all,
    /// it is cleaned up like one that another agent left.
    pub fn give_up_start(&mut self, name: &RunnerName) -> Option<Permit> {
        let permit = self.update(name, Runner::give_up_start)?;
        if self.get(name)?.cached().is_none() {
            self.remove(name);
        }
        permit
    }

    /// Makes the runners due whose deadlines have come, or with `all`, every runner.
    pub fn wake(&mut self, all: bool, now: Timestamp) {
        self.queue.advance_to(now);
        if all {
            self.queue.add(self.by_name.keys().cloned());
        }
    }

    /// The runners that changed, reached a deadline or still need something. No other needs a look.
    pub fn due(&self) -> Vec<RunnerName> {
        self.queue.due().cloned().collect()
    }

    /// Ends a reconcile. Runners that are at rest are not due again until they change, or until
    /// the first deadline that `is_at_rest` checked.
    pub fn requeue(&mut self, clock: &mut Clock, is_at_rest: impl Fn(&Runner, &mut Clock) -> bool) {
        for name in self.due() {
            let mut own_clock = Clock::new(clock.now());
            if is_at_rest(&self.by_name[&name], &mut own_clock) {
                self.queue.remove(&name);
            }
            self.queue.requeue_at(&name, own_clock.next_deadline());
        }
        clock.requeue_at(self.queue.next_deadline());
    }

    /// Adds the runner to the indexes as it is now, or takes it out of them.
    fn index(&mut self, name: &RunnerName, add: bool) {
        let Some(runner) = self.by_name.get(name) else { return };
        for group in groups_of(runner) {
            let members = self.groups.entry(group).or_default();
            _ = if add { members.insert(name.clone()) } else { members.remove(name) };
        }
        if let Some(labels) = runner.runs_on().filter(|_| runner.is_available()) {
            let members = self.sized.entry(labels.clone()).or_default();
            _ = if add { members.insert(name.clone()) } else { members.remove(name) };
            if members.is_empty() {
                self.sized.remove(labels);
            }
            self.changed_sizes.insert(labels.clone());
        }
        let job = runner.work().job().filter(|_| runner.is_live());
        if let Some(key) = job.and_then(|job| job.routed_to.as_ref()) {
            let count = self.busy_for.entry(key.clone()).or_default();
            *count = if add { *count + 1 } else { *count - 1 };
            self.busy_for.retain(|_, count| *count > 0);
        }
    }
}

fn groups_of(runner: &Runner) -> impl Iterator<Item = Group> {
    let (is_live, is_available, container) =
        (runner.is_live(), runner.is_available(), runner.container());
    let registration = runner.registration();
    let of_available = [
        (Group::Available, true),
        (Group::Unsized, runner.runs_on().is_none()),
        (Group::Members, runner.scale_set().is_some()),
        (Group::Idle, container.is_running()),
        (Group::Slow, matches!(container, Container::Starting { is_overdue: true })),
        (Group::Unschedulable, matches!(container, Container::Unschedulable { .. })),
        (Group::Gated, container.is_gated()),
        (
            Group::Overflowing,
            runner.runs_on().is_none()
                && matches!(
                    container,
                    Container::Gated { is_overdue: true, .. }
                        | Container::Unschedulable { is_overdue: true, .. }
                ),
        ),
        (Group::Unregistered, runner.can_register() && !runner.has_call_in_flight()),
        (Group::Unstored, registration.is_unstored()),
        (Group::Offline, matches!(runner.listing(), Listing::OfflineSince(_))),
        (Group::RateLimited, registration.rate_limited_until().is_some()),
    ];
    let of_any = [
        (Group::Live, is_live),
        (Group::Busy, is_live && runner.work().is_busy()),
        (Group::Sized, is_live && runner.runs_on().is_some()),
        (Group::Creating, registration.awaits_pod()),
        (Group::Reserved, registration.has_permit()),
        (Group::Registering, registration.awaits_github() && runner.github_call().is_in_flight()),
        (Group::PodCallInFlight, runner.pod_call().is_in_flight()),
        (Group::Unexplained, container.unexplained().is_some()),
    ];
    let memberships = of_available.into_iter().filter(move |_| is_available).chain(of_any);
    memberships.filter_map(|(group, is_member)| is_member.then_some(group))
}
