//! Events in every order and shape.

use std::path::Path;

use jiff::SignedDuration;
use serde_json::{Value, json};
use startline_github_double::{Event, Fate, JobSpec, shared_dir};
use startline_harness::{World, is_busy, repository};

use crate::MOMENT;

/// The three events of a job that a runner of someone else's has run.
fn events_of_a_finished_job(world: &World, runner: &str) -> Vec<Event> {
    let _session = world.github.connect(&world.github.add_runner("acme", runner, &["linux"]));
    world.github.finish(world.queue(&["linux"]));
    world.github.take_held()
}

async fn deliver(world: &World, event: &Event) {
    let delivery = world.github.send(event).await;
    assert!(delivery.succeeded(), "{} {}", delivery.status, delivery.reply);
}

/// The event with another action, and other values for some of the job's fields.
fn altered(event: &Event, action: &str, fields: Value) -> Event {
    let mut payload = event.payload();
    payload["action"] = action.into();
    for (name, value) in fields.as_object().unwrap() {
        payload["workflow_job"][name] = value.clone();
    }
    Event { body: payload.to_string().into(), ..event.clone() }
}

#[tokio::test]
async fn order_and_repeats_of_events_do_not_matter() {
    let world = World::new().await;
    world.add_set("linux", json!({})).await;
    world.github.set_fate(Fate::Hold);
    let orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
    let jobs = orders.map(|order| (order, events_of_a_finished_job(&world, &format!("{order:?}"))));

    // Only the two jobs that begin with `queued` ever wait, and only until their second event.
    for (step, pods) in [2, 0, 0].into_iter().enumerate() {
        for (order, events) in &jobs {
            deliver(&world, &events[order[step]]).await;
            deliver(&world, &events[order[step]]).await;
        }
        world.settles_at(pods).await;
    }

    assert_eq!(world.node.journal().created().len(), 2);
    world.at_rest().await;
}

#[tokio::test]
async fn completions_of_other_jobs_take_nothing_from_those_that_wait() {
    let world = World::new().await;
    world.add_set("linux", json!({})).await;
    world.github.pause_dispatch();
    let waiting = [world.queue(&["linux"]), world.queue(&["linux"])];

    world.github.queue_job("acme/api", JobSpec::new(&["linux"]).skipped());
    let unlabelled = [world.queue(&[]), world.queue(&[])];
    world.github.cancel(unlabelled[0]);
    world.github.delivered().await;

    world.settles_at(2).await;
    assert_eq!(world.status("linux").await["waiting"], 2);
    let targets = world.list("scaletargets").await;
    assert!(targets.iter().all(|it| unlabelled.iter().all(|job| it["spec"]["jobId"] != *job)));
    world.github.resume_dispatch();
    world.all_running(&waiting).await;
}

#[tokio::test]
async fn labels_match_whatever_their_case_and_are_registered_as_matched() {
    let world = World::new().await;
    world.add_set("linux", json!({"labels": ["self-hosted", "linux"]})).await;

    let pod = world.running(world.queue(&["SELF-HOSTED", "Linux", "linux"])).await;

    assert_eq!(world.settles_at(1).await, [pod.as_str()]);
    let mut registered = world.github.runner(&pod).unwrap().labels;
    registered.sort();
    assert_eq!(registered, ["linux", "self-hosted"]);
}

#[tokio::test]
async fn a_gated_job_gets_its_pod_when_it_is_approved() {
    let world = World::new().await;
    world.add_set("linux", json!({})).await;
    world.github.set_clock_offset(SignedDuration::from_hours(-48));
    let job = world.github.queue_job("acme/api", JobSpec::new(&["linux"]).gated());
    world.github.set_clock_offset(SignedDuration::ZERO);
    world.github.delivered().await;
    world.settles_at(0).await;

    world.github.approve(job);

    assert_eq!([world.running(job).await].as_slice(), world.node.journal().created());
}

#[tokio::test]
async fn a_runner_named_in_a_queued_event_is_not_busy() {
    let world = World::new().await;
    world.add_set("linux", json!({"minRunners": 1})).await;
    let spare = world.idle_runners(1).await.remove(0);
    world.github.pause_dispatch();
    world.github.set_fate(Fate::Hold);
    world.queue(&["linux"]);
    let queued = world.github.take_held().remove(0);

    deliver(&world, &altered(&queued, "queued", json!({"runner_name": spare}))).await;

    world.settles_at(2).await;
    world.status_shows("linux", json!({"waiting": 1, "idle": 2, "busy": 0})).await;
}

#[tokio::test]
async fn a_job_that_started_on_no_named_runner_makes_none_busy() {
    let world = World::new().await;
    world.add_set("linux", json!({"scaleDownDelay": "1h"})).await;
    world.github.pause_dispatch();
    world.github.set_fate(Fate::Hold);
    let nameless = [
        json!({"status": "queued", "runner_name": null, "runner_id": null}),
        json!({"status": "in_progress", "runner_name": null, "runner_id": 0}),
        json!({"status": "in_progress", "runner_name": "", "runner_id": 0}),
    ];
    let jobs = nameless.map(|fields| (world.queue(&["linux"]), fields));
    let queued = world.github.take_held();
    for event in &queued {
        deliver(&world, event).await;
    }
    world.idle_runners(3).await;

    for (event, (_, fields)) in queued.iter().zip(jobs) {
        deliver(&world, &altered(event, "in_progress", fields)).await;
    }

    world.status_shows("linux", json!({"waiting": 0, "idle": 3, "busy": 0})).await;
    assert!(!world.list("pods").await.iter().any(is_busy));
}

#[tokio::test]
async fn the_cap_holds_jobs_back_and_loses_none() {
    let world = World::new().await;
    world.add_set("linux", json!({"maxRunners": 2})).await;
    let long = [world.queue(&["linux"]), world.queue(&["linux"])];
    let short = world.queue_many(8, JobSpec::new(&["linux"]).lasting(MOMENT));

    world.all_running(&long).await;
    world.problem("linux", "Scaling", "AtMaxRunners").await;
    world.status_shows("linux", json!({"waiting": 8, "busy": 2})).await;
    world.finish(&long);

    world.succeeded(&short).await;
    world.at_rest().await;
    assert_eq!(world.node.journal().peak, 2);
}

#[tokio::test]
async fn our_samples_go_through_lambda_to_a_registered_pod() {
    let world = World::setup().under_lambda().start().await;
    world.github.add_repo("acme/shop");
    world.add_set("linux", json!({})).await;

    let folder = repository().join("events/github");
    let labels = gated_then_queued(&world, &folder, ["waiting.json", "queued.json"]).await;

    assert_eq!(labels, ["linux", "self-hosted"]);
    assert_eq!(world.list("scaletargets").await.len(), 1);
}

#[tokio::test]
async fn githubs_own_samples_go_through_lambda_to_a_registered_pod() {
    let Some(shared) = shared_dir() else { return };
    let world = World::setup().under_lambda().start().await;
    for (name, repository, labels) in [
        ("plain", "Codertocat/Hello-World", ["ubuntu-latest"].as_slice()),
        ("gated", "lineville/elastic-machines-testing", &["self-hosted", "k8s"]),
    ] {
        world.github.add_repo(repository);
        let url = format!("https://github.com/{repository}");
        world.add_set(name, json!({"githubConfigUrl": url, "labels": labels})).await;
    }

    let files = ["queued.with-deployment.payload.json", "queued.payload.json"];
    let labels = gated_then_queued(&world, &shared.join("payloads"), files).await;

    assert_eq!(labels, ["ubuntu-latest"]);
    assert_eq!(world.list("scaletargets").await.len(), 2);
}

/// Delivers two files: a gated job, which must start no runner, and a queued one, which must start
/// one. Returns that runner's labels.
async fn gated_then_queued(
    world: &World,
    folder: &Path,
    [gated, queued]: [&str; 2],
) -> Vec<String> {
    world.github.set_fate(Fate::Hold);
    world.queue(&[]);
    let envelope = world.github.take_held().remove(0);
    let sample = |name: &str| {
        let body = std::fs::read_to_string(folder.join(name)).unwrap();
        Event { body: body.into(), ..envelope.clone() }
    };

    deliver(world, &sample(gated)).await;
    world.settles_at(0).await;
    deliver(world, &sample(queued)).await;

    let runner = world.idle_runners(1).await;
    assert_eq!(world.settles_at(1).await, runner);
    world.github.runner(&runner[0]).unwrap().labels
}
