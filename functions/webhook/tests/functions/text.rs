//! Nothing that GitHub writes into a payload is a reason to drop its job.

use serde_json::{Value, json};
use startline_aws_double::AwsDouble;
use startline_harness::Emulator;
use startline_model::{ClaimId, RunnerName};

use crate::rig::{Delivery, Webhook, function, install, redrive_function, sample, target};

#[tokio::test]
async fn every_character_is_stored() {
    let install = install().await;
    let webhook = Webhook::server(function(&[&install])).await;
    let runner = RunnerName::new("linux", &ClaimId::new(&install.name, "uid"), 1);
    // The higher planes are all alike to YAML and JSON, so their ends stand for them.
    let characters: Vec<_> = ('\0'..='\u{100ff}').chain('\u{10ff00}'..=char::MAX).collect();
    // Labels have the most room, and a job on our runner is stored whatever they are.
    for (job, characters) in (1..).zip(characters.chunks(100 * 100)) {
        let labels: Vec<_> = characters.chunks(100).map(String::from_iter).collect();
        let started = Delivery::job("in_progress", job).with("runner_name", runner.as_str());
        webhook.send(&started.with("labels", labels)).await.is(200, "stored");
    }
}

#[tokio::test]
async fn any_optional_value_may_be_odd_long_or_missing() {
    let install = install().await;
    let webhook = Webhook::server(function(&[&install])).await;
    let fields = "name workflow_name head_branch runner_name status conclusion run_id html_url \
        created_at started_at completed_at steps";
    let (long, deep) = (format!(r#""{}""#, "é".repeat(20_000)), "[".repeat(500) + &"]".repeat(500));
    let texts = [r#""a\ufeff\u0085\u0000b""#, r#""\ud83d""#, r#""""#, r#""*a: &b ? {{c}} #""#];
    let times = ["9999-12-31T23:59:59Z", "9999-12-30T00:00:00Z", "-000001-01-01T00:00:00Z"];
    let times = times.map(|time| format!("{time:?}"));
    let others = ["null", "-1", "1e999", "18446744073709551615", "{}", &long, &deep];
    let values = texts.into_iter().chain(times.iter().map(String::as_str)).chain(others);
    for (job, value) in (1..).zip(values.map(Some).chain([None])) {
        for action in ["queued", "in_progress", "completed"] {
            let marked = Delivery::job(action, job).edited(|payload| {
                let object = payload["workflow_job"].as_object_mut().unwrap();
                for field in fields.split_whitespace() {
                    object.remove(field);
                    object.extend(value.map(|_| (field.into(), "ODD".into())));
                }
                payload["enterprise"] = json!({"slug": "ODD"});
            });
            let body = String::from_utf8(marked.body).unwrap();
            let body = body.replace(r#""ODD""#, value.unwrap_or("null"));
            webhook.send(&Delivery::new("workflow_job", body)).await.is(200, "stored");
        }
        let stored = target(&install, job).await.unwrap()["spec"].take();
        assert!(stored["queued"].is_object() && stored["completed"].is_object(), "{stored}");
    }
}

#[tokio::test]
async fn a_job_with_countless_labels_is_stored_at_every_stage() {
    let install = install().await;
    let webhook = Webhook::server(function(&[&install])).await;
    let runner = RunnerName::new("linux", &ClaimId::new(&install.name, "uid"), 1);
    let labels: Vec<_> = (0..4000).map(|number| format!("{number:0250}")).collect();
    for action in ["in_progress", "completed"] {
        let job = Delivery::job(action, 1).with("runner_name", runner.as_str());
        webhook.send(&job.with("labels", labels.clone())).await.is(200, "stored");
    }
}

#[tokio::test]
async fn a_spooled_event_with_text_that_the_cluster_refuses_is_stored() {
    let (install, aws) = (install().await, AwsDouble::start().await);
    let redrive = Emulator::start("redrive", &redrive_function(&[&install])).await;
    let body = sample("lambda/sqs")["Records"][0]["body"].take();
    let mut message: Value = serde_json::from_str(body.as_str().unwrap()).unwrap();
    message["spooledAt"] = "-009999-01-03T00:00:00Z".into();
    let sighting = &mut message["fact"]["sighting"];
    (sighting["name"], sighting["runId"]) = ("a\u{feff}b".into(), u64::MAX.into());
    sighting["at"] = "9999-12-30T00:00:00Z".into();
    aws.enqueue(&message.to_string());

    aws.redrive(async |event| redrive.invoke(&event).await).await;
    assert_eq!(target(&install, 53_000_000_001).await.unwrap()["spec"]["queued"]["name"], "a b");
}
