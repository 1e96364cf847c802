//! Which operating system a template asks for.

use serde_json::Value;
use startline_model::{Problem, text::tidy};

use super::template::{PodSpec, refused};

const LABELS: [&str; 2] = ["kubernetes.io/os", "beta.kubernetes.io/os"];
/// Only Windows nodes have this label.
const WINDOWS_BUILD: &str = "node.kubernetes.io/windows-build";

impl PodSpec {
    /// Whether the pod can run on Windows alone, by its `os`, node selector or required affinity.
    pub fn is_windows(&self) -> bool {
        let terms = self.other.get("affinity").and_then(|affinity| {
            let path =
                "/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";
            affinity.pointer(path)?.as_array().filter(|terms| !terms.is_empty())
        });
        self.named_systems().any(|system| system == "windows")
            || self.node_selector.contains_key(WINDOWS_BUILD)
            || terms.is_some_and(|terms| terms.iter().all(requires_windows))
    }

    fn named_systems(&self) -> impl Iterator<Item = &Value> {
        let by_field = self.other.get("os").and_then(|os| os.get("name"));
        by_field.into_iter().chain(LABELS.iter().filter_map(|label| self.node_selector.get(*label)))
    }
}

/// Writes `Windows` as Kubernetes does, and refuses a pod that no node could take.
pub fn settle(pod: &mut PodSpec) -> Result<(), Problem> {
    let by_field = pod.other.get_mut("os").and_then(|os| os.get_mut("name"));
    let by_label = pod.node_selector.iter_mut().filter(|(key, _)| LABELS.contains(&key.as_str()));
    for system in by_field.into_iter().chain(by_label.map(|(_, system)| system)) {
        if let Value::String(text) = system {
            *text = tidy(text).to_lowercase();
        }
    }
    if pod.is_windows() && pod.named_systems().any(|system| system == "linux") {
        let cause = "`os`, `nodeSelector` and `affinity` ask for both Linux and Windows; keep one";
        return Err(refused("spec", cause));
    }
    Ok(())
}

fn requires_windows(term: &Value) -> bool {
    term["matchExpressions"].as_array().into_iter().flatten().any(|rule| {
        let text = |field: &str| rule[field].as_str().unwrap_or_default();
        let values = rule["values"].as_array().map_or(&[][..], Vec::as_slice);
        match (text("key"), text("operator")) {
            (WINDOWS_BUILD, "In" | "Exists") => true,
            (key, "In") if LABELS.contains(&key) => values == ["windows"],
            (key, "NotIn") if LABELS.contains(&key) => values == ["linux"],
            _ => false,
        }
    })
}
