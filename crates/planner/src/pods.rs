//! Pods after their start: what their states mean for the set, their labels, and their deletion.

use jiff::{SignedDuration, Timestamp};
use startline_model::{Problem, Reason, RunnerName};

use crate::{
    Action, Change, Effect, Exit, Grace, Notice, Pod, PodState,
    clock::Clock,
    health::Milestone,
    jobs::Jobs,
    pool::{LONGEST_RETRY, Pool, Turn},
    retire::LONGEST_START,
    runner::{Runner, Start},
};

/// A runner that is still up after this long has got past its start-up.
const STAYS_UP: SignedDuration = SignedDuration::from_secs(30);
/// Longer than most images take to pull.
const SLOW_START: SignedDuration = SignedDuration::from_mins(5);
/// The exit code with which a runner says that GitHub refuses its version.
const OUTDATED: i32 = 7;
/// Per set, so that a mass retirement does not flood the API server.
const CHANGES_AT_ONCE: usize = 32;

/// What a runner needs next.
enum Care {
    Change(Change),
    Retire,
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
        if runner.see(pod, now) {
            self.judge(&name, now);
        }
    }

    /// Draws the lesson from a pod's new state.
    fn judge(&mut self, name: &RunnerName, now: Timestamp) {
        let runner = &self.runners[name];
        let is_current = self.policy().is_some_and(|policy| policy.template == runner.template);
        // What we or an operator sent away says nothing about the set.
        let is_leaving = runner.deleted.is_some() || runner.deregistered.is_some();
        match runner.state().clone() {
            PodState::Ended(exit) if runner.busy && !exit.is_clean() && !is_leaving => {
                let job = runner.assignment.as_ref().map_or("a job".into(), |assignment| {
                    format!("job {} of {}", assignment.job.id, assignment.details.repository)
                });
                self.tell(
                    Notice::RUNNER_DIED,
                    format!("runner {name} ended with {exit} while it ran {job}"),
                );
            }
            _ if runner.busy || is_leaving || !is_current => {}
            PodState::Running => self.health.reach(Milestone::Running),
            PodState::Stuck(problem) => self.fail(problem, Milestone::Running, now),
            // `run.sh` turns most failures into 0, so a clean exit is judged when GitHub has spoken.
            PodState::Ended(exit) if !exit.is_clean() => self.crashed(name, &exit, now),
            _ => {}
        }
    }

    pub fn crashed(&mut self, name: &RunnerName, exit: &Exit, now: Timestamp) {
        let problem = if exit.code == Some(OUTDATED) {
            let message = format!(
                "GitHub refuses the version of runner {name}; use a newer image in spec.template"
            );
            Problem::new(Reason::RunnerOutdated, message)
        } else {
            let message = format!(
                "runner {name} ended with {exit} before it took a job; check the image, command \
                 and resources in spec.template, and that pods can reach GitHub"
            );
            Problem::new(Reason::RunnerCrashing, message)
        };
        self.fail(problem, Milestone::Working, now);
    }

    fn fail(&mut self, problem: Problem, missed: Milestone, now: Timestamp) {
        self.tell(problem.reason.as_str(), problem.message.clone());
        self.health.fail(problem, missed, now);
    }

    /// A failure is over once a runner that started after it works.
    pub fn review_health(&mut self, clock: &mut Clock) {
        let Some(failed) = self.health.last_failure() else { return };
        let works = |runner: &Runner| {
            runner.born >= failed
                && (runner.busy
                    || (runner.is_running() && clock.reached(runner.state_since + STAYS_UP)))
        };
        if self.runners.values().any(works) {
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
            Some(Care::Retire) => self.retire(name, turn),
            None => {}
        }
    }

    fn care(&self, runner: &Runner, turn: &mut Turn) -> Option<Care> {
        let (job, timing) = (runner.assignment.as_ref(), &turn.install.timing);
        let is_marked = runner.marked_busy.is_some_and(|marked| marked.is_some() || job.is_none());
        let is_finished =
            runner.completed().is_some_and(|at| turn.clock.reached(at + timing.completed_wait));

        let change = if runner.deleted == Some(Grace::Short) {
            return None;
        } else if runner.exit().is_some() || (is_finished && runner.deregistered.is_some()) {
            Change::Delete(Grace::Short)
        } else if runner.busy && !is_marked {
            Change::MarkBusy(job.map(|job| (job.job.clone(), Box::new(job.details.clone()))))
        } else if runner.deleted.is_some() {
            return None;
        } else if runner.busy {
            let has_no_job = runner
                .doubted_since
                .is_some_and(|since| since + timing.completed_wait <= self.audit.heard);
            return (is_finished || has_no_job).then_some(Care::Retire);
        } else {
            match runner.deregistered {
                None => return None,
                Some(_) if !runner.is_running() => Change::Delete(Grace::Guarded),
                Some(_) if !runner.marked_retiring => Change::MarkRetiring,
                Some(at) if turn.clock.reached(at + timing.exit_wait) => {
                    Change::Delete(Grace::Guarded)
                }
                Some(_) => return None,
            }
        };
        Some(Care::Change(change))
    }

    pub fn change(&mut self, name: &RunnerName, change: Change, turn: &mut Turn) {
        // The busy mark protects a job from drains, so it never queues.
        let has_room =
            self.changes_under_way < CHANGES_AT_ONCE || matches!(change, Change::MarkBusy(_));
        if has_room && self.runner(name).cluster_call.begin(&mut turn.clock) {
            self.changes_under_way += 1;
            turn.act(&self.key, name, Action::Change(change));
        }
    }

    pub fn changed(&mut self, name: &RunnerName, change: Change, effect: Effect, now: Timestamp) {
        let runner = self.runner(name);
        match effect {
            Effect::Failed => return runner.cluster_call.failed(now, LONGEST_RETRY),
            Effect::PodGone => runner.gone = true,
            Effect::Applied => match change {
                Change::MarkBusy(job) => runner.marked_busy = Some(job.map(|(job, _)| job.id)),
                Change::MarkRetiring => runner.marked_retiring = true,
                Change::Delete(grace) => {
                    runner.deleted = Some(grace);
                    runner.gone |= runner.pod.is_none();
                }
            },
        }
        runner.cluster_call.succeeded();
    }
}
