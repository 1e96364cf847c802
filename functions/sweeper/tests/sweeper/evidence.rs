//! One wrong or outdated answer from GitHub decides nothing.

use serde_json::json;
use startline_cluster::targets;
use startline_github_double::{Fate, Fault};
use startline_harness::{World, next_second};
use startline_model::Phase;

use crate::rig::{LINUX, Rig};

#[tokio::test]
async fn a_queued_job_keeps_its_runner_through_wrong_404s() {
    let rig = Rig::on(World::setup(), json!({})).await.impatient();
    rig.ready("linux").await;
    rig.github.pause_dispatch();
    let job = rig.deliver_job().await;
    let pods = rig.idle_runners(1).await;
    let hide = |part| rig.github.fail("GET", part, usize::MAX, Fault::Status(404));

    // In the first and third pass nothing shows the job. In the others its run's list does.
    for part in ["/jobs", "/actions/jobs/", "/jobs", "/actions/jobs/", "/actions/jobs/"] {
        hide(part);
        rig.sweep().await;
        assert_eq!(rig.jobs_in(Phase::Waiting).await, [job]);
        rig.github.clear_faults();
    }
    rig.github.resume_dispatch();
    assert_eq!(rig.running(job).await, pods[0]);
}

#[tokio::test]
async fn a_run_that_once_reads_as_ended_closes_no_job() {
    let rig = Rig::new().await.impatient();
    let job = rig.deliver_job().await;
    for status in [Some("completed"), None, Some("completed"), None] {
        rig.github.show_run_as(rig.github.job(job).run, status);
        rig.sweep().await;
        assert_eq!(rig.jobs_in(Phase::Waiting).await, [job]);
    }
}

#[tokio::test]
async fn a_refusal_that_lasts_is_not_taken_for_a_deletion() {
    let rig = Rig::new().await.impatient();
    let job = rig.deliver_job().await;
    let away = Fault::Redirect { status: 301, location: "http://127.0.0.1:1/".into() };
    for fault in [Fault::Status(403), away] {
        rig.github.clear_faults();
        rig.github.fail("GET", "/jobs", usize::MAX, fault);
        for _ in 0..2 {
            rig.sweep().await;
            assert_eq!(rig.jobs_in(Phase::Waiting).await, [job]);
        }
    }
}

#[tokio::test]
async fn one_404_loses_no_failed_delivery() {
    let mut rig = Rig::new().await;
    rig.use_token(&rig.github.fine_grained_token("acme", &["organization_hooks:read"]));
    let job = rig.meeting(Fate::TimeOut, |github| github.queue("acme/api", LINUX)).await;
    rig.github.fail("GET", "/deliveries/", 1, Fault::Status(404));
    assert_eq!(rig.sweep().await["recovered"], 0);
    rig.sweep().await;
    assert_eq!(rig.jobs_in(Phase::Waiting).await, [job]);
}

#[tokio::test]
async fn a_start_that_is_stored_after_a_queued_reading_wins_and_a_later_reading_wins_again() {
    let rig = Rig::new().await.impatient();
    let job = rig.deliver_job().await;
    rig.sweep().await;
    let record = rig.records().await.remove(0);
    assert_eq!(record.reading.as_ref().unwrap().status, "queued");

    let (stage, sighting) = (startline_model::Stage::Started, record.queued.clone().unwrap());
    let start = startline_model::Fact { job: record.job_ref(), stage, sighting };
    targets::store(&rig.client, &rig.name, &start).await.unwrap();
    assert_eq!(rig.jobs_in(Phase::Running).await, [job]);

    next_second().await;
    rig.sweep().await;
    assert_eq!(rig.jobs_in(Phase::Waiting).await, [job]);
}
