//! The pod that ARC's controller makes of an AutoscalingRunnerSet, as of release 0.14.

use serde_json::{Map, Value, json};
use startline_cluster::names::RUNNER_CONTAINER;

use super::POD;
use crate::import::{
    metadata::{ARCS_PREFIX, entries, shortened},
    source::Resource,
};

const OWN_LABELS: [&str; 6] = [
    ARCS_PREFIX,
    "actions-ephemeral-runner",
    "app.kubernetes.io/component",
    "app.kubernetes.io/part-of",
    "app.kubernetes.io/version",
    "pod-template-hash",
];

pub fn pod(resource: &Resource) -> Value {
    let set = &resource.spec;
    let mut spec = set["template"]["spec"].clone();
    let containers = spec.get_mut("containers").and_then(Value::as_array_mut);
    for container in containers.into_iter().flatten().filter(|it| it["name"] == RUNNER_CONTAINER) {
        let own = container["env"].as_array().cloned().unwrap_or_default();
        container["env"] = [own, variables(&set["proxy"])].concat().into();
    }
    let labels = metadata(set, "labels", &resource.metadata["labels"], &OWN_LABELS);
    let annotations = metadata(set, "annotations", &Value::Null, &[ARCS_PREFIX]);
    json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec})
}

fn metadata(set: &Value, field: &str, inherited: &Value, own: &[&str]) -> Map<String, Value> {
    let own = Value::from_iter(own.iter().map(|key| (*key, "ARC's")));
    let weakest_first = [
        &set["ephemeralRunnerMetadata"][field],
        &set["ephemeralRunnerSetMetadata"][field],
        inherited,
        &own,
    ];
    let handed_down = weakest_first.into_iter().flat_map(entries);
    let handed_down = handed_down.map(|(key, value)| (shortened(key), value.clone()));
    let templates = entries(&set["template"]["metadata"][field]);
    handed_down.chain(templates.map(|(key, value)| (key.clone(), value.clone()))).collect()
}

/// They follow the template's own, so they win.
fn variables(proxy: &Value) -> Vec<Value> {
    let from_secret = |name: &str, secret: &str, key: &str| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}});
    let mut variables = vec![
        from_secret("ACTIONS_RUNNER_INPUT_JITCONFIG", POD, "jitToken"),
        json!({"name": "GITHUB_ACTIONS_RUNNER_EXTRA_USER_AGENT", "value": "ARC's"}),
        json!({"name": "ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE", "value": "1"}),
    ];
    let wanted = [
        ("http_proxy", proxy["http"].is_object()),
        ("https_proxy", proxy["https"].is_object()),
        ("no_proxy", !proxy["noProxy"][0].is_null()),
    ];
    let wanted = wanted.into_iter().filter(|(_, is_set)| *is_set);
    variables.extend(wanted.map(|(name, _)| from_secret(name, "the set's", name)));
    variables
}

/// Moves an ordinary container `dind` to where it started, after all init containers, so that it can
/// be compared with our sidecar. False if there is none.
pub fn start_daemon_last(pod: &mut Value) -> bool {
    let containers = pod.pointer_mut("/spec/containers").and_then(Value::as_array_mut);
    let daemon = containers.and_then(|all| all.extract_if(.., |it| it["name"] == "dind").last());
    let Some(daemon) = daemon else { return false };
    let before = pod["spec"]["initContainers"].as_array().cloned().unwrap_or_default();
    pod["spec"]["initContainers"] = before.into_iter().chain([daemon]).collect();
    true
}
