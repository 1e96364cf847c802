//! Tests of what users write and install: the scale-set chart, the CRDs, the pods that come of them
//! and the monitoring files. values/ holds values files, most of them as people write them for ARC.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};
use startline_cluster::{ScaleSet, pod::Blueprint};
use startline_harness::{Cluster, Namespace, Output, merged, repository};

pub const CHART: &str = "charts/startline-scale-set";

/// An empty namespace in a cluster that has the CRDs.
pub async fn namespace() -> Namespace {
    let cluster = Cluster::shared().await;
    cluster.install_crds().await;
    Namespace::new(&cluster).await
}

/// Installs or upgrades a release that is named like its file in values/.
pub async fn install(namespace: &Namespace, release: &str, more: &[&str]) -> Output {
    let file = format!("tests/charts/values/{release}.yaml");
    namespace
        .helm(&[&["upgrade", "--install", release, CHART, "--values", &file], more].concat())
        .await
}

/// A ScaleSet's manifest, with these fields beside the required ones.
pub fn manifest(name: &str, spec: Value) -> Value {
    let required = json!({
        "githubConfigUrl": "https://github.com/acme",
        "githubConfigSecret": "github",
        "labels": ["linux"],
    });
    json!({
        "apiVersion": "startline.dev/v1alpha1",
        "kind": "ScaleSet",
        "metadata": {"name": name},
        "spec": merged(required, spec),
    })
}

pub fn claim() -> OwnerReference {
    OwnerReference {
        api_version: "coordination.k8s.io/v1".into(),
        kind: "Lease".into(),
        name: "claim".into(),
        uid: "00000000-0000-0000-0000-000000000000".into(),
        controller: Some(true),
        ..OwnerReference::default()
    }
}

/// The pod that the agent makes for a set.
pub fn pod_of(set: &Value, name: &str, claim: &OwnerReference) -> Value {
    let set: ScaleSet = serde_json::from_value(set.clone()).expect("a ScaleSet");
    let route = set.route().expect("a usable URL and labels");
    Blueprint::new(&route.name, &set.spec).expect("a usable template").pod(name, &route.key, claim)
}

/// Has the API server check a set's pod, as the agent does.
pub async fn try_pod(namespace: &Namespace, set: &Value) -> kube::Result<Value> {
    let path = format!("{}?dryRun=All&fieldValidation=Strict", namespace.path("pods"));
    namespace.request("POST", &path, &pod_of(set, "runner-1", &claim())).await
}

/// A file of the repository.
pub fn read(path: &str) -> String {
    std::fs::read_to_string(repository().join(path))
        .unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// The code spans in the first column of Markdown tables.
pub fn table_keys(text: &str) -> Vec<String> {
    let cells = text.lines().filter_map(|line| line.strip_prefix('|')?.split('|').next());
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(String::from).collect()
}
