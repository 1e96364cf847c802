//! A placeholder: a pod that needs what a runner's pod needs of a node, and only sleeps.

use serde_json::{Map, Value, json};

use super::{SET_LABEL, template::DAEMON};
use crate::names;

/// The lowest priority for which cluster-autoscaler still adds a node.
const PRIORITY: i32 = -10;
/// Then it ends, and the agent makes another. So none holds its node for long, even without an agent.
const LIFETIME_SECONDS: &str = "3600";
/// What decides where a pod runs, whether it is admitted, and whether it gets its images.
const PLACEMENT: [&str; 13] = [
    "affinity",
    "hostNetwork",
    "hostUsers",
    "imagePullSecrets",
    "nodeSelector",
    "os",
    "resources",
    "runtimeClassName",
    "schedulerName",
    "securityContext",
    "serviceAccountName",
    "tolerations",
    "topologySpreadConstraints",
];

/// Takes a runner's template, and gives a placeholder's.
pub fn like(template: &Value) -> Value {
    let pod = &template["spec"];
    let mut spec = picked(pod, &PLACEMENT);
    let list = |name: &str| pod[name].as_array().into_iter().flatten();
    let runner = list("containers").find(|it| it["name"] == names::RUNNER_CONTAINER);
    let runner = runner.unwrap_or(&Value::Null);
    spec["containers"] = list("containers").map(|it| sleeper(it, runner, true)).collect();
    let is_sidecar = |container: &Value| container["restartPolicy"] == "Always";
    spec["initContainers"] =
        list("initContainers").map(|it| sleeper(it, runner, is_sidecar(it))).collect();
    for (field, value) in [
        ("priorityClassName", json!(names::HEADROOM_CLASS)),
        // The API server refuses the pod if the class says otherwise.
        ("priority", json!(PRIORITY)),
        ("preemptionPolicy", json!("Never")),
        // A runner waits until its victim is gone.
        ("terminationGracePeriodSeconds", json!(0)),
        ("restartPolicy", json!("Never")),
        ("automountServiceAccountToken", json!(false)),
        ("enableServiceLinks", json!(false)),
    ] {
        spec[field] = value;
    }
    keep_away_from(names::CLEARS_NODE, &mut spec);

    // A Service or a budget must not take it for a runner, so it has only the labels that place it.
    let rules = json!([pod["affinity"], pod["topologySpreadConstraints"]]).to_string();
    let labels = template["metadata"]["labels"].as_object().into_iter().flatten();
    let labels =
        labels.filter(|(key, _)| *key == SET_LABEL || rules.contains(&format!("\"{key}\"")));
    let labels = Map::from_iter(labels.map(|(key, value)| (key.clone(), value.clone())));
    let mut annotations = picked(&template["metadata"]["annotations"], &[names::SIZE]);
    annotations[names::SAFE_TO_EVICT] = json!("true");
    json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec})
}

/// Only the runner's image and Docker's are sure to have `sleep`, so the former stands in for others.
fn sleeper(container: &Value, runner: &Value, stays: bool) -> Value {
    let source = if container["name"] == DAEMON { container } else { runner };
    let mut sleeper = picked(container, &["name", "resources", "ports", "restartPolicy"]);
    sleeper["image"] = source["image"].clone();
    sleeper["imagePullPolicy"] = source["imagePullPolicy"].clone();
    sleeper["command"] = json!(["sleep", if stays { LIFETIME_SECONDS } else { "0" }]);
    let mut security = runner["securityContext"].as_object().cloned().unwrap_or_default();
    security.remove("privileged");
    sleeper["securityContext"] = security.into();
    super::drop_nulls(&mut sleeper);
    sleeper
}

/// GitHub's hooks put a job's pod on its runner's node without the scheduler, so it cannot preempt.
/// A runner with this template clears its node of placeholders beforehand.
pub fn clear_node_for(template: &mut Value) {
    template["metadata"]["labels"][names::CLEARS_NODE] = json!("true");
    keep_away_from(names::PLACEHOLDER, &mut template["spec"]);
}

/// Both sides need the rule. When a pod goes, the scheduler looks again only at those whose own rule
/// named it, and leaves the others for 5 minutes.
fn keep_away_from(label: &str, spec: &mut Value) {
    const RULES: &str = "requiredDuringSchedulingIgnoredDuringExecution";
    let rule = json!({
        "labelSelector": {"matchExpressions": [{"key": label, "operator": "Exists"}]},
        "namespaceSelector": {},
        "topologyKey": "kubernetes.io/hostname",
    });
    let map = |value: &Value| Value::from(value.as_object().cloned().unwrap_or_default());
    let (mut affinity, mut against) =
        (map(&spec["affinity"]), map(&spec["affinity"]["podAntiAffinity"]));
    against[RULES] =
        against[RULES].as_array().into_iter().flatten().cloned().chain([rule]).collect();
    affinity["podAntiAffinity"] = against;
    spec["affinity"] = affinity;
}

fn picked(from: &Value, fields: &[&str]) -> Value {
    let present = fields.iter().filter_map(|it| Some((it.to_string(), from.get(it)?.clone())));
    Value::Object(present.collect())
}
