//! What an operator sees with kubectl and Prometheus.

use serde_json::json;
use startline_github_double::JobSpec;
use startline_harness::{World, eventually, throughout};

use crate::{assert_says, seconds};

/// The first row of `kubectl get`, as pairs of heading and value. Empty cells are left out.
async fn first_row(world: &World, resource: &str) -> Vec<String> {
    let table = world.kubectl(&["get", resource]).await.success();
    let mut lines = table.lines();
    let (headings, row) = (lines.next().unwrap(), lines.next().unwrap());
    let cell = |heading: &str| {
        let rest = row.get(headings.find(heading)?..)?;
        Some(format!("{heading}={}", rest.split("  ").next().filter(|it| !it.is_empty())?))
    };
    headings.split_whitespace().filter_map(cell).collect()
}

#[tokio::test]
async fn status_and_columns_follow_the_jobs() {
    let world = World::new().await;
    world.add_set("linux", json!({"maxRunners": 1})).await;
    let pod = world.running(world.queue(&["linux"])).await;
    world.known_busy(&pod).await;
    let target = first_row(&world, "scaletargets").await.join(" ");
    assert_says(&target, &["REPOSITORY=acme/api", "JOB=build", &format!("RUNNER={pod}")]);

    world.queue_many(2, JobSpec::new(&["linux"]));

    let counts = json!({"waiting": 2, "runners": 1, "starting": 0, "idle": 0, "busy": 1});
    world.status_shows("linux", counts).await;
    world.problem("linux", "Scaling", "AtMaxRunners").await;
    let set = first_row(&world, "scalesets").await.join(" ");
    assert_says(&set, &["READY=True", "WAITING=2", "BUSY=1", "MAX=1", "REASON=AtMaxRunners"]);
    let metadata = world.pod(&pod).await["metadata"].take();
    assert_eq!(metadata["labels"]["startline.dev/key"], world.status("linux").await["key"]);
    assert_eq!(metadata["annotations"]["startline.dev/repository"], "acme/api");
    assert_eq!(metadata["annotations"]["startline.dev/job"], "build");
}

#[tokio::test]
async fn a_problem_gets_one_event_and_so_does_its_end() {
    let world = World::new().await;
    world.apply_set("linux", json!({"githubConfigSecret": "late"})).await;
    world.event("linux", &["Warning SecretMissing", "late"]).await;

    world.put_secret("late", &[("github_token", &world.token)]).await;

    world.event("linux", &["Normal Ready"]).await;
    let events = world.events_of("linux").await;
    assert_eq!(events.iter().filter(|event| event.contains("SecretMissing")).count(), 1);
}

#[tokio::test]
async fn at_rest_the_agent_writes_nothing_but_its_lease() {
    let world = World::setup().auditing().start().await;
    world.add_set("linux", json!({"minRunners": 1})).await;
    world.status_shows("linux", json!({"idle": 1})).await;
    world.settles_at(1).await;

    let writes = || {
        let calls = world.audit().into_iter();
        calls.filter(|call| call.is_write() && call.name != "startline-agent").count()
    };
    let before = writes();
    throughout(seconds(4), "no write", async || writes() == before).await;
}

#[tokio::test]
async fn a_completed_job_is_forgotten_in_time() {
    let world = World::setup().timing("keepCompleted", "2s").start().await;
    world.add_set("linux", json!({})).await;
    let job = world.queue(&["linux"]);
    world.running(job).await;
    assert_eq!(world.list("scaletargets").await.len(), 1);

    world.github.finish(job);

    eventually("the target to go", async || world.list("scaletargets").await.is_empty()).await;
}
