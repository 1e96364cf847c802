//! What the planner is told about the cluster.

use jiff::{SignedDuration, Timestamp};
use startline_model::{ClaimId, Problem, RunnerName, SetKey, routing::Route, schedule::Timetable};

/// What is the same for all of an install's sets.
#[derive(Clone, Debug)]
pub struct Install {
    /// The agent's namespace, which is the install's identity.
    pub namespace: String,
    /// The cap over all sets.
    pub max_runners: Option<usize>,
    pub timing: Timing,
}

/// The waits that an operator may change.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// Between two readings of GitHub's runner list, at least.
    pub audit_interval: SignedDuration,
    /// How long idle, online runners must pass a job over before it is stalled.
    pub stall_after: SignedDuration,
    /// How long an idle runner may be offline.
    pub offline_after: SignedDuration,
    /// How long a retiring runner has to stop by itself, and a deleted pod to go, before we step in.
    pub exit_wait: SignedDuration,
    /// How long another process has to give its pod a config.
    pub config_wait: SignedDuration,
    /// How long a pod may run on after its job completed.
    pub completed_wait: SignedDuration,
    /// How long a completed target stays.
    pub keep_completed: SignedDuration,
}

impl Default for Timing {
    fn default() -> Self {
        let minutes = SignedDuration::from_mins;
        Self {
            audit_interval: minutes(1),
            stall_after: minutes(5),
            offline_after: minutes(2),
            exit_wait: SignedDuration::from_secs(5),
            config_wait: minutes(1),
            completed_wait: minutes(5),
            keep_completed: minutes(15),
        }
    }
}

/// A ScaleSet that has a key.
#[derive(Clone, Debug, PartialEq)]
pub struct Set {
    pub route: Route,
    pub created: Timestamp,
    /// Says how to reach GitHub. Opaque here: it is only compared, and recorded on the claim.
    pub connection: String,
    /// The rest of the spec, or what is wrong with it.
    pub policy: Result<Policy, Problem>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub timetable: Timetable,
    pub scale_down_delay: SignedDuration,
    pub overflow: Option<Overflow>,
    pub suspended: bool,
    /// A hash of what pods are made from.
    pub template: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Overflow {
    pub to: String,
    /// How long a pod may be unschedulable before it stops counting for a job.
    pub after: SignedDuration,
}

/// The lock on a key, and the owner of that key's pods.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub key: SetKey,
    pub uid: String,
    /// For compare-and-swap.
    pub version: String,
    pub record: ClaimRecord,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClaimRecord {
    pub install: String,
    /// The name of the ScaleSet that holds the claim, or held it last.
    pub set: String,
    /// Kept here so that runners can be deregistered after the set is gone.
    pub connection: String,
    /// Serials below this one may have been used.
    pub reserved: u64,
}

impl Claim {
    pub fn id(&self) -> ClaimId {
        ClaimId::new(&self.record.install, &self.uid)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub key: SetKey,
    pub name: RunnerName,
    pub created: Timestamp,
    pub template: String,
    pub runner_id: Option<u64>,
    pub busy: bool,
    /// The job that the pod says it runs.
    pub job_id: Option<u64>,
    /// When it was chosen to go.
    pub retiring: Option<Timestamp>,
    /// The grace period in seconds, once it is being deleted.
    pub deleting: Option<i64>,
    pub state: PodState,
    pub disruption: Option<Disruption>,
    /// Its idle runner exits by itself once the pod is marked retiring.
    pub stops_itself: bool,
}

/// What the cluster does to a pod through no fault of the pod's set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disruption {
    /// It is drained or preempted. Its guard still lets a job finish.
    Evicted,
    /// Its kubelet ends it whatever its guard does: the node shuts down, or is short of something.
    NodeGoing,
    /// Its node has fallen silent, or is gone. The pod's state may be out of date.
    NodeLost,
}

/// The state of the runner's container. Sidecars do not count.
#[derive(Clone, Debug, PartialEq)]
pub enum PodState {
    Starting,
    /// With the scheduler's message.
    Unschedulable(String),
    /// It has a node, but will not start.
    Stuck(Problem),
    Running,
    Ended(Exit),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Exit {
    /// `None` if the pod failed without the container's having ended, as in an eviction.
    pub code: Option<i32>,
    /// Kubernetes' word for it, such as `OOMKilled`.
    pub cause: String,
}

impl Exit {
    pub fn is_clean(&self) -> bool {
        self.code == Some(0)
    }
}

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.code {
            Some(code) => write!(f, "exit code {code} ({})", self.cause),
            None => f.write_str(&self.cause),
        }
    }
}
