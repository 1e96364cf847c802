//! The life of the runner's container in its pod. Sidecars do not count.

use crate::{
    input::{Exit, PodState},
    runner::end::UnexplainedExit,
};

#[derive(Debug)]
pub enum Container {
    /// Also while the cache does not show the pod. It is overdue once it is reported as slow.
    Starting {
        is_overdue: bool,
    },
    /// With the names of its scheduling gates. It is overdue like an unschedulable one.
    Gated {
        gates: String,
        is_overdue: bool,
    },
    /// With the scheduler's message. It is overdue once its job counts for the overflow set.
    Unschedulable {
        message: String,
        is_overdue: bool,
    },
    /// It has a node, but will not start.
    Stuck,
    Running,
    Ended {
        exit: Exit,
        unexplained: Option<UnexplainedExit>,
    },
    /// Only its log shows that it has exited. A kubelet reports nothing about a deleted pod until
    /// its sidecars have stopped too.
    EndedUnreported,
}

impl From<&PodState> for Container {
    fn from(state: &PodState) -> Self {
        match state {
            PodState::Starting => Self::Starting { is_overdue: false },
            PodState::Gated(gates) => Self::Gated { gates: gates.clone(), is_overdue: false },
            PodState::Unschedulable(message) => {
                Self::Unschedulable { message: message.clone(), is_overdue: false }
            }
            PodState::Stuck(_) => Self::Stuck,
            PodState::Running => Self::Running,
            PodState::Ended(exit) => Self::Ended { exit: exit.clone(), unexplained: None },
        }
    }
}

impl Container {
    pub fn is_running(&self) -> bool {
        matches!(self, Self::Running)
    }

    pub fn is_gated(&self) -> bool {
        matches!(self, Self::Gated { .. })
    }

    pub fn has_ended(&self) -> bool {
        matches!(self, Self::Ended { .. } | Self::EndedUnreported)
    }

    pub fn has_ended_cleanly(&self) -> bool {
        matches!(self, Self::Ended { exit, .. } if exit.is_clean())
            || matches!(self, Self::EndedUnreported)
    }

    pub fn unexplained(&self) -> Option<&UnexplainedExit> {
        let Self::Ended { unexplained, .. } = self else { return None };
        unexplained.as_ref()
    }

    pub fn take_unexplained(&mut self) -> Option<UnexplainedExit> {
        let Self::Ended { unexplained, .. } = self else { return None };
        unexplained.take()
    }

    pub fn set_overdue(&mut self, overdue: bool) {
        if let Self::Starting { is_overdue }
        | Self::Gated { is_overdue, .. }
        | Self::Unschedulable { is_overdue, .. } = self
        {
            *is_overdue = overdue;
        }
    }
}
