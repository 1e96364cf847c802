//! The labels and annotations of ARC's resource itself.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::source::Resource;

pub const ARCS_PREFIX: &str = "actions.github.com/";
/// The fields of `metadata` that we read, and those that the cluster and its controllers fill in.
const KNOWN: [&str; 15] = [
    "name",
    "namespace",
    "labels",
    "annotations",
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generateName",
    "generation",
    "managedFields",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];

/// Whether ARC, Helm or a GitOps tool keeps track of its objects by this key. Such a tool would take
/// a copy for its own, and prune it.
pub fn is_bookkeeping(key: &str) -> bool {
    let Some((domain, _)) = key.split_once('/') else { return false };
    let tools = ["argoproj.io", "fluxcd.io", "helm.sh", "k14s.io", "applyset.kubernetes.io"];
    ["actions.github.com", "app.kubernetes.io", "kubectl.kubernetes.io"].contains(&domain)
        || tools.iter().any(|tool| domain.ends_with(tool))
}

/// The labels that are the user's own.
pub fn own_labels(resource: &Resource) -> BTreeMap<String, String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    entries(&resource.metadata["labels"])
        .filter(|(key, value)| !is_bookkeeping(key) && !value.is_null())
        .map(|(key, value)| (key.clone(), text(value)))
        .collect()
}

/// Names all that [`own_labels`] does not carry over.
pub fn note_the_rest(resource: &Resource, notes: &mut Vec<String>) {
    note("", resource, &own_labels(resource), notes);
}

/// Names what an autoscaler has, since no object takes its place.
pub fn note_all(autoscaler: &Resource, notes: &mut Vec<String>) {
    note("the autoscaler's ", autoscaler, &BTreeMap::new(), notes);
}

fn note(
    whose: &str,
    resource: &Resource,
    kept: &BTreeMap<String, String>,
    notes: &mut Vec<String>,
) {
    for field in ["labels", "annotations"] {
        let keys = entries(&resource.metadata[field]).map(|(key, _)| key);
        let left = keys.filter(|key| field != "labels" || !kept.contains_key(*key));
        let left = Vec::from_iter(BTreeSet::from_iter(left.map(|key| shortened(key))));
        if !left.is_empty() {
            notes.push(format!(
                "these of {whose}metadata.{field} are left out: {}",
                left.join(", ")
            ));
        }
    }
    let fields = entries(&resource.metadata).map(|(field, _)| field.as_str());
    let unknown = fields.filter(|field| !KNOWN.contains(field)).map(|it| format!("metadata.{it}"));
    let unknown = unknown.chain(resource.other_fields.iter().cloned());
    notes.extend(unknown.map(|field| format!("{whose}{field} is left out: check its indent")));
}

/// ARC's many keys as one pattern.
pub fn shortened(key: &str) -> String {
    if key.starts_with(ARCS_PREFIX) { format!("{ARCS_PREFIX}*") } else { key.into() }
}

pub fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}
