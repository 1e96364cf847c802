//! The checks that the API server makes: of a ScaleSet, and of its pod in the agent's dry run.

use std::sync::LazyLock;

use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::OwnerReference};
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};
use startline_cluster::{
    ScaleSet, crds,
    pod::{Blueprint, drop_nulls},
};
use startline_model::{SetKey, text::is_dns_label};
use startline_observe::connection::object_name;

use super::{finding::Flaw, schema::Schema};

pub const API_VERSION: &str = "startline.dev/v1alpha1";
/// Fields of a pod that came after the oldest Kubernetes whose types we are built with.
const NEWER_FIELDS: [&str; 6] = [
    "fileKeyRef",
    "hostnameOverride",
    "podCertificate",
    "restartPolicyRules",
    "schedulingGroup",
    "workloadRef",
];

static CRD: LazyLock<Value> = LazyLock::new(|| crds::schema(&crds::definitions()[0]).clone());
static SCALE_SET: LazyLock<Schema> = LazyLock::new(|| {
    let mut schema = CRD.clone();
    for field in ["apiVersion", "kind", "metadata", "status"] {
        schema["properties"][field] = json!({});
    }
    Schema::strict(schema)
});
static POD: LazyLock<Schema> = LazyLock::new(|| {
    let mut schema =
        SchemaSettings::draft07().into_generator().into_root_schema_for::<Pod>().to_value();
    schema["definitions"]["io.k8s.apimachinery.pkg.api.resource.Quantity"] = json!({
        "type": ["string", "number"],
        "title": "a quantity, like 2, 500m or 4Gi",
        "pattern": r"^\s*[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?\s*$",
    });
    Schema::strict(schema)
});

/// The set, if the API server would store it. `object` has no nulls.
pub fn admit(object: &Value) -> Result<ScaleSet, Vec<Flaw>> {
    let mut flaws = SCALE_SET.check(object);
    if flaws.is_empty() {
        let broken = kube_cel::Validator::new().validate(&CRD, object, None).err();
        let broken = broken.into_iter().flat_map(kube_cel::ValidationErrors::into_vec);
        flaws.extend(broken.map(|rule| Flaw::error(rule.field_path, rule.message)));
    }
    if object["apiVersion"] != API_VERSION {
        flaws.push(Flaw::error("apiVersion", format!("must be {API_VERSION}")));
    }
    if object["kind"] != "ScaleSet" {
        flaws.push(Flaw::error("kind", "must be ScaleSet"));
    }
    let metadata = &object["metadata"];
    if !metadata["name"].as_str().is_some_and(is_object_name) {
        let form = "must be up to 253 lower-case letters, digits, dots and dashes";
        flaws.push(Flaw::error("metadata.name", form));
    }
    if metadata.get("namespace").is_some_and(|it| !it.as_str().is_some_and(is_dns_label)) {
        let form = "must be up to 63 lower-case letters, digits and dashes";
        flaws.push(Flaw::error("metadata.namespace", form));
    }
    if !flaws.is_empty() {
        return Err(flaws);
    }
    let written = json!({"metadata": metadata, "spec": object["spec"]});
    serde_json::from_value(written).map_err(|_| {
        vec![Flaw::error("metadata", "its labels and annotations must be text; put them in quotes")]
    })
}

pub fn check_pod(blueprint: &Blueprint, key: &SetKey) -> Vec<Flaw> {
    let mut pod = blueprint.pod("runner", key, &OwnerReference::default());
    drop_nulls(&mut pod);
    let is_newer = |flaw: &Flaw| NEWER_FIELDS.iter().any(|it| flaw.field.ends_with(it));
    let flaws = POD.check(&pod).into_iter().filter(|flaw| !is_newer(flaw));
    let flaws = flaws.chain(check_containers(&pod["spec"]));
    flaws.map(|flaw| Flaw { field: format!("spec.template.{}", flaw.field), ..flaw }).collect()
}

pub fn is_object_name(name: &str) -> bool {
    let is_whole = |part: &str| !part.is_empty() && part.trim_matches('-') == part;
    name.split('.').all(is_whole)
        && name.len() <= 253
        && object_name("", name).is_ok_and(|it| it == name)
}

/// The API server's commonest objections that no schema shows.
fn check_containers(pod: &Value) -> Vec<Flaw> {
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let name = |item: &Value| item["name"].as_str().unwrap_or_default().to_owned();
    let (volumes, mut flaws) =
        (Vec::from_iter(items(&pod["volumes"]).iter().map(name)), Vec::new());
    for list in ["initContainers", "containers"] {
        for container in items(&pod[list]) {
            let field = format!("spec.{list}[{}]", name(&container));
            let mounts = items(&container["volumeMounts"]);
            flaws.extend(mounts.iter().map(name).filter(|it| !volumes.contains(it)).map(|mount| {
                let fix = "there is no volume of this name; add one to volumes";
                Flaw::error(format!("{field}.volumeMounts[{mount}]"), fix)
            }));
            let resources = &container["resources"];
            for (kind, request) in resources["requests"].as_object().into_iter().flatten() {
                if amount(request)
                    .zip(amount(&resources["limits"][kind]))
                    .is_some_and(|(a, b)| a > b)
                {
                    let fix = "is above its limit; lower the one or raise the other";
                    flaws.push(Flaw::error(format!("{field}.resources.requests.{kind}"), fix));
                }
            }
        }
    }
    flaws
}

fn amount(quantity: &Value) -> Option<f64> {
    quantity.as_str().map_or(quantity.as_f64(), |text| startline_cluster::quantity(text.trim()))
}
