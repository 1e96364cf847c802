//! From a values file to a pod that the real API server accepts.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::json;
use startline_chart_tests::{claim, install, manifest, namespace, pod_of, try_pod};
use startline_cluster::{
    names,
    pod::{busy_patch, disruption_budget},
};
use startline_harness::eventually;
use startline_model::{Job, JobRef, SetKey};

#[tokio::test]
async fn every_modes_pod_is_accepted() {
    let namespace = namespace().await;
    let releases = ["dind", "kubernetes", "kubernetes-novolume", "windows", "beyond-arc"];
    for release in releases {
        install(&namespace, release, &[]).await.success();
    }
    let sets = namespace.list("scalesets").await;
    assert_eq!(sets.len(), releases.len());
    for set in sets {
        let pod =
            try_pod(&namespace, &set).await.unwrap_or_else(|error| panic!("{error} for {set}"));
        let mounts = pod["spec"]["containers"][0]["volumeMounts"].to_string();
        let names_account = set["spec"]["template"]["spec"]["serviceAccountName"].is_string();
        assert_eq!(mounts.contains("kubernetes.io/serviceaccount"), names_account, "{set}");
    }
}

#[tokio::test]
async fn our_additions_pass_restricted_pod_security() {
    let namespace = namespace().await;
    let label = "pod-security.kubernetes.io/enforce=restricted";
    namespace.kubectl(&["label", "namespace", &namespace.name, label]).await.success();
    let plain = manifest("plain", json!({}));
    let refusal = eventually("the policy", async || try_pod(&namespace, &plain).await.err()).await;
    assert!(refusal.to_string().contains("violates PodSecurity"), "{refusal}");

    install(&namespace, "restricted", &["--set", "waitForNetwork.timeout=1m"]).await.success();
    let set = namespace.get("scalesets", "restricted").await.unwrap();
    try_pod(&namespace, &set).await.unwrap();
}

#[tokio::test]
async fn a_typo_in_the_template_gets_as_far_as_the_dry_run_that_names_it() {
    let namespace = namespace().await;
    let template = json!({"spec": {"containers": [{"name": "runner", "resorces": {}}]}});
    let stored = namespace.apply(&manifest("linux", json!({"template": template}))).await;
    let error = try_pod(&namespace, &stored).await.unwrap_err().to_string();
    assert!(error.contains("spec.containers[0].resorces"), "{error}");
}

#[tokio::test]
async fn only_a_busy_pods_eviction_is_refused() {
    let namespace = namespace().await;
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "claim"}});
    let uid = namespace.apply(&lease).await["metadata"]["uid"].as_str().unwrap().to_owned();
    let claim = OwnerReference { uid, ..claim() };
    let running = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    for name in ["idle", "busy"] {
        namespace.apply(&pod_of(&manifest("linux", json!({})), name, &claim)).await;
        namespace.patch("pods", &format!("{name}/status"), &running).await;
    }
    let job = Job {
        repository: "acme/.github".into(),
        workflow: Some("ビルド".into()),
        name: Some("🚀 -test (\"a\", $b)\n".repeat(40)),
        ..Job::default()
    };
    let reference = JobRef { host: "github.com".into(), id: 7 };
    let busy = namespace.patch("pods", "busy", &busy_patch(Some((&reference, &job)))).await;
    let key = SetKey::parse(busy["metadata"]["labels"][names::KEY].as_str().unwrap()).unwrap();
    namespace.apply(&json!(disruption_budget(&key, &claim))).await;
    eventually("the budget to count the busy pod", async || {
        namespace.list("poddisruptionbudgets").await[0]["status"]["currentHealthy"] == 1
    })
    .await;

    // Not through kube's client, which retries a 429 for minutes.
    let cluster = &namespace.cluster;
    for (name, status) in [("idle", 201), ("busy", 429)] {
        let url = format!("{}{}/{name}/eviction", cluster.url(), namespace.path("pods"));
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
        let request = cluster.pki().client().post(url).bearer_auth(cluster.admin_token());
        assert_eq!(request.json(&eviction).send().await.unwrap().status(), status, "{name}");
    }
}
