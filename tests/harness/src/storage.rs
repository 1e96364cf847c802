//! A stand-in for a CSI driver and the snapshot controller. It binds claims and gets snapshots ready,
//! and holds no data.

use std::time::Duration;

use serde_json::{Value, json};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Cluster, Namespace, eventually, name_of};

pub const VOLUMES: &str = "persistentvolumeclaims";
pub const SNAPSHOTS: &str = "volumesnapshots";

/// Dropping it stops it.
pub struct Storage {
    _running: DropGuard,
}

impl Storage {
    pub async fn start(namespace: &Namespace) -> Self {
        add_snapshot_crd(namespace).await;
        let stop = CancellationToken::new();
        tokio::spawn(stop.clone().run_until_cancelled_owned(serve(namespace.clone())));
        Self { _running: stop.drop_guard() }
    }
}

impl Cluster {
    /// What the chart's `headroom.createPriorityClass` makes, for all tests that share the cluster.
    pub async fn add_headroom_class(&self) {
        let values = "--set=image.repository=localhost/startline,headroom.createPriorityClass=true";
        let only = "--show-only=templates/runners/priority-class.yaml";
        let class = self.helm(&["template", "charts/startline", values, only]).await.success();
        let file = crate::scratch_file("class.yaml", class);
        self.kubectl(&["apply", "--server-side", "-f", file.to_str().expect("UTF-8")])
            .await
            .success();
    }
}

async fn serve(namespace: Namespace) {
    loop {
        for (resource, status) in
            [(VOLUMES, json!({"phase": "Bound"})), (SNAPSHOTS, json!({"readyToUse": true}))]
        {
            let path = namespace.path(resource);
            // The API server may be away.
            let list = namespace.request("GET", &path, &Value::Null).await.unwrap_or_default();
            for object in
                list["items"].as_array().into_iter().flatten().filter(|it| it["status"] != status)
            {
                let path = format!("{path}/{}/status", name_of(object));
                _ = namespace.request("PATCH", &path, &json!({"status": status})).await;
            }
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// With the fields of the snapshotter's own CRD that Startline uses.
async fn add_snapshot_crd(namespace: &Namespace) {
    let object = |fields: Value| json!({"type": "object", "properties": fields});
    let text = json!({"type": "string"});
    let mut spec = object(
        json!({"source": object(json!({"persistentVolumeClaimName": text})), "volumeSnapshotClassName": text}),
    );
    spec["required"] = json!(["source"]);
    let status = object(
        json!({"readyToUse": {"type": "boolean"}, "error": object(json!({"message": text}))}),
    );
    let schema = json!({"openAPIV3Schema": object(json!({"spec": spec, "status": status}))});
    let crd = json!({
        "metadata": {
            "name": "volumesnapshots.snapshot.storage.k8s.io",
            "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in"},
        },
        "spec": {
            "group": "snapshot.storage.k8s.io",
            "scope": "Namespaced",
            "names": {"kind": "VolumeSnapshot", "plural": SNAPSHOTS},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}}],
        },
    });
    // Another test may have been first.
    _ = namespace
        .request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &crd)
        .await;
    eventually("snapshots to be served", async || {
        namespace.request("GET", &namespace.path(SNAPSHOTS), &Value::Null).await
    })
    .await;
}
