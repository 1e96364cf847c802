//! Objects that the API server holds, and that are undecodable or extreme. No agent runs.

use jiff::Timestamp;
use serde_json::{Value, json};
use startline_harness::{Cluster, Install, Namespace, eventually, merged, run};

use crate::{assert_has, ended, finding, json_of, startline_in};

/// Later than any time that we can hold.
const TOO_LATE: &str = "9999-12-31T23:59:59Z";
/// The last day that we can, to which nothing can be added.
const VERY_LATE: &str = "9999-12-30T21:59:59Z";

fn ours(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "startline.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// Its Secret is missing, so no one calls GitHub.
pub fn set(name: &str, spec: Value) -> Value {
    let usual = json!({"githubConfigUrl": "github.com/acme", "githubConfigSecret": "absent", "labels": [name]});
    ours("ScaleSet", name, merged(usual, spec))
}

pub fn target(id: u64, label: &str, at: &str) -> Value {
    let queued = json!({"repository": "acme/api", "labels": [label], "at": at});
    let spec = json!({"host": "github.com", "jobId": id, "queued": queued});
    ours("ScaleTarget", &format!("github.com-{id}"), spec)
}

/// Has it look as if an agent led, and had last said so at that time.
pub async fn lead(namespace: &Namespace, renewed: &str) {
    let spec = json!({"holderIdentity": "a", "leaseDurationSeconds": 3600, "renewTime": renewed.replace('Z', ".000000Z")});
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "startline-agent"}, "spec": spec});
    namespace.apply(&lease).await;
}

pub fn now() -> String {
    format!("{:.0}", Timestamp::now())
}

/// Whoever may write an object may write the times in its `managedFields`.
async fn stamp(namespace: &Namespace, resource: &str, name: &str, time: &str) {
    let mut object = namespace.get(resource, name).await.unwrap();
    let mut entry = object["metadata"]["managedFields"][0].take();
    (entry["time"], entry["manager"]) = (time.into(), "startline-queued".into());
    namespace.patch(resource, name, &json!({"metadata": {"managedFields": [entry]}})).await;
}

/// An install whose CRDs admit anything, as stored objects may be older than any rule.
async fn lenient_install() -> Install {
    let install = Install::new(&Cluster::private(&[]).await).await;
    for plural in ["scalesets", "scaletargets"] {
        let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let version = json!({"name": "v1alpha1", "served": true, "storage": true, "schema": {"openAPIV3Schema": open}});
        let path = format!(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{plural}.startline.dev"
        );
        install.request("PATCH", &path, &json!({"spec": {"versions": [version]}})).await.unwrap();
    }
    for odd in [
        set("shapeless", json!({"labels": 1})),
        merged(target(3, "linux", &now()), json!({"spec": {"jobId": "three"}})),
    ] {
        eventually("the open schema", async || install.try_apply(&odd).await.ok()).await;
    }
    install
}

#[tokio::test]
async fn what_cannot_be_read_is_named_and_the_rest_is_shown() {
    let install = lenient_install().await;
    lead(&install, &now()).await;
    install.apply(&set("linux", json!({}))).await;
    install.apply(&set("huge", json!({"priority": 9_999_999_999_u64}))).await;
    for (id, at) in [(1, now().as_str()), (2, TOO_LATE)] {
        install.apply(&target(id, "linux", at)).await;
    }
    let nested = (0..200).fold(json!(1), |inner, _| json!([inner]));
    // The reply is too deep for this test's client too.
    _ = install.try_apply(&set("deep", json!({"template": {"spec": nested}}))).await;
    let metadata = json!({"name": "stamped", "labels": {"startline.dev/key": "x"}});
    let pod = json!({"containers": [{"name": "runner", "image": "x"}]});
    install
        .apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod}))
        .await;
    install
        .apply(
            &json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}),
        )
        .await;
    for resource in ["pods", "leases"] {
        stamp(&install, resource, "stamped", TOO_LATE).await;
    }

    let page = ended(run(startline_in(&install, &["status"])).await, 1);
    let report = json_of(startline_in(&install, &["doctor"])).await;
    for (kind, name, field, level) in [
        ("ScaleSet", "huge", "spec.priority", "warning"),
        ("ScaleSet", "shapeless", "spec.labels", "failed"),
        ("ScaleTarget", "github.com-2", "spec.queued", "warning"),
        ("ScaleTarget", "github.com-3", "spec.jobId", "failed"),
        ("Pod", "stamped", "metadata.managedFields[0].time", "warning"),
        ("Lease", "stamped", "metadata.managedFields[0].time", "warning"),
    ] {
        let title = format!("{kind} {}/{name} cannot be read", install.name);
        assert_has(page.lines().find(|line| line.starts_with(&title)).unwrap_or(&title), &[field]);
        assert_has(
            &finding(&report, &format!("{kind} {name}"), level, "ObjectUnreadable"),
            &[field],
        );
    }
    assert_has(&finding(&report, "Set huge", "failed", "InvalidSpec"), &["spec.priority"]);
    assert_has(&finding(&report, "Set deep", "failed", "InvalidTemplate"), &["nested too deeply"]);
    assert_has(&page, &["2 waiting", "\nlinux ", "acme/api"]);
    finding(&report, "Agent", "ok", None);

    let explain =
        async |id| ended(run(startline_in(&install, &["explain", id])).await, (id == "3").into());
    assert_has(
        &explain("3").await,
        &["ObjectUnreadable: Its ScaleTarget github.com-3", "spec.jobId"],
    );
    assert_has(&explain("1").await, &["Set linux is starting", "/huge cannot be read"]);
}

#[tokio::test]
async fn extreme_times_are_shown_and_prove_no_leader() {
    let install = Install::new(&Cluster::shared().await).await;
    lead(&install, &now()).await;
    install.apply(&set("linux", json!({"maxRunners": i32::MAX, "priority": i32::MIN}))).await;
    for (id, time) in [(1, VERY_LATE), (2, "0001-01-01T00:00:01Z")] {
        install.apply(&target(id, "linux", &now())).await;
        stamp(&install, "scaletargets", &format!("github.com-{id}"), time).await;
    }
    assert_has(&ended(run(startline_in(&install, &["status"])).await, 0), &["2 waiting"]);
    for id in ["1", "2"] {
        let story = run(startline_in(&install, &["explain", id])).await;
        assert!(story.stdout.contains("queued, ") && story.stderr.is_empty(), "{story:?}");
    }

    for (time, said) in [(VERY_LATE, "none has led yet"), (TOO_LATE, "spec.renewTime")] {
        lead(&install, time).await;
        let page = ended(run(startline_in(&install, &["status"])).await, 1);
        assert_has(&page, &["agent is not running", said, "2 waiting"]);
    }
}

#[tokio::test]
async fn a_secret_with_an_odd_field_is_still_tried_and_never_quoted() {
    let install = Install::new(&Cluster::shared().await).await;
    install
        .apply(&set(
            "linux",
            json!({"githubConfigSecret": "stamped", "githubApiUrl": "http://127.0.0.1:1"}),
        ))
        .await;
    install.put_secret("stamped", &[("github_token", "hush")]).await;
    stamp(&install, "secrets", "stamped", TOO_LATE).await;
    let page = ended(run(startline_in(&install, &["doctor"])).await, 1);
    assert_has(&page, &["Secret stamped", "Set linux", "Sweeper"]);
    assert!(!page.contains("hush") && !page.contains("aHVzaA"), "{page}");
}
