//! The pods, Secrets and Jobs that GitHub's hooks create in the kubernetes container modes.

use serde_json::{Value, json};
use startline_harness::{Conduct, World, eventually};

use crate::never_kill::evict;

const IMAGE: &str = "localhost/job";

/// Creates what the hooks would for a runner, and gives the name that all of it has.
async fn play_the_hooks(world: &World, runner: &str) -> String {
    let name = format!("{runner}-workflow");
    let metadata = json!({"name": name, "labels": {"runner-pod": runner}});
    let spec = json!({"restartPolicy": "Never", "containers": [{"name": "job", "image": IMAGE}]});
    for object in [
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}),
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": spec}}}),
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}),
    ] {
        world.apply(&object).await;
    }
    name
}

async fn left_of(world: &World, name: &str) -> Vec<Value> {
    let found = ["pods", "secrets", "jobs"].map(|resource| world.get(resource, name));
    futures::future::join_all(found).await.into_iter().flatten().collect()
}

async fn a_busy_runner(world: &World) -> String {
    world.node.set_for_image(IMAGE, Conduct::Unschedulable);
    world.add_set("linux", json!({})).await;
    world.running(world.queue(&["linux"])).await
}

#[tokio::test]
async fn a_jobs_pod_is_kept_from_drains_and_goes_when_its_runner_dies() {
    let world = World::new().await;
    let runner = a_busy_runner(&world).await;
    let name = play_the_hooks(&world, &runner).await;
    let of_another_autoscaler = play_the_hooks(&world, "arc-runner-x7k2p").await;

    eventually("the job's pod to be adopted", async || {
        world.pod(&name).await["metadata"]["ownerReferences"][0]["name"] == runner
    })
    .await;
    // Kubernetes evicts a pod that is still pending whatever its budget says.
    let running = json!({"status": {"phase": "Running"}});
    world.patch("pods", &format!("{name}/status"), &running).await;
    assert_eq!(evict(&world, &name).await.0, 429);
    world.node.oom_kill(&runner);

    eventually("all of it to go", async || left_of(&world, &name).await.is_empty()).await;
    assert_eq!(left_of(&world, &of_another_autoscaler).await.len(), 3);
}

#[tokio::test]
async fn the_pod_of_a_container_step_is_kept_from_drains_too() {
    let world = World::new().await;
    let runner = a_busy_runner(&world).await;
    // As the Job controller makes it for hooks 0.7: without the hooks' label.
    let job = format!("{runner}-step-0a1b2c3d");
    let name = format!("{job}-x7k2p");
    let metadata = json!({"name": name, "labels": {"job-name": job}});
    let spec = json!({"restartPolicy": "Never", "containers": [{"name": "job", "image": IMAGE}]});
    world
        .apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
        .await;

    world.known_busy(&name).await;
    let running = json!({"status": {"phase": "Running"}});
    world.patch("pods", &format!("{name}/status"), &running).await;
    assert_eq!(evict(&world, &name).await.0, 429);
    world.node.oom_kill(&runner);
    world.pod_gone(&name).await;
}

#[tokio::test]
async fn a_jobs_pod_whose_runner_is_gone_already_goes_too() {
    let world = World::new().await;
    let runner = a_busy_runner(&world).await;
    world.node.oom_kill(&runner);
    world.pod_gone(&runner).await;

    let name = play_the_hooks(&world, &runner).await;

    eventually("all of it to go", async || left_of(&world, &name).await.is_empty()).await;
}
