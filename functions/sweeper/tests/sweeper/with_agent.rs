//! The rows that speak of pods.

use serde_json::json;
use startline_github_double::{Fate, JobSpec};
use startline_harness::World;
use startline_model::Phase;

use crate::rig::{LINUX, Rig};

async fn with_agent() -> Rig {
    let rig = Rig::on(World::setup(), json!({})).await.impatient();
    rig.ready("linux").await;
    rig
}

#[tokio::test]
async fn a_gated_job_holds_no_lasting_pod_and_runs_once_approved() {
    let rig = with_agent().await;
    rig.github.set_quirks(|quirks| quirks.gate_opens_as_queued = true);
    let job = rig
        .meeting(Fate::Send, |github| github.queue_job("acme/api", JobSpec::new(LINUX).gated()))
        .await;
    rig.idle_runners(1).await;
    rig.sweep().await;
    rig.at_rest().await;

    rig.meeting(Fate::Send, |github| github.approve(job)).await;
    rig.sweep().await;
    rig.known_busy(&rig.running(job).await).await;
    rig.github.finish(job);
    rig.at_rest().await;
}

#[tokio::test]
async fn jobs_run_though_their_events_failed_or_were_never_sent() {
    let rig = with_agent().await;
    let mut jobs = Vec::new();
    for fate in [Fate::Fail(502), Fate::TimeOut, Fate::Lose] {
        jobs.push(rig.meeting(fate, |_| rig.queue(LINUX)).await);
    }
    rig.sweep().await;
    for pod in rig.all_running(&jobs).await {
        rig.known_busy(&pod).await;
    }
    jobs.iter().for_each(|job| rig.github.finish(*job));
    rig.at_rest().await;
    assert_eq!(rig.node.journal().created().len(), 3);
}

#[tokio::test]
async fn a_job_whose_start_and_end_were_lost_stops_asking_for_a_runner() {
    let rig = with_agent().await;
    let busy = rig.queue(LINUX);
    let busy_pod = rig.running(busy).await;
    rig.known_busy(&busy_pod).await;
    rig.github.on_event(|event| if event.action == "queued" { Fate::Send } else { Fate::Lose });
    let silent = rig.queue(LINUX);
    rig.running(silent).await;
    rig.github.finish(silent);
    rig.idle_runners(1).await;

    rig.sweep().await;
    assert_eq!(rig.jobs_in(Phase::Completed).await, [silent]);
    assert_eq!(rig.settles_at(1).await, [busy_pod]);
    rig.github.finish(busy);
    rig.at_rest().await;
}

#[tokio::test]
async fn a_replayed_queued_event_costs_one_pod_until_the_next_sweep() {
    let rig = with_agent().await;
    let job = rig.queue(LINUX);
    rig.known_busy(&rig.running(job).await).await;
    rig.meeting(Fate::Send, |github| github.finish(job)).await;
    rig.at_rest().await;
    rig.delete("scaletargets", &format!("github.com-{job}")).await;

    let queued = rig.github.events().remove(0);
    for _ in 0..2 {
        assert!(rig.github.send(&queued).await.succeeded());
    }
    rig.idle_runners(1).await;
    rig.sweep().await;
    rig.at_rest().await;
    assert_eq!(rig.node.journal().created().len(), 2);
}
