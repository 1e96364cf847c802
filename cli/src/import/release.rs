//! Files that hold ARC's Helm release rather than its resources, and what to do with each.

use serde_json::Value;

const CHART: &str = "gha-runner-scale-set";
const FROM_CLUSTER: &str = "run `startline import -A`, which reads what it installed";

/// Advice for a chart's values.
pub fn values_advice(document: &Value) -> Option<String> {
    if document.get("kind").is_some() {
        None
    } else if document.get("githubConfigUrl").is_some() {
        Some("holds a chart's values; give it to the startline-scale-set chart as it is".into())
    } else if is_experimental(document) {
        Some(format!(
            "holds the values of ARC's experimental chart; pipe `helm template` or `helm get \
             manifest` into `startline import -`, or {FROM_CLUSTER}"
        ))
    } else {
        None
    }
}

/// Advice for the object by which Flux, Argo CD or k3s installs one of ARC's scale sets.
pub fn object_advice(object: &Value) -> Option<String> {
    let field = match object["kind"].as_str()?.trim() {
        "HelmRelease" => "spec.chart or spec.chartRef",
        "Application" | "ApplicationSet" => "its source",
        "HelmChart" => "spec.chart",
        _ => return None,
    };
    let spec = object["spec"].to_string().replace(&format!("{CHART}-controller"), "");
    if spec.contains(&format!("{CHART}-experimental")) || is_experimental(&object["spec"]["values"])
    {
        Some(format!("it installs ARC's experimental chart; {FROM_CLUSTER}"))
    } else if spec.contains(CHART) || spec.contains("githubConfigUrl") {
        Some(format!(
            "it installs ARC's chart; point {field} at the startline-scale-set chart, which takes \
             the same values, or {FROM_CLUSTER}"
        ))
    } else {
        None
    }
}

fn is_experimental(values: &Value) -> bool {
    values["auth"]["url"].is_string() || values["scaleset"].is_object()
}
