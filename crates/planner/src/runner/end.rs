//! Why a runner ended. `run.sh` exits with 0 after a job, a bad config, a deleted registration and
//! a refused version alike, so the exit code alone tells little. For a runner with no known job,
//! the container's log is read first, and then GitHub is asked.

use jiff::{SignedDuration, Timestamp};
use startline_model::{Problem, Reason, Removal, RunnerName, runner_log::Ending};

use crate::{clock::Clock, input::Exit, step::Warning};

/// A runner that is still up after this long has got past its start-up.
pub const STARTUP: SignedDuration = SignedDuration::from_secs(30);
/// The exit code with which runners from 2.333 on say that GitHub refuses their version.
const OUTDATED: i32 = 7;
/// How long an unexplained exit holds its replacement back while nobody answers.
const MAX_UNEXPLAINED: SignedDuration = SignedDuration::from_secs(15);

#[derive(Clone, Debug, PartialEq)]
pub enum EndCause {
    JobDone,
    /// Its pod was deleted, or it had no job and was about to be retired.
    Retired(Exit),
    /// Its pod was evicted or preempted, or its node went.
    Disrupted(Exit),
    /// Its pod is gone, and its container's end was never reported.
    Vanished,
    /// Kubernetes' reason is in the exit, such as `OOMKilled`.
    Crashed(Exit),
    /// With the error in its log.
    Failed(String),
    /// GitHub refuses its version.
    Outdated,
    /// Its log says that its registration was gone.
    Deregistered,
    /// It ended early and GitHub no longer has it. It may yet turn out to have run a short job.
    ProbablyDeregistered,
}

impl EndCause {
    /// The reason and message of the warning Event, if the runner ended like this during `job`.
    pub fn job_lost(&self, name: &RunnerName, job: &str) -> Option<(&'static str, String)> {
        let ended = |exit| format!("runner {name} ended with {exit} while it ran {job}");
        Some(match self {
            Self::Retired(exit) | Self::Disrupted(exit) => (Warning::RUNNER_LOST, ended(exit)),
            Self::Crashed(exit) => (Warning::RUNNER_DIED, ended(exit)),
            Self::Vanished => {
                (Warning::RUNNER_LOST, format!("the pod of runner {name} vanished during its job"))
            }
            _ => return None,
        })
    }

    /// What is wrong with the set, if the runner ended like this before it took a job.
    pub fn problem(&self, name: &RunnerName) -> Option<Problem> {
        let crashed = |how: String| {
            format!(
                "runner {name} ended with {how} before it took a job; check the image, command and \
                 resources in spec.template, and that pods can reach GitHub"
            )
        };
        let message = match self {
            Self::JobDone | Self::Retired(_) | Self::Disrupted(_) | Self::Vanished => return None,
            Self::Crashed(exit) => crashed(exit.to_string()),
            Self::Failed(error) => crashed(format!("the error {error:?}")),
            Self::Outdated => format!(
                "GitHub refuses the version of runner {name}; use a newer image in spec.template"
            ),
            Self::Deregistered | Self::ProbablyDeregistered => format!(
                "runner {name} ended before it took a job, since its registration was gone; check \
                 GitHub's status, and that no other tool removes this scope's runners"
            ),
        };
        let is_outdated = *self == Self::Outdated;
        Some(Problem::new(
            if is_outdated { Reason::RunnerOutdated } else { Reason::RunnerCrashing },
            message,
        ))
    }
}

/// The exit of a runner that had no job that we know of, and that nobody had asked to stop.
#[derive(Clone, Debug)]
pub struct UnexplainedExit {
    exit: Exit,
    at: Timestamp,
    was_past_startup: bool,
    has_read_log: bool,
}

impl UnexplainedExit {
    pub fn new(exit: Exit, at: Timestamp, was_past_startup: bool) -> Self {
        Self { exit, at, was_past_startup, has_read_log: false }
    }

    pub fn needs_log(&self) -> bool {
        !self.has_read_log
    }

    /// Whether the runner's replacement still waits, in case this exit turns out to be a failure.
    pub fn holds_replacement(&self, clock: &mut Clock) -> bool {
        !clock.reached(self.at + MAX_UNEXPLAINED)
    }

    /// The cause that the end of the runner's log shows. Without one, GitHub is asked next.
    pub fn explain_by_log(&mut self, ending: Option<Ending>) -> Option<EndCause> {
        self.has_read_log = true;
        let crashed = (!self.exit.is_clean()).then(|| EndCause::Crashed(self.exit.clone()));
        match ending {
            Some(Ending::RanJob) => crashed.or(Some(EndCause::JobDone)),
            Some(Ending::Outdated) => Some(EndCause::Outdated),
            _ if self.exit.code == Some(OUTDATED) => Some(EndCause::Outdated),
            Some(Ending::Deregistered) => Some(EndCause::Deregistered),
            Some(Ending::Failed(error)) => Some(EndCause::Failed(error)),
            None => crashed,
        }
    }

    /// The cause that the answer to its deregistration shows: GitHub drops a runner after its job.
    pub fn explain_by_removal(self, removal: Removal) -> EndCause {
        match removal {
            Removal::Removed => EndCause::Crashed(self.exit),
            Removal::Absent if !self.was_past_startup => EndCause::ProbablyDeregistered,
            Removal::Absent | Removal::Busy => EndCause::JobDone,
        }
    }
}
