//! Labels, annotations and object names. Running pods carry them across upgrades: never rename one.

use startline_model::SetKey;

/// Label on a set's Lease, pods, Secrets and disruption budget: the set's idempotency key.
pub const KEY: &str = "startline.dev/key";
/// Selects what does not have that label.
pub const WITHOUT_KEY: &str = "!startline.dev/key";
/// One-way label on a pod whose runner has taken a job.
pub const BUSY: &str = "startline.dev/busy";
/// One-way label on a pod that the agent has chosen to delete; the value is when, in Unix seconds.
pub const RETIRING: &str = "startline.dev/retiring";
/// Annotation on a pod: GitHub's id of its runner.
pub const RUNNER_ID: &str = "startline.dev/runner-id";
/// Annotation on a pod: GitHub's id of the scale set that its runner is in, if any.
pub const SCALE_SET_ID: &str = "startline.dev/scale-set-id";
/// Annotation on a pod: a hash of all that it was made from.
pub const TEMPLATE: &str = "startline.dev/template";
/// Annotation on a pod that was made for a size: its runner's labels, with commas.
pub const RUNS_ON: &str = "startline.dev/runs-on";
/// Annotation on such a pod, and on a placeholder: the size, in its usual spelling.
pub const SIZE: &str = "startline.dev/size";

/// Label on a placeholder: its set's key. It has no [`KEY`], since it is no runner.
pub const PLACEHOLDER: &str = "startline.dev/placeholder";
/// Label on a runner that shares no node with a placeholder.
pub const CLEARS_NODE: &str = "startline.dev/clears-node";
/// The placeholders' PriorityClass, which all installs of a cluster share.
pub const HEADROOM_CLASS: &str = "startline-headroom";
/// Annotation on the Lease [`forecast`]: the stages of each workflow's last runs.
pub const FORECAST: &str = "startline.dev/forecast";

/// Label on a cache's volumes and snapshots: the cache's name.
pub const CACHE: &str = "startline.dev/cache";
/// Annotation on them: a hash of the cache's settings. One with another value is never used again.
pub const CACHE_SETTINGS: &str = "startline.dev/cache-settings";
/// Annotation on a cache's volume: the pod that has it. Without it, the volume is free.
pub const CACHE_POD: &str = "startline.dev/pod";
/// Annotation on a free volume: when it came back, in Unix seconds.
pub const CACHE_RETURNED: &str = "startline.dev/returned";

/// Annotations on a busy pod; also labels, where the value can be one.
pub const REPOSITORY: &str = "startline.dev/repository";
pub const WORKFLOW: &str = "startline.dev/workflow";
pub const JOB: &str = "startline.dev/job";
pub const JOB_ID: &str = "startline.dev/job-id";
pub const RUN_ID: &str = "startline.dev/run-id";

/// Annotation on a ScaleTarget that the sweeper wrote because a webhook delivery was lost.
pub const RECOVERED: &str = "startline.dev/recovered";

/// Annotation on the leader's Lease: every runner namespace that the install has had, with commas.
pub const RUNNER_NAMESPACES: &str = "startline.dev/runner-namespaces";

pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

/// The container that is the runner.
pub const RUNNER_CONTAINER: &str = "runner";
/// The volume through which a runner sees the label [`RETIRING`], in a pod that has it.
pub const NOTICE_VOLUME: &str = "startline-notice";
/// Names the folder in which the runner notes each offer of a job, for the guard.
pub const OFFERS_VARIABLE: &str = "RUNNER_PERFLOG";
/// The volume with the hook that measures a job, in a pod that has it.
pub const PEAKS_VOLUME: &str = "startline-peaks";
/// The key of the JIT config in the Secret that has the pod's name.
pub const JIT_CONFIG: &str = "jitconfig";
/// The Lease that the elected agent holds.
pub const LEADER_LEASE: &str = "startline-agent";
/// The history's pod, and the port on which it listens there.
pub const HISTORY_POD: (&str, u16) = ("startline-history-0", 8080);
/// The ConfigMap with the sweeper's cursors.
pub const SWEEPER_STATE: &str = "startline-sweeper";

/// The ConfigMap in which the chart lists the install's namespaces and their limits.
pub const NAMESPACES: &str = "startline-namespaces";
/// The ConfigMap in a team's namespace that names its install. Only the command reads it.
pub const TEAM: &str = "startline-team";
/// The Secret with the key by which the agent seals what it records on claims.
pub const SEAL_KEY: &str = "startline-agent";

/// Label on the Leases by which a key runs once among an install's teams.
pub const KEY_LEASE: &str = "startline.dev/key-lease";
/// Label on a pod whose container mode needs the API server. The chart's NetworkPolicy selects it.
pub const NEEDS_API: &str = "startline.dev/needs-api-server";
/// With a team's name, an annotation like [`RUNNER_NAMESPACES`] for that team.
pub const TEAM_RUNNER_NAMESPACES: &str = "runner-namespaces.startline.dev/";

pub const CLAIM_PREFIX: &str = "startline-";

/// The name of the Lease by which a set owns its key, and of its disruption budget.
pub fn claim(key: &SetKey) -> String {
    format!("{CLAIM_PREFIX}{key}")
}

/// The name of the Lease on which the agent keeps what this namespace's workflows need.
pub fn forecast(namespace: &str) -> String {
    format!("startline-forecast-{namespace}")
}
