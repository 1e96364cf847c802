//! Objects that the API server admits and our types do not, such as one with a time in the year
//! 9999. One of them must fail no list and no watch, and should lose no more than its odd fields.

use std::{borrow::Cow, collections::HashMap};

use kube::{Resource, ResourceExt, api::ObjectMeta};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned, ser::Error};
use serde_json::{Value, value::RawValue};
use serde_path_to_error::Segment;
use startline_model::text::printable;

/// After this many odd values in one field of the spec, the status or the metadata, all of that
/// field is left out. So the work grows no faster than the object.
const MOST_IN_A_FIELD: usize = 8;

/// A `K` without the fields that cannot be decoded. It can stand for `K` in any `Api`.
#[derive(Clone, Debug)]
pub struct Decoded<K> {
    /// An error has what identifies an object that lacks a field which it needs.
    pub object: Result<K, Box<ObjectMeta>>,
    /// Each as `path: cause`, such as `spec.priority: invalid value`.
    pub faults: Vec<String>,
}

impl<K: DeserializeOwned> Decoded<K> {
    fn without_odd_fields(mut value: Value) -> Self {
        let text = |field: &str| Some(value["metadata"][field].as_str()?.to_owned());
        let identity = Box::new(ObjectMeta {
            name: text("name"),
            namespace: text("namespace"),
            uid: text("uid"),
            resource_version: text("resourceVersion"),
            ..ObjectMeta::default()
        });
        let (mut faults, mut counts) = (Vec::new(), HashMap::new());
        loop {
            let error = match serde_path_to_error::deserialize(&value) {
                Ok(object) => return Self { object: Ok(object), faults },
                Err(error) => error,
            };
            faults.push(printable(&format!("{}: {}", error.path(), error.inner()), 200));
            let mut path = Vec::from_iter(error.path().iter().map_while(key));
            let count = counts.entry(Vec::from_iter(path.iter().take(2).cloned())).or_insert(0);
            *count += 1;
            if *count > MOST_IN_A_FIELD {
                path.truncate(2);
            }
            if remove(&mut value, &path).is_none() {
                return Self { object: Err(identity), faults };
            }
        }
    }
}

fn key(segment: &Segment) -> Option<String> {
    match segment {
        Segment::Seq { index } => Some(index.to_string()),
        Segment::Map { key } => Some(key.clone()),
        Segment::Enum { .. } | Segment::Unknown => None,
    }
}

fn remove(value: &mut Value, path: &[String]) -> Option<Value> {
    match (value, path) {
        (Value::Object(fields), [last]) => fields.remove(last),
        (Value::Array(items), [last]) => Some(items.remove(last.parse().ok()?)),
        (Value::Object(fields), [first, rest @ ..]) => remove(fields.get_mut(first)?, rest),
        (Value::Array(items), [first, rest @ ..]) => {
            remove(items.get_mut(first.parse::<usize>().ok()?)?, rest)
        }
        _ => None,
    }
}

impl<'de, K: DeserializeOwned> Deserialize<'de> for Decoded<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        if let Ok(object) = serde_json::from_str(json.get()) {
            return Ok(K::into(object));
        }
        // A template can be nested more deeply than a `Value` may be.
        let value = shallow(&json, 2);
        Ok(Self::without_odd_fields(value))
    }
}

/// The object down to `depth` levels, with an unusable stand-in for each field that is too deep.
fn shallow(json: &RawValue, depth: usize) -> Value {
    let fields = || serde_json::from_str::<HashMap<String, Box<RawValue>>>(json.get()).ok();
    match (serde_json::from_str(json.get()), depth) {
        (Ok(value), _) => value,
        (Err(_), 0) => "nested too deeply".into(),
        (Err(_), _) => {
            let fields = fields().into_iter().flatten();
            fields.map(|(name, field)| (name, shallow(&field, depth - 1))).collect()
        }
    }
}

impl<K: Resource> Decoded<K> {
    /// The object's name and its first fault, if it has one.
    pub fn complaint(&self) -> Option<String> {
        let (namespace, name) = (self.namespace().unwrap_or_default(), self.name_any());
        Some(format!("{namespace}/{name} is unusable: {}", self.faults.first()?))
    }
}

impl<K> From<K> for Decoded<K> {
    fn from(object: K) -> Self {
        Self { object: Ok(object), faults: Vec::new() }
    }
}

impl<K: Serialize> Serialize for Decoded<K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let object = self.object.as_ref().map_err(|_| S::Error::custom("it could not be read"))?;
        object.serialize(serializer)
    }
}

impl<K: Resource> Resource for Decoded<K> {
    type DynamicType = K::DynamicType;
    type Scope = K::Scope;

    fn kind(dynamic: &K::DynamicType) -> Cow<'_, str> {
        K::kind(dynamic)
    }

    fn group(dynamic: &K::DynamicType) -> Cow<'_, str> {
        K::group(dynamic)
    }

    fn version(dynamic: &K::DynamicType) -> Cow<'_, str> {
        K::version(dynamic)
    }

    fn plural(dynamic: &K::DynamicType) -> Cow<'_, str> {
        K::plural(dynamic)
    }

    fn metadata_api() -> bool {
        K::metadata_api()
    }

    fn meta(&self) -> &ObjectMeta {
        self.object.as_ref().map_or_else(|identity| &**identity, K::meta)
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.object.as_mut().map_or_else(|identity| &mut **identity, K::meta_mut)
    }
}

#[cfg(test)]
mod tests {
    use kube::core::ObjectList;
    use serde_json::json;

    use super::*;
    use crate::{ScaleSet, ScaleTarget};

    const TOO_LATE: &str = "9999-12-31T23:59:59Z";

    fn decode<K: DeserializeOwned>(object: &Value) -> Decoded<K> {
        serde_json::from_str(&object.to_string()).unwrap()
    }

    fn set() -> Value {
        json!({
            "apiVersion": "startline.dev/v1alpha1", "kind": "ScaleSet", "metadata": {"name": "a"},
            "spec": {"githubConfigUrl": "github.com/acme", "githubConfigSecret": "s", "labels": ["a"]},
        })
    }

    #[test]
    fn only_the_odd_fields_are_left_out_and_each_is_named() {
        let mut odd = set();
        odd["spec"]["priority"] = json!(9_999_999_999_u64);
        odd["spec"]["maxRunners"] = json!(3);
        odd["metadata"]["managedFields"] = json!([{"manager": "a", "time": TOO_LATE}]);
        let Decoded { object, faults } = decode::<ScaleSet>(&odd);
        let spec = object.unwrap().spec;
        assert_eq!((spec.priority, spec.max_runners), (None, Some(3)));
        let mut paths = Vec::from_iter(faults.iter().map(|it| it.split(':').next().unwrap()));
        paths.sort();
        assert_eq!(paths, ["metadata.managedFields[0].time", "spec.priority"]);
    }

    #[test]
    fn a_field_full_of_odd_values_goes_as_a_whole() {
        let mut odd = set();
        odd["metadata"]["managedFields"] = json!(vec![json!({"time": TOO_LATE}); 5000]);
        let decoded = decode::<ScaleSet>(&odd);
        assert_eq!(decoded.faults.len(), MOST_IN_A_FIELD + 1);
        assert_eq!(decoded.object.unwrap().metadata.managed_fields, None);
    }

    #[test]
    fn a_template_of_any_depth_fails_no_list() {
        let deep = format!("{}1{}", r#"{"a":"#.repeat(5000), "}".repeat(5000));
        let mut odd = set();
        odd["spec"]["template"] = json!("DEEP");
        let list = json!({"metadata": {}, "items": [odd, set()]}).to_string();
        let list: ObjectList<Decoded<ScaleSet>> =
            serde_json::from_str(&list.replace(r#""DEEP""#, &deep)).unwrap();
        let templates = list.into_iter().map(|it| it.object.unwrap().spec.template);
        assert_eq!(Vec::from_iter(templates), [Some(json!("nested too deeply")), None]);
    }

    #[test]
    fn an_object_that_lacks_what_it_needs_keeps_its_name() {
        let decoded =
            decode::<ScaleTarget>(&json!({"metadata": {"name": "a"}, "spec": {"id": -1}}));
        assert!(decoded.object.is_err() && !decoded.faults.is_empty());
        assert_eq!(decoded.name_any(), "a");
    }
}
