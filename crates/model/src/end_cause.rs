//! What can cut a job short through no failing step of its own, and the fix for each.

use serde::{Deserialize, Serialize};

use crate::pod_record::memory;

/// The names are stored, and scripts may rely on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum EndCause {
    OutOfMemory,
    EvictedForDisk,
    /// Its node ran short of something other than disk, which the job itself may have caused.
    EvictedForPressure,
    Preempted,
    NodeReclaimed,
    NodeLost,
    PodDeleted,
    RunnerCrashed,
    /// Also stands for a cause that only a later release knows.
    #[serde(other)]
    PodVanished,
}

impl EndCause {
    /// The history stores a cause by its place here, so a new one goes last.
    pub const ALL: [Self; 9] = [
        Self::OutOfMemory,
        Self::EvictedForDisk,
        Self::EvictedForPressure,
        Self::Preempted,
        Self::NodeReclaimed,
        Self::NodeLost,
        Self::PodDeleted,
        Self::RunnerCrashed,
        Self::PodVanished,
    ];

    /// Its name, and the same for people.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::OutOfMemory => ("OutOfMemory", "Out of memory"),
            Self::EvictedForDisk => ("EvictedForDisk", "Evicted for disk"),
            Self::EvictedForPressure => ("EvictedForPressure", "Evicted for pressure"),
            Self::Preempted => ("Preempted", "Preempted"),
            Self::NodeReclaimed => ("NodeReclaimed", "Node reclaimed"),
            Self::NodeLost => ("NodeLost", "Node lost"),
            Self::PodDeleted => ("PodDeleted", "Pod deleted"),
            Self::RunnerCrashed => ("RunnerCrashed", "Runner crashed"),
            Self::PodVanished => ("PodVanished", "Pod vanished"),
        }
    }

    pub fn as_str(self) -> &'static str {
        self.names().0
    }

    pub fn title(self) -> &'static str {
        self.names().1
    }

    /// Its name in any letter case, with or without anything between the words.
    pub fn parse(text: &str) -> Option<Self> {
        let letters: String = text.chars().filter(char::is_ascii_alphabetic).collect();
        let is_named = |name: &str| name.eq_ignore_ascii_case(&letters);
        let is_oom = ["oom", "OOMKilled"].into_iter().any(is_named);
        Self::ALL
            .into_iter()
            .find(|it| is_named(it.as_str()))
            .or(is_oom.then_some(Self::OutOfMemory))
    }

    /// Whether the job cannot have caused it, so that another try is worth while.
    pub fn is_node_loss(self) -> bool {
        matches!(self, Self::NodeReclaimed | Self::NodeLost)
    }

    /// What happened, as a sentence.
    pub fn story(self, node: Option<&str>, memory_limit_mib: Option<i64>) -> String {
        let node = node.map_or("Its node".into(), |node| format!("Its node {node}"));
        match (self, memory_limit_mib) {
            (Self::OutOfMemory, Some(limit)) => {
                format!("It ran out of memory at its limit of {}.", memory(limit))
            }
            (Self::OutOfMemory, None) => format!("{node} ran out of memory, and it had no limit."),
            (Self::EvictedForDisk, _) => "Its pod was evicted for lack of disk space.".into(),
            (Self::EvictedForPressure, _) => format!("{node} ran short, and evicted its pod."),
            (Self::Preempted, _) => "A pod of higher priority took its pod's place.".into(),
            (Self::NodeReclaimed, _) => format!("{node} was reclaimed, drained or shut down."),
            (Self::NodeLost, _) => format!("{node} was lost: it stopped answering."),
            (Self::PodDeleted, _) => "Someone deleted its pod without waiting for the job.".into(),
            (Self::RunnerCrashed, _) => "Its runner was killed or crashed.".into(),
            (Self::PodVanished, _) => "Its pod went, and Kubernetes did not say why.".into(),
        }
    }

    pub fn fix(self) -> &'static str {
        match self {
            Self::OutOfMemory => {
                "Raise the memory request and limit in the set's spec.template, or run the job on a larger set."
            }
            Self::EvictedForDisk => {
                "Raise the ephemeral-storage request and limit in the set's spec.template, or give the nodes more disk."
            }
            Self::EvictedForPressure => {
                "Request as much memory as the job uses: a kubelet first evicts pods that are above their request."
            }
            Self::Preempted => {
                "Give the set's spec.template a higher priorityClassName, or nodes of its own."
            }
            Self::NodeReclaimed | Self::NodeLost => {
                "Run it again, which the set's spec.retry does by itself. If this is frequent, use on-demand nodes."
            }
            Self::PodDeleted => {
                "Delete runner pods without --force or --grace-period, and the job finishes first. The audit log tells who it was; Karpenter does it when a node's terminationGracePeriod ends."
            }
            Self::RunnerCrashed => {
                "Check whether a step kills the runner, and the image's entrypoint."
            }
            Self::PodVanished => "Check whether the agent could reach the API server at that time.",
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_cause_is_stored_and_typed_by_its_name() {
        for cause in EndCause::ALL {
            assert_eq!(json!(cause), cause.as_str());
            for typed in [cause.as_str().to_uppercase(), format!(" {}\r\n", cause.title())] {
                assert_eq!(EndCause::parse(&typed), Some(cause));
            }
        }
        assert_eq!(EndCause::parse("OOM"), Some(EndCause::OutOfMemory));
        assert_eq!(EndCause::parse("node"), None);
    }

    #[test]
    fn a_cause_from_a_later_release_is_no_reason_to_run_again() {
        let later: EndCause = serde_json::from_value(json!("MeteorStrike")).unwrap();
        assert!(!later.is_node_loss());
    }
}
