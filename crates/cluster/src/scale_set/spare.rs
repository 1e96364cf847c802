//! What a set keeps ready for its jobs, and what its status says of that: headroom and caches.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Quantity;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Headroom {
    /// Placeholders that are always there. Default: 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 1000))]
    pub min: Option<u32>,
    /// The most, with those for the jobs that running workflows are expected to add. Default: `min`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 1000))]
    pub max: Option<u32>,
    /// How long before an expected job its placeholder is made: the time that a node and the image
    /// take. Default: `90s`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lead: Option<String>,
    /// How long your node autoscaler keeps an empty node. For that long, a place that a pod has left
    /// needs no placeholder. Set it only if the nodes are this set's alone. Default: `0s`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nodes_stay: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cache {
    /// Up to 30 letters, digits and dashes.
    pub name: String,
    /// The folder in the runner's container. With dind, `/var/lib/docker` is the daemon's.
    #[schemars(length(max = 1024))]
    pub path: String,
    /// Of each volume, such as `20Gi`.
    pub size: Quantity,
    /// Default: the cluster's default class.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub storage_class_name: Option<String>,
    /// Who can write it. With `snapshot`, the default branches of `repositories`. With `reuse`, any
    /// job of the set but a fork's.
    pub mode: String,
    /// For `snapshot`: each as `owner/name`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub repositories: Vec<String>,
    /// For `snapshot`. Default: the driver's default class.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub volume_snapshot_class_name: Option<String>,
    /// The most volumes at once. Further pods get an empty folder. Default: 20.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1000))]
    pub max_volumes: Option<u32>,
    /// The age at which a volume or a snapshot is deleted. Default: `168h`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_age: Option<String>,
    /// How long a pod may wait for its volume before one without it takes its place. Default: `2m`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attach_timeout: Option<String>,
}

// Each field is written even when empty, since the status is merged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HeadroomStatus {
    /// `min` and the expected jobs, within `max` and `maxRunners`.
    pub wanted: u32,
    /// Placeholders that run, so that their node has the image.
    pub held: u32,
    /// Placeholders that wait for a node or for the image.
    pub pending: u32,
    /// The runs that expect the most jobs.
    pub runs: Vec<ExpectedRun>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ExpectedRun {
    pub repository: String,
    pub workflow: String,
    pub run_id: u64,
    /// Empty for the template's own.
    pub size: String,
    pub jobs: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct CacheStatus {
    pub name: String,
    /// Volumes that wait for a pod.
    pub free: u32,
    /// Volumes that a pod has, or has just had.
    pub in_use: u32,
    pub snapshots: u32,
}
