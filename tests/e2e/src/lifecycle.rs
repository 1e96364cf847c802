//! An install from its first job to its removal.

use jiff::Timestamp;
use serde_json::json;
use startline_github_double::{Fate, STAND_IN_VERSION};
use startline_harness::WEBHOOK_SECRET;

use crate::site::{Site, job, succeeded};

pub async fn install(site: &Site) {
    site.deploy(json!({})).await;
    site.deploy_set(json!({})).await;
}

pub async fn one_job(site: &Site) {
    let job = site.queue(job().running(r#"echo "$(id -un):$(id -u) in $PWD""#));
    succeeded(&site.github, job).await;
    site.nothing_is_left().await;
    let job = site.github.job(job);
    assert!(job.has_printed("runner:1001 in /home/runner/_work/api/api"), "{job:?}");
    site.github.delivered().await;
    let statuses: Vec<_> = site.github.deliveries().iter().map(|it| it.status).collect();
    assert_eq!(statuses, [200; 3]);
    assert_eq!(site.github.removed_runners().len(), 1);
}

pub async fn outdated_runner(site: &Site) {
    site.github.deprecate_runner(STAND_IN_VERSION, Timestamp::UNIX_EPOCH);
    site.apply_set(json!({"minRunners": 1})).await;
    site.home.problem("linux", "Ready", "RunnerOutdated").await;
    site.github.deprecate_runner(STAND_IN_VERSION, Timestamp::MAX);
    let job = site.queue(job().running("true"));
    succeeded(&site.github, job).await;
    site.reset().await;
}

/// It also brings the two functions into the cluster, in place of Lambda's.
pub async fn upgrade(site: &Site) {
    let job = site.queue(job());
    site.running(job).await;
    site.home.put_secret("webhook", &[("webhook_secret", WEBHOOK_SECRET)]).await;
    site.deploy(json!({
        "maxRunners": 10,
        "functions": {"group": ""},
        "webhook": {
            "enabled": true,
            "secret": {"name": "webhook"},
            "ingress": {"enabled": true, "host": "startline.test"},
        },
        // Yearly, so that only the step below runs it.
        "sweeper": {"enabled": true, "githubSecrets": ["github"], "schedule": "0 0 1 1 *"},
    }))
    .await;

    let selector = "--selector=app.kubernetes.io/component=webhook";
    let find = ["get", "pods", selector, "--output=jsonpath={.items[0].status.podIP}"];
    let url = format!("http://{}:8080", site.home.kubectl(&find).await.success());
    site.github.edit_hook(site.hook, |hook| hook.url = url);
    site.finish(job).await;
    site.nothing_is_left().await;
    in_cluster_webhook(site).await;
    lost_job(site).await;
}

async fn in_cluster_webhook(site: &Site) {
    succeeded(&site.github, site.queue(job().running("true"))).await;
    site.nothing_is_left().await;
}

async fn lost_job(site: &Site) {
    site.github.set_fate(Fate::Lose);
    let job = site.queue(job().running("true"));
    site.github.set_fate(Fate::Send);

    let sweep = ["create", "job", "sweep", "--from=cronjob/startline-sweeper"];
    site.home.kubectl(&sweep).await.success();
    let done = ["wait", "--for=condition=Complete", "job/sweep", "--timeout=100s"];
    site.home.kubectl(&done).await.success();
    succeeded(&site.github, job).await;
    site.nothing_is_left().await;
}

pub async fn uninstall(site: &Site) {
    site.deploy_set(json!({"minRunners": 1})).await;
    let job = site.queue(job());
    let (busy, idle) = (site.running(job).await, site.idle_runner(|_| false).await);
    site.home.helm(&["uninstall", "startline", "--wait", "--timeout=110s"]).await.success();

    let registered: Vec<_> = site.github.runners().into_iter().map(|it| it.name).collect();
    assert_eq!(registered, [busy]);
    site.pod_gone(&idle).await;
    site.goes_on(job).await;
    site.finish(job).await;

    site.home.helm(&["uninstall", "linux"]).await.success();
    tokio::join!(site.home.remove(), site.runners.remove());
    site.nothing_is_left().await;
}
