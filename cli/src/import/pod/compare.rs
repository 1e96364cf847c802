//! The fields in which two pods differ. Lists are matched as Kubernetes does, by each item's key.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde_json::Value;

use crate::import::{fields::is_unset, metadata::entries};

/// The lists whose items have a key, and its field.
const KEYS: [(&str, &str); 5] = [
    ("containers", "name"),
    ("initContainers", "name"),
    ("env", "name"),
    ("volumes", "name"),
    ("volumeMounts", "mountPath"),
];
/// The maps whose entries are named one by one, also where only one pod has the map.
const MAPS: [&str; 5] = ["labels", "annotations", "lifecycle", "nodeSelector", "securityContext"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Adds,
    Lacks,
    Changes,
    Reorders,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// What `after` does to `before`, with paths such as `containers[runner].env[HOME]`.
pub fn pods(before: &Value, after: &Value) -> Vec<(Change, String)> {
    let mut found = Vec::new();
    for field in ["labels", "annotations"] {
        let [before, after] = [before, after].map(|pod| &pod["metadata"][field]);
        for key in keys(before, after) {
            // An empty label is a label.
            let change = whole(before.get(key), after.get(key));
            found.extend(change.map(|change| (change, format!("metadata.{field}[{key}]"))));
        }
    }
    fields("", &before["spec"], &after["spec"], &mut found);
    found
}

fn fields(path: &str, before: &Value, after: &Value, found: &mut Vec<(Change, String)>) {
    for field in keys(before, after) {
        let (path, before, after) = (format!("{path}{field}"), &before[field], &after[field]);
        if let Some((_, key)) = KEYS.iter().find(|(list, _)| *list == field) {
            items(&path, key, before, after, found);
        } else if MAPS.contains(&field)
            && [before, after].iter().all(|it| it.is_object() || it.is_null())
        {
            fields(&format!("{path}."), before, after, found);
        } else {
            let [before, after] = [before, after].map(|it| Some(it).filter(|it| !is_unset(it)));
            found.extend(whole(before, after).map(|change| (change, path)));
        }
    }
}

fn items(path: &str, key: &str, before: &Value, after: &Value, found: &mut Vec<(Change, String)>) {
    let [before, after] = [before, after].map(|list| {
        let items = list.as_array().into_iter().flatten();
        Vec::from_iter(items.map(|item| (item[key].as_str().unwrap_or_default(), item)))
    });
    // Of two variables with one name, the last counts.
    let [old, new] = [&before, &after].map(|list| BTreeMap::from_iter(list.iter().copied()));
    for name in BTreeSet::from_iter(old.keys().chain(new.keys())) {
        let path_of_item = format!("{path}[{name}]");
        match (old.get(name).copied(), new.get(name).copied()) {
            (Some(old), Some(new)) if path.ends_with("ontainers") => {
                fields(&format!("{path_of_item}."), old, new, found);
            }
            (old, new) => found.extend(whole(old, new).map(|change| (change, path_of_item))),
        }
    }
    let [old_order, new_order] = [&before, &after].map(|list| {
        let mut seen = BTreeSet::new();
        let shared =
            list.iter().filter(|(name, _)| old.contains_key(name) && new.contains_key(name));
        Vec::from_iter(shared.map(|(name, _)| *name).filter(|name| seen.insert(*name)))
    });
    if old_order != new_order {
        found.push((Change::Reorders, path.into()));
    }
}

fn whole(before: Option<&Value>, after: Option<&Value>) -> Option<Change> {
    match (before, after) {
        (None, None) => None,
        (None, Some(_)) => Some(Change::Adds),
        (Some(_), None) => Some(Change::Lacks),
        (Some(before), Some(after)) => (!is_same(before, after)).then_some(Change::Changes),
    }
}

/// Whether two values are equal, but for null fields and the quotes around a number or a flag.
fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Object(_), Value::Object(_)) => keys(a, b).iter().all(|it| is_same(&a[it], &b[it])),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
        }
        (Value::Number(_) | Value::Bool(_), Value::String(text)) => {
            text.parse::<Value>().is_ok_and(|it| it == *a)
        }
        _ => a == b,
    }
}

fn keys<'a>(a: &'a Value, b: &'a Value) -> BTreeSet<&'a str> {
    entries(a).chain(entries(b)).map(|(key, _)| key.as_str()).collect()
}
