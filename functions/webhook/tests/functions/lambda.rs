//! Sample events and GitHub's own payloads, through the real Lambda runtime API.

use std::path::Path;

use aws_lambda_events::alb::{AlbTargetGroupRequest, AlbTargetGroupResponse};
use aws_lambda_events::apigw::{
    ApiGatewayProxyRequest, ApiGatewayProxyResponse, ApiGatewayV2httpRequest,
};
use aws_lambda_events::lambda_function_urls::LambdaFunctionUrlRequest;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use startline_github_double::{Schemas, shared_dir};
use startline_harness::{Emulator, repository};

use crate::rig::{Answer, Delivery, Webhook, function, install, sample, set, target};

const SAMPLE_JOB: u64 = 53_000_000_001;

#[test]
fn our_sample_deliveries_fit_githubs_schemas() {
    let Some(mut schemas) = Schemas::load() else { return };
    schemas.check_event("ping", &sample("github/ping")).unwrap();
    for action in ["waiting", "queued", "in_progress", "completed"] {
        schemas.check_event("workflow_job", &sample(&format!("github/{action}"))).unwrap();
    }
}

/// Checks an event and the reply to it against AWS's own types.
fn fit<Event: DeserializeOwned, Reply: DeserializeOwned>(event: &Value, reply: &Value) {
    Event::deserialize(event).unwrap();
    Reply::deserialize(reply).unwrap();
}

#[tokio::test]
async fn every_event_shape_is_stored_and_answered_in_its_own_form() {
    type Shape = (&'static str, fn(&Value, &Value), &'static [&'static str]);
    let alb = fit::<AlbTargetGroupRequest, AlbTargetGroupResponse>;
    let shapes: [Shape; 5] = [
        ("function-url", fit::<LambdaFunctionUrlRequest, Value>, &["headers"]),
        ("api-gateway-v2", fit::<ApiGatewayV2httpRequest, Value>, &["headers"]),
        ("api-gateway-v1", fit::<ApiGatewayProxyRequest, ApiGatewayProxyResponse>, &["headers"]),
        ("alb", alb, &["headers", "statusDescription"]),
        ("alb-multi-value", alb, &["multiValueHeaders", "statusDescription"]),
    ];
    let install = install().await;
    let lambda = Emulator::start("webhook", &function(&[&install])).await;
    for (name, fits, own_keys) in shapes {
        let event = sample(&format!("lambda/{name}"));
        let reply = lambda.invoke(&event).await;
        Answer::of_lambda(&reply).is(200, "stored");
        fits(&event, &reply);
        let mut keys = reply.as_object().unwrap().clone();
        keys.retain(|key, _| !["statusCode", "body", "isBase64Encoded"].contains(&key.as_str()));
        assert_eq!(keys.keys().collect::<Vec<_>>(), own_keys, "{name}");

        let stored = target(&install, SAMPLE_JOB).await.unwrap();
        assert_eq!(
            stored["spec"]["queued"]["name"],
            sample("github/queued")["workflow_job"]["name"]
        );
        install.delete("scaletargets", stored["metadata"]["name"].as_str().unwrap()).await;
    }
}

#[tokio::test]
async fn odd_events_are_explained_and_leave_the_function_running() {
    let install = install().await;
    let lambda = Emulator::start("webhook", &function(&[&install])).await;

    let nulls =
        json!({"httpMethod": "POST", "headers": null, "multiValueHeaders": null, "body": null});
    Answer::of_lambda(&lambda.invoke(&nulls).await).is(401, "refused");
    let mut garbled = sample("lambda/alb");
    garbled["body"] = json!("not base64!");
    Answer::of_lambda(&lambda.invoke(&garbled).await).is(400, "refused").says("base64");
    let error = lambda.invoke(&sample("lambda/sqs")).await;
    assert!(error["errorMessage"].as_str().unwrap().contains("not an HTTP event"), "{error}");

    Answer::of_lambda(&lambda.invoke(&sample("lambda/alb")).await).is(200, "stored");
}

/// The one stage that each payload must leave on its target.
fn stage_of(file: &str) -> Option<&'static str> {
    match file.trim_end_matches(".json").trim_end_matches(".payload") {
        "ping" | "ping.with-organization" => None,
        "queued" => Some("queued"),
        "queued.with-deployment" | "waiting" => Some("gated"),
        "in_progress" | "in_progress.with-queued-steps" => Some("assigned"),
        name if name.starts_with("completed") => Some("completed"),
        name => panic!("say here what {name} should do"),
    }
}

#[tokio::test]
async fn our_sample_payloads_are_handled_unchanged_as_json_and_as_a_form() {
    each_payload_is_handled(&repository().join("events/github"), 5).await;
}

#[tokio::test]
async fn githubs_own_payloads_are_handled_unchanged_as_json_and_as_a_form() {
    let Some(shared) = shared_dir() else { return };
    each_payload_is_handled(&shared.join("payloads"), 8).await;
}

/// Sends each file in `folder`, which must have `at_least` that many, and checks what is stored.
async fn each_payload_is_handled(folder: &Path, at_least: usize) {
    let install = install().await;
    for owner in ["Codertocat", "wolfy1339", "lineville"] {
        install
            .apply(&set(&owner.to_lowercase(), owner, &["ubuntu-latest", "self-hosted", "k8s"]))
            .await;
    }
    let webhook = Webhook::lambda(function(&[&install])).await;

    let files: Vec<_> = folder.read_dir().unwrap().map(Result::unwrap).collect();
    assert!(files.len() >= at_least, "some payloads are missing");
    for file in files {
        let bytes = std::fs::read(file.path()).unwrap();
        let payload: Value = serde_json::from_slice(&bytes).unwrap();
        let stage = stage_of(file.file_name().to_str().unwrap());
        let json = Delivery::new(if stage.is_some() { "workflow_job" } else { "ping" }, bytes);
        for delivery in [json.clone(), json.into_form()] {
            let answer = webhook.send(&delivery).await;
            let targets = install.list("scaletargets").await;
            answer.is(200, if stage.is_some() { "stored" } else { "pong" });
            assert_eq!(targets.len(), stage.iter().len(), "{file:?}");
            if let Some(stage) = stage {
                assert_holds_only(&targets[0]["spec"], stage, &payload);
                install
                    .delete("scaletargets", targets[0]["metadata"]["name"].as_str().unwrap())
                    .await;
            }
        }
    }
}

fn assert_holds_only(spec: &Value, stage: &str, payload: &Value) {
    let job = &payload["workflow_job"];
    assert_eq!(spec, &json!({"host": "github.com", "jobId": job["id"], stage: spec[stage]}));
    assert_eq!(spec[stage]["repository"], payload["repository"]["full_name"]);
    assert_eq!(spec[stage]["name"], job["name"]);
    let has_runner = matches!(stage, "assigned" | "completed");
    assert_eq!(&spec[stage]["runner"], if has_runner { &job["runner_name"] } else { &Value::Null });
}
