//! No scale-down, drain, edit or upgrade ends a job that runs.

use serde_json::{Value, json};
use startline_github_double::{Fate, Fault, JobSpec};
use startline_harness::{Conduct, World, eventually, merged, name_of, scale_set, scratch_file};

use crate::{MOMENT, seconds, template};

/// An idle runner, and the job that it was started for and that GitHub has not handed out.
async fn a_runner_and_its_job(world: &World) -> (String, u64) {
    world.add_set("linux", json!({})).await;
    world.github.pause_dispatch();
    let job = world.queue(&["linux"]);
    (world.idle_runners(1).await.remove(0), job)
}

/// Gives the runner a job whose events are held back, while those of other jobs go on.
fn take_a_job_unheard(world: &World, runner: &str) -> u64 {
    world.github.set_fate(Fate::Hold);
    let job = world.queue(&["linux"]);
    world.github.assign(job, runner);
    world.github.set_fate(Fate::Send);
    job
}

#[tokio::test]
async fn a_runner_that_gets_a_job_as_it_is_retired_stays() {
    let world = World::setup().timing("auditInterval", "1h").start().await;
    let (runner, cancelled) = a_runner_and_its_job(&world).await;
    world.github.fail("GET", "/actions/runners/", 1, Fault::Delay(seconds(2)));

    world.github.cancel(cancelled);
    let lookups = || world.github.calls_to("GET", "/actions/runners/");
    eventually("the retirement to begin", async || !lookups().is_empty()).await;
    let job = take_a_job_unheard(&world, &runner);

    world.known_busy(&runner).await;
    world.leaves_alone(&runner, seconds(3)).await;
    world.github.finish(job);
    world.at_rest().await;
    assert!(world.github.calls_to("DELETE", "/actions/runners/").is_empty());
}

#[tokio::test]
async fn a_job_event_saves_a_runner_that_github_calls_free() {
    let world = World::setup().timing("auditInterval", "1h").start().await;
    world.github.set_quirks(|quirks| quirks.busy_lags = seconds(3600));
    let (runner, cancelled) = a_runner_and_its_job(&world).await;
    let job = take_a_job_unheard(&world, &runner);
    world.github.fail("GET", "/actions/runners/", 1, Fault::DelayReply(seconds(5)));

    world.github.cancel(cancelled);
    let lookups = || world.github.calls_to("GET", "/actions/runners/");
    eventually("the retirement to begin", async || !lookups().is_empty()).await;
    world.github.release_held();

    world.leaves_alone(&runner, seconds(9)).await;
    world.known_busy(&runner).await;
    world.github.finish(job);
    world.at_rest().await;
}

#[tokio::test]
async fn a_pod_gets_time_to_exit_after_its_job_completed() {
    let world = World::setup().timing("completedWait", "8s").start().await;
    world.add_set("linux", json!({})).await;
    world.node.set(Conduct::Lingers);
    let job = world.queue(&["linux"]);
    let pod = world.running(job).await;

    world.github.finish(job);

    world.leaves_alone(&pod, seconds(4)).await;
    world.at_rest().await;
}

/// What `kubectl drain` asks for each pod. Gives the status and the reply.
pub async fn evict(world: &World, pod: &str) -> (u16, String) {
    let cluster = &world.cluster;
    let url = format!("{}{}/{pod}/eviction", cluster.url(), world.path("pods"));
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
    let request = cluster.pki().client().post(url).bearer_auth(cluster.admin_token());
    let reply = request.json(&eviction).send().await.unwrap();
    (reply.status().as_u16(), reply.text().await.unwrap())
}

#[tokio::test]
async fn a_drain_takes_idle_runners_and_leaves_busy_ones() {
    let world = World::new().await;
    world.add_set("linux", json!({"minRunners": 1})).await;
    let busy = world.running(world.queue(&["linux"])).await;
    world.known_busy(&busy).await;
    let idle = world.idle_runners(1).await.remove(0);

    // Until the budget has been counted, every eviction is refused for that reason.
    eventually("a refusal by the budget", async || {
        let (status, reply) = evict(&world, &busy).await;
        assert_eq!(status, 429, "{reply}");
        if reply.contains("healthy pods") { Ok(()) } else { Err(reply) }
    })
    .await;
    for (pod, safe, do_not_disrupt) in
        [(&busy, "false", json!("true")), (&idle, "true", Value::Null)]
    {
        let annotations = world.pod(pod).await["metadata"]["annotations"].take();
        assert_eq!(annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"], safe);
        assert_eq!(annotations["karpenter.sh/do-not-disrupt"], do_not_disrupt);
    }
    assert_eq!(evict(&world, &idle).await.0, 201);

    world.pod_gone(&idle).await;
    eventually("its registration to go", async || world.github.runner(&idle).is_none()).await;
    world.idle_runners(1).await;
}

#[tokio::test]
async fn a_job_that_we_have_not_heard_of_outlasts_a_drain() {
    let world = World::setup().timing("auditInterval", "1h").start().await;
    let (runner, other) = a_runner_and_its_job(&world).await;
    let job = take_a_job_unheard(&world, &runner);

    assert_eq!(evict(&world, &runner).await.0, 201);
    world.github.resume_dispatch();
    world.running(other).await;

    world.pod(&runner).await;
    world.finish(&[job, other]);
    world.succeeded(&[job]).await;
    world.at_rest().await;
}

#[tokio::test]
async fn a_deleted_set_lets_its_job_finish_and_leaves_nothing() {
    let world = World::new().await;
    world.add_set("linux", json!({"minRunners": 1})).await;
    let job = world.queue(&["linux"]);
    let pod = world.running(job).await;
    world.idle_runners(1).await;
    let claim = world.claims().await.remove(0);
    assert!(world.get("poddisruptionbudgets", &claim).await.is_some());

    world.delete("scalesets", "linux").await;

    assert_eq!(world.settles_at(1).await, [pod.as_str()]);
    world.leaves_alone(&pod, MOMENT).await;
    world.github.finish(job);
    world.at_rest().await;
    eventually("the claim and the budget to go", async || {
        world.claims().await.is_empty() && world.get("poddisruptionbudgets", &claim).await.is_none()
    })
    .await;
}

#[tokio::test]
async fn a_recreated_set_adopts_its_running_job() {
    let world = World::new().await;
    world.add_set("linux", json!({"maxRunners": 1})).await;
    let first = world.queue(&["linux"]);
    let pod = world.running(first).await;

    world.delete("scalesets", "linux").await;
    world.add_set("linux", json!({"maxRunners": 1})).await;
    let second = world.github.queue_job("acme/api", JobSpec::new(&["linux"]).lasting(MOMENT));

    world.status_shows("linux", json!({"busy": 1, "waiting": 1})).await;
    world.leaves_alone(&pod, seconds(2)).await;
    world.github.finish(first);
    world.succeeded(&[first, second]).await;
    world.at_rest().await;
    assert_eq!(world.node.journal().peak, 1);
}

#[tokio::test]
async fn applying_the_manifest_mid_burst_shows_no_drift_and_loses_no_job() {
    let world = World::new().await;
    let tracking = json!({"metadata": {
        "labels": {"app.kubernetes.io/instance": "tracked-by-gitops"},
        "annotations": {"argocd.argoproj.io/tracking-id": "tracked-by-gitops"},
    }});
    let manifest = merged(scale_set(&world.github, "linux", json!({"maxRunners": 4})), tracking);
    let file = scratch_file("set.json", manifest.to_string());
    let file = format!("--filename={}", file.display());
    world.kubectl(&["apply", &file]).await.success();
    world.ready("linux").await;
    let held = world.queue(&["linux"]);
    let burst = world.queue_many(15, JobSpec::new(&["linux"]).lasting(seconds(1)));
    world.running(held).await;

    for verb in [&["apply"][..], &["replace"], &["replace", "--force"]] {
        // `replace` reads and then writes, so a status written in between is a conflict.
        let unopposed = async || {
            let output = world.kubectl(&[verb, &[&file]].concat()).await;
            (!output.stderr.contains("(Conflict)")).then_some(output)
        };
        eventually("kubectl to meet no conflict", unopposed).await.success();
    }

    world.succeeded(&burst).await;
    world.ready("linux").await;
    let stored = world.get("scalesets", "linux").await.unwrap();
    assert_eq!(
        (&stored["spec"], &stored["metadata"]["finalizers"]),
        (&manifest["spec"], &Value::Null)
    );
    assert!(!world.audit().iter().any(|call| call.is_write() && call.resource == "scalesets"));
    for resource in ["pods", "secrets", "leases", "poddisruptionbudgets", "scaletargets"] {
        for object in world.list(resource).await {
            assert!(!object.to_string().contains("tracked-by-gitops"), "{}", name_of(&object));
        }
    }
}

#[tokio::test]
async fn an_upgrade_replaces_idle_runners_and_keeps_busy_ones() {
    let world = World::new().await;
    let spec = |image| json!({"minRunners": 1, "template": template(&[("runner", image)])});
    world.add_set("linux", spec("localhost/runner:1")).await;
    let jobs = world.queue_many(5, JobSpec::new(&["linux"]));
    let busy = world.all_running(&jobs).await;
    let (old_spare, old_agent) = (world.idle_runners(1).await.remove(0), world.agent());

    world.install.upgrade(&json!({"image": {"tag": "next"}})).await;
    world.start_agent().await;
    old_agent.terminate().await;
    world.add_set("linux", spec("localhost/runner:2")).await;

    world.pod_gone(&old_spare).await;
    let spare = world.pod(&world.idle_runners(1).await[0]).await;
    assert_eq!(spare["spec"]["containers"][0]["image"], "localhost/runner:2");
    for pod in &busy {
        world.leaves_alone(pod, MOMENT).await;
    }
    world.finish(&jobs);
    world.succeeded(&jobs).await;
    world.has_pods(1).await;
}
