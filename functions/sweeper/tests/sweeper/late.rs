//! Which delivery logs count, and entries that reach them late.

use jiff::SignedDuration;
use startline_github_double::{Fate, Hook};
use startline_harness::WEBHOOK_SECRET;
use startline_model::Phase;

use crate::rig::{LINUX, Rig, secret};

#[tokio::test]
async fn an_apps_hook_that_sends_no_jobs_is_no_coverage() {
    let mut rig = Rig::new().await;
    let (github, url) = (rig.github.clone(), rig.webhook.url());
    let app = github.add_app(&["actions:read"]);
    github.install(&app, "acme");
    let hook = github.add_hook(Hook::of_app(&app, &url, WEBHOOK_SECRET));
    github.edit_hook(hook, |hook| hook.events = vec!["push".into()]);
    let keys = [("github_app_id", app.client_id.as_str()), ("github_app_private_key", &app.pem)];
    rig.secrets = vec![secret(&github, &keys)];

    let off = rig.sweep().await["off"].to_string();
    assert!(off.contains("failed deliveries are not recovered") && off.contains("Webhooks: read"));
    assert!(github.calls_to("GET", "/app/hook/deliveries").is_empty());

    github.edit_hook(hook, |hook| hook.events.push("workflow_job".into()));
    assert_eq!(rig.sweep().await["off"].to_string(), "[]");
}

#[tokio::test]
async fn a_failed_delivery_that_is_logged_minutes_after_its_time_is_recovered() {
    let mut rig = Rig::new().await;
    rig.use_token(&rig.github.fine_grained_token("acme", &["organization_hooks:read"]));
    rig.sweep().await;
    rig.github.set_clock_offset(SignedDuration::from_mins(-7));
    let job = rig.meeting(Fate::TimeOut, |github| github.queue("acme/api", LINUX)).await;
    rig.github.set_clock_offset(SignedDuration::ZERO);
    rig.meeting(Fate::Repeat(110), |github| github.queue("acme/api", &["someone-elses"])).await;

    assert_eq!(rig.sweep().await["recovered"], 1);
    assert_eq!(rig.jobs_in(Phase::Waiting).await, [job]);
    assert_eq!(rig.sweep().await["recovered"], 0);
}
