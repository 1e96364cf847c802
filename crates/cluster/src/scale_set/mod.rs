//! The ScaleSet: the one object that users write.

mod network;
mod retry;
mod runner;
mod sizes;
mod spare;
mod status;

use kube::{CustomResource, KubeSchema, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use startline_model::{
    GithubUrl, Labels, Problem, Reason, SetKey,
    ownership::Standing,
    routing::{Repositories, Route},
    schedule::Schedule,
    text::tidy,
};

pub use network::*;
pub use retry::Retry;
pub use runner::*;
pub use sizes::*;
pub use spare::*;
pub use status::*;

/// A kind of runner: whose jobs it takes, and the pod that each of them gets.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(group = "startline.dev", version = "v1alpha1", kind = "ScaleSet", namespaced)]
#[kube(status = "ScaleSetStatus", category = "startline")]
#[kube(doc = "A kind of GitHub Actions runner, of which every queued job gets a fresh one.")]
#[kube(printcolumn(
    name = "Ready",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='Ready')].status"
))]
#[kube(printcolumn(name = "Waiting", type_ = "integer", json_path = ".status.waiting"))]
#[kube(printcolumn(name = "Starting", type_ = "integer", json_path = ".status.starting"))]
#[kube(printcolumn(name = "Idle", type_ = "integer", json_path = ".status.idle"))]
#[kube(printcolumn(name = "Busy", type_ = "integer", json_path = ".status.busy"))]
#[kube(printcolumn(name = "Max", type_ = "integer", json_path = ".spec.maxRunners"))]
#[kube(printcolumn(
    name = "Reason",
    type_ = "string",
    json_path = ".status.conditions[?(@.status=='False')].reason"
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Labels", type_ = "string", json_path = ".spec.labels", priority = 1))]
#[kube(printcolumn(
    name = "GitHub",
    type_ = "string",
    json_path = ".spec.githubConfigUrl",
    priority = 1
))]
#[kube(printcolumn(
    name = "Message",
    type_ = "string",
    json_path = ".status.conditions[?(@.status=='False')].message",
    priority = 1
))]
#[x_kube(validation = Rule::new("!has(self.minRunners) || !has(self.maxRunners) || self.minRunners <= self.maxRunners").message("minRunners must not be above maxRunners"))]
#[serde(rename_all = "camelCase")]
pub struct ScaleSetSpec {
    /// The repository, organization or enterprise, such as `https://github.com/acme`.
    #[schemars(length(min = 1, max = 512))]
    #[x_kube(validation = Rule::new("self.matches('[^/]/+[^/]') && !self.matches('://[^/]*/*$')").message("must name an organization, repository or enterprise, like https://github.com/acme"))]
    pub github_config_url: String,
    /// GitHub's REST API, where it is not at the usual place for that host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512))]
    pub github_api_url: Option<String>,
    /// The credential may go to GitHub over plain `http`, where anyone on the way can read it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_http: bool,
    /// The Secret in this namespace with `github_token`, or with `github_app_id`,
    /// `github_app_private_key` and optionally `github_app_installation_id`.
    #[schemars(length(min = 1, max = 253))]
    pub github_config_secret: String,
    /// More Secrets of that form. Each credential adds its rate budget to the set's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub additional_github_config_secrets: Vec<String>,
    /// The runners' labels. A job matches when all of its `runs-on` labels are here.
    #[schemars(length(min = 1, max = 100), inner(length(min = 1, max = 256)))]
    #[x_kube(validation = Rule::new("self.all(label, !label.contains(','))").message("a label cannot hold a comma: give each its own list item"))]
    pub labels: Vec<String>,
    /// The runner group, by name. Default: `Default`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub runner_group: Option<String>,
    /// Be a scale set at GitHub too, and listen there for jobs. The set then needs no webhook.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub github_scale_set: Option<GithubScaleSet>,

    /// Idle runners kept ready. Default: 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_runners: Option<u32>,
    /// The most pods at once; further jobs wait their turn. Default: no cap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_runners: Option<u32>,
    /// How long a surplus runner may stay, such as `5m`. Default: `30s`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    #[x_kube(validation = Rule::new("self.matches('^ *(0|[0-9].*[A-Za-z])\\\\s*$')").message("must be a duration with a unit, like 30s or 5m"))]
    pub scale_down_delay: Option<String>,
    /// Times with other bounds. Where they overlap, the first in the list counts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub schedules: Vec<Schedule>,
    /// Keep nodes ready with placeholder pods, which runners push aside. Default: none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub headroom: Option<Headroom>,
    /// Among matching sets the highest gets the job, and it goes first under the install's cap.
    /// Default: 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
    /// Another set that starts runners for the jobs that this one has no room or nodes for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overflow: Option<Overflow>,
    /// Which repositories' jobs start runners. GitHub may still hand an idle runner any job of its
    /// group, so this is not access control.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repositories: Option<Repositories>,
    /// Have the sweeper run a job again whose node was reclaimed or lost. Default: off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
    /// Start no runners and retire the idle ones. Running jobs finish.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspend: bool,

    /// The proxy through which the agent and the runners reach GitHub.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proxy: Option<Proxy>,
    /// A private CA for GitHub's certificate.
    #[serde(default, rename = "githubServerTLS", skip_serializing_if = "Option::is_none")]
    pub github_server_tls: Option<ServerTls>,
    /// Start the runner only once the network answers, for meshes whose sidecar comes up late.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait_for_network: Option<NetworkWait>,
    /// Make pods that meet the `restricted` Pod Security Standard. Jobs then have no sudo.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hardened: bool,
    /// How jobs get containers of their own. Default: they cannot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container_mode: Option<ContainerMode>,
    /// Let a job choose its pod with a label such as `linux/large`. It needs the webhook.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sizes: Option<Sizes>,
    /// Folders that earlier jobs have warmed. Every job of the set can read them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub caches: Vec<Cache>,
    /// A PodTemplateSpec. The container named `runner` is the runner.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub template: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GithubScaleSet {
    /// Its name at GitHub, which is one more label. One of that name in the runner group is
    /// adopted. Default: the ScaleSet's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 255))]
    pub name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Overflow {
    /// The name of a ScaleSet in this namespace. It takes only jobs that it matches.
    #[schemars(length(min = 1, max = 253))]
    pub to: String,
    /// How long a pod may be unschedulable before its job overflows. Default: `2m`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<String>,
}

/// The schema of a free-form object. Inlining Kubernetes' own schemas would make the CRD too large
/// for `kubectl apply`, so the agent has the API server check such fields in a dry run.
pub(crate) fn any_object(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// An `InvalidSpec` problem with one field.
pub fn invalid(field: &str, cause: impl std::fmt::Display) -> Problem {
    Problem::new(Reason::InvalidSpec, format!("spec.{field}: {cause}"))
}

impl ScaleSet {
    /// How the set takes part in routing. A set without a usable URL and labels takes none.
    pub fn route(&self) -> Result<Route, Problem> {
        let spec = &self.spec;
        let url: GithubUrl =
            spec.github_config_url.parse().map_err(|cause| invalid("githubConfigUrl", cause))?;
        let labels: Labels = spec.labels.iter().collect();
        if labels.as_slice().is_empty() {
            return Err(invalid("labels", "all are blank; list those that `runs-on` names"));
        }
        Ok(Route {
            namespace: self.namespace().unwrap_or_default(),
            name: self.name_any(),
            key: SetKey::new(&url, spec.runner_group.as_deref(), &labels),
            url,
            labels,
            priority: spec.priority.unwrap_or_default(),
            repositories: spec.repositories.clone().unwrap_or_default(),
            sizes: spec.sizes.as_ref().map(|sizes| sizes.offered().into()),
            broken: spec.suspend || self.problem(READY).is_some(),
        })
    }

    /// The name of its scale set at GitHub, if it asks for one.
    pub fn github_scale_set(&self) -> Option<String> {
        let name = self.spec.github_scale_set.as_ref()?.name.as_deref().map(tidy);
        Some(name.filter(|name| !name.is_empty()).map_or_else(|| self.name_any(), Into::into))
    }

    /// What the agent has recorded about the set under this key. An edit may have changed the key.
    pub fn standing(&self, key: &SetKey) -> Standing {
        let status = self.status.as_ref().filter(|it| it.key.as_deref() == Some(key.as_str()));
        Standing {
            key_since: status.and_then(|it| it.key_since.as_ref()).map(|time| time.0),
            group_repositories: status.and_then(|it| it.group_repositories.clone()),
        }
    }

    /// What a condition reports, if it is false.
    pub fn problem(&self, condition: &str) -> Option<Problem> {
        self.status.as_ref()?.problem(condition)
    }
}
