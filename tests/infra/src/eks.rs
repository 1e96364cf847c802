//! EKS in front of a real API server. moto's has a made-up endpoint and no access entries.
//!
//! As on EKS, the API server asks a webhook who the bearer of an IAM token is, and the answer
//! comes from the access entries. Signatures are left to the functions' own tests.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::prelude::*;
use parking_lot::Mutex;
use serde_json::{Value, json};
use startline_harness::{Cluster, scratch_file};

use crate::{ACCOUNT, CLUSTER, REGION, serve};

pub struct Eks {
    pub url: String,
    pub cluster: Cluster,
    records: Shared,
}

type Shared = Arc<Mutex<Records>>;

#[derive(Default)]
struct Records {
    description: Value,
    /// By principal.
    entries: BTreeMap<String, Value>,
    /// The role behind each access key.
    sessions: BTreeMap<String, String>,
}

impl Eks {
    /// The access key of whoever runs Terraform.
    pub const ADMIN_KEY: &str = "ADMINISTRATOR";

    pub async fn start() -> Self {
        let records = Shared::default();
        let cluster = format!("/clusters/{CLUSTER}");
        let routes = Router::new()
            .route(&cluster, get(describe_cluster))
            .route(&format!("{cluster}/access-entries"), post(create_entry))
            .route(
                &format!("{cluster}/access-entries/{{arn}}"),
                get(read_entry).delete(delete_entry),
            )
            .route("/authenticate", post(review_token));
        let url = serve(routes.with_state(records.clone())).await;
        let webhook = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "iam",
            "contexts": [{"name": "iam", "context": {"cluster": "iam"}}],
            "clusters": [{"name": "iam", "cluster": {"server": format!("{url}/authenticate")}}],
        });
        let file = scratch_file("authenticator", webhook.to_string());
        let flag = format!("--authentication-token-webhook-config-file={}", file.display());
        let cluster = Cluster::private(&[&flag]).await;
        records.lock().description = description(&cluster);
        Self { url, cluster, records }
    }

    /// An access key that acts as this role.
    pub fn assume(&self, role_arn: &str) -> String {
        let sessions = &mut self.records.lock().sessions;
        let key = format!("SESSION{}", sessions.len());
        sessions.insert(key.clone(), role_arn.into());
        key
    }

    pub fn access_entries(&self) -> usize {
        self.records.lock().entries.len()
    }
}

fn description(cluster: &Cluster) -> Value {
    json!({
        "name": CLUSTER,
        "arn": format!("arn:aws:eks:{REGION}:{ACCOUNT}:cluster/{CLUSTER}"),
        "status": "ACTIVE",
        "createdAt": 1_700_000_000,
        "endpoint": cluster.url(),
        "certificateAuthority": {"data": BASE64_STANDARD.encode(&cluster.pki().ca)},
        "accessConfig": {"authenticationMode": "API"},
        "resourcesVpcConfig": {"endpointPublicAccess": true, "publicAccessCidrs": ["0.0.0.0/0"]},
    })
}

async fn describe_cluster(State(records): State<Shared>) -> Json<Value> {
    Json(json!({"cluster": records.lock().description}))
}

async fn create_entry(State(records): State<Shared>, Json(mut entry): Json<Value>) -> Response {
    entry["clusterName"] = CLUSTER.into();
    entry["createdAt"] = 1_700_000_000.into();
    entry["modifiedAt"] = 1_700_000_000.into();
    let principal = entry["principalArn"].as_str().expect("a principal").to_owned();
    records.lock().entries.insert(principal, entry.clone());
    entry_reply(Some(entry))
}

async fn read_entry(State(records): State<Shared>, Path(principal): Path<String>) -> Response {
    entry_reply(records.lock().entries.get(&principal).cloned())
}

async fn delete_entry(State(records): State<Shared>, Path(principal): Path<String>) -> Response {
    entry_reply(records.lock().entries.remove(&principal))
}

fn entry_reply(entry: Option<Value>) -> Response {
    let missing = (StatusCode::NOT_FOUND, [("x-amzn-errortype", "ResourceNotFoundException")]);
    entry.map(|entry| Json(json!({"accessEntry": entry}))).ok_or(missing).into_response()
}

async fn review_token(State(records): State<Shared>, Json(mut review): Json<Value>) -> Json<Value> {
    let key = review["spec"]["token"].as_str().and_then(access_key);
    let user = key.and_then(|key| records.lock().user_with(&key));
    review["status"] = json!({"authenticated": user.is_some(), "user": user});
    Json(review)
}

impl Records {
    fn user_with(&self, key: &str) -> Option<Value> {
        if key == Eks::ADMIN_KEY {
            return Some(json!({"username": "terraform", "groups": ["system:masters"]}));
        }
        let role = self.sessions.get(key)?;
        Some(json!({"username": role, "groups": self.entries.get(role)?["kubernetesGroups"]}))
    }
}

fn access_key(token: &str) -> Option<String> {
    let request = BASE64_URL_SAFE_NO_PAD.decode(token.strip_prefix("k8s-aws-v1.")?).ok()?;
    let request = url::Url::parse(str::from_utf8(&request).ok()?).ok()?;
    let (_, credential) = request.query_pairs().find(|(name, _)| name == "X-Amz-Credential")?;
    credential.split('/').next().map(String::from)
}
