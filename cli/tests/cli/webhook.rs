//! `startline doctor`, from GitHub's hook to the cluster.

use serde_json::{Value, json};
use startline_github_double::{ALL_PERMISSIONS, Fate, Hook};
use startline_harness::{
    Namespace, Process, WEBHOOK_SECRET, Webhook, World, reserve_port, scratch_file,
};

use crate::{assert_has, finding, json_of, startline_in};

const HOOK: &str = "Hook of acme";

async fn doctor(world: &World, arguments: &[&str]) -> Value {
    json_of(startline_in(world, &[&["doctor"], arguments].concat())).await
}

#[tokio::test]
async fn a_hooks_settings_and_failures_are_named() {
    let world = World::setup().without_agent().start().await;
    let (github, url) = (&world.github, world.webhook.url());
    world.apply_set("linux", json!({})).await;
    let deliver = async |fate| {
        github.set_fate(fate);
        world.queue(&["linux"]);
        github.delivered().await;
        doctor(&world, &[]).await
    };

    assert_has(&finding(&deliver(Fate::Send).await, HOOK, "ok", None), &["the latest 1 arrived"]);
    let failing = finding(&deliver(Fate::Fail(502)).await, HOOK, "failed", "DeliveriesFailing");
    assert_has(&failing, &["1 of the latest 2", "502"]);
    finding(&deliver(Fate::Send).await, HOOK, "warning", "DeliveriesFailing");

    github.edit_hook(world.hook, |hook| hook.active = false);
    finding(&doctor(&world, &[]).await, HOOK, "failed", "HookInactive");
    github.edit_hook(world.hook, |hook| (hook.active, hook.events) = (true, vec!["push".into()]));
    finding(&doctor(&world, &[]).await, HOOK, "warning", "HookMissing");
    finding(&doctor(&world, &["--webhook-url", &url]).await, HOOK, "failed", "HookLacksEvent");

    // An App that may not read the organization's hooks can still read its own.
    let app = github.add_app(&[ALL_PERMISSIONS[0], "organization_self_hosted_runners:write"]);
    github.install(&app, "acme");
    let keys = [("github_app_id", &*app.id.to_string()), ("github_app_private_key", &app.pem)];
    world.put_secret("github", &keys).await;
    finding(&doctor(&world, &[]).await, HOOK, "skipped", None);
    github.add_hook(Hook::of_app(&app, &format!("{url}?token=hush"), WEBHOOK_SECRET));
    let report = doctor(&world, &[]).await;
    assert_has(&finding(&report, HOOK, "ok", None), &["the App's hook"]);
    assert_has(&finding(&report, "Secret github", "ok", None), &["the App manages"]);
    assert!(!report.to_string().contains("hush"));
}

#[tokio::test]
async fn a_signed_ping_shows_where_the_way_to_the_cluster_ends() {
    let in_cluster = json!({"enabled": true, "secret": {"name": "hook"}});
    let world = World::setup().without_agent().value("webhook", in_cluster).start().await;
    world.apply_set("linux", json!({})).await;
    assert_has(
        &finding(&doctor(&world, &[]).await, "Webhook", "skipped", None),
        &["--secret-file"],
    );
    world.put_secret("hook", &[("webhook_secret", &format!("{WEBHOOK_SECRET}\r\n"))]).await;
    finding(&doctor(&world, &[]).await, "Webhook", "ok", None);

    let wrong = scratch_file("secret", "guess");
    let report = doctor(&world, &["--secret-file", wrong.to_str().unwrap()]).await;
    finding(&report, "Webhook", "failed", "WebhookSecretWrong");
    for (url, part) in [
        (format!("http://{}", reserve_port()), "cannot reach"),
        (world.github.api_url(), "not as Startline"),
    ] {
        let report = doctor(&world, &["--webhook-url", &url]).await;
        assert_has(&finding(&report, "Webhook", "failed", "WebhookUnreachable"), &[part]);
    }

    let other = startline_harness::Install::new(&world.cluster).await;
    let bare = Namespace::new(&world.cluster).await;
    for (namespace, cause) in
        [(&other.name, "NamespaceNotServed"), (&bare.name, "WebhookCannotStore")]
    {
        let mut function = Webhook::command(&world.install);
        function.env("STARTLINE_NAMESPACES", namespace);
        let function = Process::spawn("webhook", function);
        let url = format!("http://{}", function.listening().await);
        let report = doctor(&world, &["--webhook-url", &url]).await;
        assert_has(&finding(&report, "Webhook", "failed", cause), &[namespace]);
    }

    // With another service's hook beside ours, it does not guess.
    world.github.add_hook(Hook::new("acme", &format!("http://{}/", reserve_port()), "theirs"));
    assert_has(
        &finding(&doctor(&world, &[]).await, "Webhook", "skipped", None),
        &["--webhook-url"],
    );
}
