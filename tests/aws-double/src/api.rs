//! The services' wire protocols: REST for EKS, JSON-RPC for Secrets Manager and SQS.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{ACCESS_KEY_ID, ACCOUNT, Account, Call, queue};

type Shared = Arc<Mutex<Account>>;
type Answer = Result<Json<Value>, Refusal>;

struct Refusal(StatusCode, &'static str, String);

pub(crate) fn routes(account: Shared) -> Router {
    let routes = Router::new().route("/clusters/{name}", get(describe_cluster));
    routes.route("/", post(json_rpc)).with_state(account)
}

async fn describe_cluster(
    State(account): State<Shared>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Answer {
    admit(&account, Call::DescribeCluster, &headers).await?;
    let door = account.lock().clusters.get(&name).cloned().ok_or_else(|| {
        let message = format!("No cluster found for name: {name}.");
        Refusal(StatusCode::NOT_FOUND, "ResourceNotFoundException", message)
    })?;
    Ok(Json(json!({"cluster": door.description()})))
}

async fn json_rpc(State(account): State<Shared>, headers: HeaderMap, body: String) -> Answer {
    let input: Value =
        serde_json::from_str(&body).map_err(|error| bad("SerializationException", error))?;
    match header(&headers, "x-amz-target") {
        "secretsmanager.GetSecretValue" => {
            admit(&account, Call::GetSecretValue, &headers).await?;
            get_secret_value(&account.lock(), &input)
        }
        "AmazonSQS.SendMessage" => {
            admit(&account, Call::SendMessage, &headers).await?;
            send_message(&mut account.lock(), &input)
        }
        other => Err(bad("UnknownOperationException", other)),
    }
}

fn get_secret_value(account: &Account, input: &Value) -> Answer {
    let arn = input["SecretId"].as_str().unwrap_or_default();
    let mut secret = account.secrets.get(arn).cloned().ok_or_else(|| {
        bad("ResourceNotFoundException", "Secrets Manager can't find the specified secret.")
    })?;
    secret["ARN"] = arn.into();
    secret["VersionStages"] = json!(["AWSCURRENT"]);
    Ok(Json(secret))
}

fn send_message(account: &mut Account, input: &Value) -> Answer {
    let url = input["QueueUrl"].as_str().unwrap_or_default();
    if !url.ends_with(&format!("/{ACCOUNT}/{}", queue::NAME)) {
        return Err(bad("QueueDoesNotExist", "The specified queue does not exist."));
    }
    let sent = account.queue.send(input["MessageBody"].as_str().unwrap_or_default());
    let id = sent.map_err(|cause| bad("InvalidMessageContents", cause))?;
    Ok(Json(json!({"MessageId": id})))
}

/// Counts a call and plays IAM for it.
async fn admit(account: &Shared, call: Call, headers: &HeaderMap) -> Result<(), Refusal> {
    account.lock().calls.push(call);
    let must_wait = |account: &Account| {
        account.meeting.contains(&call)
            && !account.meeting.iter().all(|other| account.calls.contains(other))
    };
    while must_wait(&account.lock()) {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    let known = header(headers, "authorization").contains(&format!("Credential={ACCESS_KEY_ID}/"));
    if known && !account.lock().denied.contains(&call) {
        return Ok(());
    }
    let message = format!("User is not authorized to perform: {call:?}");
    Err(Refusal(StatusCode::FORBIDDEN, "AccessDeniedException", message))
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn bad(code: &'static str, message: impl ToString) -> Refusal {
    Refusal(StatusCode::BAD_REQUEST, code, message.to_string())
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(status, code, message) = self;
        let body = Json(json!({"__type": code, "message": message}));
        (status, [("x-amzn-errortype", code)], body).into_response()
    }
}
