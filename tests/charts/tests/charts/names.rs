//! The names of a release's objects, where several releases ask for one.

use serde_json::{Value, json};
use startline_chart_tests::{CHART, manifest, namespace};
use startline_harness::{Namespace, name_of};

/// A release for an organization of its name, with every object that the chart can make.
async fn install(namespace: &Namespace, release: &str, more: &[&str]) -> String {
    let url = format!("--set=githubConfigUrl=https://github.com/{release}");
    let values = "--set=runnerScaleSetName=small,githubConfigSecret.github_token=t,containerMode.type=kubernetes";
    let upgrade = ["upgrade", "--install", release, CHART, &url, values];
    namespace.helm(&[&upgrade[..], more].concat()).await.success()
}

/// Each object of a release, as `resource/name`, with its uid.
async fn objects(namespace: &Namespace, release: &str) -> Vec<(String, Value)> {
    let mut found = Vec::new();
    for resource in ["scalesets", "secrets", "serviceaccounts", "roles", "rolebindings"] {
        let all = namespace.list(resource).await;
        let own = all
            .iter()
            .filter(|it| it["metadata"]["annotations"]["meta.helm.sh/release-name"] == release);
        found.extend(
            own.map(|it| (format!("{resource}/{}", name_of(it)), it["metadata"]["uid"].clone())),
        );
    }
    found
}

async fn assert_named(namespace: &Namespace, release: &str, name: &str) {
    let found = Vec::from_iter(objects(namespace, release).await.into_iter().map(|(name, _)| name));
    let account =
        ["serviceaccounts", "roles", "rolebindings"].map(|it| format!("{it}/{name}-runner"));
    let own = [format!("scalesets/{name}"), format!("secrets/{name}-github")];
    assert_eq!(found, [&own[..], &account].concat());
    let spec = &namespace.get("scalesets", name).await.unwrap()["spec"];
    assert_eq!(spec["labels"], json!(["small"]));
    assert_eq!(spec["githubConfigUrl"], format!("https://github.com/{release}"));
    assert_eq!(spec["githubConfigSecret"], format!("{name}-github"));
    assert_eq!(spec["template"]["spec"]["serviceAccountName"], format!("{name}-runner"));
}

#[tokio::test]
async fn two_organizations_share_a_label_and_each_release_keeps_its_objects() {
    let namespace = namespace().await;
    namespace.helm(&["install", "acme", "tests/charts/released"]).await.success();
    let released = objects(&namespace, "acme").await;

    let notes = install(&namespace, "corp", &[]).await;
    assert!(notes.contains("runs-on: small\n") && notes.contains("named small-corp"), "{notes}");
    assert_named(&namespace, "corp", "small-corp").await;
    assert!(!install(&namespace, "acme", &[]).await.contains("this set is named"));
    assert_named(&namespace, "acme", "small").await;
    assert_eq!(objects(&namespace, "acme").await, released);

    // The account stays after its release, so a third one cannot have its name.
    let second = objects(&namespace, "corp").await;
    namespace.helm(&["uninstall", "acme"]).await.success();
    install(&namespace, "third", &[]).await;
    assert_named(&namespace, "third", "small-third").await;
    namespace.delete("serviceaccounts", "small-runner").await;
    install(&namespace, "corp", &["--set=maxRunners=3"]).await;
    assert_eq!(objects(&namespace, "corp").await, second);
}

#[tokio::test]
async fn a_hand_written_set_keeps_its_name_and_a_release_can_choose_its_own() {
    let namespace = namespace().await;
    namespace.apply(&manifest("small", json!({}))).await;
    install(&namespace, "corp", &[]).await;
    assert_named(&namespace, "corp", "small-corp").await;
    install(&namespace, "chosen", &["--set=fullnameOverride= Small_One"]).await;
    assert_named(&namespace, "chosen", "small-one").await;
    install(&namespace, "acme", &["--take-ownership", "--force-conflicts"]).await;
    assert_named(&namespace, "acme", "small").await;
}
