//! What is shown, in order. Each step leaves the site as the next one expects it.

use std::time::{Duration, Instant};

use serde_json::json;
use startline_github_double::Fate;
use startline_harness::{WEBHOOK_SECRET, eventually, throughout};

use crate::site::Site;

/// Longer than an unguarded runner takes to be signalled and cancel its job.
const WATCH: Duration = Duration::from_secs(10);

pub async fn all(site: &Site) {
    step("Helm installs the image under restricted Pod Security", install(site)).await;
    step("a delivery becomes a pod that runs the job, and nothing is left", one_job(site)).await;
    step("a pod that is deleted mid-job finishes the job", busy_pod_is_deleted(site)).await;
    step("an upgrade mid-job disturbs nothing", upgrade(site)).await;
    step("the in-cluster webhook starts a job", in_cluster_webhook(site)).await;
    step("the sweeper's CronJob finds a job that was never announced", lost_job(site)).await;
    step("an idle pod that is deleted does not wait", idle_pod_is_deleted(site)).await;
    step("uninstalling mid-job spares the job and leaves no idle runner", uninstall(site)).await;
}

async fn step(name: &str, check: impl Future<Output = ()>) {
    let start = Instant::now();
    check.await;
    println!("ok  {name} ({:.1} s)", start.elapsed().as_secs_f64());
}

async fn install(site: &Site) {
    site.deploy(json!({})).await;
    site.deploy_set(0).await;
}

async fn one_job(site: &Site) {
    let job = site.queue();
    site.running(job).await;
    site.finish(job);
    site.nothing_is_left().await;
    site.github.delivered().await;
    let statuses: Vec<_> = site.github.deliveries().iter().map(|it| it.status).collect();
    assert_eq!(statuses, [200; 3]);
    assert_eq!(site.github.removed_runners().len(), 1);
}

/// D4: the agent has not even heard that the job started.
async fn busy_pod_is_deleted(site: &Site) {
    site.github.on_event(|event| if event.action == "queued" { Fate::Send } else { Fate::Hold });
    let job = site.queue();
    let pod = site.running(job).await;
    site.runners.delete("pods", &pod).await;
    throughout(WATCH, "the job to go on", async || site.is_undisturbed(job)).await;
    site.finish(job);
    site.pod_gone(&pod).await;
    site.github.set_fate(Fate::Send);
    site.github.release_held();
    site.nothing_is_left().await;
}

/// G10. It also brings the two functions into the cluster, in place of Lambda's.
async fn upgrade(site: &Site) {
    let job = site.queue();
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
    site.finish(job);
    site.nothing_is_left().await;
}

async fn in_cluster_webhook(site: &Site) {
    let job = site.queue();
    site.running(job).await;
    site.finish(job);
    site.nothing_is_left().await;
}

async fn lost_job(site: &Site) {
    site.github.set_fate(Fate::Lose);
    let job = site.queue();
    site.github.set_fate(Fate::Send);

    let sweep = ["create", "job", "sweep", "--from=cronjob/startline-sweeper"];
    site.home.kubectl(&sweep).await.success();
    let done = ["wait", "--for=condition=Complete", "job/sweep", "--timeout=100s"];
    site.home.kubectl(&done).await.success();
    site.running(job).await;
    site.finish(job);
    site.nothing_is_left().await;
}

async fn idle_pod_is_deleted(site: &Site) {
    site.deploy_set(1).await;
    let pod = site.idle_runner().await;
    let spec = site.runners.get("pods", &pod).await.expect("the pod")["spec"].take();
    // So the pod cannot go merely because its time is up.
    assert!(spec["terminationGracePeriodSeconds"].as_u64() >= Some(3600));
    site.runners.delete("pods", &pod).await;
    site.pod_gone(&pod).await;
    eventually("its registration to go", async || site.github.runner(&pod).is_none()).await;
}

async fn uninstall(site: &Site) {
    let job = site.queue();
    let (busy, idle) = (site.running(job).await, site.idle_runner().await);
    site.home.helm(&["uninstall", "startline", "--wait", "--timeout=110s"]).await.success();

    let registered: Vec<_> = site.github.runners().into_iter().map(|it| it.name).collect();
    assert_eq!(registered, [busy]);
    site.pod_gone(&idle).await;
    throughout(WATCH, "the job to go on", async || site.is_undisturbed(job)).await;
    site.finish(job);

    site.home.helm(&["uninstall", "linux"]).await.success();
    tokio::join!(site.home.remove(), site.runners.remove());
    site.nothing_is_left().await;
}
