//! `startline explain` on a job whose pod is gone, with nothing more installed.

use serde_json::{Value, json};
use startline_github_double::JobSpec;
use startline_harness::{Conduct, World, eventually, next_second, run};

use crate::{assert_has, ended, explained, json_of, startline_in};

fn limited() -> Value {
    let runner =
        json!({"name": "runner", "resources": {"limits": {"cpu": "1", "memory": "1536Mi"}}});
    json!({"template": {"spec": {"containers": [runner]}}})
}

#[tokio::test]
async fn each_death_is_named_with_its_fix() {
    let world = World::setup().timing("completedWait", "1s").auditing().start().await;
    world.add_set("linux", limited()).await;
    let node = &world.node;
    for (cause, parts) in [
        ("OutOfMemory", &["at its limit of 1.5 GiB", "Raise the memory"][..]),
        ("EvictedForDisk", &["lack of disk space", "ephemeral-storage"]),
        ("NodeReclaimed", &["Its node node-", "spec.retry"]),
        ("NodeLost", &["stopped answering", "on-demand"]),
        ("PodDeleted", &["Someone deleted its pod", "without --force"]),
    ] {
        let job = world.queue(&["linux"]);
        let accident = async |pod: &str| {
            match cause {
                "OutOfMemory" => node.oom_kill(pod),
                "EvictedForDisk" => node.fill_disk_of(pod),
                "NodeReclaimed" => node.shut_down_under(pod),
                "NodeLost" => {
                    node.fall_silent_under(pod);
                    let is_silent = async || {
                        world.pod(pod).await["status"]["conditions"][0]["status"] == "False"
                    };
                    return eventually("the node to be missed", is_silent).await;
                }
                // The pod is removed by force, with no word from Kubernetes.
                _ => node.vanish(pod),
            }
            world.pod_gone(pod).await;
            if cause == "OutOfMemory" {
                explained(&world, job, cause).await;
                let early = json_of(startline_in(&world, &["explain", &job.to_string()])).await;
                assert_has(
                    early["unknown"].as_str().unwrap(),
                    &["GitHub has not reported its end"],
                );
            }
        };
        let pod = world.cut_short(job, accident).await;
        world.pod_gone(&pod).await;
        assert_has(&explained(&world, job, cause).await, parts);
        let page = ended(run(startline_in(&world, &["explain", &job.to_string()])).await, 1);
        assert_has(
            &page,
            &[&format!("{pod} of set linux"), "with 1 CPU and 1.5 GiB", "ended: failure"],
        );
    }
}

#[tokio::test]
async fn a_job_that_fails_by_itself_or_outlasts_a_deletion_is_not_blamed_on_its_pod() {
    let world = World::new().await;
    world.add_set("linux", limited()).await;
    let job = world.queue(&["linux"]);
    world.cut_short(job, async |pod| world.delete("pods", pod).await).await;
    assert_eq!(explained(&world, job, "Completed").await, "It has ended: failure. ");
}

#[tokio::test]
async fn the_wait_is_split_into_its_parts() {
    let world = World::new().await;
    world.add_set("linux", json!({"maxRunners": 0})).await;
    world.node.set(Conduct::Unschedulable);
    world.github.pause_dispatch();
    let job = world.github.queue_job("acme/api", JobSpec::new(&["linux"]));
    let lasts = async |cause| {
        explained(&world, job, cause).await;
        next_second().await;
        next_second().await;
    };
    lasts("AtMaxRunners").await;
    world.add_set("linux", json!({"maxRunners": 1})).await;
    lasts("Unschedulable").await;
    world.node.set(Conduct::Creating);
    lasts("RunnerStarting").await;
    world.node.set(Conduct::Healthy);
    lasts("RunnerReady").await;
    world.github.resume_dispatch();
    world.cut_short(job, async |_| {}).await;

    let story = json_of(startline_in(&world, &["explain", &job.to_string()])).await;
    let parts = ["delivery", "cap", "node", "image", "runner"]
        .map(|it| story["ended"]["wait"][it].as_i64().unwrap());
    let at_github = world.github.job(job);
    let waited = at_github.started_at.unwrap().as_second() - at_github.created_at.as_second();
    assert!(
        parts[1..].iter().all(|part| *part >= 2) && parts.iter().sum::<i64>() == waited,
        "{parts:?} of {waited}"
    );
    let page = ended(run(startline_in(&world, &["explain", &job.to_string()])).await, 0);
    assert_has(
        &page,
        &["for the delivery, ", "for room under the cap, ", "for a node, ", "for the image, "],
    );
}

#[tokio::test]
async fn a_job_that_only_the_listener_knew_is_explained_by_its_url() {
    let world = World::setup().without_hook().start().await;
    world.add_listening_set("linux", limited()).await;
    let job = world.queue(&["linux"]);
    let pod = world.running(job).await;
    world.known_busy(&pod).await;
    world.node.oom_kill(&pod);
    world.pod_gone(&pod).await;
    world.github.conclude(job, "failure");

    let url =
        format!("https://github.com/acme/api/actions/runs/{}/job/{job}", world.github.job(job).run);
    eventually("the cause", async || {
        let story = json_of(startline_in(&world, &["explain", &url])).await;
        if story["cause"] == "OutOfMemory" && story["id"] == job { Ok(()) } else { Err(story) }
    })
    .await;
}
