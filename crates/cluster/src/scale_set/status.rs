//! What the agent reports about a set.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use startline_model::{Held, Problem, Reason};

use super::{CacheStatus, HeadroomStatus};

/// False while the set is broken and starts no runners.
pub const READY: &str = "Ready";
/// False while jobs wait for more than a pod's start.
pub const SCALING: &str = "Scaling";
/// False while jobs could reach the GitHub credentials, their node or other jobs.
pub const ISOLATED: &str = "Isolated";
/// False while the cluster's CRDs are older than the agent.
pub const CRDS_CURRENT: &str = "CrdsCurrent";
/// False while the set works, but not as its spec says.
pub const CONFIGURED: &str = "Configured";
/// False while a drain could evict one of the set's running jobs.
pub const DRAINS_GUARDED: &str = "DrainsGuarded";
/// False while jobs run, but something is not recorded or cleaned up.
pub const MAINTAINED: &str = "Maintained";
/// There only with `spec.githubScaleSet`. False while a source of its jobs fails, and unknown until
/// its session is open.
pub const LISTENING: &str = "Listening";
/// There, and true, only while the spec has a mistake. Helm and Flux then stop waiting for `Ready`.
pub const STALLED: &str = "Stalled";

// Helm and Flux take an object without a status for ready, so a new set has one that is out of date.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("default" = {"observedGeneration": -1}))]
#[serde(rename_all = "camelCase")]
pub struct ScaleSetStatus {
    /// The idempotency key, which is also the `startline.dev/key` label of the set's pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Since when the set has had that key. Of two teams' sets for a job, the earlier one gets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_since: Option<Time>,
    /// The generation of the spec that this status is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Jobs that need a runner.
    #[serde(default)]
    pub waiting: u32,
    /// Those of them that idle, online runners have passed over.
    #[serde(default)]
    pub stalled: u32,
    /// Live pods: starting, idle, busy and retiring together.
    #[serde(default)]
    pub runners: u32,
    /// Pods whose runner does not run yet.
    #[serde(default)]
    pub starting: u32,
    /// Runners that are free for a job.
    #[serde(default)]
    pub idle: u32,
    /// Runners that have taken a job.
    #[serde(default)]
    pub busy: u32,
    /// Pods without a job that are being deleted.
    #[serde(default)]
    pub retiring: u32,
    /// How many of the busy runners GitHub gave to other sets' jobs, by the name of that set.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub busy_for: BTreeMap<String, u32>,
    /// The new URL of a repository that was renamed or transferred, while GitHub redirects to it.
    /// Jobs under that name count as this set's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moved_to: Option<String>,
    /// The repositories that its runner group admits, or `*`. Only in a namespace that is limited
    /// to runner groups, which hears of no other repository's jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group_repositories: Option<Vec<String>>,
    /// What the listener knows. Only with `spec.githubScaleSet`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub github_scale_set: Option<GithubScaleSetStatus>,
    /// Running totals of the time for which its pods had a node and no job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_time: Option<IdleTime>,
    /// Its placeholders, and the runs that they are for. Only with `spec.headroom`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headroom: Option<HeadroomStatus>,
    /// What each cache has, until the last of it is deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub caches: Vec<CacheStatus>,
    /// `Ready`, `Scaling`, and warnings. A false one names the cause and the fix.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

// Each field is written even when empty, since the status is merged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct GithubScaleSetStatus {
    /// GitHub's id of the scale set.
    pub id: Option<u64>,
    /// The id of the last message session, which a new leader ends. It is no credential.
    pub session: Option<String>,
    /// The scale set has as many jobs as `maxRunners`, so GitHub need not tell of further ones.
    pub at_capacity: bool,
    /// The hour in which the webhook last told of one of the set's jobs, for up to a day.
    pub webhook_heard: Option<Time>,
}

/// The totals go down a little when a pod turns out to have had a job all along.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct IdleTime {
    /// Up to when they are counted.
    pub until: Option<Time>,
    pub pod_seconds: i64,
    /// Those seconds times the pods' CPU requests, in thousandths of a core.
    pub cpu_milli_seconds: i64,
    /// Those seconds times the pods' memory requests.
    pub memory_mib_seconds: i64,
}

impl IdleTime {
    pub fn new(held: Held, until: Timestamp) -> Self {
        let Held { pod_seconds, cpu_milli_seconds, memory_mib_seconds } = held;
        let until = Timestamp::from_second(until.as_second()).ok().map(Time);
        Self { until, pod_seconds, cpu_milli_seconds, memory_mib_seconds }
    }

    pub fn held(&self) -> Held {
        let Self { pod_seconds, cpu_milli_seconds, memory_mib_seconds, .. } = *self;
        Held { pod_seconds, cpu_milli_seconds, memory_mib_seconds }
    }
}

impl ScaleSetStatus {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == kind)
    }

    /// What a condition reports, if it is false.
    pub fn problem(&self, kind: &str) -> Option<Problem> {
        let condition = self.condition(kind).filter(|condition| condition.status == "False")?;
        // A reason from a newer agent is still a problem.
        let reason = Reason::parse(&condition.reason).unwrap_or(Reason::InvalidSpec);
        Some(Problem::new(reason, &condition.message))
    }
}
