//! The runners that sized jobs need. A runner has the labels of the job that it was made for, so
//! each list of labels is a pool, which is counted like a set of its own under the set's cap.
//!
//! Any workflow's author can make a pool. So only pools that changed are looked at, and one whose
//! pods fail holds up no other.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use startline_model::{Labels, Problem, Reason, RunnerName};

use crate::{
    clock::Clock,
    context::Context,
    input::Timing,
    retry::{MAX_BACKOFF, backoff},
    runner::{Runner, retirement::Retirement, transition::Milestone},
    set::{
        audit::{IdleSpell, settles_in},
        demand::{Shortage, Spares},
        runners::Runners,
        setup::Setup,
    },
    work_queue::WorkQueue,
};

const MAX_FAILURE_BACKOFF: SignedDuration = SignedDuration::from_mins(5);
/// After how many times `stall_after` a spare is replaced, since it may be the one at fault.
const SPARE_LIFETIME: i32 = 4;

#[derive(Debug, Default)]
pub struct Pools {
    by_labels: BTreeMap<Labels, Pool>,
    to_count: WorkQueue<Labels>,
    to_trim: WorkQueue<Labels>,
    /// The pools that could start a runner, by how long their next job has waited.
    in_line: BTreeSet<(Timestamp, Labels)>,
    /// Those with more runners than jobs that are not stalled.
    overstaffed: BTreeSet<Labels>,
    failing: BTreeSet<Labels>,
    shortage: Shortage,
}

#[derive(Debug, Default)]
struct Pool {
    wanted: usize,
    shortage: Shortage,
    in_line_since: Option<Timestamp>,
    surplus_since: Option<Timestamp>,
    spares: Spares,
    idle: IdleSpell,
    failure: Option<Failure>,
}

/// While it lasts the pool starts one pod at a time, ever more rarely.
#[derive(Debug)]
struct Failure {
    problem: Problem,
    missed: Milestone,
    probes: u32,
    retry_at: Timestamp,
}

impl Failure {
    fn wait(&mut self, now: Timestamp) {
        let is_quota = self.problem.reason == Reason::QuotaExceeded;
        self.probes += 1;
        self.retry_at = now
            + backoff(self.probes + 1, if is_quota { MAX_BACKOFF } else { MAX_FAILURE_BACKOFF });
    }
}

/// The events.
impl Pools {
    pub fn queue_changed(&mut self, labels: Labels) {
        self.to_count.add([labels]);
    }

    /// The spec has changed, so what failed may work now.
    pub fn reset(&mut self) {
        self.by_labels.values_mut().for_each(|pool| pool.failure = None);
        self.failing.clear();
        self.to_count.add(self.by_labels.keys().cloned());
    }

    pub fn stalled_job_started(&mut self, labels: &Labels, now: Timestamp) {
        self.edit(labels).spares.job_started(now);
    }

    pub fn fail(&mut self, labels: &Labels, problem: Problem, missed: Milestone, now: Timestamp) {
        self.failing.insert(labels.clone());
        match &mut self.edit(labels).failure {
            Some(failure) => (failure.problem, failure.missed) = (problem, missed),
            none => none.insert(Failure { problem, missed, probes: 0, retry_at: now }).wait(now),
        }
    }

    pub fn reach(&mut self, labels: &Labels, milestone: Milestone) {
        if self.edit(labels).failure.take_if(|failure| failure.missed <= milestone).is_some() {
            self.failing.remove(labels);
        }
    }

    /// A pod is gone, so the pool that a quota refused longest ago may try again.
    pub fn pod_removed(&mut self, now: Timestamp) {
        let refused = self.failures().filter(|(_, it)| it.problem.reason == Reason::QuotaExceeded);
        let first = refused.filter(|(_, it)| it.retry_at > now).min_by_key(|(_, it)| it.retry_at);
        if let Some(labels) = first.map(|(labels, _)| labels.clone()) {
            self.edit(&labels)
                .failure
                .iter_mut()
                .for_each(|it| (it.retry_at, it.probes) = (now, 0));
        }
    }

    /// After an audit: the pools whose jobs are stalled, if they were queued before that time.
    pub fn stall_cutoffs(
        &mut self,
        runners: &Runners,
        audited_at: Timestamp,
        timing: &Timing,
    ) -> Vec<(Labels, Timestamp)> {
        let cutoff = |(labels, pool): (&Labels, &mut Pool)| {
            let cutoff = pool.idle.stall_cutoff(runners.of_size(labels), audited_at, timing)?;
            Some((labels.clone(), cutoff))
        };
        self.by_labels.iter_mut().filter_map(cutoff).collect()
    }

    fn edit(&mut self, labels: &Labels) -> &mut Pool {
        self.to_count.add([labels.clone()]);
        self.by_labels.entry(labels.clone()).or_default()
    }
}

/// The reconcile.
impl Pools {
    pub fn update(&mut self, setup: &Setup, runners: &mut Runners, cx: &mut Context) -> Shortage {
        self.to_count.advance_to(cx.now());
        self.to_count.add(runners.take_changed_sizes());
        while let Some(labels) = self.to_count.pop() {
            self.count(labels, setup, runners, cx);
        }
        cx.clock().requeue_at(self.to_count.next_deadline());
        self.shortage
    }

    fn count(&mut self, labels: Labels, setup: &Setup, runners: &Runners, cx: &Context) {
        let (queue, mut clock) = (cx.jobs().sized(setup.key()).of(&labels), Clock::new(cx.now()));
        let mut pool = self.by_labels.remove(&labels).unwrap_or_default();
        self.shortage.runners -= pool.shortage.runners;
        self.shortage.jobs -= pool.shortage.jobs;
        pool.in_line_since.inspect(|since| _ = self.in_line.remove(&(*since, labels.clone())));

        let available = runners.of_size(&labels).len();
        pool.wanted = queue.waiting() + pool.spares.count(queue.stalled_matching(), &mut clock);
        let most = pool.failure.as_ref().map_or(usize::MAX, |it| clock.reached(it.retry_at).into());
        let lacking = |needed: usize| needed.saturating_sub(available).min(most);
        pool.shortage = Shortage { runners: lacking(pool.wanted), jobs: lacking(queue.waiting()) };
        let since = queue.waiting_since(available).or(pool.in_line_since).unwrap_or(cx.now());
        pool.in_line_since = (pool.shortage.runners > 0).then_some(since);
        pool.surplus_since =
            (available > pool.wanted).then(|| pool.surplus_since.unwrap_or(cx.now()));

        self.shortage.runners += pool.shortage.runners;
        self.shortage.jobs += pool.shortage.jobs;
        self.in_line.extend(pool.in_line_since.map(|since| (since, labels.clone())));
        self.to_count.requeue_at(&labels, clock.next_deadline());
        if available > queue.waiting() {
            self.overstaffed.insert(labels.clone());
            self.to_trim.add([labels.clone()]);
        } else {
            self.overstaffed.remove(&labels);
            self.to_trim.remove(&labels);
        }
        if pool.wanted + available > 0 {
            self.by_labels.insert(labels, pool);
        } else {
            self.failing.remove(&labels);
            self.to_count.remove(&labels);
        }
    }

    /// The runners that should go. While jobs wait for the set's cap, none lingers.
    pub fn surplus(
        &mut self,
        (setup, runners): (&Setup, &Runners),
        is_crowded: bool,
        cx: &mut Context,
    ) -> Vec<RunnerName> {
        let Some(policy) = setup.policy() else { return Vec::new() };
        let timing = &cx.install().timing;
        let (delay, lifetime) = match is_crowded {
            true => (SignedDuration::ZERO, settles_in(timing)),
            false => (policy.scale_down_delay, timing.stall_after * SPARE_LIFETIME),
        };
        self.to_trim.advance_to(cx.now());
        self.to_trim.add(self.overstaffed.iter().take_while(|_| is_crowded).cloned());
        let mut surplus = Vec::new();
        while let Some(labels) = self.to_trim.pop() {
            let (pool, mut clock) = (&self.by_labels[&labels], Clock::new(cx.now()));
            let stays = |it: &&Runner| it.retirement() != Retirement::Unfit;
            let mut staying = Vec::from_iter(runners.of_size(&labels).filter(stays));
            staying.sort_by_key(|runner| !runner.container().is_running());
            let going = match pool.surplus_since {
                Some(since) if clock.reached(since + delay) => {
                    staying.get(pool.wanted..).unwrap_or_default().to_vec()
                }
                None if staying.len() == runners.of_size(&labels).len() => {
                    let spare = staying.first().filter(|it| it.container().is_running());
                    let stale = spare.filter(|it| clock.reached(it.container_since() + lifetime));
                    Vec::from_iter(stale.copied())
                }
                _ => Vec::new(),
            };
            surplus.extend(going.into_iter().map(|runner| runner.name().clone()));
            self.to_trim.requeue_at(&labels, clock.next_deadline());
        }
        cx.clock().requeue_at(self.to_trim.next_deadline());
        surplus
    }

    /// The pool whose turn it is, and since when its next job has waited.
    pub fn next(&self) -> Option<&(Timestamp, Labels)> {
        self.in_line.first()
    }

    pub fn runner_started(&mut self, labels: &Labels, now: Timestamp) {
        self.edit(labels).failure.iter_mut().for_each(|failure| failure.wait(now));
    }

    /// What keeps the jobs of one pool waiting.
    pub fn problem(&self) -> Option<Problem> {
        let (labels, Failure { problem, .. }) = self.failures().next()?;
        let is_quota = problem.reason == Reason::QuotaExceeded;
        let (reason, fix) = match is_quota {
            true => (Reason::QuotaExceeded, ""),
            false => (Reason::SizeFailing, ", or that size in `runs-on` or spec.sizes"),
        };
        Some(Problem::new(reason, format!("for jobs with {labels}: {}{fix}", problem.message)))
    }

    fn failures(&self) -> impl Iterator<Item = (&Labels, &Failure)> {
        let failure = |labels| Some((labels, self.by_labels.get(labels)?.failure.as_ref()?));
        self.failing.iter().filter_map(failure)
    }
}
