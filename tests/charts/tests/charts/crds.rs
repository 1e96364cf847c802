//! What the API server makes of the CRDs, with no agent running.

use serde_json::{Value, json};
use startline_chart_tests::{manifest, namespace};

#[tokio::test]
async fn the_crds_fit_a_client_side_apply_with_room_to_grow() {
    const LIMIT: usize = 256 * 1024;
    let cluster = namespace().await.cluster;
    let files = ["-f", "charts/startline/crds"];
    cluster.kubectl(&[&["apply", "--server-side=false"], &files[..]].concat()).await.success();
    let stored = cluster.kubectl(&[&["get", "-o", "json"], &files[..]].concat()).await.success();
    let stored: Value = serde_json::from_str(&stored).unwrap();
    assert_eq!(stored["items"].as_array().unwrap().len(), 2);
    for crd in stored["items"].as_array().unwrap() {
        let copy =
            &crd["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"];
        assert!(copy.as_str().unwrap().len() < LIMIT / 4, "{}", crd["metadata"]["name"]);
    }
}

#[tokio::test]
async fn a_mistake_is_refused_at_once_with_its_fix() {
    let namespace = namespace().await;
    for (spec, words) in [
        (json!({"minRunners": 3, "maxRunners": 2}), "minRunners must not be above maxRunners"),
        (json!({"maxRunners": -1}), "spec.maxRunners"),
        (json!({"githubConfigUrl": "https://github.com/"}), "like https://github.com/acme"),
        (json!({"githubConfigSecret": ""}), "spec.githubConfigSecret"),
        (json!({"labels": []}), "spec.labels"),
        (json!({"labels": ["self-hosted,linux"]}), "give each its own list item"),
        (json!({"scaleDownDelay": "30"}), "like 30s"),
        (json!({"containerMode": {"type": "docker"}}), "must be dind, kubernetes or"),
        (json!({"schedules": [{"start": "0 8 * * *"}]}), "spec.schedules[0].timeZone: Required"),
        (json!({"maxRunner": 3}), "maxRunner"),
    ] {
        let error = namespace.try_apply(&manifest("linux", spec)).await.unwrap_err().to_string();
        assert!(error.contains(words), "{words}: {error}");
    }
}

#[tokio::test]
async fn the_schema_lets_through_what_the_agent_understands() {
    let namespace = namespace().await;
    for spec in [
        json!({"githubConfigUrl": " GitHub.com/Acme/web.git/\n"}),
        json!({"scaleDownDelay": " 10 minutes\r\n"}),
        json!({"scaleDownDelay": "0"}),
        json!({"containerMode": {"type": " K8s\n"}}),
        json!({"containerMode": {}}),
    ] {
        namespace.apply(&manifest("linux", spec)).await;
    }
}
