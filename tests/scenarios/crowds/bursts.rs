//! Many jobs at once.

use std::time::Duration;

use serde_json::json;
use startline_github_double::{Delivery, Fate, JobSpec};
use startline_harness::{World, eventually, within};

use crate::MACHINE;

fn linux() -> JobSpec {
    JobSpec::new(&["linux"])
}

/// GitHub's double gives up on a delivery after 10 s, as GitHub does.
async fn all_deliveries_succeed(world: &World) {
    world.github.delivered().await;
    let failed = world.github.deliveries().into_iter().filter(|it| !it.succeeded());
    let failed: Vec<_> = failed.map(|Delivery { status, reply, .. }| (status, reply)).collect();
    assert!(failed.is_empty(), "{} deliveries failed, first {:?}", failed.len(), failed[0]);
}

#[tokio::test]
async fn a_matrix_of_256_jobs_sent_twice_gets_256_pods() {
    let _turn = MACHINE.lock().await;
    let world = World::setup().unlimited().start().await;
    world.add_set("linux", json!({})).await;
    world.github.set_fate(Fate::Repeat(2));

    world.all_running(&world.queue_many(256, linux())).await;

    all_deliveries_succeed(&world).await;
    world.status_shows("linux", json!({"waiting": 0, "busy": 256, "runners": 256})).await;
    assert_eq!(world.list("scaletargets").await.len(), 256);
    assert_eq!(world.node.journal().created().len(), 256);
}

#[tokio::test]
async fn after_100_cancelled_jobs_only_the_minimum_is_left() {
    let _turn = MACHINE.lock().await;
    let world = World::new().await;
    world.add_set("linux", json!({"minRunners": 2})).await;
    world.github.pause_dispatch();
    let jobs = world.queue_many(100, linux());
    // While they start, so that pods are caught at every stage.
    eventually("half of the runners", async || world.github.runners().len() >= 50).await;

    jobs.iter().for_each(|job| world.github.cancel(*job));

    world.status_shows("linux", json!({"waiting": 0, "runners": 2, "idle": 2})).await;
    let mut pods = world.settles_at(2).await;
    let mut registered: Vec<_> = world.github.runners().into_iter().map(|it| it.name).collect();
    pods.sort();
    registered.sort();
    assert_eq!(pods, registered);
}

#[tokio::test]
async fn jobs_that_github_holds_back_share_one_spare_until_they_are_released() {
    let _turn = MACHINE.lock().await;
    let setup = World::setup().timing("stallAfter", "4s");
    let world = setup.auditing().start().await;
    world.add_set("linux", json!({})).await;
    let run = world.github.start_run("acme/api");
    world.github.set_max_parallel(run, Some(0));
    let jobs: Vec<_> = (0..100).map(|_| world.github.add_job(run, linux())).collect();

    let message = world.problem("linux", "Scaling", "JobsStalled").await;
    assert!(message.contains("max-parallel"), "{message}");
    world.status_shows("linux", json!({"stalled": 100, "runners": 1})).await;
    let spare = world.settles_at(1).await.remove(0);
    world.leaves_alone(&spare, Duration::from_secs(5)).await;
    assert!(world.node.journal().created().len() <= 100);

    world.github.set_max_parallel(run, None);
    world.all_running(&jobs).await;
}

#[tokio::test]
async fn an_agent_that_missed_1000_jobs_starts_just_what_still_waits() {
    let _turn = MACHINE.lock().await;
    let world = World::new().await;
    world.add_set("linux", json!({})).await;
    world.agent().terminate().await;
    let jobs = world.queue_many(1000, linux());
    let (cancelled, waiting) = jobs.split_at(990);
    cancelled.iter().for_each(|job| world.github.cancel(*job));
    all_deliveries_succeed(&world).await;

    world.start_agent().await;

    world.all_running(waiting).await;
    world.settles_at(10).await;
    assert_eq!(world.node.journal().created().len(), 10);
}

#[tokio::test]
async fn five_hundred_jobs_over_20_sets_share_one_installation_token() {
    let _turn = MACHINE.lock().await;
    let world = World::setup().unlimited().start().await;
    world.use_app("github", "acme").await;
    let sets: Vec<_> = (0..20).map(|number| format!("set-{number}")).collect();
    for set in &sets {
        world.add_set(set, json!({})).await;
    }

    let jobs = sets.iter().flat_map(|set| world.queue_many(25, JobSpec::new(&[set])));
    world.all_running(&jobs.collect::<Vec<_>>()).await;

    assert_eq!(world.github.calls_to("POST", "/access_tokens").len(), 1);
}

/// Jobs of as many names and repositories. One in 50 runs; the rest are cancelled in the queue.
async fn play_varied_jobs(world: &World, numbers: std::ops::Range<usize>) {
    let mut running = Vec::new();
    world.github.pause_dispatch();
    for number in numbers {
        let spec = linux().named(&format!("job {number}")).lasting(Duration::ZERO);
        let job = world.github.queue_job(&format!("acme/repo-{number}"), spec);
        if number % 50 == 0 { running.push(job) } else { world.github.cancel(job) }
    }
    world.github.resume_dispatch();
    all_deliveries_succeed(world).await;
    world.succeeded(&running).await;
    within(Duration::from_mins(10), "the targets to go", async || {
        let path = format!("{}?limit=1", world.path("scaletargets"));
        world.request("GET", &path, &json!(null)).await.unwrap()["items"] == json!([])
    })
    .await;
    world.at_rest().await;
}

async fn leaves_no_trace(jobs: usize) {
    let _turn = MACHINE.lock().await;
    let world = World::setup().unlimited().timing("keepCompleted", "10s").start().await;
    world.add_set("linux", json!({"maxRunners": 10})).await;
    let footprint = async || {
        let (_, metrics) = world.agent().get("/metrics").await;
        let series = metrics.lines().filter(|line| !line.starts_with('#')).count();
        let kinds = "pods,secrets,leases,configmaps,poddisruptionbudgets,scaletargets";
        (series, world.kubectl(&["get", kinds, "--output=name"]).await.success())
    };

    play_varied_jobs(&world, 0..10).await;
    let after_ten = footprint().await;
    play_varied_jobs(&world, 10..10 + jobs).await;

    assert!(after_ten.0 > 0);
    assert_eq!(footprint().await, after_ten);
}

#[tokio::test]
async fn five_hundred_jobs_leave_the_same_series_and_objects_as_10() {
    leaves_no_trace(500).await;
}

#[tokio::test]
#[ignore = "takes minutes"]
async fn ten_thousand_jobs_leave_the_same_series_and_objects_as_10() {
    leaves_no_trace(10_000).await;
}
