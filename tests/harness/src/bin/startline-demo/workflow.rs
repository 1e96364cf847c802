//! The workflow that the demo plays.

use std::time::Duration;

use serde_json::json;
use startline_github_double::{Fate, JobSpec};
use startline_harness::World;

use crate::MAX_RUNNERS;
use crate::commentary::Commentary;
use crate::style::{Style, heading};

fn job(name: &str, seconds: u64) -> JobSpec {
    JobSpec::new(&["self-hosted", "linux"]).named(name).lasting(Duration::from_secs(seconds))
}

pub async fn play(world: &World) {
    let github = &world.github;
    let run = github.start_run("acme/api");
    let mut commentary = Commentary::new(world);

    heading("A push queues lint for our runners, and docs for GitHub's own");
    let lint = github.add_job(run, job("lint", 2));
    github.add_job(run, JobSpec::new(&["ubuntu-latest"]).named("docs"));
    commentary.during(finished(world, &[lint])).await;

    heading(&format!("Four tests share {MAX_RUNNERS} runners, and GitHub announces each twice"));
    github.set_fate(Fate::Repeat(2));
    let tests = [1, 2, 3, 4].map(|shard| github.add_job(run, job(&format!("test-{shard}"), 4)));
    github.set_fate(Fate::Send);
    commentary.during(world.status_shows("linux", json!({"busy": MAX_RUNNERS}))).await;
    kubectl_get(world, "scalesets").await;
    commentary.during(finished(world, &tests)).await;

    heading("A deployment waits for approval, and costs no pod until it has it");
    let deploy = github.add_job(run, job("deploy", 2).gated());
    commentary.during(world.settles_at(0)).await;
    println!("  {}", Style::Dim.paint("         Someone approves it."));
    github.approve(deploy);
    commentary.during(finished(world, &[deploy])).await;

    kubectl_get(world, "scaletargets").await;
    summarize(world).await;
}

async fn finished(world: &World, jobs: &[u64]) {
    world.succeeded(jobs).await;
    world.github.delivered().await;
    world.at_rest().await;
}

async fn kubectl_get(world: &World, resource: &str) {
    let table = world.kubectl(&["get", resource]).await.success();
    println!("\n  {}", Style::Dim.paint(&format!("$ kubectl get {resource}")));
    table.lines().for_each(|line| println!("  {line}"));
    println!();
}

async fn summarize(world: &World) {
    let (github, journal) = (&world.github, world.node.journal());
    let succeeded = github.jobs().iter().filter(|job| job.conclusion == Some("success")).count();
    let summary = format!("{succeeded} jobs ran on {} fresh pods.", journal.created().len());
    println!(
        "{} That took {} deliveries; {} pods and {} registrations are left.",
        Style::Bold.paint(&summary),
        github.deliveries().len(),
        world.pods().await.len(),
        github.runners().len(),
    );
    println!("To try it yourself with kubectl, run `make up`.");
}
