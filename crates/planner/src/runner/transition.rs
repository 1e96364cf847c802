//! The changes of a runner that matter to its set.

use startline_model::{Problem, calls::ApiCall};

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

impl Milestone {
    /// The one that a start misses if this call fails.
    pub fn reached_by(call: ApiCall) -> Option<Self> {
        match call {
            ApiCall::CreatePod => Some(Self::Created),
            ApiCall::Register | ApiCall::CreateSecret => Some(Self::Registered),
            _ => None,
        }
    }
}

#[derive(Debug)]
pub enum Transition {
    Reached(Milestone),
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
