//! The values of the startline-scale-set chart. A test holds this to what Helm makes of them.

use std::sync::LazyLock;

use serde_json::{Value, json};
use startline_model::text::tidy;

use super::{
    finding::Flaw,
    scale_set::{API_VERSION, is_object_name},
    schema::Schema,
};

pub static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    let text = include_str!("../../../charts/startline-scale-set/values.schema.json");
    Schema::new(serde_json::from_str(text).expect("the chart's schema is JSON"))
});

/// The values that go into the spec as they are.
const COPIED: [&str; 20] = [
    "additionalGithubConfigSecrets",
    "allowHttp",
    "caches",
    "githubApiUrl",
    "githubConfigUrl",
    "githubServerTLS",
    "hardened",
    "headroom",
    "maxRunners",
    "minRunners",
    "overflow",
    "priority",
    "proxy",
    "repositories",
    "runnerGroup",
    "scaleDownDelay",
    "schedules",
    "sizes",
    "suspend",
    "template",
];
const OF_EXPERIMENTAL_CHART: [&str; 6] =
    ["auth", "scaleset", "runner", "resource", "secretResolution", "listenerPodTemplate"];

fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::String(text) => !text.trim().is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        _ => true,
    }
}

fn text(value: &Value) -> Option<&str> {
    value.as_str().map(tidy).filter(|text| !text.is_empty())
}

fn mode(values: &Value) -> Option<String> {
    let mode = text(&values["containerMode"]["type"])?.to_lowercase().replace("k8s", "kubernetes");
    (mode != "none").then_some(mode)
}

/// What the chart refuses before it makes a set.
pub fn check(values: &Value) -> Vec<Flaw> {
    let mut flaws = SCHEMA.check(values);
    let experimental = OF_EXPERIMENTAL_CHART.into_iter().filter(|it| values.get(it).is_some());
    flaws.extend(experimental.map(|field| {
        let fix = "is for ARC's experimental chart; pipe `helm template` into `startline import -`";
        Flaw::error(field, fix)
    }));
    if is_set(&values["keyVault"]["type"]) {
        let fix =
            "Startline reads only Secrets; have one filled, and name it in githubConfigSecret";
        flaws.push(Flaw::error("keyVault", fix));
    }
    flaws.extend(check_secret(&values["githubConfigSecret"]));

    let (given, mode, pod) = (&values["containerMode"], mode(values), &values["template"]["spec"]);
    let mode = mode.unwrap_or_default();
    let has_account = is_set(&pod["serviceAccountName"]) || is_set(&pod["serviceAccount"]);
    let makes_account = mode.starts_with("kubernetes") && !has_account;
    let with_account = "a kubernetes mode, and no serviceAccountName in the template";
    for (field, has_effect, needs) in [
        ("dind", mode == "dind", "`type: dind`"),
        ("kubernetesModeWorkVolumeClaim", mode == "kubernetes", "`type: kubernetes`"),
        ("kubernetesModeServiceAccount", makes_account, with_account),
        ("kubernetesModeAdditionalRoleRules", makes_account, with_account),
    ] {
        if is_set(&given[field]) && !has_effect {
            let fix = format!("needs {needs}; change that, or remove this");
            flaws.push(Flaw::error(format!("containerMode.{field}"), fix));
        }
    }
    flaws
}

fn check_secret(secret: &Value) -> Option<Flaw> {
    const FIELD: &str = "githubConfigSecret";
    let keys = ["github_app_id", "github_app_private_key"];
    let missing = match secret {
        Value::String(name) if is_set(secret) => {
            let is_name = is_object_name(tidy(name));
            let fix = "is not a valid name for a Secret; a token goes in its key github_token";
            return (!is_name).then(|| Flaw::error(FIELD, fix));
        }
        _ if is_set(&secret["github_token"]) => return None,
        _ if keys.iter().any(|key| is_set(&secret[key])) => {
            format!("{FIELD}.{}", keys.iter().find(|key| !is_set(&secret[key]))?)
        }
        _ => FIELD.into(),
    };
    // Secrets are often kept out of the file.
    Some(Flaw::error(missing, "is required; add it, or pass it to Helm with --set").into_warning())
}

/// The ScaleSet that a release of this name makes, but for what only labels its objects.
pub fn scale_set(values: &Value, release: &str) -> Value {
    let label = text(&values["runnerScaleSetName"]).unwrap_or(release);
    let name = text(&values["fullnameOverride"]).unwrap_or(label).to_lowercase();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '.' && c != '-');
    let name = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
    let name = Some(name.trim_matches(['-', '.'])).filter(|it| !it.is_empty()).unwrap_or("set");

    let copied = COPIED.into_iter().filter(|field| is_set(&values[field]));
    let mut spec = Value::Object(copied.map(|it| (it.into(), values[it].clone())).collect());
    spec["waitForNetwork"] = values["waitForNetwork"].clone();
    spec["retry"] = values["retry"].clone();
    spec["githubConfigSecret"] = text(&values["githubConfigSecret"]).unwrap_or(name).into();
    let more = values["scaleSetLabels"].as_array().into_iter().flatten().cloned();
    spec["labels"] = [label.into()].into_iter().chain(more).collect::<Value>();
    if values["githubScaleSet"].is_object() {
        spec["githubScaleSet"] =
            json!({"name": text(&values["githubScaleSet"]["name"]).unwrap_or(label)});
    }
    if let Some(mode) = mode(values) {
        let part = |field| Some(&values["containerMode"][field]).filter(|it| is_set(it));
        let (dind, claim) = (part("dind"), part("kubernetesModeWorkVolumeClaim"));
        spec["containerMode"] =
            json!({"type": mode, "dind": dind, "kubernetesModeWorkVolumeClaim": claim});
    }
    let metadata = json!({"name": name, "namespace": text(&values["namespaceOverride"])});
    json!({"apiVersion": API_VERSION, "kind": "ScaleSet", "metadata": metadata, "spec": spec})
}

/// The value from which a field of the set comes.
pub fn field(of_set: &str) -> String {
    match of_set {
        "spec" => String::new(),
        "metadata.name" => "runnerScaleSetName".into(),
        "metadata.namespace" => "namespaceOverride".into(),
        labels if labels.starts_with("spec.labels") => {
            "runnerScaleSetName or scaleSetLabels".into()
        }
        other => other.strip_prefix("spec.").unwrap_or(other).into(),
    }
}
