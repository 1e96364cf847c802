//! Ready-made additions to the runner's pod.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::any_object;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContainerMode {
    /// `dind`, `kubernetes` (or `k8s`) or `kubernetes-novolume`.
    #[serde(default, rename = "type")]
    #[schemars(length(max = 64))]
    #[x_kube(validation = Rule::new("self.matches('(?i)^[[:space:]]*(dind|(kubernetes|k8s)(-novolume)?)?[[:space:]]*$')").message("must be dind, kubernetes or kubernetes-novolume"))]
    pub kind: String,
    /// For `kubernetes`: the PersistentVolumeClaimSpec of each pod's work folder.
    /// Default: 10Gi of the default storage class.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub kubernetes_mode_work_volume_claim: Option<Value>,
    /// For `dind`: the Docker daemon's container.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dind: Option<Dind>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Dind {
    /// Default: `docker:dind`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Requests and limits of the daemon. On cgroup v2, the containers that a job starts are outside them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub resources: Option<Value>,
    /// A mirror of Docker Hub, such as `https://mirror.internal`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub registry_mirror: Option<String>,
    /// More flags for dockerd, such as `--mtu=1400`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extra_args: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NetworkWait {
    /// What must answer with a status below 500. Default: GitHub's API.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// After this long the runner starts all the same. Default: `1m`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<String>,
}
