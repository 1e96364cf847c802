//! What a runner needs next, as pure functions of that runner, a few facts about its set, and the
//! time.

use jiff::{SignedDuration, Timestamp};

use crate::{
    clock::Clock,
    input::{Disruption, Timing},
    runner::{
        Runner,
        container::Container,
        presence::Presence,
        registration::Registration,
        retirement::{Deletion, Retirement},
        work::Progress,
    },
    step::Grace,
};

/// Longer than most images take to pull.
pub const SLOW_START: SignedDuration = SignedDuration::from_mins(5);
/// A JIT config is said to expire after an hour, so a pod that waits half of that is replaced.
pub const MAX_START: SignedDuration = SignedDuration::from_mins(30);
/// How long the kubelet may retry an image or a mount before a fresh pod gets a chance.
const MAX_STUCK: SignedDuration = SignedDuration::from_mins(5);
/// How long a pod may be missing from the cache. One that came and went while the watch was down
/// never shows.
const MAX_UNSEEN: SignedDuration = SignedDuration::from_mins(2);
/// How long a pod may stay after its runner has ended and its grace period was made short.
const MAX_STOP: SignedDuration = SignedDuration::from_secs(30);
/// Deleting a pod with an earlier release's guard fails the job that it is just taking. Where jobs
/// come often enough for that, they use such runners up within this time.
const OLD_GUARD_WAIT: SignedDuration = SignedDuration::from_mins(10);
const MAX_LOG_INTERVAL: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Copy, Debug)]
pub enum Need {
    LabelBusy,
    RestoreLabels,
    ReadLog,
    /// Its container has ended, so its registration can go.
    Orphan,
    /// Its job completed long ago.
    MarkHung,
    /// Ask GitHub whether it has a job, and evict it if not.
    Retire,
    /// Label its pod as retiring, and then delete it.
    Evict,
    /// Ask GitHub whether its deleted pod can have a job.
    LookUp,
    Delete(Grace),
}

/// All that the rules read besides the runner. When it changes, every runner is looked at again.
#[derive(Debug, Default, PartialEq)]
pub struct Rules {
    pub timing: Timing,
    /// The set should have no idle runners.
    pub is_draining: bool,
    /// The template that idle runners must have. `None` while no replacement could start, since an
    /// outdated runner is better than none.
    pub template: Option<String>,
    /// The scale set at GitHub that idle runners may be in. The outer `None` is not knowing.
    pub scale_set: Option<Option<u64>>,
    pub overflow_after: Option<SignedDuration>,
    /// When the last audit that GitHub answered was asked for.
    pub audited_at: Timestamp,
}

impl Rules {
    /// What a runner needs once its pod exists.
    pub fn next_need(&self, runner: &Runner, clock: &mut Clock) -> Option<Need> {
        let (work, retirement) = (runner.work(), runner.retirement());
        let shorten =
            (retirement.grace() < Some(Grace::Short)).then_some(Need::Delete(Grace::Short));
        if runner.container().has_ended() {
            return match retirement.deletion() {
                _ if runner.container().unexplained().is_some_and(|it| it.needs_log()) => {
                    Some(Need::ReadLog)
                }
                _ if *runner.registration() != Registration::Orphaned => Some(Need::Orphan),
                Some(Deletion { grace: Grace::Short, since, .. }) => {
                    clock.reached(since + MAX_STOP).then_some(Need::Delete(Grace::Force))
                }
                _ => shorten,
            };
        }
        if work.needs_label() {
            return Some(Need::LabelBusy);
        }
        let completed = work.completed().filter(|_| !work.is_hung());
        if completed.is_some_and(|at| clock.reached(at + self.timing.completed_wait)) {
            return Some(Need::MarkHung);
        }
        // A runner that is signalled fails its job at once. One that vanishes leaves it for
        // minutes.
        if runner.disruption() == Some(Disruption::NodeGoing) && shorten.is_some() {
            return shorten;
        }
        match retirement.deletion() {
            Some(deletion) if self.is_log_due(runner, deletion, clock) => Some(Need::ReadLog),
            Some(deletion) => self.cut_grace(runner, deletion, clock),
            None if retirement.is_decided() && !work.is_busy() => Some(Need::Evict),
            None if self.has_outlived_its_job(runner) => Some(Need::Retire),
            None => runner.cached()?.is_edited.then_some(Need::RestoreLabels),
        }
    }

    /// Whether an available runner must go, however many runners the set needs.
    pub fn is_unfit(&self, runner: &Runner, clock: &mut Clock) -> bool {
        if self.is_draining
            || self.is_outdated(runner, clock)
            || runner.scale_set().zip(self.scale_set).is_some_and(|(own, it)| Some(own) != it)
            || runner.retirement() == Retirement::Unfit
            || *runner.registration() == Registration::Refused
            || runner.has_lost_its_node()
        {
            return true;
        }
        let Some(pod) = runner.cached() else {
            return clock.reached(runner.created() + MAX_UNSEEN);
        };
        let config_wait = self.timing.config_wait;
        let lost_secret = pod.lacks_secret_since.filter(|_| runner.registration().is_stored());
        match runner.container() {
            Container::Running | Container::Gated { .. } => false,
            _ if *runner.registration() == Registration::Unknown => {
                clock.reached(runner.admitted() + config_wait)
            }
            // Someone has deleted its Secret, and GitHub gives a config out only once.
            _ if lost_secret.is_some_and(|since| clock.reached(since + config_wait)) => true,
            Container::Stuck if clock.reached(runner.container_since() + MAX_STUCK) => true,
            _ => clock.reached(runner.admitted() + MAX_START),
        }
    }

    fn is_outdated(&self, runner: &Runner, clock: &mut Clock) -> bool {
        let is_exposed =
            runner.cached().is_some_and(|pod| pod.has_old_guard) && runner.container().is_running();
        self.template.as_ref().is_some_and(|template| template != runner.template())
            && (!is_exposed || clock.reached(runner.container_since() + OLD_GUARD_WAIT))
    }

    /// Whether an available runner is slow to start, or has waited so long for a node that its job
    /// overflows.
    pub fn is_overdue(&self, runner: &Runner, clock: &mut Clock) -> bool {
        let deadline = match runner.container() {
            Container::Starting { .. } => Some(runner.container_since() + SLOW_START),
            Container::Gated { .. } | Container::Unschedulable { .. } => {
                self.overflow_after.map(|after| runner.created() + after)
            }
            _ => None,
        };
        runner.is_available() && deadline.is_some_and(|deadline| clock.reached(deadline))
    }

    /// Whether the runner needs nothing until it changes, or until a deadline that this checks.
    pub fn is_at_rest(&self, runner: &Runner, clock: &mut Clock) -> bool {
        let registration = runner.registration();
        let needs_call = !runner.has_call_in_flight()
            && (registration.awaits_pod()
                || (registration.has_permit() && !runner.can_register())
                || runner.due_config_write(clock).is_some()
                || runner.retirement().is_gone()
                || self.next_need(runner, clock).is_some());
        let may_retire =
            runner.is_available() && (runner.lookup().is_some() || self.is_unfit(runner, clock));
        self.is_overdue(runner, clock);
        !needs_call && !may_retire
    }

    fn has_outlived_its_job(&self, runner: &Runner) -> bool {
        match runner.work().progress() {
            Some(Progress::Hung) => true,
            Some(Progress::Unconfirmed(since)) => {
                since + self.timing.completed_wait <= self.audited_at
            }
            Some(Progress::Running) | None => false,
        }
    }

    /// Only its log shows that the runner of a deleted pod has exited while a sidecar has not.
    fn is_log_due(&self, runner: &Runner, deletion: Deletion, clock: &mut Clock) -> bool {
        let interval = deletion.log_read_at.duration_since(deletion.since).min(MAX_LOG_INTERVAL);
        let interval = interval.max(self.timing.exit_wait).max(SignedDuration::from_secs(1));
        runner.container().is_running()
            && !runner.has_lost_its_node()
            && clock.reached(deletion.log_read_at + interval)
    }

    /// A deleted pod whose preStop hook cannot run, or waits for a job that is over, would stay for
    /// days. Its grace period is cut once both the cluster and GitHub say that it has no job.
    fn cut_grace(&self, runner: &Runner, deletion: Deletion, clock: &mut Clock) -> Option<Need> {
        let is_silent = !runner.container().is_running() || runner.has_lost_its_node();
        let (grace, is_busy) =
            (if is_silent { Grace::Force } else { Grace::Short }, runner.work().is_busy());
        let seems_jobless = if is_busy { self.has_outlived_its_job(runner) } else { is_silent };
        let is_stuck = seems_jobless
            && deletion.grace < grace
            && clock.reached(deletion.since + self.timing.exit_wait);
        let is_jobless = match runner.lookup().and_then(|lookup| lookup.answer) {
            Some(Presence::Absent) => true,
            Some(Presence::Offline) => !is_busy,
            Some(Presence::Online | Presence::Busy) => false,
            None => !runner.registration().may_have_config(),
        };
        is_stuck.then_some(if is_jobless { Need::Delete(grace) } else { Need::LookUp })
    }
}
