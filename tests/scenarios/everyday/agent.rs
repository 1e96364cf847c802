//! The agent as a process: probes, leadership, shutdown, and a cluster that goes away.

use std::time::Duration;

use serde_json::json;
use startline_github_double::{Fault, JobSpec};
use startline_harness::{
    Agent, Cluster, Link, Verdict, World, eventually, repository, scratch_file, throughout,
};

use crate::{MOMENT, seconds};

#[tokio::test]
async fn the_agent_is_live_at_once_and_ready_when_it_has_read_the_cluster() {
    let world = World::setup().without_agent().start().await;
    let link = Link::to(&world.cluster).await;
    link.cut();
    let agent = world.start_agent_behind(&link).await;

    assert_eq!(agent.get("/healthz").await.0, 200);
    assert_eq!(agent.get("/readyz").await.0, 503);
    link.restore();

    agent.ready().await;
    assert_eq!(agent.get("/nothing").await.0, 404);
}

#[tokio::test]
async fn a_stopped_leader_finishes_its_starts_and_hands_over_at_once() {
    // With this lease, only a release can let the standby lead within the test's patience.
    let world = World::setup().timing("leaseDuration", "10m").start().await;
    world.add_set("linux", json!({})).await;
    let leader = world.agent();
    world.start_agent().await;
    world.github.fail("POST", "generate-jitconfig", 1, Fault::DelayReply(seconds(2)));
    let under_way = world.queue(&["linux"]);
    eventually("the registration", async || !world.github.runners().is_empty()).await;

    assert!(leader.terminate().await.success());

    world.all_running(&[under_way, world.queue(&["linux"])]).await;
    assert_eq!(world.node.journal().created().len(), 2);
    assert_eq!(leader.log().lines().count(), leader.json_log().len(), "a line is not JSON");
}

#[tokio::test]
async fn a_frozen_leader_is_replaced_and_starts_nothing_when_it_wakes() {
    let world = World::setup().timing("leaseDuration", "6s").start().await;
    world.add_set("linux", json!({})).await;
    let leader = world.agent();
    world.start_agent().await;
    world.github.pause_dispatch();

    leader.freeze();
    world.queue_many(3, JobSpec::new(&["linux"]));
    world.idle_runners(3).await;
    leader.thaw();

    world.settles_at(3).await;
    assert_eq!(world.node.journal().created().len(), 3);
}

#[tokio::test]
async fn a_slow_api_server_does_not_cost_the_lead() {
    let world = World::setup().without_agent().timing("leaseDuration", "12s").start().await;
    let link = Link::to(&world.cluster).await;
    let agent = world.start_agent_behind(&link).await;
    world.add_set("linux", json!({})).await;

    link.judge(|_, _| Verdict::Delay(Duration::from_millis(2200)));
    let job = world.queue(&["linux"]);

    let elections = || agent.json_log().iter().filter(|line| line["message"] == "leading").count();
    throughout(seconds(18), "one election", async || elections() == 1).await;
    world.running(job).await;
}

#[tokio::test]
async fn no_amount_of_planning_costs_the_lead() {
    let world = World::setup().timing("leaseDuration", "8s").start().await;
    world.add_set("linux", json!({})).await;
    let leader = world.agent();
    world.start_agent().await;
    let holder = async || {
        world.get("leases", "startline-agent").await.unwrap()["spec"]["holderIdentity"].take()
    };
    let first = holder().await;

    // The planner runs on the main thread.
    let held = throughout(seconds(12), "one leader", async || holder().await == first);
    leader.with_main_thread_held(held).await;

    world.running(world.queue(&["linux"])).await;
    assert_eq!(holder().await, first);
}

#[tokio::test]
async fn a_wall_clock_that_steps_stops_no_status_and_shortens_no_wait() {
    let world = World::setup().without_agent().start().await;
    let offset = scratch_file("faketime", "+0");
    let mut agent = Agent::command(&world.install, None).await;
    agent.env("LD_PRELOAD", repository().join(".tools/clock/lib/faketime/libfaketimeMT.so.1"));
    agent.env("FAKETIME_TIMESTAMP_FILE", &offset);
    agent.envs([("FAKETIME_NO_CACHE", "1"), ("DONT_FAKE_MONOTONIC", "1")]);
    let agent = world.adopt(Agent::spawn(agent));
    let set_clock = |to: &str| std::fs::rename(scratch_file("next", to), &offset).unwrap();
    world.add_set("linux", json!({"scaleDownDelay": "5m", "minRunners": 1})).await;
    world.status_shows("linux", json!({"idle": 1})).await;

    set_clock("-10m");
    world.running(world.queue(&["linux"])).await;
    world.status_shows("linux", json!({"busy": 1, "idle": 1})).await;
    agent.logged("the wall clock was set").await;

    let idle = world.idle_runners(1).await.remove(0);
    world.add_set("linux", json!({"scaleDownDelay": "5m"})).await;
    set_clock("+10m");
    world.add_set("other", json!({})).await;
    world.leaves_alone(&idle, seconds(3)).await;
}

#[tokio::test]
async fn jobs_run_on_through_a_restart_of_the_api_server() {
    let cluster = Cluster::private(&[]).await;
    let world = World::setup().on(&cluster).timing("leaseDuration", "2m").start().await;
    world.add_set("linux", json!({"maxRunners": 1})).await;
    let first = world.queue(&["linux"]);
    let second = world.queue_many(1, JobSpec::new(&["linux"]).lasting(MOMENT));
    world.status_shows("linux", json!({"busy": 1, "waiting": 1})).await;

    cluster.restart_api_server().await;
    world.github.finish(first);

    world.succeeded(&second).await;
    world.at_rest().await;
}
