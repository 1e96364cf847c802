//! What jobs and idleness cost in calls, by the API server's audit log and the double's record.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use startline_cluster::names::LEADER_LEASE;
use startline_github_double::{Delivery, JobSpec};
use startline_harness::{Cluster, World, eventually, throughout};

use crate::{Size, report, site::SET, usage};

/// Time for the agent to hear that a job has started.
const JOB_TAKES: Duration = Duration::from_secs(2);
/// How long the agent must write nothing to count as done: longer than its pause between two
/// writes of a status.
const QUIET_FOR: Duration = Duration::from_secs(3);

/// The calls made during some stretch of time.
#[derive(Debug, Default)]
pub struct Calls {
    /// Writes to Kubernetes, such as `create pods`, but for the two kinds below.
    pub writes: BTreeMap<String, usize>,
    pub status_writes: usize,
    pub elections: usize,
    /// Calls to GitHub, but for the audits.
    pub github: usize,
    /// Readings of the runner list, which are made by the clock and not for a job.
    pub audits: usize,
}

impl Calls {
    pub fn all_writes(&self) -> usize {
        self.writes.values().sum()
    }

    async fn during(world: &World, work: impl Future<Output = ()>) -> Self {
        let before = (world.audit().len(), world.github.calls().len());
        work.await;
        writes_end(world).await;

        let mut calls = Self::default();
        for call in world.audit().iter().skip(before.0).filter(|call| call.is_write()) {
            *match call.resource.as_str() {
                "scalesets/status" => &mut calls.status_writes,
                "leases" if call.name == LEADER_LEASE => &mut calls.elections,
                resource => calls.writes.entry(format!("{} {resource}", call.verb)).or_default(),
            } += 1;
        }
        for call in world.github.calls().iter().skip(before.1) {
            let is_audit = call.is("GET", "/actions/runners?");
            *if is_audit { &mut calls.audits } else { &mut calls.github } += 1;
        }
        calls
    }
}

/// Waits until nothing but the leader's Lease has been written for [`QUIET_FOR`].
async fn writes_end(world: &World) {
    let writes = || {
        let calls = world.audit().into_iter();
        calls.filter(|call| call.is_write() && call.name != LEADER_LEASE).count()
    };
    let (mut seen, mut since) = (writes(), Instant::now());
    eventually("the writes to end", async || {
        let (quiet, count) = (since.elapsed(), writes());
        if count == seen {
            return quiet >= QUIET_FOR;
        }
        (seen, since) = (count, Instant::now());
        false
    })
    .await;
}

/// An installation with one set, at rest. Completed targets go soon, so that their deletion counts.
pub async fn installation(cluster: &Cluster) -> World {
    let world = World::setup().on(cluster).timing("keepCompleted", "5s").start().await;
    world.add_set(SET, json!({})).await;
    writes_end(&world).await;
    world
}

/// From their first deliveries until nothing is left of them.
pub async fn of_our_jobs(world: &World, count: usize) -> Calls {
    Calls::during(world, async {
        let jobs = world.queue_many(count, JobSpec::new(&[SET]).lasting(JOB_TAKES));
        world.succeeded(&jobs).await;
        world.github.delivered().await;
        world.at_rest().await;
        eventually("the targets to go", async || world.list("scaletargets").await.is_empty()).await;
    })
    .await
}

/// Jobs that are queued, started and completed on someone else's runners.
pub async fn of_other_jobs(world: &World, count: usize) -> Calls {
    Calls::during(world, async {
        let (github, before) = (&world.github, world.github.deliveries().len());
        for number in 0..count {
            let config = github.add_runner("acme", &format!("theirs-{number}"), &["windows"]);
            let _runner = github.connect(&config).expect("a fresh config");
            let job = world.queue(&["windows"]);
            world.running(job).await;
            github.finish(job);
        }
        github.delivered().await;
        let answered = github.deliveries().into_iter().skip(before).filter(Delivery::succeeded);
        assert_eq!(answered.count(), 3 * count);
    })
    .await
}

pub async fn of_idling(world: &World, period: Duration) -> Calls {
    let is_running = async || world.agent().exit_status().is_none();
    let idling = throughout(period.saturating_sub(QUIET_FOR), "a running agent", is_running);
    Calls::during(world, idling).await
}

pub async fn measure(size: Size) {
    let world = installation(&Cluster::private(&[]).await).await;
    let (jobs, period) = (size.of(50), size.of(60) as u64);
    let per_job = |calls: usize| calls as f64 / jobs as f64;

    let idle = of_idling(&world, Duration::from_secs(period)).await;
    let (writes, elections) = (idle.all_writes() + idle.status_writes, idle.elections);
    let figure = format!("{writes}, and {elections} of leader election");
    report::goal(&format!("writes in {period} s of idling"), figure, "none", writes == 0);
    report::at_most("the idle agent's memory", usage::resident(world.agent().id()), 20.0, "MiB");

    let ours = of_our_jobs(&world, jobs).await;
    report::at_most("GitHub calls per job", per_job(ours.github), 1.0, "calls");
    report::at_most("Kubernetes writes per job", per_job(ours.all_writes()), 10.0, "writes");
    for (write, count) in &ours.writes {
        report::line(&format!("  {write}"), format!("{:.2}", per_job(*count)));
    }
    let beside = format!("{} status writes, {} runner lists", ours.status_writes, ours.audits);
    report::line(&format!("beside those, for all {jobs} jobs"), beside);

    let others = of_other_jobs(&world, jobs).await;
    let writes = others.all_writes() + others.status_writes;
    report::goal(&format!("writes for {jobs} jobs of someone else"), writes, "none", writes == 0);
    let resident = usage::resident(world.agent().id());
    report::at_most("the agent's memory when idle again", resident, 20.0, "MiB");
    object_sizes(&world).await;
}

/// What a job puts into etcd, each object at its largest.
async fn object_sizes(world: &World) {
    let size = |object: Option<Value>| object.expect("an object").to_string().len();
    let job = world.queue(&[SET]);
    let name = world.running(job).await;
    world.known_busy(&name).await;
    let (pod, secret) = (world.get("pods", &name).await, world.get("secrets", &name).await);
    world.github.finish(job);
    world.github.delivered().await;
    let [target, pod, secret] = [world.list("scaletargets").await.pop(), pod, secret].map(size);
    report::line("bytes of JSON", format!("target {target}, pod {pod}, Secret {secret}"));
}
