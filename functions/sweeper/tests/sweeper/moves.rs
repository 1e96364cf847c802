//! Repositories that were renamed or transferred.

use serde_json::json;
use startline_github_double::Fate;
use startline_harness::World;
use startline_model::Phase;

use crate::rig::{LINUX, Rig};

#[tokio::test]
async fn a_set_under_a_repositorys_old_name_keeps_its_jobs_before_and_after_it_is_corrected() {
    let url = |name| json!({"githubConfigUrl": format!("https://github.com/acme/{name}")});
    let rig = Rig::on(World::setup().without_agent(), url("api")).await.impatient();
    let ended = rig.deliver_job().await;
    rig.github.move_repo("acme/api", "acme/core");
    rig.meeting(Fate::Lose, |github| github.cancel(ended)).await;
    let found = rig.lose_job("acme/core").await;
    rig.sweep().await;
    assert_eq!(rig.jobs_in(Phase::Completed).await, [ended]);
    assert_eq!(rig.jobs_in(Phase::Waiting).await, [found]);

    let status = json!({"status": {"movedTo": "https://github.com/acme/core"}});
    rig.patch("scalesets", "linux/status", &status).await;
    rig.webhook.refresh_sets().await;
    let queue = |repository| rig.meeting(Fate::Send, move |it| it.queue(repository, LINUX));
    let (delivered, _foreign) = (queue("acme/core").await, queue("acme/web").await);
    assert_eq!(rig.jobs_in(Phase::Waiting).await, [found, delivered]);
    let repositories = async || {
        let open = rig.records().await.into_iter().filter(|it| it.completed.is_none());
        open.map(|record| record.job().unwrap().repository.clone()).collect::<Vec<_>>()
    };
    assert_eq!(repositories().await, ["acme/api"; 2]);

    rig.apply_set("linux", url("core")).await;
    rig.sweep().await;
    assert_eq!(repositories().await, ["acme/core"; 2]);
}

#[tokio::test]
async fn a_repository_that_left_the_organization_brings_it_no_jobs() {
    let rig = Rig::new().await;
    rig.sweep().await;
    rig.github.move_repo("acme/api", "beta/api");
    rig.lose_job("beta/api").await;
    let ours = rig.lose_job("acme/web").await;
    assert_eq!(rig.sweep().await["off"], json!([]));
    assert_eq!(rig.jobs_in(Phase::Waiting).await, [ours]);
}
