use serde_json::json;
use startline_github_double::{Fate, JobSpec};
use startline_harness::World;
use startline_model::Phase;

use crate::rig::{LINUX, Rig};

#[tokio::test]
async fn a_job_that_was_never_announced_is_found_in_any_open_run() {
    let rig = Rig::new().await;
    let _hosted = rig.github.connect(&rig.github.add_runner("acme", "hosted", &["other"])).unwrap();
    let earlier =
        [JobSpec::new(&["other"]), JobSpec::new(LINUX).gated(), JobSpec::new(&["nobodys"])];
    let runs = earlier.map(|spec| {
        rig.github.set_fate(Fate::Lose);
        rig.github.job(rig.github.queue_job("acme/web", spec)).run
    });
    rig.sweep().await;
    assert!(rig.records().await.is_empty(), "only what needs one of our runners is stored");

    let jobs = runs.map(|run| rig.github.add_job(run, JobSpec::new(LINUX)));
    let report = rig.sweep().await;
    assert_eq!(rig.jobs_in(Phase::Waiting).await, jobs);
    assert!(
        report["found"] == 3 && report["lastFullPass"]["https://github.com/acme"].is_string(),
        "{report}"
    );
    assert_eq!(rig.sweep().await["found"], 0);
}

#[tokio::test]
async fn a_job_from_before_its_set_existed_is_found() {
    let rig = Rig::new().await;
    let job = rig.meeting(Fate::Send, |github| github.queue("acme/api", &["gpu"])).await;
    rig.sweep().await;
    rig.apply_set("gpu", json!({})).await;
    rig.sweep().await;
    assert_eq!(rig.jobs_in(Phase::Waiting).await, [job]);
}

#[tokio::test]
async fn repositories_that_no_set_serves_are_not_asked() {
    let rig =
        Rig::on(World::setup().without_agent(), json!({"repositories": {"deny": ["secret-*"]}}))
            .await;
    rig.meeting(Fate::Lose, |github| github.queue("acme/secret-plans", LINUX)).await;
    rig.sweep().await;
    assert!(rig.github.calls_to("GET", "secret-plans").is_empty());
    assert!(!rig.github.calls_to("GET", "/repos/acme/api/").is_empty());
}

#[tokio::test]
async fn an_enterprise_is_scanned_in_the_organizations_that_it_was_heard_from() {
    let set = json!({"githubConfigUrl": "https://github.com/enterprises/big"});
    let rig = Rig::on(World::setup().without_agent(), set).await;
    rig.github.add_enterprise("big", &["acme"]);
    let heard = rig.meeting(Fate::Send, |github| github.queue("acme/api", LINUX)).await;
    let lost = rig.meeting(Fate::Lose, |github| github.queue("acme/web", LINUX)).await;
    rig.sweep().await;
    assert_eq!(rig.jobs_in(Phase::Waiting).await, [heard, lost]);
    assert_eq!(rig.records().await[1].job().unwrap().enterprise.as_deref(), Some("big"));
}
