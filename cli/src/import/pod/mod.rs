//! How a set's pod differs from the one that ARC made, found by comparing the two as a whole.

mod arc;
mod compare;

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::Value;
use startline_cluster::pod::Blueprint;
use startline_model::SetKey;

use super::source::Resource;
use compare::Change;

/// Stands for the name of either pod, and of its Secret.
const POD: &str = "runner";

/// Why pods differ, by a part of the path. The first that fits counts.
const REASONS: [(&[&str], &str); 8] = [
    (&["metadata."], "its labels and annotations are Startline's, so check what selects pods"),
    (&["USER_AGENT", "JITCONFIG"], "the agent starts the runner"),
    (&["proxy", "PROXY"], "more tools obey the proxy, and the cluster's own addresses bypass it"),
    (
        &["[dind", "[init-dind", "DOCKER", "[work]", "/_work]", "/run]", "supplementalGroups"],
        "Docker is set up as for containerMode dind",
    ),
    (
        &["lifecycle", "RUNNER_PERFLOG", "TRAP_SIG", "GracePeriod", "startline-"],
        "a job finishes even if its pod is deleted",
    ),
    (&["erviceAccount"], "it has a token only with an account of its own"),
    (&["restartPolicy"], "a runner's config works only once"),
    (&[""], "it has Startline's defaults"),
];

/// One note for each reason. They name fields, never values, which may be secret.
pub fn differences(resource: &Resource, blueprint: &Blueprint, key: &SetKey) -> Vec<String> {
    let (mut arcs, mut notes) = (arc::pod(resource), Vec::new());
    let ours = blueprint.pod(POD, key, &OwnerReference::default());
    if has_daemon(&ours["spec"]["initContainers"]) && arc::start_daemon_last(&mut arcs) {
        notes.push(
            "the pod has dind in initContainers, not containers, or it would stop before the job"
                .into(),
        );
    }
    let mut by_reason = BTreeMap::<_, BTreeMap<Change, Vec<_>>>::new();
    for (change, path) in compare::pods(&arcs, &ours) {
        let fits = |(parts, _): &(&[&str], _)| parts.iter().any(|part| path.contains(part));
        let reason = REASONS.iter().position(fits).unwrap_or_default();
        by_reason.entry(reason).or_default().entry(change).or_default().push(path);
    }
    notes.extend(by_reason.into_iter().map(|(reason, changes)| {
        let lists = changes.iter().map(|(change, paths)| format!("{change} {}", list(paths)));
        format!("unlike ARC's pod, {}: it {}", REASONS[reason].1, Vec::from_iter(lists).join("; "))
    }));
    notes
}

/// Joins paths, and writes the items of one list as `env[A, B]`.
fn list(paths: &[String]) -> String {
    fn split(path: &str) -> Option<(&str, &str)> {
        path.strip_suffix(']')?.rsplit_once('[')
    }
    let are_siblings =
        |a: &String, b: &String| split(a).zip(split(b)).is_some_and(|(a, b)| a.0 == b.0);
    let groups = paths.chunk_by(are_siblings).map(|group| {
        let keys = Vec::from_iter(group.iter().filter_map(|path| Some(split(path)?.1))).join(", ");
        split(&group[0]).map_or(group[0].clone(), |(list, _)| format!("{list}[{keys}]"))
    });
    Vec::from_iter(groups).join(", ")
}

fn has_daemon(containers: &Value) -> bool {
    containers.as_array().into_iter().flatten().any(|container| container["name"] == "dind")
}
