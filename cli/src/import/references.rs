//! The objects that a set names. A name means another object in each namespace.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use startline_cluster::ScaleSetSpec;

/// A kind and a name.
pub type Reference = (&'static str, String);

/// The fields that hold a name, or an object or a list of objects with a `name`.
const FIELDS: [(&str, &str); 12] = [
    ("githubConfigSecret", "Secret"),
    ("credentialSecretRef", "Secret"),
    ("imagePullSecrets", "Secret"),
    ("secret", "Secret"),
    ("secretName", "Secret"),
    ("secretRef", "Secret"),
    ("secretKeyRef", "Secret"),
    ("configMap", "ConfigMap"),
    ("configMapRef", "ConfigMap"),
    ("configMapKeyRef", "ConfigMap"),
    ("serviceAccountName", "ServiceAccount"),
    ("claimName", "PersistentVolumeClaim"),
];

pub fn of(spec: &ScaleSetSpec) -> BTreeSet<Reference> {
    let mut found = BTreeSet::new();
    collect(&json!(spec), &mut found);
    found
}

fn collect(value: &Value, found: &mut BTreeSet<Reference>) {
    value.as_array().into_iter().flatten().for_each(|item| collect(item, found));
    for (field, value) in value.as_object().into_iter().flatten() {
        if let Some((_, kind)) = FIELDS.iter().find(|(known, _)| known == field) {
            let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            let names = items.iter().filter_map(|item| item.as_str().or(item["name"].as_str()));
            found.extend(names.map(|name| (*kind, name.trim().to_owned())));
        }
        if field != "metadata" {
            collect(value, found);
        }
    }
}

/// The namespaces in which ARC found each object.
#[derive(Default)]
pub struct Origins(BTreeMap<Reference, BTreeSet<String>>);

impl Origins {
    pub fn add(&mut self, reference: Reference, namespace: &str) {
        self.0.entry(reference).or_default().insert(namespace.into());
    }

    /// A sentence for each name that stands for several objects.
    pub fn clashes(&self) -> Vec<String> {
        let several = self.0.iter().filter(|(_, namespaces)| namespaces.len() > 1);
        several
            .map(|((kind, name), namespaces)| {
                let namespaces = Vec::from_iter(namespaces.iter().cloned()).join(" and ");
                format!("{namespaces} each have their own {kind} {name}")
            })
            .collect()
    }
}
