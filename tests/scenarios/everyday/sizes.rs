//! Jobs that choose their pod with a label.

use serde_json::{Value, json};
use startline_github_double::{JobSpec, Status};
use startline_harness::{World, eventually};

use crate::{MOMENT, assert_says, no_webhook};

fn sizes() -> Value {
    let taint = json!({"key": "nvidia.com/gpu", "operator": "Exists"});
    let gpu = json!({"cpu": 0.5, "memory": "16 GB", "resources": {"nvidia.com/gpu": 1}, "nodeSelector": {"pool": "gpu"}, "tolerations": [taint]});
    let limits = json!({"cpu": "1", "memory": "2Gi"});
    let pod = json!({"nodeSelector": {"pool": "ci", "zone": "a"}, "containers": [{"name": "runner", "resources": {"limits": limits}}]});
    json!({"sizes": {"named": {"GPU": gpu}, "max": {"cpu": 16, "memory": "64Gi", "disk": "100Gi"}}, "template": {"spec": pod}})
}

#[tokio::test]
async fn one_set_gives_each_job_the_pod_that_its_label_asks_for() {
    let world = World::new().await;
    world.add_set("linux", sizes()).await;
    let large = json!({"cpu": "8", "memory": "32Gi"});
    let gpu = json!({"cpu": "500m", "memory": "16Gi", "nvidia.com/gpu": "1", "ephemeral-storage": "50Gi"});
    let cases = [
        ("linux/cpu=8/memory=32Gi", large.clone(), "ci"),
        ("Linux/RAM=32GB/CPU=8", large, "ci"),
        ("linux/gpu/disk=50g", gpu, "gpu"),
        ("linux", json!({"cpu": "1", "memory": "2Gi"}), "ci"),
    ];
    let jobs = cases.each_ref().map(|(label, ..)| world.queue(&[label]));

    for (job, (label, resources, pool)) in jobs.into_iter().zip(cases) {
        let name = world.running(job).await;
        let pod = world.pod(&name).await["spec"].take();
        assert_eq!(
            pod["containers"][0]["resources"],
            json!({"requests": resources, "limits": resources})
        );
        assert_eq!(pod["nodeSelector"], json!({"pool": pool, "zone": "a"}));
        assert_eq!(pod["tolerations"][0]["key"] == "nvidia.com/gpu", pool == "gpu");
        let labels = world.github.runner(&name).unwrap().labels;
        assert!(label == "linux" || labels == [label.to_lowercase()], "{labels:?}");
    }
    world.finish(&jobs);
    world.at_rest().await;
    assert_eq!(world.node.journal().created().len(), 4);
    assert_eq!(world.target(jobs[0]).await["pod"]["cpuMillis"], 8000);
}

#[tokio::test]
async fn a_size_that_the_set_lacks_starts_nothing_until_the_set_has_it() {
    let world = World::new().await;
    world.add_set("linux", sizes()).await;
    let jobs = ["linux/cpu=32", "linux/huge", "linux/memory=8", "linux/$(reboot)\u{1b}"]
        .map(|it| world.queue(&[it]));
    eventually("the targets", async || world.list("scaletargets").await.len() == jobs.len()).await;
    world.settles_at(0).await;

    world.patch("scalesets", "linux", &json!({"spec": {"sizes": {"max": {"cpu": 32}}}})).await;

    world.running(jobs[0]).await;
    world.settles_at(1).await;
}

#[tokio::test]
async fn a_new_leader_knows_which_size_each_runner_has() {
    let world = World::setup().timing("leaseDuration", "2s").start().await;
    world.add_set("linux", sizes()).await;
    world.github.pause_dispatch();
    world.queue(&["self-hosted", "linux/gpu"]);
    let pods = world.idle_runners(1).await;

    world.agent().kill();
    world.start_agent().await;
    world.queue(&["linux"]);

    assert!(world.settles_at(2).await.contains(&pods[0]));
}

#[tokio::test]
async fn a_size_that_the_cluster_refuses_holds_up_no_other_job() {
    let world = World::new().await;
    let limits = json!({"limits": [{"type": "Container", "max": {"cpu": "4"}}]});
    world.apply(&json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "small"}, "spec": limits})).await;
    world.add_set("linux", sizes()).await;

    let refused = world.queue(&["linux/cpu=8"]);

    assert_says(
        &world.problem("linux", "Scaling", "SizeFailing").await,
        &["[linux/cpu=8]", "maximum cpu usage"],
    );
    let others = ["linux", "linux/cpu=2"]
        .map(|it| world.github.queue_job("acme/api", JobSpec::new(&[it]).lasting(MOMENT)));
    world.succeeded(&others).await;
    world.ready("linux").await;
    assert_eq!(world.github.job(refused).status, Status::Queued);
}

#[tokio::test]
async fn a_thousand_labels_add_no_metric_series() {
    let world = World::setup().unlimited().start().await;
    world.add_set("linux", startline_harness::merged(sizes(), json!({"maxRunners": 1}))).await;
    let series = async || {
        let (_, metrics) = world.agent().get("/metrics").await;
        Vec::from_iter(metrics.lines().filter_map(|line| Some(line.rsplit_once(' ')?.0.to_owned())))
    };
    world.known_busy(&world.running(world.queue(&["linux/cpu=1"])).await).await;
    world.queue(&["linux/cpu=2"]);
    world.status_shows("linux", json!({"waiting": 1, "busy": 1})).await;
    let before = series().await;

    (1..=1000).for_each(|millis| _ = world.queue(&[&format!("linux/cpu={millis}m")]));

    world.status_shows("linux", json!({"waiting": 1001})).await;
    let after = series().await;
    assert_eq!(Vec::from_iter(after.iter().filter(|it| !before.contains(it))), [""; 0]);
}

#[tokio::test]
async fn a_set_that_has_only_the_listener_says_that_sizes_need_the_webhook() {
    let world = no_webhook().start().await;
    world.add_listening_set("linux", sizes()).await;
    assert_says(
        &world.problem("linux", "Configured", "SizesNeedWebhook").await,
        &["only the webhook"],
    );
}

#[tokio::test]
async fn beside_the_listener_a_sized_job_gets_a_runner_outside_the_scale_set() {
    let world = World::new().await;
    let scale_set = world.add_listening_set("linux", sizes()).await;

    let pods = world.all_running(&[world.queue(&["linux/gpu"]), world.queue(&["linux"])]).await;

    let member_of =
        Vec::from_iter(pods.iter().map(|pod| world.github.runner(pod).unwrap().scale_set));
    assert_eq!(member_of, [None, Some(scale_set)]);
    world.is_true("linux", "Configured").await;
}
