//! Placeholders under the real scheduler and kubelet.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use startline_harness::{eventually, name_of};

use crate::site::{Site, job, runner};

const ROUNDS: usize = 5;

/// Two of the set's pods fill the node.
pub async fn gives_way(site: &Site) {
    site.deploy(json!({"headroom": {"createPriorityClass": true}})).await;
    let node =
        site.home.request("GET", "/api/v1/nodes/node", &Value::Null).await.expect("the node");
    let memory = node["status"]["allocatable"]["memory"]
        .as_str()
        .and_then(|it| it.strip_suffix("Ki")?.parse::<u64>().ok());
    let requests = json!({"memory": format!("{}Ki", memory.expect("its memory") * 2 / 5)});
    let template =
        json!({"spec": {"containers": [runner(json!({"resources": {"requests": requests}}))]}});
    let mut medians = Vec::new();
    for held in [0, 2] {
        site.deploy_set(json!({"headroom": {"min": held}, "template": template})).await;
        let mut times = Vec::new();
        for _ in 0..ROUNDS {
            times.push(one_job(site, held).await);
        }
        times.sort();
        medians.push(times[ROUNDS / 2]);
    }
    let events = site.runners.list("events").await;
    assert_eq!(events.iter().filter(|event| event["reason"] == "Preempted").count(), ROUNDS);
    println!(
        "    From queued to a running container: {:.2?} on a node with room, {:.2?} in a placeholder's place.",
        medians[0], medians[1]
    );

    // The node has room for both now, but the job's pod will come without asking the scheduler.
    let mode = json!({"headroom": {"min": 1}, "containerMode": {"type": "kubernetes-novolume"}});
    site.deploy_set(mode).await;
    holds(site, 1, 0).await;
    site.home.patch("scalesets", "linux", &json!({"spec": {"minRunners": 1}})).await;
    site.idle_runner(|_| false).await;
    holds(site, 0, 1).await;
    site.home.patch("scalesets", "linux", &json!({"spec": {"minRunners": null}})).await;
    holds(site, 1, 0).await;

    site.reset().await;
    site.deploy(json!({})).await;
}

async fn holds(site: &Site, held: u32, pending: u32) {
    let headroom = json!({"wanted": held + pending, "held": held, "pending": pending, "runs": []});
    site.home.status_shows("linux", json!({"headroom": headroom})).await;
}

/// Returns how long it took until the runner's container ran.
async fn one_job(site: &Site, held: u32) -> Duration {
    holds(site, held, 0).await;
    let (began, job) = (Instant::now(), site.queue(job()));
    let pod = eventually("the runner's container", async || {
        let is_it = |pod: &Value| {
            pod["metadata"]["labels"]["startline.dev/key"].is_string()
                && pod["status"]["phase"] == "Running"
        };
        site.runners.list("pods").await.into_iter().find(is_it)
    })
    .await;
    let took = began.elapsed();
    assert_eq!(site.running(job).await, name_of(&pod));
    // The replacement finds no room, and must not take the runner's.
    holds(site, held / 2, held / 2).await;
    site.finish(job).await;
    site.pod_gone(&name_of(&pod)).await;
    took
}
