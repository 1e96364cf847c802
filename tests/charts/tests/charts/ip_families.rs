//! The chart on a cluster with both IP families.

use serde_json::json;
use startline_harness::{Cluster, Install, Namespace};

#[tokio::test]
async fn the_webhook_is_served_on_both_families_and_probed_on_the_pods_own() {
    let cluster =
        Cluster::private(&["--service-cluster-ip-range=10.96.0.0/16,fd00:96::/112"]).await;
    let values = |service| json!({"webhook": {"enabled": true, "secret": {"name": "hook"}, "service": service}});
    let install = Install::with_values(Namespace::new(&cluster).await, &values(json!({}))).await;
    let families = async || {
        install.get("services", "startline-webhook").await.unwrap()["spec"]["ipFamilies"].take()
    };
    assert_eq!(families().await, json!(["IPv4", "IPv6"]));

    let deployments = install.list("deployments").await;
    assert_eq!(deployments.len(), 2);
    for deployment in deployments {
        let container = &deployment["spec"]["template"]["spec"]["containers"][0];
        let mut variables = container["env"].as_array().unwrap().iter();
        let listen = variables.find(|variable| variable["name"] == "STARTLINE_LISTEN");
        assert!(listen.is_none_or(|variable| variable["value"] == "[::]:8080"), "{container}");
        assert_eq!(container["readinessProbe"]["httpGet"].get("host"), None);
    }

    install.upgrade(&values(json!({"ipFamilyPolicy": "SingleStack"}))).await;
    assert_eq!(families().await, json!(["IPv4"]));
}
