//! A set that cannot follow all of its spec follows the rest, and says so.

use serde_json::json;
use startline_harness::{World, eventually, merged};

use crate::assert_says;

#[tokio::test]
async fn a_set_runs_on_its_other_bounds_when_a_schedule_is_wrong() {
    let world = World::new().await;
    let schedule = |zone, min| json!({"timeZone": zone, "from": "2020-01-01", "minRunners": min});

    world.add_set("linux", json!({"maxRunners": 2, "schedules": [schedule("UTC", 20)]})).await;

    let message = world.problem("linux", "Configured", "InvalidSchedule").await;
    assert_says(&message, &["spec.schedules[0].minRunners: 20 is above maxRunners, 2"]);
    world.idle_runners(2).await;

    world
        .add_set("linux", json!({"schedules": [schedule("Europe/Berlim", 5), schedule("UTC", 1)]}))
        .await;

    let message = world.problem("linux", "Configured", "InvalidSchedule").await;
    assert_says(&message, &["spec.schedules[0].timeZone", "Berlim", "left out"]);
    world.idle_runners(1).await;
    world.running(world.queue(&["linux"])).await;
}

#[tokio::test]
async fn an_overflow_that_leads_nowhere_is_shown_on_the_set() {
    let world = World::new().await;
    world.add_set("windows", json!({"labels": ["windows"]})).await;
    for (to, cause) in [
        ("typo", "no ScaleSet typo"),
        ("linux", "this same set"),
        ("windows", "none of this set's labels"),
    ] {
        world.add_set("linux", json!({"overflow": {"to": to}})).await;
        assert_says(&world.problem("linux", "Configured", "OverflowTargetMissing").await, &[cause]);
    }

    world.add_set("windows", json!({"labels": ["windows", "linux"], "priority": -1})).await;

    world.is_true("linux", "Configured").await;
}

#[tokio::test]
async fn two_sets_that_tie_for_a_label_both_say_so_until_one_is_preferred() {
    let world = World::new().await;
    for set in ["small", "large"] {
        world.add_set(set, json!({"labels": ["linux", set]})).await;
    }
    for (set, other) in [("small", "large"), ("large", "small")] {
        let message = world.problem(set, "Configured", "AmbiguousLabels").await;
        assert_says(&message, &[other, "runs-on: linux", "spec.priority"]);
    }

    world.add_set("small", json!({"labels": ["linux", "small"], "priority": 1})).await;

    world.is_true("large", "Configured").await;
}

#[tokio::test]
async fn a_job_whose_set_was_deleted_is_counted_in_a_metric() {
    let world = World::new().await;
    world.add_set("linux", json!({"maxRunners": 0})).await;
    world.queue(&["linux"]);
    world.status_shows("linux", json!({"waiting": 1})).await;

    world.delete("scalesets", "linux").await;

    let metrics = async || world.agent().get("/metrics").await.1;
    eventually("the metric", async || metrics().await.contains("startline_unrouted_jobs 1\n"))
        .await;
}

#[tokio::test]
async fn a_pod_behind_a_scheduling_gate_waits_for_admission() {
    let world = World::setup().timing("configWait", "1s").start().await;
    let spec = json!({
        "schedulingGates": [{"name": "kueue.x-k8s.io/admission"}],
        "containers": [{"name": "runner", "image": "runner:1"}],
    });
    world.add_set("linux", json!({"template": {"spec": spec}})).await;
    let job = world.queue(&["linux"]);
    let pod = world.has_pods(1).await.remove(0);

    world.agent().terminate().await;
    world.start_agent().await;

    let message = world.problem("linux", "Scaling", "WaitingForAdmission").await;
    assert_says(&message, &["kueue.x-k8s.io/admission"]);
    assert_eq!((world.settles_at(1).await, world.github.runners().len()), (vec![pod.clone()], 0));
    world.patch("pods", &pod, &json!({"spec": {"schedulingGates": null}})).await;
    assert_eq!(world.running(job).await, pod);
}

#[tokio::test]
async fn a_set_whose_repository_was_renamed_runs_its_jobs_and_says_what_to_change() {
    let world = World::setup().auditing().start().await;
    let url = |name| json!({"githubConfigUrl": format!("https://github.com/acme/{name}")});
    world.github.cancel(world.queue(&["elsewhere"]));
    world.add_set("linux", merged(url("api"), json!({"minRunners": 1}))).await;
    world.idle_runners(1).await;

    world.github.move_repo("acme/api", "acme/core");

    let message = world.problem("linux", "Configured", "ScopeMoved").await;
    assert_says(&message, &["https://github.com/acme/core", "spec.githubConfigUrl"]);
    world.add_set("linux", url("api")).await;
    world.has_pods(0).await;
    world.running(world.github.queue("acme/core", &["linux"])).await;

    world.add_set("linux", url("core")).await;
    world.is_true("linux", "Configured").await;
    world.status_shows("linux", json!({"movedTo": null})).await;
}
