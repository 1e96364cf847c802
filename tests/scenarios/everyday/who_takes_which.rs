//! GitHub gives any job to any runner that covers it, whichever job that runner was started for.

use serde_json::json;
use startline_github_double::{Fate, Group, JobSpec};
use startline_harness::{Conduct, World};

use crate::{MOMENT, template};

#[tokio::test]
async fn a_set_whose_runner_took_anothers_job_starts_one_more() {
    let world = World::new().await;
    world.add_set("plain", json!({"labels": ["linux"]})).await;
    world.add_set("gpu", json!({"labels": ["linux", "gpu"]})).await;
    world.github.pause_dispatch();
    let (plain_job, gpu_job) = (world.queue(&["linux"]), world.queue(&["linux", "gpu"]));
    let runners = world.idle_runners(2).await;
    let of_set = |set| runners.iter().find(|name| name.starts_with(set)).unwrap();

    world.github.assign(plain_job, of_set("gpu"));
    world.github.resume_dispatch();

    assert!(world.running(gpu_job).await.starts_with("gpu"));
    world.pod_gone(of_set("plain")).await;
    assert!(world.github.runner(of_set("plain")).is_none());
    world.settles_at(2).await;
}

#[tokio::test]
async fn a_job_whose_runner_was_taken_gets_another() {
    let world = World::new().await;
    world.add_set("linux", json!({})).await;
    world.github.pause_dispatch();
    let first = world.queue(&["linux"]);
    let runner = world.idle_runners(1).await.remove(0);
    world.github.on_event(|event| if event.action == "queued" { Fate::Lose } else { Fate::Send });

    world.github.assign(world.queue(&["linux"]), &runner);
    world.github.resume_dispatch();

    assert_ne!(world.running(first).await, runner);
    world.settles_at(2).await;
}

#[tokio::test]
async fn a_job_that_two_sets_match_always_goes_to_the_same_one() {
    let world = World::new().await;
    world.add_set("east", json!({"labels": ["linux", "east"]})).await;
    world.add_set("west", json!({"labels": ["linux", "west"]})).await;

    let mut pods = world.all_running(&world.queue_many(3, JobSpec::new(&["linux"]))).await;
    world.agent().terminate().await;
    world.start_agent().await;
    pods.extend(world.all_running(&world.queue_many(3, JobSpec::new(&["linux"]))).await);

    world.settles_at(6).await;
    assert!(pods.iter().all(|pod| pod[..4] == pods[0][..4]), "{pods:?}");
    assert_eq!(world.node.journal().created().len(), 6);
}

#[tokio::test]
async fn a_runner_taken_by_a_job_without_labels_is_busy_and_replaced() {
    let world = World::setup().timing("auditInterval", "1h").start().await;
    world.github.add_group("acme", Group::new("builders"));
    world.add_set("linux", json!({"runnerGroup": "builders", "minRunners": 1})).await;
    world.idle_runners(1).await;

    let job = world.github.queue_job("acme/api", JobSpec::new(&[]).in_group("builders"));

    world.known_busy(&world.running(job).await).await;
    world.idle_runners(1).await;
    world.status_shows("linux", json!({"busy": 1, "idle": 1})).await;
}

/// Two sets that no event can tell apart: they differ only in their runner group.
async fn twins_in(groups: [Group; 2]) -> World {
    let setup = World::setup().timing("stallAfter", "2s").auditing();
    let world = setup.start().await;
    for group in groups {
        let name = group.name.clone();
        world.github.add_group("acme", group);
        world.add_set(&name, json!({"labels": ["linux"], "runnerGroup": name})).await;
    }
    world
}

#[tokio::test]
async fn jobs_run_in_whichever_group_they_name() {
    let world = twins_in([Group::new("red"), Group::new("blue")]).await;

    let jobs = ["red", "blue"]
        .map(|group| world.queue_many(2, JobSpec::new(&["linux"]).in_group(group).lasting(MOMENT)));

    world.succeeded(&jobs.concat()).await;
    world.at_rest().await;
}

#[tokio::test]
async fn jobs_run_in_whichever_group_admits_their_repository() {
    let groups = [Group::new("api").only(&["acme/api"]), Group::new("web").only(&["acme/web"])];
    let world = twins_in(groups).await;

    let job = JobSpec::new(&["linux"]).lasting(MOMENT);
    let jobs = ["acme/api", "acme/web"].map(|repo| world.github.queue_job(repo, job.clone()));

    world.succeeded(&jobs).await;
    world.at_rest().await;
}

#[tokio::test]
async fn a_set_says_whose_jobs_hold_its_runners() {
    let world = World::new().await;
    world.node.set_for_image("localhost/plain", Conduct::Unschedulable);
    let plain = template(&[("runner", "localhost/plain")]);
    world.add_set("plain", json!({"labels": ["linux"], "template": plain})).await;
    world.add_set("gpu", json!({"labels": ["linux", "gpu"], "maxRunners": 2})).await;

    world.queue_many(3, JobSpec::new(&["linux"]));
    world.queue(&["linux", "gpu"]);

    world.status_shows("gpu", json!({"waiting": 1, "busy": 2, "busyFor": {"plain": 2}})).await;
}
