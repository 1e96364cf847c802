//! Each kind of request gets its status and its reason, the same in Lambda as on a server.

use serde_json::{Value, json};
use startline_harness::{Install, eventually};

use crate::rig::{Delivery, Webhook, calls_until, function, install, target};

#[tokio::test]
async fn a_server_answers_each_kind_of_request() {
    let install = install().await;
    each_kind_of_request(&install, Webhook::server(function(&[&install])).await).await;
}

#[tokio::test]
async fn lambda_answers_each_kind_of_request() {
    let install = install().await;
    each_kind_of_request(&install, Webhook::lambda(function(&[&install])).await).await;
}

async fn each_kind_of_request(install: &Install, webhook: Webhook) {
    for (delivery, status, words) in refusals() {
        webhook.send(&delivery).await.is(status, "refused").says(words);
    }
    for (delivery, outcome, words) in not_our_jobs() {
        webhook.send(&delivery).await.is(200, outcome).says(words);
    }
    let nothing = Delivery::new("", "");
    webhook.request("GET", "/healthz", &nothing).await.is(200, "pong");
    webhook.request("GET", "/", &nothing).await.is(405, "refused");

    let ours = Delivery::job("queued", 2);
    webhook.request("POST", "/any/path", &ours).await.is(200, "stored").says(&install.name);
    let calls = calls_until(install, 2).await;
    assert_eq!(calls.iter().filter(|call| call.is_write()).count(), 1, "{calls:#?}");
}

fn refusals() -> Vec<(Delivery, u16, &'static str)> {
    let ours = || Delivery::job("queued", 1);
    let job = |body: &[u8]| Delivery::new("workflow_job", body);
    vec![
        (ours().signed_with("another"), 401, "same secret"),
        (Delivery { signature: None, ..ours() }, 401, "give the webhook a secret"),
        (Delivery { body: Delivery::job("queued", 3).body, ..ours() }, 401, "signature is wrong"),
        // The signature comes first: a stranger learns nothing from the parser.
        (job(b"{not json").signed_with("another"), 401, "signature is wrong"),
        (job(b"{not json"), 400, "line 1"),
        (job(b""), 400, "neither a JSON object nor a form"),
        (job(b"\xff\xfe"), 400, "neither a JSON object nor a form"),
        (job(br#"{"action":"queued"}"#), 400, "workflow_job"),
        (ours().with("id", Value::Null), 400, "expected u64"),
        (Delivery { event: "", ..ours() }, 400, "X-GitHub-Event"),
        (padded(ours(), (1 << 20) + 1), 413, "1 MiB"),
    ]
}

fn not_our_jobs() -> Vec<(Delivery, &'static str, &'static str)> {
    let job = |action| Delivery::job(action, 1);
    let elsewhere = |payload: &mut Value| payload["repository"]["full_name"] = json!("other/shop");
    vec![
        (Delivery::ping(), "pong", "signature is good"),
        (
            Delivery::ping().edited(|it| it["hook"]["events"] = json!(["push"])),
            "pong",
            "Workflow jobs",
        ),
        (Delivery::new("push", "{}"), "ignored", "not push"),
        (padded(Delivery::new("push", "{}"), 1 << 20), "ignored", "not push"),
        (job("queued").edited(|it| it["action"] = json!("paused")), "ignored", "action"),
        (
            job("queued").with("labels", ["ubuntu-latest"]),
            "ignored",
            "[ubuntu-latest] jobs of acme/shop",
        ),
        (job("completed").with("labels", json!([])), "ignored", "no ScaleSet"),
        (
            job("queued").edited(elsewhere),
            "ignored",
            "linux has the labels, but spec.githubConfigUrl",
        ),
    ]
}

fn padded(mut delivery: Delivery, size: usize) -> Delivery {
    delivery.body.resize(size, b' ');
    Delivery::new(delivery.event, delivery.body)
}

#[tokio::test]
async fn unknown_fields_and_missing_optional_ones_fail_no_delivery() {
    let install = install().await;
    let webhook = Webhook::server(function(&[&install])).await;
    let bare = json!({
        "action": "queued",
        "workflow_job": {"id": i64::MAX, "labels": ["linux"], "new": {"a": []}, "created_at": 7},
        "repository": {"full_name": "acme/shop", "html_url": "https://github.com/acme/shop"},
        "new": null,
    });
    webhook.send(&Delivery::new("workflow_job", bare.to_string())).await.is(200, "stored");
    assert_eq!(target(&install, i64::MAX as u64).await.unwrap()["spec"]["jobId"], i64::MAX);
}

#[tokio::test]
async fn any_job_name_is_stored_as_text() {
    let install = install().await;
    let webhook = Webhook::server(function(&[&install])).await;
    let same = |name| (name, name);
    let names = [
        same(r#"a&b=c+d%20"e"\"#),
        same("*a: {b} # 🚀 größe"),
        // The API server reads an apply as YAML, which chokes on these.
        ("a\u{ffff}b\u{fffe}c\u{7f}d", "a b c d"),
        ("a\u{2028}--- b\u{2029}... c", "a --- b ... c"),
    ];
    for (id, (name, stored)) in (1..).zip(names) {
        let delivery = Delivery::job("queued", id).with("name", name).into_form();
        webhook.send(&delivery).await.is(200, "stored");
        assert_eq!(target(&install, id).await.unwrap()["spec"]["queued"]["name"], stored);
    }
}

#[tokio::test]
async fn a_delivery_is_logged_with_its_ids_and_counted() {
    let install = install().await;
    let webhook = Webhook::lambda(function(&[&install])).await;
    webhook.send(&Delivery::job("queued", 77)).await.is(200, "stored");

    let line_with = async |key: &str| {
        let find = async || webhook.process().json_log().into_iter().find(|it| !it[key].is_null());
        eventually(key, find).await
    };
    let line = line_with("outcome").await;
    assert_eq!((&line["delivery"], &line["job"]), (&json!(Delivery::ID), &json!(77)), "{line}");
    let metrics = line_with("_aws").await;
    assert_eq!((&metrics["FunctionName"], &metrics["Stored"]), (&json!("webhook"), &json!(1)));
}
