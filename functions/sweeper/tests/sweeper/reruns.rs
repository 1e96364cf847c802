//! `spec.retry`, with the real agent and pods whose node goes.

use serde_json::{Value, json};
use startline_github_double::{Fault, JobSpec};
use startline_harness::{World, eventually};

use crate::rig::{LINUX, Rig};

async fn with_retry(retry: Value) -> Rig {
    let rig = Rig::on(World::setup().timing("keepCompleted", "3s"), json!({"retry": retry})).await;
    rig.ready("linux").await;
    rig
}

impl Rig {
    fn start(&self, names: &[&str]) -> (u64, Vec<u64>) {
        let run = self.github.start_run("acme/api");
        let add = |name: &&str| self.github.add_job(run, JobSpec::new(LINUX).named(name));
        (run, names.iter().map(add).collect())
    }

    async fn lose_node(&self, job: u64) {
        self.cut_short(job, async |pod| {
            self.node.shut_down_under(pod);
            self.pod_gone(pod).await;
        })
        .await;
    }

    async fn swept(&self, job: u64) -> String {
        self.sweep().await;
        self.target(job).await["rerun"]["message"].as_str().unwrap_or_default().into()
    }

    /// The jobs of an attempt that run, and are not only listed with their earlier result.
    fn running_in(&self, attempt: u32) -> Vec<(String, u64)> {
        let jobs = self.github.jobs().into_iter();
        let open = jobs.filter(|job| job.attempt == attempt && job.conclusion.is_none());
        open.map(|job| (job.spec.name, job.id)).collect()
    }

    fn posts(&self) -> usize {
        self.github.calls_to("POST", "rerun").len()
    }
}

#[tokio::test]
async fn a_lost_job_runs_again_once_its_run_has_ended_and_only_once() {
    let rig = with_retry(json!({})).await;
    let (_, jobs) = rig.start(&["test", "lint"]);
    rig.lose_node(jobs[0]).await;
    assert_eq!(rig.swept(jobs[0]).await, "it runs again once its whole run has ended");
    rig.running(jobs[1]).await;
    rig.github.finish(jobs[1]);
    let is_gone = async || rig.target(jobs[1]).await.is_null();
    eventually("an ordinary target to go, which the lost job's outlasts", is_gone).await;

    assert_eq!(rig.swept(jobs[0]).await, "it was run again, in attempt 2");
    let [(name, second)] = &rig.running_in(2)[..] else { panic!("{:?}", rig.running_in(2)) };
    assert_eq!(name, "test");
    rig.lose_node(*second).await;
    assert!(rig.swept(*second).await.contains("reached spec.retry.limit, which is 1"));
    assert_eq!(rig.posts(), 1);
}

#[tokio::test]
async fn a_sweeper_that_never_hears_the_answer_does_not_run_it_twice() {
    let rig = with_retry(json!({"limit": 3})).await;
    let job = rig.start(&["test"]).1[0];
    rig.lose_node(job).await;
    rig.github.on_call(|call| call.is("POST", "rerun").then_some(Fault::DropReply));
    rig.failing_sweep().await;
    assert!(rig.target(job).await["rerun"].is_null());

    let second = rig.running_in(2)[0].1;
    rig.running(second).await;
    rig.github.conclude(second, "failure");
    assert_eq!(rig.swept(job).await, "it was run again, in attempt 2");
    assert_eq!(rig.github.jobs().len(), 2);
}

#[tokio::test]
async fn a_job_that_failed_by_itself_or_ran_out_of_memory_is_never_run_again() {
    let rig = with_retry(json!({})).await;
    let (_, jobs) = rig.start(&["failing", "greedy", "lost-1", "lost-2"]);
    rig.all_running(&jobs).await;
    rig.github.conclude(jobs[0], "failure");
    rig.cut_short(jobs[1], async |pod| {
        rig.node.oom_kill(pod);
        rig.pod_gone(pod).await;
    })
    .await;
    rig.lose_node(jobs[2]).await;
    rig.lose_node(jobs[3]).await;

    for (attempt, expected) in [(2, "lost-1"), (3, "lost-2")] {
        rig.sweep().await;
        let [(name, job)] = &rig.running_in(attempt)[..] else { panic!("{:?}", rig.github.jobs()) };
        assert_eq!(name, expected);
        rig.running(*job).await;
        rig.github.finish(*job);
    }
    rig.sweep().await;
    assert_eq!(rig.posts(), 2);
}

#[tokio::test]
async fn the_jobs_of_one_node_run_again_together_with_what_fail_fast_cancelled() {
    let rig = with_retry(json!({})).await;
    let (_, jobs) = rig.start(&["a", "b", "c", "passed"]);
    rig.all_running(&jobs).await;
    rig.github.finish(jobs[3]);
    rig.lose_node(jobs[0]).await;
    rig.lose_node(jobs[1]).await;
    rig.github.cancel(jobs[2]);
    assert_eq!(rig.sweep().await["reruns"], 1);
    assert_eq!(Vec::from_iter(rig.running_in(2).into_iter().map(|it| it.0)), ["a", "b", "c"]);
}

#[tokio::test]
async fn a_run_that_is_cancelled_superseded_or_left_out_is_not_run_again() {
    let rig = with_retry(json!({})).await;
    let (run, cancelled) = rig.start(&["test"]);
    rig.github.cancel_run(run);
    rig.lose_node(cancelled[0]).await;
    assert!(rig.swept(cancelled[0]).await.ends_with("its run was cancelled"));

    let (_, superseded) = rig.start(&["test"]);
    rig.github.start_run("acme/api");
    rig.lose_node(superseded[0]).await;
    assert!(rig.swept(superseded[0]).await.ends_with("a later run has superseded its run"));

    rig.add_set("linux", json!({"retry": {"excludeWorkflows": [" CI.yml "]}})).await;
    let (_, excluded) = rig.start(&["test"]);
    rig.lose_node(excluded[0]).await;
    assert!(rig.swept(excluded[0]).await.ends_with("excludeWorkflows names its workflow"));

    rig.add_set("linux", json!({})).await;
    let (_, unasked) = rig.start(&["test"]);
    rig.lose_node(unasked[0]).await;
    assert_eq!((rig.swept(unasked[0]).await, rig.posts()), (String::new(), 0));
    eventually("their targets to go", async || rig.list("scaletargets").await.is_empty()).await;
}

#[tokio::test]
async fn a_missing_permission_is_named_and_the_job_runs_once_it_is_given() {
    let mut rig = with_retry(json!({})).await;
    let (job, admin) = (rig.start(&["test"]).1[0], rig.token.clone());
    rig.github.set_branch(rig.github.start_run("acme/api"), "another & more");
    rig.lose_node(job).await;
    rig.use_token(
        &rig.github.fine_grained_token("acme", &["actions:read", "organization_hooks:write"]),
    );

    assert!(rig.swept(job).await.contains("\"Actions: read and write\""));
    assert!(rig.report().await["off"].to_string().contains("Actions: read and write"));
    rig.use_token(&admin);
    assert_eq!(rig.swept(job).await, "it was run again, in attempt 2");
}

#[tokio::test]
async fn a_job_that_only_the_listener_knew_runs_again_too() {
    let rig =
        Rig::on(World::setup().without_hook(), json!({"githubScaleSet": {}, "retry": {}})).await;
    rig.listens("linux", &rig.github).await;
    let job = rig.start(&["test"]).1[0];
    let pod = rig.running(job).await;
    rig.known_busy(&pod).await;
    rig.node.shut_down_under(&pod);
    rig.pod_gone(&pod).await;
    rig.github.conclude(job, "failure");
    eventually("its record", async || !rig.records().await.is_empty()).await;
    rig.sweep().await;
    rig.running(rig.running_in(2)[0].1).await;
}
