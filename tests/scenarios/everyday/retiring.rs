//! Every way to retire a runner, tried on one whose job neither GitHub's `busy` nor an event shows.

use std::time::Duration;

use serde_json::{Value, json};
use startline_github_double::Fate;
use startline_harness::{Conduct, World, eventually, merged, throughout};

use crate::{installs::run_the_hook, never_kill::evict, seconds, template};

/// One idle runner, with a sidecar and next to no grace.
fn spec(changes: Value) -> Value {
    let containers = template(&[("runner", "localhost/runner:1"), ("cache", "localhost/cache")]);
    let template = merged(containers, json!({"spec": {"terminationGracePeriodSeconds": 1}}));
    merged(json!({"minRunners": 1, "template": template}), changes)
}

/// The runner, and the job that it has taken unseen.
async fn secretly_busy() -> (World, String, u64) {
    let world = World::setup().auditing().timing("offlineAfter", "1s").start().await;
    world.github.set_quirks(|quirks| quirks.busy_lags = Duration::from_hours(1));
    world.add_set("linux", spec(json!({}))).await;
    world.idle_runners(1).await;
    world.github.set_fate(Fate::Lose);
    let job = world.queue(&["linux"]);
    let pod = world.running(job).await;
    (world, pod, job)
}

/// Sees the pod retired, drains it, and sees it stay for longer than any wait of the agent's.
async fn is_held(world: &World, pod: &str) {
    let metadata = async || world.pod(pod).await["metadata"].take();
    eventually("its deletion", async || metadata().await["deletionTimestamp"].is_string()).await;
    assert!(metadata().await["labels"]["startline.dev/retiring"].is_string());
    let by_id = format!("/runners/{}?", world.github.runner(pod).unwrap().id);
    // A process that did not register the runner, such as the drain hook, finds it by its name.
    let lookups = [by_id.clone(), format!("&name={pod}")];
    assert!(lookups.iter().any(|it| !world.github.calls_to("GET", it).is_empty()));

    assert_eq!(evict(world, pod).await.0, 201);
    throughout(seconds(7), "the whole grace, and its registration", async || {
        metadata().await["deletionGracePeriodSeconds"] == 432_000
            && world.github.calls_to("DELETE", &by_id).is_empty()
    })
    .await;
}

async fn finishes(world: &World, pod: &str, job: u64) {
    world.github.finish(job);
    world.succeeded(&[job]).await;
    world.pod_gone(pod).await;
}

async fn survives_the_edit(changes: Value) {
    let (world, pod, job) = secretly_busy().await;
    world.apply_set("linux", spec(changes)).await;
    is_held(&world, &pod).await;
    finishes(&world, &pod, job).await;
}

#[tokio::test]
async fn an_unseen_job_survives_a_scale_down() {
    survives_the_edit(json!({"minRunners": 0})).await;
}

#[tokio::test]
async fn an_unseen_job_survives_a_new_template() {
    survives_the_edit(json!({"template": {"metadata": {"labels": {"version": "2"}}}})).await;
}

#[tokio::test]
async fn an_unseen_job_survives_a_suspension() {
    survives_the_edit(json!({"suspend": true})).await;
}

#[tokio::test]
async fn an_unseen_job_survives_its_runner_reading_as_offline() {
    let (world, pod, job) = secretly_busy().await;
    world.github.set_online(&pod, false);
    is_held(&world, &pod).await;
    finishes(&world, &pod, job).await;
}

#[tokio::test]
async fn an_unseen_job_survives_the_removal_of_its_set() {
    let (world, pod, job) = secretly_busy().await;
    world.delete("scalesets", "linux").await;
    is_held(&world, &pod).await;
    finishes(&world, &pod, job).await;
    eventually("the claim to go", async || world.claims().await.is_empty()).await;
}

#[tokio::test]
async fn an_unseen_job_survives_the_drain_hook() {
    let (world, pod, job) = secretly_busy().await;
    let catch_up = async {
        is_held(&world, &pod).await;
        world.github.set_quirks(|quirks| quirks.busy_lags = Duration::ZERO);
    };
    let uninstall = world.helm(&["uninstall", "startline"]);
    tokio::join!(uninstall, run_the_hook(&world), catch_up).0.success();
    finishes(&world, &pod, job).await;
}

#[tokio::test]
async fn a_deleted_pod_keeps_its_slot_while_its_job_runs() {
    let (world, pod, job) = secretly_busy().await;
    world.github.set_fate(Fate::Send);
    world.apply_set("linux", spec(json!({"minRunners": 0, "maxRunners": 1}))).await;
    world.status_shows("linux", json!({"retiring": 1})).await;
    eventually("its deletion", async || {
        world.pod(&pod).await["metadata"]["deletionTimestamp"].is_string()
    })
    .await;

    let next = world.queue(&["linux"]);

    world.problem("linux", "Scaling", "AtMaxRunners").await;
    finishes(&world, &pod, job).await;
    world.running(next).await;
    assert_eq!(world.node.journal().peak, 1);
}

#[tokio::test]
async fn a_runner_that_github_calls_busy_after_its_job_gives_up_its_slot() {
    let world = World::setup().timing("completedWait", "2s").start().await;
    world.github.set_quirks(|quirks| quirks.keeps_used_runners = true);
    world.add_set("linux", json!({"maxRunners": 1})).await;
    world.node.set(Conduct::Lingers);
    let first = world.queue(&["linux"]);
    let pod = world.running(first).await;
    let next = world.queue(&["linux"]);

    world.github.finish(first);

    world.running(next).await;
    world.event("linux", &["RunnerHung", &pod]).await;
    world.pod_gone(&pod).await;
}

#[tokio::test]
async fn a_pod_that_never_ran_goes_though_its_node_does_not_answer() {
    let world = World::new().await;
    world.node.set(Conduct::NodeSilent);
    world.add_set("linux", json!({})).await;
    let job = world.queue(&["linux"]);
    eventually("a node and a config", async || {
        let pod = world.list("pods").await.pop()?;
        let id = pod["metadata"]["annotations"]["startline.dev/runner-id"].as_str();
        id.and(pod["spec"]["nodeName"].as_str()).map(drop)
    })
    .await;

    world.github.cancel(job);

    world.at_rest().await;
}

#[tokio::test]
async fn an_idle_runner_on_a_dead_node_is_replaced_and_goes() {
    let world = World::setup().timing("auditInterval", "1h").start().await;
    world.add_set("linux", json!({"minRunners": 1, "maxRunners": 1})).await;
    let lost = world.idle_runners(1).await.remove(0);
    world.status_shows("linux", json!({"idle": 1})).await;

    world.node.fall_silent_under(&lost);

    world.pod_gone(&lost).await;
    eventually("its registration to go", async || world.github.runner(&lost).is_none()).await;
    assert_ne!(world.idle_runners(1).await, [lost]);
}

/// Version 0.1.0 deregistered a runner first, then marked its pod, and left it a minute to exit.
#[tokio::test]
async fn pods_that_the_last_release_was_retiring_go_unless_they_are_busy() {
    let world = World::new().await;
    world.node.set(Conduct::Lingers);
    world.add_set("linux", json!({"minRunners": 1})).await;
    let busy = world.running(world.queue(&["linux"])).await;
    world.known_busy(&busy).await;
    let idle = world.idle_runners(1).await.remove(0);
    world.agent().terminate().await;
    world.github.remove_runner(&idle);
    let mark = json!({"metadata": {"labels": {"startline.dev/retiring": "1790000000"}}});
    for pod in [&idle, &busy] {
        world.patch("pods", pod, &mark).await;
    }

    world.start_agent().await;

    world.pod_gone(&idle).await;
    world.idle_runners(1).await;
    world.leaves_alone(&busy, seconds(1)).await;
}
