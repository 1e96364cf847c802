//! Pods that do not start, die or go deaf: each has a visible reason, and heals with no manual step.

use serde_json::json;
use startline_github_double::{Fate, Fault, JobSpec};
use startline_harness::{Conduct, Happening, World, eventually, throughout};

use crate::{MOMENT, assert_says, seconds, template};

const BAD_IMAGE: &str = "localhost/runner:bad";

/// A set whose pods all meet with `conduct`.
async fn with_a_bad_image(conduct: Conduct) -> World {
    let world = World::new().await;
    world.node.set_for_image(BAD_IMAGE, conduct);
    world.add_set("linux", json!({"template": template(&[("runner", BAD_IMAGE)])})).await;
    world
}

async fn recovers_with_a_good_image(world: &World, jobs: &[u64]) {
    world.apply_set("linux", json!({"template": template(&[("runner", "localhost/good")])})).await;
    world.succeeded(jobs).await;
    world.ready("linux").await;
    world.at_rest().await;
}

fn short_job() -> JobSpec {
    JobSpec::new(&["linux"]).lasting(MOMENT)
}

#[tokio::test]
async fn a_pod_lost_with_its_node_frees_its_slot() {
    let world = World::new().await;
    world.add_set("linux", json!({"maxRunners": 1})).await;
    let lost = world.running(world.queue(&["linux"])).await;
    world.known_busy(&lost).await;
    let next = world.queue(&["linux"]);

    world.node.vanish(&lost);

    assert_ne!(world.running(next).await, lost);
    eventually("its config to go", async || world.get("secrets", &lost).await.is_none()).await;
    assert_eq!(world.node.journal().created().len(), 2);
}

#[tokio::test]
async fn a_dead_runners_pod_does_not_wait_for_github() {
    let world = World::setup().auditing().start().await;
    world.add_set("linux", json!({"minRunners": 1})).await;
    let dead = world.idle_runners(1).await.remove(0);
    world.github.fail("DELETE", "/actions/runners/", usize::MAX, Fault::Status(422));

    world.node.oom_kill(&dead);

    world.pod_gone(&dead).await;
    eventually("its config to go", async || world.get("secrets", &dead).await.is_none()).await;
    eventually("a refusal", async || !world.github.calls_to("DELETE", "/runners/").is_empty())
        .await;
    assert!(world.github.runner(&dead).is_some());
    world.github.clear_faults();
    eventually("its registration to go", async || world.github.runner(&dead).is_none()).await;
}

#[tokio::test]
async fn an_image_that_cannot_be_pulled_is_named_and_bounded() {
    let world = with_a_bad_image(Conduct::PullFails).await;
    let mut jobs = world.queue_many(3, short_job());

    assert_says(&world.problem("linux", "Ready", "ImagePullFailed").await, &[BAD_IMAGE]);
    jobs.extend(world.queue_many(12, short_job()));

    let registrations = || world.github.calls_to("POST", "generate-jitconfig").len();
    throughout(seconds(4), "few registrations", async || registrations() <= 5).await;
    recovers_with_a_good_image(&world, &jobs).await;
}

#[tokio::test]
async fn a_pod_waits_for_its_node_however_long_that_takes() {
    let waits = ["stallAfter", "offlineAfter", "configWait", "exitWait"];
    let setup =
        waits.iter().fold(World::setup().auditing(), |setup, wait| setup.timing(wait, "1s"));
    let world = setup.start().await;
    world.add_set("linux", json!({})).await;
    world.node.set(Conduct::Unschedulable);
    let job = world.queue(&["linux"]);
    let pod = world.has_pods(1).await.remove(0);

    assert_says(&world.problem("linux", "Scaling", "Unschedulable").await, &["Insufficient cpu"]);
    world.leaves_alone(&pod, seconds(6)).await;
    world.node.set(Conduct::Healthy);

    assert_eq!(world.running(job).await, pod);
}

#[tokio::test]
async fn a_quota_is_named_and_costs_no_job_and_no_registration() {
    let world = World::new().await;
    world.limit_to("pods", 2).await;
    world.add_set("linux", json!({})).await;
    let long = world.queue_many(2, JobSpec::new(&["linux"]));
    let short = world.queue_many(3, short_job());

    assert_says(&world.problem("linux", "Scaling", "QuotaExceeded").await, &["few-pods"]);
    world.all_running(&long).await;
    world.finish(&long);

    world.succeeded(&short).await;
    world.at_rest().await;
    assert_eq!(world.github.calls_to("POST", "generate-jitconfig").len(), 5);
}

#[tokio::test]
async fn a_pod_goes_when_its_runner_is_oom_killed_though_a_sidecar_lives() {
    let world = World::new().await;
    let containers = [("runner", "localhost/runner"), ("proxy", "localhost/proxy")];
    world.add_set("linux", json!({"template": template(&containers)})).await;
    let pod = world.running(world.queue(&["linux"])).await;
    world.known_busy(&pod).await;

    world.node.oom_kill(&pod);

    world.pod_gone(&pod).await;
    world.event("linux", &["Warning", "OOMKilled", &pod]).await;
}

#[tokio::test]
async fn offline_runners_are_replaced_gradually_and_busy_ones_kept() {
    let setup = World::setup().auditing().timing("offlineAfter", "3s");
    let world = setup.start().await;
    world.add_set("linux", json!({"minRunners": 6})).await;
    let busy = world.running(world.queue(&["linux"])).await;
    world.known_busy(&busy).await;
    let deaf = world.idle_runners(6).await;

    for runner in deaf.iter().chain([&busy]) {
        world.github.set_online(runner, false);
    }

    for pod in &deaf {
        world.pod_gone(pod).await;
    }
    world.idle_runners(6).await;
    world.leaves_alone(&busy, MOMENT).await;
    let calls = world.github.calls();
    let is_deletion: Vec<_> = calls.iter().map(|call| call.method == "DELETE").collect();
    assert!(!is_deletion.windows(6).any(|calls| calls == [true; 6]), "all were retired at once");
}

async fn exits_at_once(code: i32, reason: &str) {
    let world = with_a_bad_image(Conduct::Exits(code)).await;
    let job = world.queue_many(1, short_job());

    world.problem("linux", "Ready", reason).await;

    // Without a backoff, a new pod would follow about every half second. With it there are two
    // rounds at most.
    let pods = || world.node.journal().created().len();
    let before = pods();
    throughout(seconds(5), "a backoff", async || pods() <= before + 2).await;
    recovers_with_a_good_image(&world, &job).await;
}

#[tokio::test]
async fn a_refused_runner_version_is_named_and_backed_off() {
    exits_at_once(7, "RunnerOutdated").await;
}

#[tokio::test]
async fn runners_that_exit_at_once_are_named_and_backed_off() {
    exits_at_once(1, "RunnerCrashing").await;
}

#[tokio::test]
async fn runners_that_github_drops_at_once_are_named_and_backed_off_with_or_without_their_logs() {
    let check = async |has_logs: bool| {
        let world = World::new().await;
        world.github.set_quirks(|quirks| quirks.drops_new_runners = true);
        if !has_logs {
            world.node.withhold_logs();
        }
        world.add_set("linux", json!({})).await;
        let job = world.queue_many(1, short_job());

        let registrations = || world.github.calls_to("POST", "generate-jitconfig").len();
        throughout(seconds(25), "few registrations", async || registrations() <= 12).await;
        assert_says(&world.problem("linux", "Ready", "RunnerCrashing").await, &["registration"]);
        world.github.set_quirks(|quirks| quirks.drops_new_runners = false);
        world.succeeded(&job).await;
        world.ready("linux").await;
    };
    tokio::join!(check(true), check(false));
}

#[tokio::test]
async fn a_job_that_its_only_runner_never_takes_gets_a_fresh_one() {
    let world = World::setup().auditing().timing("stallAfter", "2s").start().await;
    world.add_set("linux", json!({"maxRunners": 1})).await;
    world.github.pause_dispatch();
    let job = world.queue(&["linux"]);
    let deaf = world.idle_runners(1).await.remove(0);

    world.github.pass_over(&deaf);
    world.github.resume_dispatch();

    assert_ne!(world.running(job).await, deaf);
}

#[tokio::test]
async fn idle_runners_that_end_with_their_nodes_neither_break_nor_slow_their_set() {
    let world = World::new().await;
    world.add_set("linux", json!({"minRunners": 3})).await;
    for _ in 0..3 {
        let idle = world.idle_runners(3).await;
        idle.iter().for_each(|pod| world.node.shut_down_under(pod));
        for pod in &idle {
            world.pod_gone(pod).await;
        }
    }
    world.idle_runners(3).await;
    // No pod gets to run, so a set that started one at a time would stop at the first.
    world.node.set(Conduct::Creating);

    world.queue_many(10, JobSpec::new(&["linux"]));

    world.has_pods(13).await;
    let events = world.events_of("linux").await;
    assert!(!events.iter().any(|event| event.starts_with("Warning")), "{events:?}");
}

#[tokio::test]
async fn a_broken_set_is_passed_over_for_one_that_works() {
    let world = with_a_bad_image(Conduct::PullFails).await;
    world.add_set("other", json!({"labels": ["self-hosted", "linux", "other"]})).await;

    let pod = world.running(world.queue(&["linux"])).await;

    assert!(pod.starts_with("other"), "{pod}");
    assert!(world.node.journal().created()[0].starts_with("linux"));
}

#[tokio::test]
async fn a_runner_waits_for_its_mesh_and_the_pod_still_ends_with_the_job() {
    let world = World::new().await;
    let containers = [("runner", "localhost/runner"), ("mesh", "localhost/mesh")];
    world.add_set("linux", json!({"template": template(&containers), "waitForNetwork": {}})).await;
    world.node.set(Conduct::Offline);
    let job = world.queue_many(1, short_job());
    let pod = world.has_pods(1).await.remove(0);
    eventually("it to start", async || world.node.journal().has(&pod, Happening::Started)).await;

    world.leaves_alone(&pod, seconds(3)).await;
    world.node.set(Conduct::Healthy);

    assert_eq!(world.running(job[0]).await, pod);
    world.at_rest().await;
}

#[tokio::test]
async fn the_audit_finds_unknown_jobs_and_stray_registrations_and_touches_only_ours() {
    let world = World::setup().auditing().start().await;
    world.add_set("linux", json!({"minRunners": 1})).await;
    let ours = world.idle_runners(1).await.remove(0);
    let (claim, _serial) = ours.rsplit_once('-').unwrap();
    let (stray, foreign) = (format!("{claim}-999999"), "linux-0123456789abcd-1");
    world.github.add_runner("acme", foreign, &["linux"]);
    world.github.add_runner("acme", &stray, &["linux"]);

    world.github.set_fate(Fate::Lose);
    world.queue(&["linux"]);

    world.known_busy(&ours).await;
    eventually("the stray to go", async || world.github.runner(&stray).is_none()).await;
    assert!(world.github.runner(foreign).is_some());
}
