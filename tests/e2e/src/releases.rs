//! From the last release to this one and back, with jobs running all the while.

use serde_json::json;
use startline_harness::{Cluster, eventually};

use crate::site::{Dist, Site, job, succeeded};

pub const STEP: &str = "an upgrade from the last release, and the way back, disturb no job";

pub async fn up_and_back(cluster: &Cluster, last: &Dist, this: &Dist) {
    let mut site = Site::new(cluster, last.clone(), ["earlier", "earlier-runners"]).await;
    let has_new_crds = async || {
        cluster.kubectl(&["get", "crds", "--output=json"]).await.success().contains("denyPublic")
    };
    site.deploy(json!({})).await;
    site.deploy_set(json!({"minRunners": 1})).await;
    let mut jobs = vec![start_job(&site).await];
    assert!(!has_new_crds().await);

    site.switch_to(this).await;
    site.deploy(json!({"crds": {"upgrade": true}})).await;
    runs_only(&site, this).await;
    assert!(has_new_crds().await);
    site.deploy_set(json!({"minRunners": 1})).await;
    // The first gets the idle runner of the last release, and the second one of this release.
    succeeded(&site.github, site.queue(job().running("true"))).await;
    jobs.push(start_job(&site).await);

    site.switch_to(last).await;
    site.home.helm(&["rollback", "startline", "--wait", "--timeout=100s"]).await.success();
    runs_only(&site, last).await;
    succeeded(&site.github, site.queue(job().running("true"))).await;
    site.goes_on(jobs[0]).await;

    // This release then drains a claim that the last one has written.
    site.deploy_set(json!({"minRunners": 1, "scaleSetLabels": ["more"]})).await;
    site.idle_runner(|_| false).await;
    site.switch_to(this).await;
    site.deploy(json!({})).await;
    runs_only(&site, this).await;
    site.home.helm(&["uninstall", "linux"]).await.success();
    for job in jobs {
        site.finish(job).await;
    }
    site.nothing_is_left().await;
    tokio::join!(site.home.remove(), site.runners.remove());
}

async fn start_job(site: &Site) -> u64 {
    let job = site.queue(job());
    site.running(job).await;
    job
}

async fn runs_only(site: &Site, dist: &Dist) {
    let images = ["get", "pods", "--output=jsonpath={.items[*].spec.containers[0].image}"];
    eventually("the other agents to go", async || {
        let images = site.home.kubectl(&images).await.success();
        if images.split(' ').all(|image| image.starts_with(dist.1)) { Ok(()) } else { Err(images) }
    })
    .await;
}
