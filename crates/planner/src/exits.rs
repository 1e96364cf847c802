//! Why a runner ended. `run.sh` exits with 0 after a job, a bad config, a deleted registration and a
//! refused version alike, so the exit code alone tells little. The container's log is read first,
//! and then GitHub is asked.

use jiff::{SignedDuration, Timestamp};
use startline_model::{
    Problem, Reason, Removal, RunnerName,
    runner_log::{Ending, RunnerLog},
};

use crate::{Exit, Notice, health::Milestone, pods::STAYS_UP, pool::Pool};

/// The exit code with which runners from 2.333 on say that GitHub refuses their version.
const OUTDATED: i32 = 7;
/// The exit code of `run.sh` after that signal.
const SIGTERM: i32 = 143;
/// How long an unexplained exit holds its replacement back while nobody answers.
pub const LONGEST_INQUIRY: SignedDuration = SignedDuration::from_secs(15);

/// The exit of a runner that had no job that we know of, and that nobody had asked to stop.
#[derive(Clone, Debug)]
pub struct Inquiry {
    pub exit: Exit,
    pub since: Timestamp,
    /// How long its container ran, as far as we saw.
    pub ran_for: SignedDuration,
    pub has_read_log: bool,
}

impl Pool {
    /// Takes in that the runner's container has ended, after it ran for `ran_for`.
    pub fn ended(
        &mut self,
        name: &RunnerName,
        exit: Exit,
        ran_for: SignedDuration,
        now: Timestamp,
    ) {
        let runner = &self.runners[name];
        let is_current = self.policy().is_some_and(|policy| policy.template == runner.template);
        // A machine that shuts down without its kubelet's help leaves no mark but the signal.
        let is_signalled = exit.code == Some(SIGTERM) && ran_for >= STAYS_UP;
        let is_disrupted = runner.disruption().is_some() || is_signalled;
        if runner.busy {
            let job = runner.assignment.as_ref().map_or("a job".into(), |assignment| {
                format!("job {} of {}", assignment.job.id, assignment.details.repository)
            });
            if !exit.is_clean() && runner.completed().is_none() {
                let is_lost = is_disrupted || runner.sent_away;
                self.tell(
                    if is_lost { Notice::RUNNER_LOST } else { Notice::RUNNER_DIED },
                    format!("runner {name} ended with {exit} while it ran {job}"),
                );
            }
        } else if is_current && !is_disrupted && !runner.sent_away && !runner.retiring {
            let inquiry = Inquiry { exit, since: now, ran_for, has_read_log: false };
            self.runner(name).inquiry = Some(inquiry);
        }
    }

    pub fn log_read(&mut self, name: &RunnerName, log: RunnerLog, now: Timestamp) {
        let runner = self.runner(name);
        runner.cluster_call.succeeded();
        runner.see_log(log.has_exited, now);
        // Kubernetes can name a disruption a moment after the exit.
        let inquiry = runner.inquiry.take().filter(|_| runner.disruption().is_none());
        let Some(inquiry) = inquiry else { return };
        let problem = match log.ending {
            Some(Ending::RanJob) => {
                runner.busy = true;
                return self.ended(name, inquiry.exit, inquiry.ran_for, now);
            }
            Some(Ending::Outdated) => outdated(name),
            _ if inquiry.exit.code == Some(OUTDATED) => outdated(name),
            Some(Ending::Deregistered) => deregistered(name),
            Some(Ending::Failed(error)) => crashed(name, &format!("the error {error:?}")),
            None if !inquiry.exit.is_clean() => crashed(name, &inquiry.exit.to_string()),
            None => return runner.inquiry = Some(Inquiry { has_read_log: true, ..inquiry }),
        };
        self.fail(problem, Milestone::Working, now);
    }

    /// Judges a clean exit by what became of the registration: GitHub drops a runner after its job.
    pub fn judge_by_removal(
        &mut self,
        name: &RunnerName,
        inquiry: &Inquiry,
        removal: Removal,
        now: Timestamp,
    ) {
        match removal {
            Removal::Removed => {
                self.fail(crashed(name, &inquiry.exit.to_string()), Milestone::Working, now);
            }
            // Or it ran a short job whose events are late. Those then clear its name.
            Removal::Absent if inquiry.ran_for < STAYS_UP => {
                self.health.fail(deregistered(name), Milestone::Working, now);
                self.health.suspect(name.clone());
            }
            Removal::Absent | Removal::Busy => {}
        }
    }
}

fn outdated(name: &RunnerName) -> Problem {
    let message =
        format!("GitHub refuses the version of runner {name}; use a newer image in spec.template");
    Problem::new(Reason::RunnerOutdated, message)
}

fn deregistered(name: &RunnerName) -> Problem {
    let message = format!(
        "runner {name} ended before it took a job, since its registration was gone; check GitHub's \
         status, and that no other tool removes this scope's runners"
    );
    Problem::new(Reason::RunnerCrashing, message)
}

fn crashed(name: &RunnerName, how: &str) -> Problem {
    let message = format!(
        "runner {name} ended with {how} before it took a job; check the image, command and \
         resources in spec.template, and that pods can reach GitHub"
    );
    Problem::new(Reason::RunnerCrashing, message)
}
