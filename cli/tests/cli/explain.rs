//! `startline explain`, for the causes that are its own. A set's reasons are in `reasons.rs`.

use serde_json::json;
use startline_github_double::{Fate, JobSpec};
use startline_harness::{Conduct, World, run};

use crate::{assert_has, ended, explained, json_of, startline_in, words};

fn url(world: &World, job: u64) -> String {
    let job = world.github.job(job);
    format!("https://github.com/{}/actions/runs/{}/job/{}", job.repo, job.run, job.id)
}

/// What `explain` says at once, which must be this cause.
async fn says(world: &World, arguments: &[&str], cause: &str) -> String {
    let story = json_of(startline_in(world, &[&["explain"], arguments].concat())).await;
    assert_eq!(story["cause"], cause, "{story:#}");
    words(&story)
}

#[tokio::test]
async fn a_job_is_followed_from_its_approval_to_its_end() {
    let world = World::new().await;
    world.add_set("linux", json!({})).await;
    world.node.set(Conduct::Creating);
    world.github.pause_dispatch();
    let job = world.github.queue_job("acme/api", JobSpec::new(&["linux"]).named("deploy").gated());
    explained(&world, job, "AwaitingApproval").await;
    let run_url = url(&world, job).split("/job/").next().unwrap().to_owned();
    assert_has(
        &ended(run(startline_in(&world, &["explain", &run_url])).await, 1),
        &["awaits approval"],
    );

    world.github.approve(job);
    explained(&world, job, "RunnerStarting").await;
    world.node.set(Conduct::Healthy);
    explained(&world, job, "RunnerReady").await;
    world.github.resume_dispatch();
    let pod = world.running(job).await;
    assert_has(&explained(&world, job, "Running").await, &[&format!("in pod {pod}")]);
    world.github.finish(job);
    explained(&world, job, "Completed").await;

    let page = ended(run(startline_in(&world, &["explain", &url(&world, job)])).await, 0);
    assert!(page.starts_with("Completed: It has ended: success.\n"), "{page}");
    let steps =
        ["acme/api › CI › deploy", "held for approval", "queued", "started on", "ended: success"];
    let places = steps.map(|step| page.rfind(step));
    assert!(places[0].is_some() && places.is_sorted(), "{page}");
    let over = ended(run(startline_in(&world, &["explain", &run_url])).await, 2);
    assert_has(&over, &["open the job"]);
}

#[tokio::test]
async fn a_job_that_no_set_takes_is_told_the_nearest() {
    let world = World::new().await;
    let would = async |labels, repo, cause| {
        says(&world, &["--labels", labels, "--repo", repo], cause).await
    };
    would("linux", "acme/api", "NoScaleSets").await;
    world.add_set("linux", json!({"repositories": {"deny": ["secret-*"]}})).await;
    world.add_set("windows", json!({})).await;
    world.add_set("arm", json!({"labels": ["linux", "self-hosted", "arm64"], "githubConfigUrl": "github.com/acme/api"})).await;

    assert_has(&would("[Self-Hosted, \"linux\"]", "Acme/Web", "WouldStart").await, &["set linux."]);
    assert_has(&would("linux", "https://github.com/acme/api", "WouldStart").await, &["set arm."]);

    for (repo, labels, cause, parts) in [
        (
            "acme/api",
            &["self-hosted", "windos"][..],
            "NoSuchLabel",
            &["nearest, windows, lacks \"windos\"", "mean \"windows\"?"][..],
        ),
        (
            "acme/web",
            &["arm64"],
            "OutOfScope",
            &["Set arm", "https://github.com/acme/api, not github.com/acme/web"],
        ),
        ("acme/secret-x", &["linux"], "RepositoryExcluded", &["Set linux", "acme/secret-x"]),
        ("acme/api", &[], "NoLabels", &["runs-on"]),
    ] {
        let job = world.github.queue(repo, labels);
        assert_has(&says(&world, &[&url(&world, job)], cause).await, parts);
    }
}

#[tokio::test]
async fn github_is_asked_about_a_job_that_never_arrived() {
    let world = World::new().await;
    world.add_set("linux", json!({"maxRunners": 0})).await;
    let stored = world.queue(&["linux"]);
    world.github.delivered().await;
    world.github.set_fate(Fate::Lose);
    let lost = world.queue(&["linux"]);
    world.github.cancel(stored);

    assert_has(&says(&world, &[&stored.to_string()], "Completed").await, &["cancelled"]);
    assert_has(&says(&world, &[&lost.to_string()], "UnknownJob").await, &["URL or --repo"]);
    let by_id = [&lost.to_string(), "--repo", "acme/api"];
    assert_has(&says(&world, &by_id, "NoDelivery").await, &["startline doctor"]);

    world.github.set_fate(Fate::Send);
    world.github.edit_hook(world.hook, |hook| hook.secret = "mistyped".into());
    let refused = world.queue(&["linux"]);
    world.github.delivered().await;
    assert_has(
        &says(&world, &[&url(&world, refused)], "NoDelivery").await,
        &["signature is wrong"],
    );

    // No set's credential serves another organization, but the user's own token may.
    let foreign = url(&world, world.github.queue("other/api", &["linux"]));
    assert_has(&says(&world, &[&foreign], "UnknownJob").await, &["set GH_TOKEN"]);
    let with_token = |job: &str| {
        let mut explain =
            startline_in(&world, &["explain", job, "--api-url", &world.github.api_url()]);
        explain.env("GH_TOKEN", format!("{}\n", world.token));
        json_of(explain)
    };
    assert_eq!(with_token(&foreign).await["cause"], "OutOfScope");
    let calls = world.github.calls_to("GET", "/repos/other/").len();
    let elsewhere = with_token(&foreign.replace("github.com", "ghes.test")).await;
    assert_has(&words(&elsewhere), &["set GH_ENTERPRISE_TOKEN"]);
    assert_eq!(world.github.calls_to("GET", "/repos/other/").len(), calls);
}

#[tokio::test]
async fn an_agent_that_is_not_running_is_named_with_why() {
    let world = World::setup().without_agent().timing("leaseDuration", "3s").start().await;
    world.apply_set("linux", json!({"maxRunners": 0})).await;
    let job = world.queue(&["linux"]);
    assert_has(&explained(&world, job, "AgentNotRunning").await, &["None has led yet", "logs"]);

    let agent = world.start_agent().await;
    explained(&world, job, "AtMaxRunners").await;
    agent.kill();
    assert_has(&explained(&world, job, "AgentNotRunning").await, &["One last led"]);

    let deployment = world.get("deployments", "startline-agent").await.unwrap();
    let mut pod = deployment["spec"]["template"].clone();
    pod["metadata"]["name"] = json!("startline-agent-1");
    world.node.set(Conduct::Unschedulable);
    world.request("POST", &world.path("pods"), &pod).await.unwrap();
    startline_harness::eventually("its pod's trouble", async || {
        explained(&world, job, "AgentNotRunning").await.contains("Insufficient cpu")
    })
    .await;

    world.patch("deployments", "startline-agent", &json!({"spec": {"replicas": 0}})).await;
    assert_has(&explained(&world, job, "AgentNotRunning").await, &["scaled to 0", "--replicas=1"]);
    assert_has(&ended(run(startline_in(&world, &["status"])).await, 1), &["agent is not running"]);
}
