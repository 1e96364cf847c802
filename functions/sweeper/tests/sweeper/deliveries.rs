use std::collections::BTreeSet;

use jiff::SignedDuration;
use serde_json::json;
use startline_github_double::{Fate, Fault, Hook};
use startline_harness::{WEBHOOK_SECRET, World};
use startline_model::Phase;

use crate::rig::{LINUX, Rig, secret};

/// Its sweeper cannot read runs, so whatever it finds comes from the delivery log.
async fn without_the_scan() -> Rig {
    let mut rig = Rig::new().await;
    rig.use_token(&rig.github.fine_grained_token("acme", &["organization_hooks:read"]));
    rig
}

fn payloads_fetched(rig: &Rig) -> Vec<String> {
    rig.github.calls_to("GET", "/deliveries/").into_iter().map(|call| call.path).collect()
}

#[tokio::test]
async fn failed_deliveries_are_recovered_once_across_pages() {
    let rig = without_the_scan().await;
    let mut failed = Vec::new();
    for fate in [Fate::Fail(502), Fate::TimeOut, Fate::Fail(401)] {
        failed.push(rig.meeting(fate, |github| github.queue("acme/api", LINUX)).await);
        rig.meeting(Fate::Repeat(60), |github| github.queue("acme/api", &["someone-elses"])).await;
    }
    assert!(rig.records().await.is_empty());

    let report = rig.sweep().await;
    assert_eq!((rig.jobs_in(Phase::Waiting).await, &report["recovered"]), (failed, &json!(3)));
    assert!(!rig.github.calls_to("GET", "cursor=").is_empty());
    assert!(report["off"].to_string().contains("Actions: read"), "{report}");
    let annotations = &rig.list("scaletargets").await[0]["metadata"]["annotations"];
    assert_eq!(annotations[startline_cluster::names::RECOVERED], "true");

    assert_eq!(rig.sweep().await["recovered"], 0);
    assert_eq!(payloads_fetched(&rig).len(), 3);
}

#[tokio::test]
async fn an_apps_log_and_a_repositorys_are_read_too() {
    let set = json!({"githubConfigUrl": "https://github.com/acme/api"});
    let mut rig = Rig::on(World::setup().without_agent(), set).await;
    let (github, url) = (rig.github.clone(), rig.webhook.url());
    let app = github.add_app(&["repository_hooks:read"]);
    github.install(&app, "acme");
    let keys = [("github_app_id", app.client_id.as_str()), ("github_app_private_key", &app.pem)];
    rig.secrets = vec![secret(&github, &keys)];

    let mut jobs = Vec::new();
    for hook in
        [Hook::of_app(&app, &url, WEBHOOK_SECRET), Hook::new("acme/api", &url, WEBHOOK_SECRET)]
    {
        let hook = github.add_hook(hook);
        github.on_event(move |event| if event.hook == hook { Fate::TimeOut } else { Fate::Lose });
        jobs.push(github.queue("acme/api", LINUX));
    }
    assert_eq!(rig.sweep().await["recovered"], 2);
    assert_eq!(rig.jobs_in(Phase::Waiting).await, jobs);
}

#[tokio::test]
async fn after_two_days_away_it_recovers_what_still_waits_and_revives_nothing() {
    let rig = Rig::new().await;
    rig.github.set_clock_offset(SignedDuration::from_hours(-48));
    rig.sweep().await;
    rig.github.set_clock_offset(SignedDuration::from_hours(-20));
    let [waits, ended] = rig
        .meeting(Fate::Fail(503), |github| [(); 2].map(|()| github.queue("acme/api", LINUX)))
        .await;
    rig.meeting(Fate::Lose, |github| github.cancel(ended)).await;
    rig.meeting(Fate::Repeat(120), |github| github.queue("acme/api", &["someone-elses"])).await;
    rig.github.set_clock_offset(SignedDuration::ZERO);
    // Keeps the scan from finding the job first.
    rig.github.fail("GET", "/runs?", usize::MAX, Fault::Status(403));

    assert_eq!(rig.sweep().await["recovered"], 1);
    let stored: Vec<_> =
        rig.records().await.iter().map(|record| (record.job_id, record.phase())).collect();
    assert_eq!(stored, [(waits, Phase::Waiting)]);
}

#[tokio::test]
async fn a_payload_that_cannot_be_fetched_blocks_no_other_and_is_not_forgotten() {
    let rig = without_the_scan().await;
    let jobs = rig
        .meeting(Fate::Fail(500), |github| [(); 3].map(|()| github.queue("acme/api", LINUX)))
        .await;
    let newest = rig.github.deliveries().pop().unwrap().id;
    rig.github.fail("GET", &format!("/deliveries/{newest}"), usize::MAX, Fault::Status(502));
    assert!(rig.failing_sweep().await.contains("502"));
    assert_eq!(rig.jobs_in(Phase::Waiting).await, jobs[..2]);

    rig.github.clear_faults();
    rig.sweep().await;
    assert_eq!(rig.jobs_in(Phase::Waiting).await, jobs);
    assert_eq!(BTreeSet::from_iter(payloads_fetched(&rig)).len(), 3);
}

#[tokio::test]
async fn without_the_right_to_read_hooks_only_that_part_is_off() {
    let mut rig = Rig::new().await;
    rig.use_token(&rig.github.fine_grained_token("acme", &["actions:read"]));
    let job = rig.meeting(Fate::Fail(502), |github| github.queue("acme/api", LINUX)).await;
    for _ in 0..2 {
        let off = rig.sweep().await["off"].take();
        assert!(off[0].as_str().unwrap().contains("Webhooks: read") && off[1].is_null(), "{off}");
    }
    assert_eq!(rig.jobs_in(Phase::Waiting).await, [job]);
    assert_eq!(rig.github.calls_to("GET", "/hooks").len(), 1);
}
