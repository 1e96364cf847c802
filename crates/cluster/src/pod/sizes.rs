//! The pod for a size: the template, with other resources and maybe on other nodes.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use startline_model::size::{Amounts, Size};

use super::dind::COPIER;
use crate::{NamedSize, names};

pub type Named = BTreeMap<String, (Amounts, NamedSize)>;

/// `None` if the set has no size of that name.
pub fn resized(template: &Value, named: &Named, size: &Size) -> Option<Value> {
    let unnamed = Default::default();
    let (amounts, more) = size.name.as_ref().map_or(Some(&unnamed), |name| named.get(name))?;
    let basic = amounts.quantities().chain(size.amounts.quantities());
    let basic = basic.map(|(resource, quantity)| (resource.kubernetes_name(), quantity));
    let extended = more.resources.iter().map(|(name, quantity)| (name.as_str(), quantity.text()));
    let resources = Vec::from_iter(basic.chain(extended));

    let mut template = template.clone();
    template["metadata"]["annotations"][names::SIZE] = size.to_string().into();
    let pod = &mut template["spec"];
    // The copier has the runner's resources, and would keep a smaller size as large as the template.
    for (list, name) in [("containers", names::RUNNER_CONTAINER), ("initContainers", COPIER)] {
        let containers = pod.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for container in containers.filter(|container| container["name"] == name) {
            for (resource, quantity) in &resources {
                // A request above the template's limit would be refused.
                for kind in ["requests", "limits"] {
                    map(&mut map(&mut container["resources"])[kind])[resource] = json!(quantity);
                }
            }
        }
    }
    for (key, value) in &more.node_selector {
        pod["nodeSelector"][key] = json!(value);
    }
    if !more.tolerations.is_empty() {
        let own = pod["tolerations"].as_array().into_iter().flatten();
        pod["tolerations"] = own.chain(more.tolerations.iter().map(|it| &it.0)).cloned().collect();
    }
    Some(template)
}

/// A template can hold anything here. The API server names that for the pods without a size.
fn map(value: &mut Value) -> &mut Value {
    if !value.is_object() {
        *value = json!({});
    }
    value
}
