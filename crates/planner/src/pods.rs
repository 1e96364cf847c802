//! Pods after their start: what their states mean for the set, their labels, and their deletion.

use jiff::{SignedDuration, Timestamp};
use startline_model::{Problem, Reason, RunnerName};

use crate::{
    Action, Change, Disruption, Effect, Grace, Notice, Pod, PodState,
    clock::Clock,
    health::Milestone,
    jobs::{Assignment, Jobs},
    lookup::Presence,
    pool::{LONGEST_RETRY, Pool, Turn},
    retire::LONGEST_START,
    runner::{Runner, Start},
};

/// A runner that is still up after this long has got past its start-up.
pub const STAYS_UP: SignedDuration = SignedDuration::from_secs(30);
/// Longer than most images take to pull.
const SLOW_START: SignedDuration = SignedDuration::from_mins(5);
/// How long a pod may stay after its runner has ended and its grace was made short.
const LONGEST_STOP: SignedDuration = SignedDuration::from_secs(30);
const LONGEST_LOG_PAUSE: SignedDuration = SignedDuration::from_mins(1);
/// Per set, so that a mass retirement does not flood the API server.
const CHANGES_AT_ONCE: usize = 32;

/// What a runner needs next.
enum Care {
    Change(Change),
    ReadLog,
    /// Its registration can go.
    Release,
    /// Its job completed long ago.
    WriteOff,
    /// Its pod outlives its short grace.
    Force,
    Retire,
    Dismiss,
    /// Ask GitHub whether its deleted pod can have a job.
    LookUp,
}

pub fn slow_start(name: &RunnerName) -> Problem {
    let message = format!(
        "pod {name} has been starting for over {SLOW_START:#}; `kubectl describe pod {name}` shows \
         the volume, image or init container that holds it"
    );
    Problem::new(Reason::PodNotStarting, message)
}

impl Pool {
    pub fn see_pod(&mut self, pod: Pod, jobs: &Jobs, now: Timestamp) {
        let name = pod.name.clone();
        let runner = self.runners.entry(name.clone()).or_insert_with(|| {
            let mut runner =
                Runner::new(Start::Inherited, pod.template.clone(), pod.created.min(now));
            jobs.assignment(&name).into_iter().for_each(|assignment| runner.assign(assignment));
            runner
        });
        let since = runner.state_since;
        let was_running = runner.is_running();
        if !runner.see(pod, now) {
            return;
        }
        let runner = &self.runners[&name];
        let is_current = self.policy().is_some_and(|policy| policy.template == runner.template);
        match runner.state().clone() {
            PodState::Ended(exit) => {
                let ran_for =
                    if was_running { now.duration_since(since) } else { SignedDuration::ZERO };
                self.ended(&name, exit, ran_for, now);
            }
            // What we or an operator sent away says nothing about the set.
            _ if !runner.is_available() || !is_current => {}
            PodState::Running => self.health.reach(Milestone::Running),
            PodState::Stuck(problem) => self.fail(problem, Milestone::Running, now),
            PodState::Starting | PodState::Unschedulable(_) => {}
        }
    }

    /// Whether word of this runner's job matters here.
    pub fn knows(&self, name: &RunnerName) -> bool {
        self.runners.contains_key(name)
            || self.leftovers.contains_key(name)
            || self.health.suspects().contains(name)
    }

    pub fn assign(&mut self, name: &RunnerName, assignment: Assignment) {
        self.runners.entry(name.clone()).and_modify(|runner| runner.assign(assignment));
    }

    pub fn fail(&mut self, problem: Problem, missed: Milestone, now: Timestamp) {
        self.tell(problem.reason.as_str(), problem.message.clone());
        self.health.fail(problem, missed, now);
    }

    /// A failure is over once a runner that started after it works.
    pub fn review_health(&mut self, jobs: &Jobs, clock: &mut Clock) {
        let Some(failed) = self.health.last_failure() else { return };
        let works = |runner: &Runner| {
            runner.born >= failed
                && (runner.busy
                    || (runner.is_running() && clock.reached(runner.state_since + STAYS_UP)))
        };
        let had_job = |suspect| jobs.assignment(suspect).is_some();
        if self.runners.values().any(works) || self.health.suspects().iter().any(had_job) {
            return self.health.reach(Milestone::Working);
        }
        // With idle runners enough, there is no start to try, and nothing that the failure holds up.
        let mut available = self.runners.values().filter(|runner| runner.is_available()).peekable();
        let is_served = self.demand.shortfall() == 0
            && available.peek().is_some()
            && available.all(|runner| runner.is_running() && runner.born < failed);
        if is_served && clock.reached(failed + STAYS_UP) {
            self.health.reset();
        }
    }

    /// A volume that does not mount leaves no trace in the pod's status, so only time can tell.
    pub fn review_slow_starts(&mut self, clock: &mut Clock) {
        let mut overdue = Vec::new();
        for (name, runner) in &mut self.runners {
            runner.slow = runner.is_available()
                && *runner.state() == PodState::Starting
                && clock.reached(runner.state_since + SLOW_START);
            if runner.slow && !runner.condemned && clock.reached(runner.born + LONGEST_START) {
                runner.condemned = true;
                overdue.push(slow_start(name));
            }
        }
        overdue.into_iter().for_each(|problem| self.fail(problem, Milestone::Running, clock.now));
    }

    /// Gives every runner its next call, if it needs one.
    pub fn plan_pods(&mut self, turn: &mut Turn) {
        self.changes_under_way = self.runners.values().filter(|r| r.cluster_call.under_way).count();
        // Most runners need nothing, and looking each up by name would cost a large set dearly.
        let in_need = self.runners.iter().filter(|(_, runner)| {
            let is_starting =
                matches!(runner.start, Start::Creating(_) | Start::Registering { .. });
            !runner.has_call_under_way()
                && (is_starting || runner.gone || self.care(runner, turn).is_some())
        });
        for name in in_need.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.continue_start(&name, turn);
            match self.runners.get(&name) {
                Some(runner) if runner.has_call_under_way() => {}
                Some(Runner { start: Start::Creating(_), .. }) | None => {}
                Some(runner) if runner.gone => self.bury(&name, turn.clock.now),
                Some(_) => self.tend(&name, turn),
            }
        }
    }

    fn tend(&mut self, name: &RunnerName, turn: &mut Turn) {
        match self.care(&self.runners[name], turn) {
            Some(Care::Change(change)) => self.change(name, change, turn),
            Some(Care::ReadLog) => self.call_cluster(name, Action::ReadLog, turn),
            Some(Care::Release) => {
                self.release(name, turn.clock.now);
                self.tend(name, turn);
            }
            Some(Care::WriteOff) => {
                let runner = self.runner(name);
                (runner.hung, runner.lookup) = (true, None);
                let wait = turn.install.timing.completed_wait;
                let message = format!(
                    "runner {name} has not exited {wait:#} after its job completed, so its pod is \
                     deleted; if this repeats, check the image's entrypoint and GitHub's status"
                );
                self.tell(Notice::RUNNER_HUNG, message);
                self.tend(name, turn);
            }
            Some(Care::Force) => self.change(name, Change::Delete(Grace::Force), turn),
            Some(Care::Retire) => self.retire(name, turn),
            Some(Care::Dismiss) => self.dismiss(name, turn),
            Some(Care::LookUp) => _ = self.look_up(name, turn),
            None => {}
        }
    }

    fn care(&self, runner: &Runner, turn: &mut Turn) -> Option<Care> {
        let (job, timing) = (runner.assignment.as_ref(), &turn.install.timing);
        let delete =
            |grace| (runner.deleted < Some(grace)).then_some(Care::Change(Change::Delete(grace)));
        if runner.exit().is_some() {
            return match &runner.inquiry {
                Some(inquiry) if !inquiry.has_read_log => Some(Care::ReadLog),
                _ if !runner.released => Some(Care::Release),
                _ if runner.deleted != Some(Grace::Short) => delete(Grace::Short),
                _ => turn.clock.reached(runner.deleted_at + LONGEST_STOP).then_some(Care::Force),
            };
        }
        let is_marked = runner.marked_busy.is_some_and(|marked| marked.is_some() || job.is_none());
        if runner.busy && !is_marked {
            let job = job.map(|job| (job.job.clone(), Box::new(job.details.clone())));
            return Some(Care::Change(Change::MarkBusy(job)));
        }
        let completed = runner.completed().filter(|_| !runner.hung);
        if completed.is_some_and(|at| turn.clock.reached(at + timing.completed_wait)) {
            return Some(Care::WriteOff);
        }
        // A runner that is signalled fails its job at once. One that vanishes leaves it for minutes.
        if runner.disruption() == Some(Disruption::NodeGoing) && runner.deleted < Some(Grace::Short)
        {
            return delete(Grace::Short);
        }
        let is_doubted = runner
            .doubted_since
            .is_some_and(|since| since + timing.completed_wait <= self.audit.heard);
        match runner.deleted {
            Some(_) if is_log_due(runner, turn) => Some(Care::ReadLog),
            Some(_) => shorten_grace(runner, is_doubted, turn),
            None if runner.retiring && !runner.busy => Some(Care::Dismiss),
            None => (runner.hung || is_doubted).then_some(Care::Retire),
        }
    }

    pub fn change(&mut self, name: &RunnerName, change: Change, turn: &mut Turn) {
        self.call_cluster(name, Action::Change(change), turn);
    }

    fn call_cluster(&mut self, name: &RunnerName, action: Action, turn: &mut Turn) {
        // The busy mark protects a job from drains, so it never queues.
        let has_room = self.changes_under_way < CHANGES_AT_ONCE
            || matches!(action, Action::Change(Change::MarkBusy(_)));
        if has_room && self.runner(name).cluster_call.begin(&mut turn.clock) {
            self.changes_under_way += 1;
            turn.act(&self.key, name, action);
        }
    }

    pub fn changed(&mut self, name: &RunnerName, change: Change, effect: Effect, now: Timestamp) {
        let runner = self.runner(name);
        let mut has_deaf_sidecar = false;
        match effect {
            Effect::Failed => return runner.cluster_call.failed(now, LONGEST_RETRY),
            Effect::PodGone => runner.gone = true,
            Effect::Applied => match change {
                Change::MarkBusy(job) => runner.marked_busy = Some(job.map(|(job, _)| job.id)),
                Change::MarkRetiring => _ = runner.marked_retiring.get_or_insert(now),
                Change::Delete(grace) => {
                    has_deaf_sidecar = grace == Grace::Force && runner.exited_unreported;
                    runner.see_deleted(grace, now);
                    runner.gone |= runner.pod.is_none() && grace == Grace::Force;
                }
            },
        }
        runner.cluster_call.succeeded();
        if has_deaf_sidecar {
            let message = format!(
                "a sidecar of pod {name} ignores SIGTERM, so the pod was removed by force and the \
                 sidecar may run on; make it exit on that signal"
            );
            self.tell(Notice::RUNNER_HUNG, message);
        }
    }
}

/// Only its log shows that the runner of a deleted pod has exited while a sidecar has not.
fn is_log_due(runner: &Runner, turn: &mut Turn) -> bool {
    let last = runner.log_read_at.max(runner.deleted_at);
    let pause = last.duration_since(runner.deleted_at).min(LONGEST_LOG_PAUSE);
    let pause = pause.max(turn.install.timing.exit_wait).max(SignedDuration::from_secs(1));
    runner.is_running() && !runner.has_lost_its_node() && turn.clock.reached(last + pause)
}

/// A deleted pod whose guard cannot run, or waits for a job that is over, would stay for days. Its
/// grace is cut once both the cluster and GitHub say that it has no job.
fn shorten_grace(runner: &Runner, is_doubted: bool, turn: &mut Turn) -> Option<Care> {
    let is_silent = !runner.is_running() || runner.has_lost_its_node();
    let grace = if is_silent { Grace::Force } else { Grace::Short };
    let seems_jobless = if runner.busy { runner.hung || is_doubted } else { is_silent };
    let is_stuck = seems_jobless
        && runner.deleted < Some(grace)
        && turn.clock.reached(runner.deleted_at + turn.install.timing.exit_wait);
    let is_jobless = match runner.lookup.and_then(|lookup| lookup.answer) {
        Some(Presence::Absent) => true,
        Some(Presence::Offline) => !runner.busy,
        Some(Presence::Online | Presence::Busy) => false,
        None => !runner.may_have_config(),
    };
    is_stuck.then_some(if is_jobless { Care::Change(Change::Delete(grace)) } else { Care::LookUp })
}
