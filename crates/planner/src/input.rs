//! The cluster's objects, reduced to what the planner needs of them.

use jiff::{SignedDuration, Timestamp};
use startline_model::{
    ClaimId, Labels, Problem, RunnerName, SetKey, routing::Route, schedule::Timetable,
};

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
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing {
    /// The least time between two readings of GitHub's runner list.
    pub audit_interval: SignedDuration,
    /// How long idle, online runners must pass a job over before it is stalled.
    pub stall_after: SignedDuration,
    /// How long an idle runner may be offline.
    pub offline_after: SignedDuration,
    /// How long a retiring runner has to stop by itself, and a deleted pod to go, before we look
    /// into it.
    pub exit_wait: SignedDuration,
    /// How long a pod that an earlier agent created may be without a JIT config.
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

/// A ScaleSet whose URL, runner group and labels can be read, so that it has a key.
#[derive(Clone, Debug, PartialEq)]
pub struct Set {
    pub route: Route,
    pub created: Timestamp,
    /// How to reach GitHub. Opaque here: it is only compared, and recorded on the set's Lease.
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
    pub github_scale_set: Option<GithubScaleSet>,
    pub headroom: Option<HeadroomPolicy>,
    pub caches: Vec<CachePolicy>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HeadroomPolicy {
    pub min: usize,
    pub max: usize,
    /// How long before a job its placeholder is made: the time for a node and its image.
    pub lead: SignedDuration,
    /// How long a place that a pod has left can be counted on.
    pub nodes_stay: SignedDuration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CachePolicy {
    pub name: String,
    /// A hash of what its volumes are, and of who may write them.
    pub settings: String,
    /// The repositories whose default branch writes it, in lower case. `None` is the mode `reuse`.
    pub snapshots_from: Option<Vec<String>>,
    pub max_volumes: usize,
    pub max_age: SignedDuration,
    pub attach_timeout: SignedDuration,
}

/// The scale set at GitHub that a set listens on.
#[derive(Clone, Debug, PartialEq)]
pub struct GithubScaleSet {
    pub name: String,
    /// Equal for all sets that mean the same scale set. Only one of them may have it.
    pub identity: SetKey,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Overflow {
    pub to: String,
    /// How long a pod may be unschedulable before it stops counting for a job.
    pub after: SignedDuration,
}

/// A set's Lease: the lock on its key, and the owner of its pods.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub key: SetKey,
    pub uid: String,
    /// The `resourceVersion`, for compare-and-swap.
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
    /// Runner names end in a serial number. Those below this one may have been used.
    pub reserved: u64,
}

impl Claim {
    pub fn id(&self) -> ClaimId {
        ClaimId::new(&self.record.install, &self.uid)
    }
}

/// A runner's pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub key: SetKey,
    pub name: RunnerName,
    pub uid: String,
    pub created: Timestamp,
    pub template: String,
    /// The labels of the job that chose its size, which its runner has in place of the set's.
    pub runs_on: Option<Labels>,
    pub runner_id: Option<u64>,
    /// The scale set at GitHub that its runner is in.
    pub scale_set: Option<u64>,
    pub busy: bool,
    /// The job that the pod says it runs.
    pub job_id: Option<u64>,
    /// When it was labelled as retiring.
    pub retiring: Option<Timestamp>,
    /// The grace period in seconds, once it is being deleted.
    pub deleting: Option<i64>,
    pub state: PodState,
    pub disruption: Option<Disruption>,
    /// Its idle runner exits by itself once the pod is marked retiring.
    pub stops_itself: bool,
    /// An earlier release made it, whose guard does not see a job until its worker runs.
    pub has_old_guard: bool,
    /// Someone has changed a label or an annotation that we rely on.
    pub is_edited: bool,
    /// Its kubelet does not find the Secret with its JIT config.
    pub lacks_secret: bool,
}

/// What the cluster does to a pod through no fault of the pod's set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disruption {
    /// It is drained or preempted. Its preStop hook still lets a job finish.
    Evicted,
    /// Its kubelet ends it whatever its preStop hook does: the node shuts down, or is short of
    /// something.
    NodeGoing,
    /// Its node is unreachable or gone. The pod's state may be out of date.
    NodeLost,
}

/// The state of the runner's container. Sidecars do not count.
#[derive(Clone, Debug, PartialEq)]
pub enum PodState {
    Starting,
    /// With the names of the scheduling gates that hold it.
    Gated(String),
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
    pub(crate) fn completed() -> Self {
        Self { code: Some(0), cause: "Completed".into() }
    }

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
