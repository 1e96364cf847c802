//! GitHub's real runner, in pods as the agent builds them and under their real guard.

use std::time::Duration;

use serde_json::{Value, json};
use startline_github_double::{Fate, Github, JobSpec, Options, STAND_IN_VERSION};
use startline_harness::{Conduct, Happening, World, eventually, merged, scratch_dir, throughout};

use crate::{assert_says, github::trusting, seconds};

/// What the runner's listener prints when it gets SIGINT or SIGTERM.
const LISTENER_WAS_SIGNALLED: &str = "Exiting...";

async fn real_world() -> World {
    let world = World::new().await;
    world.node.set(Conduct::RealRunner);
    world
}

/// The set's one idle runner, once it polls.
async fn idle_runner(world: &World, spec: Value) -> String {
    world.add_set("linux", merged(json!({"minRunners": 1}), spec)).await;
    let polls =
        async || world.github.runners().pop().filter(|it| !it.polls_disabling_update.is_empty());
    eventually("a poll", polls).await.name
}

fn with_runner(fields: Value) -> Value {
    json!({"template": {"spec": {"containers": [merged(json!({"name": "runner"}), fields)]}}})
}

/// A template whose runner does not write the file in which the guard looks for job offers.
fn without_marker() -> Value {
    with_runner(json!({"env": [{"name": "RUNNER_PERFLOG", "value": ""}]}))
}

fn says_hello() -> JobSpec {
    JobSpec::new(&["linux"]).running("echo hello from $GITHUB_REPOSITORY")
}

#[tokio::test]
async fn a_delivery_becomes_a_step_that_runs_on_a_runner_that_does_not_update_itself() {
    let world = real_world().await;
    world.github.set_quirks(|quirks| quirks.jit_disables_update = false);
    world.add_set("linux", json!({})).await;

    let job = world.github.queue_job("acme/api", says_hello());

    world.succeeded(&[job]).await;
    world.at_rest().await;
    assert!(
        world.github.job(job).has_printed("hello from acme/api"),
        "{:?}",
        world.github.job(job)
    );
    let events = world.github.events();
    assert_eq!(
        Vec::from_iter(events.iter().map(|it| it.action)),
        ["queued", "in_progress", "completed"]
    );
    let polls = world.github.removed_runners().remove(0).polls_disabling_update;
    assert!(!polls.is_empty() && !polls.contains(&false), "{polls:?}");
}

#[tokio::test]
async fn a_job_survives_a_scale_down_with_or_without_the_listeners_marker() {
    for spec in [json!({}), without_marker()] {
        let world = real_world().await;
        world.github.set_quirks(|quirks| quirks.busy_lags = Duration::from_hours(1));
        let pod = idle_runner(&world, spec.clone()).await;
        world.github.set_fate(Fate::Lose);
        let job = world.queue(&["linux"]);
        eventually("its set-up", async || !world.github.job(job).step_logs.is_empty()).await;

        world.apply_set("linux", merged(json!({"minRunners": 0}), spec)).await;

        let deleted = async || world.pod(&pod).await["metadata"]["deletionTimestamp"].is_string();
        eventually("its deletion", deleted).await;
        throughout(seconds(4), "the job to go on", async || !world.github.job(job).killed).await;
        world.github.finish(job);
        world.succeeded(&[job]).await;
        world.at_rest().await;
    }
}

#[tokio::test]
async fn a_job_survives_a_deletion_while_it_is_being_acquired() {
    let world = real_world().await;
    world.github.set_quirks(|quirks| quirks.acquire_takes = seconds(3));
    let pod = idle_runner(&world, json!({"maxRunners": 1})).await;
    let job = world.github.queue_job("acme/api", says_hello());
    assert_eq!(world.running(job).await, pod);

    world.delete("pods", &pod).await;

    world.succeeded(&[job]).await;
    world.pod_gone(&pod).await;
}

#[tokio::test]
async fn a_runner_that_lost_its_offer_is_idle_again_and_runs_the_templates_hook_as_it_stops() {
    let world = real_world().await;
    let trace = scratch_dir("hook").join("ran");
    let hook = json!({"lifecycle": {"preStop": {"exec": {"command": ["touch", trace]}}}});
    world.github.pause_dispatch();
    let pod = idle_runner(&world, merged(json!({"maxRunners": 1}), with_runner(hook))).await;
    let job = world.queue(&["linux"]);
    world.github.cancel(job);
    assert!(world.github.offer(job, &pod));
    eventually("the refusal", async || world.node.log(&pod).contains("Skipping message Job")).await;

    world.delete("pods", &pod).await;

    world.pod_gone(&pod).await;
    assert!(trace.exists());
    // The guard killed the listener before the kubelet's signal. The exit code cannot show that:
    // the signal may still reach run.sh as it exits.
    let log = world.node.log(&pod);
    assert!(!log.contains(LISTENER_WAS_SIGNALLED), "{log}");
    eventually("its registration to go", async || world.github.runner(&pod).is_none()).await;
}

#[tokio::test]
async fn an_idle_runner_without_the_listeners_marker_is_stopped_by_a_signal() {
    let world = real_world().await;
    let pod = idle_runner(&world, without_marker()).await;

    world.delete("pods", &pod).await;

    world.pod_gone(&pod).await;
    assert_says(&world.node.log(&pod), &[LISTENER_WAS_SIGNALLED]);
}

#[tokio::test]
async fn an_outdated_runner_is_named_though_it_exits_with_0() {
    let world = real_world().await;
    world.github.deprecate_runner(STAND_IN_VERSION, Default::default());

    world.apply_set("linux", json!({"minRunners": 1})).await;

    assert_says(&world.problem("linux", "Ready", "RunnerOutdated").await, &["newer image"]);
    let journal = world.node.journal();
    assert!(journal.has(&journal.created()[0], Happening::Exited(0)));
}

#[tokio::test]
async fn the_runner_git_and_node_trust_a_private_ca_without_sudo() {
    let github = Github::with(Options { tls: true, ..Options::default() }).await;
    let world = World::setup().github(&github).start().await;
    world.node.set(Conduct::RealRunner);
    let folder = json!({"githubServerTLS": {"runnerMountPath": scratch_dir("certs")}});
    world.add_set("linux", merged(trusting(&world).await, folder)).await;
    let url = github.api_url();
    let fetch = format!("fetch('{url}/meta').then(reply => console.log('node got an answer'))");
    let job = JobSpec::new(&["linux"])
        .running(&format!(
            "GIT_TRACE_CURL=1 git ls-remote {url}/a 2>&1 | grep -o -m1 'Recv header' || true"
        ))
        .running(&format!(r#"~/externals/node20/bin/node -e "{fetch}""#));

    let job = github.queue_job("acme/api", job);

    world.succeeded(&[job]).await;
    let job = github.job(job);
    assert!(job.has_printed("Recv header") && job.has_printed("node got an answer"), "{job:?}");
}
