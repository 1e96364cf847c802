//! The changes of a runner that matter to its set.

use startline_model::Problem;

use crate::runner::end::{EndCause, UnexplainedExit};

/// How far a runner's start got, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Milestone {
    Created,
    Registered,
    Running,
    /// It took a job, or has stayed up.
    Working,
}

#[derive(Debug)]
pub enum Transition {
    Reached(Milestone),
    /// A call failed, so the start did not reach this milestone.
    Missed(Milestone, Problem),
    /// Its pod has a node, but its container does not start.
    Stuck(Problem),
    /// With the job that it had taken, in words.
    Ended(EndCause, Option<String>),
    /// Its pod outstays its job or its runner. With the message for the warning Event.
    Hung(String),
    /// It has ended, and GitHub may still have its registration.
    Orphaned {
        id: Option<u64>,
        may_run: bool,
        unexplained: Option<UnexplainedExit>,
    },
    /// Its pod is gone, and the set has forgotten it.
    Removed,
}
