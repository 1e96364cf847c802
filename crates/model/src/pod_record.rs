//! What only the agent knows of a job: the pod that ran it, and how that ended.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{EndCause, job::readable_time};

/// The pod that ran the job. The agent writes this once the runner has ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PodRecord {
    /// The pod's name, which is its runner's.
    pub name: String,
    /// The ScaleSet that it belonged to.
    pub set: String,
    pub node: Option<String>,
    /// What all of its containers requested, in thousandths of a core.
    pub cpu_millis: u32,
    /// What all of its containers requested.
    pub memory_mib: u32,
    /// Of the container that ran out of memory, or else of the runner's.
    pub memory_limit_mib: Option<u32>,
    #[schemars(transform = readable_time)]
    pub created: Option<Timestamp>,
    /// When it got its node.
    #[schemars(transform = readable_time)]
    pub scheduled: Option<Timestamp>,
    /// When the runner's container started.
    #[schemars(transform = readable_time)]
    pub started: Option<Timestamp>,
    /// From when its time counts as the job's, and no longer as idle.
    #[schemars(transform = readable_time)]
    pub busy: Option<Timestamp>,
    #[schemars(transform = readable_time)]
    pub ended: Option<Timestamp>,
    /// What cut the runner short, if anything did.
    #[schemars(with = "Option<String>")]
    pub cause: Option<EndCause>,
    /// Kubernetes' own words for that.
    pub detail: Option<String>,
    /// What the job says that it used. It could lie, so this is only for advice.
    pub measured: Option<Measured>,
    /// Its node went, and its set has `spec.retry`, so the target stays for the sweeper.
    pub retry: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Measured {
    /// The most memory that the runner's container held, page cache included.
    pub peak_mib: u32,
    /// What that container requested.
    pub requested_mib: u32,
    pub cpu_seconds: u32,
}

impl PodRecord {
    /// For how many seconds the job held the pod.
    pub fn busy_seconds(&self) -> i64 {
        self.busy
            .zip(self.ended)
            .map_or(0, |(busy, ended)| ended.duration_since(busy).as_secs().max(0))
    }
}

/// What became of running a lost job again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Rerun {
    /// `Waiting`, `Refused`, `Started` or `Skipped`.
    #[schemars(with = "String")]
    pub state: RerunState,
    /// The same in words, with the reason.
    pub message: String,
    /// The attempt of the run in which the job runs again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u32>,
    /// When the sweeper found that.
    #[schemars(transform = readable_time)]
    pub at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RerunState {
    /// GitHub allows it only once the whole run has ended.
    Waiting,
    /// The credential lacks the permission. The sweeper keeps trying.
    Refused,
    Started,
    /// Also stands for a state that only a later release knows.
    #[serde(other)]
    Skipped,
}

impl Rerun {
    pub fn is_settled(&self) -> bool {
        matches!(self.state, RerunState::Started | RerunState::Skipped)
    }
}

/// Like `512 MiB` or `1.5 GiB`.
pub fn memory(mib: i64) -> String {
    match mib {
        ..1024 => format!("{mib} MiB"),
        _ => format!("{} GiB", (mib as f64 / 102.4).round() / 10.0),
    }
}
