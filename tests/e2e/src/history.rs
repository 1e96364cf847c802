//! The history in its pod, on a volume, reached through the kubelet's port-forward.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use startline_harness::{Process, binary, command, eventually, http_client, run, scratch_dir};

use crate::site::{Site, job, runner, succeeded};

/// Holds this many MiB for a moment.
fn allocating(mib: u32) -> String {
    format!(r#"~/externals/node20/bin/node -e "Buffer.alloc({mib} * 2 ** 20, 1)""#)
}

pub async fn keeps(site: &Site) {
    add_volume(site).await;
    let viewer = json!({"kind": "ServiceAccount", "name": "default", "namespace": site.home.name});
    site.deploy(json!({"viewers": [viewer], "history": {"enabled": true, "viewers": [viewer], "volume": {"size": "1Gi"}}})).await;
    let limits = json!({"memory": "900Mi", "ephemeral-storage": "200Mi"});
    let limited = runner(json!({"resources": {"requests": {"cpu": "100m"}, "limits": limits}}));
    site.deploy_set(json!({"template": {"spec": {"containers": [limited]}}})).await;
    let kubeconfig = site.home.cluster.kubeconfig(&site.home.token_of("default").await);
    let startline = |arguments: &[&str]| {
        let mut startline = command(binary("startline"));
        startline.env("KUBECONFIG", &kubeconfig).args(["-n", &site.home.name]).args(arguments);
        startline
    };
    let explained = async |job: u64, cause: &str| {
        eventually(&format!("job {job} to be {cause}"), async || {
            let output = run(startline(&["explain", &job.to_string(), "-o=json"])).await;
            let story: Value = serde_json::from_str(&output.stdout).unwrap_or_default();
            if story["cause"] == cause && story["ended"].is_object() {
                Ok(story)
            } else {
                Err(output)
            }
        })
        .await
    };

    let measured = site.queue(job().running(&allocating(400)));
    succeeded(&site.github, measured).await;
    let peak = explained(measured, "Completed").await["ended"]["peakMemoryMib"].as_i64();
    assert!(peak.is_some_and(|peak| (400..900).contains(&peak)), "{peak:?}");

    let starved = site.queue(job().running(&allocating(1500)));
    let story = explained(starved, "OutOfMemory").await;
    assert_eq!(story["answer"], "It ran out of memory at its limit of 900 MiB.");
    site.github.conclude(starved, "failure");
    let evicted = site.queue(job().running("head -c 400000000 /dev/zero >large; sleep 110"));
    explained(evicted, "EvictedForDisk").await;
    site.github.conclude(evicted, "failure");

    // Only the volume has them after this.
    let has_cause = async |cause| {
        run(startline(&["jobs", "--result=failure", "--cause", cause])).await.stdout.contains(cause)
    };
    eventually("the last row", async || has_cause("EvictedForDisk").await).await;
    let ui = Process::spawn("ui", startline(&["ui", "--no-browser", "--port=0"]));
    let url = eventually("the address", async || {
        Some(ui.log().split(' ').find(|it| it.starts_with("http://"))?.to_owned())
    })
    .await;
    site.home.kubectl(&["delete", "scaletargets", "--all"]).await.success();
    site.home.kubectl(&["delete", "pod", "startline-history-0"]).await.success();
    eventually("the next pod", async || has_cause("OutOfMemory").await).await;
    explained(starved, "OutOfMemory").await;
    let page = http_client()
        .get(format!("{url}jobs/github.com/{measured}"))
        .send()
        .await
        .expect("the page");
    assert!(page.text().await.expect("a whole page").contains("Peak memory"));
    println!(
        "    A step that allocates 400 MiB had a peak of {} MiB, with the runner.",
        peak.unwrap_or(0)
    );

    site.deploy(json!({})).await;
    site.reset().await;
}

async fn add_volume(site: &Site) {
    let folder = scratch_dir("history");
    std::fs::set_permissions(&folder, std::fs::Permissions::from_mode(0o777)).expect("a folder");
    let spec = json!({
        "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": folder},
        "claimRef": {"namespace": site.home.name, "name": "startline-history"},
    });
    let volume = json!({"metadata": {"name": "history"}, "spec": spec});
    site.home.request("POST", "/api/v1/persistentvolumes", &volume).await.expect("a volume");
}
