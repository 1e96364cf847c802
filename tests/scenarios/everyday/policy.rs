//! Schedules, priorities, overflow, filters and caps.

use jiff::Timestamp;
use serde_json::json;
use startline_github_double::JobSpec;
use startline_harness::{Conduct, World, next_second};

use crate::{MOMENT, seconds, template};

#[tokio::test]
async fn a_schedule_begins_and_ends_with_no_event() {
    let world = World::new().await;
    world.add_set("linux", json!({})).await;
    let after = |count| format!("{:.0}", Timestamp::now() + seconds(count));
    let schedule =
        json!({"timeZone": "UTC", "from": after(3), "until": after(15), "minRunners": 2});

    world.add_set("linux", json!({"schedules": [schedule]})).await;

    world.has_pods(2).await;
    world.at_rest().await;
}

#[tokio::test]
async fn priority_outranks_the_closer_match() {
    let world = World::new().await;
    world.add_set("exact", json!({"labels": ["linux"]})).await;
    world.add_set("spot", json!({"labels": ["linux", "spot"], "priority": 1})).await;

    assert!(world.running(world.queue(&["linux"])).await.starts_with("spot"));
}

/// `spot` gets the jobs first and overflows to `on-demand`. Each has room for two.
async fn spot_then_on_demand() -> World {
    let world = World::new().await;
    world.add_set("on-demand", json!({"labels": ["linux", "on-demand"], "maxRunners": 2})).await;
    let spot = json!({
        "labels": ["linux"],
        "maxRunners": 2,
        "overflow": {"to": "on-demand", "after": "1s"},
        "template": template(&[("runner", "localhost/spot")]),
    });
    world.add_set("spot", spot).await;
    world
}

#[tokio::test]
async fn a_full_set_overflows_and_jobs_do_not_bounce_between_full_sets() {
    let world = spot_then_on_demand().await;

    let jobs = world.queue_many(6, JobSpec::new(&["linux"]));

    world.all_running(&jobs[..4]).await;
    world.settles_at(4).await;
    assert_eq!(world.node.journal().created().len(), 4);
    world.finish(&jobs[..4]);
    world.all_running(&jobs).await;
}

#[tokio::test]
async fn a_set_that_gets_no_nodes_overflows() {
    let world = spot_then_on_demand().await;
    world.node.set_for_image("localhost/spot", Conduct::Unschedulable);

    let job = world.queue_many(1, JobSpec::new(&["linux"]).lasting(MOMENT));

    assert!(world.running(job[0]).await.starts_with("on-demand"));
    world.at_rest().await;
}

#[tokio::test]
async fn only_allowed_repositories_start_runners() {
    let world = World::new().await;
    let repositories = json!({"allow": ["acme/api*"], "deny": ["api-sandbox"]});
    world.add_set("linux", json!({"repositories": repositories})).await;
    world.github.pause_dispatch();

    for repository in ["acme/api", "acme/api-sandbox", "acme/web"] {
        world.github.queue(repository, &["linux"]);
    }

    world.settles_at(1).await;
}

#[tokio::test]
async fn a_suspended_set_keeps_its_jobs_for_later() {
    let world = World::new().await;
    world.add_set("linux", json!({"minRunners": 1})).await;
    let busy = world.running(world.queue(&["linux"])).await;
    world.idle_runners(1).await;

    world.apply_set("linux", json!({"minRunners": 1, "suspend": true})).await;
    world.problem("linux", "Ready", "Suspended").await;
    world.has_pods(1).await;
    let later = world.queue(&["linux"]);

    assert_eq!(world.settles_at(1).await, [busy]);
    world.add_set("linux", json!({})).await;
    world.running(later).await;
}

#[tokio::test]
async fn the_installs_cap_is_shared_by_priority_and_then_by_age() {
    let world = World::setup().value("maxRunners", 1).start().await;
    for (name, priority) in [("docs", 0), ("tests", 0), ("release", 1)] {
        world.add_set(name, json!({"priority": priority})).await;
    }
    let holder = world.queue(&["docs"]);
    world.running(holder).await;
    let mut jobs = Vec::new();
    for set in ["tests", "docs", "release"] {
        jobs.extend(world.queue_many(1, JobSpec::new(&[set]).lasting(MOMENT)));
        world.problem(set, "Scaling", "AtInstallCap").await;
        // A job's age is known to the second.
        next_second().await;
    }

    world.github.finish(holder);

    world.succeeded(&jobs).await;
    let journal = world.node.journal();
    let created = journal.created();
    let sets: Vec<_> = created.iter().filter_map(|pod| pod.split('-').next()).collect();
    assert_eq!((sets, journal.peak), (vec!["docs", "release", "tests", "docs"], 1));
}
