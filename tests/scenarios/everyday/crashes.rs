//! The agent dies right after each of its calls, before it has seen the reply.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::json;
use startline_github_double::Fault;
use startline_harness::{Conduct, Happening, Link, Verdict, World, eventually};

use crate::seconds;

/// A call, by its method and a part of its path.
#[derive(Clone, Copy)]
enum Call {
    Cluster(&'static str, &'static str),
    Github(&'static str, &'static str),
}

/// A world whose only agent is behind a link, with a set that is ready.
async fn prepare() -> (World, Link) {
    let setup = World::setup().without_agent().timing("leaseDuration", "6s");
    let setup = setup.timing("configWait", "2s").timing("exitWait", "2s");
    let world = setup.auditing().start().await;
    let link = Link::to(&world.cluster).await;
    world.start_agent_behind(&link).await;
    world.add_set("linux", json!({})).await;
    (world, link)
}

/// Lets `cause` lead to the call, lets the call take effect, and replaces the agent with a new one.
async fn die_after(world: &World, link: &Link, call: Call, cause: impl FnOnce()) {
    let made = Arc::new(AtomicBool::new(false));
    let mark = made.clone();
    match call {
        Call::Cluster(method, part) => link.judge(move |sent, uri| {
            let is_it = sent == method && uri.path().contains(part);
            match (mark.load(SeqCst), is_it && !uri.to_string().contains("dryRun")) {
                (true, _) => Verdict::Hang,
                (false, false) => Verdict::Pass,
                (false, true) => {
                    mark.store(true, SeqCst);
                    Verdict::LoseReply
                }
            }
        }),
        Call::Github(method, part) => world.github.on_call(move |sent| {
            let is_first = sent.is(method, part) && !mark.swap(true, SeqCst);
            is_first.then_some(Fault::DelayReply(seconds(60)))
        }),
    }
    cause();
    eventually("the call", async || made.load(SeqCst)).await;
    world.agent().kill();
    world.start_agent().await;
}

async fn while_starting(call: Call) {
    let (world, link) = prepare().await;
    let mut job = 0;
    // An audit can see a runner busy before its job's delivery arrives, and the set then starts one
    // more. So the pods that the crash cost are counted before the job is handed out.
    world.github.pause_dispatch();

    die_after(&world, &link, call, || job = world.queue(&["linux"])).await;

    world.idle_runners(1).await;
    let before_the_job = world.node.journal();
    world.github.resume_dispatch();
    world.running(job).await;
    world.github.finish(job);
    world.at_rest().await;
    // A pod that was left without a config makes way for another, and never runs.
    let (journal, pods) = (world.node.journal(), before_the_job.created());
    let started = pods.iter().filter(|pod| journal.has(pod, Happening::Started));
    assert!(pods.len() <= 2 && started.count() == 1, "{:?}", journal.entries);
}

async fn while_retiring(call: Call) {
    let (world, link) = prepare().await;
    world.github.pause_dispatch();
    let job = world.queue(&["linux"]);
    world.idle_runners(1).await;
    world.status_shows("linux", json!({"idle": 1})).await;
    world.node.set(Conduct::Lingers);

    die_after(&world, &link, call, || world.github.cancel(job)).await;

    world.at_rest().await;
    assert_eq!(world.node.journal().created().len(), 1);
}

#[tokio::test]
async fn a_new_agent_recovers_from_a_crash_after_creating_the_pod() {
    while_starting(Call::Cluster("POST", "/pods")).await;
}

#[tokio::test]
async fn a_new_agent_recovers_from_a_crash_after_registering_the_runner() {
    while_starting(Call::Github("POST", "generate-jitconfig")).await;
}

#[tokio::test]
async fn a_new_agent_recovers_from_a_crash_after_storing_the_config() {
    while_starting(Call::Cluster("POST", "/secrets")).await;
}

#[tokio::test]
async fn a_new_agent_recovers_from_a_crash_after_recording_the_runners_id() {
    while_starting(Call::Cluster("PATCH", "/pods/")).await;
}

#[tokio::test]
async fn a_new_agent_recovers_from_a_crash_after_deregistering_the_runner() {
    while_retiring(Call::Github("DELETE", "/actions/runners/")).await;
}

#[tokio::test]
async fn a_new_agent_recovers_from_a_crash_after_marking_the_pod_as_retiring() {
    while_retiring(Call::Cluster("PATCH", "/pods/")).await;
}

#[tokio::test]
async fn a_new_agent_recovers_from_a_crash_after_deleting_the_pod() {
    while_retiring(Call::Cluster("DELETE", "/pods/")).await;
}
