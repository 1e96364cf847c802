//! The part of GitHub that creates and edits an organization's webhooks.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn};
use axum::response::Response;
use axum::routing::{get, patch, post};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::serve;

/// The webhooks of the organization `acme`.
pub struct OrgHooks {
    pub url: String,
    hooks: Shared,
}

#[derive(Clone, Debug)]
pub struct OrgHook {
    /// As GitHub's API describes it, but with the secret in the clear.
    pub settings: Value,
    pub pings: usize,
}

type Shared = Arc<Mutex<BTreeMap<u32, OrgHook>>>;
type Reply = Result<Json<Value>, StatusCode>;

const ORG: &str = "/api/v3/orgs/acme";

impl OrgHooks {
    pub const TOKEN: &str = "token-of-an-organization-owner";

    pub async fn start() -> Self {
        let hooks = Shared::default();
        let routes = Router::new()
            .route(ORG, get(async || Json(json!({"login": "acme", "id": 1}))))
            .route(&format!("{ORG}/hooks"), post(create))
            .route(&format!("{ORG}/hooks/{{id}}"), get(read).delete(delete))
            .route(&format!("{ORG}/hooks/{{id}}/config"), patch(configure))
            .route(&format!("{ORG}/hooks/{{id}}/pings"), post(ping))
            .layer(from_fn(authenticate));
        Self { url: serve(routes.with_state(hooks.clone())).await, hooks }
    }

    pub fn all(&self) -> Vec<OrgHook> {
        self.hooks.lock().values().cloned().collect()
    }
}

impl OrgHook {
    pub fn secret(&self) -> &str {
        self.settings["config"]["secret"].as_str().expect("the webhook has a secret")
    }

    fn shown(&self) -> Json<Value> {
        let mut shown = self.settings.clone();
        if let Some(secret) = shown["config"].get_mut("secret") {
            *secret = "********".into();
        }
        Json(shown)
    }
}

async fn authenticate(request: Request, next: Next) -> Result<Response, StatusCode> {
    match request.headers().get("authorization") {
        Some(given) if *given == format!("Bearer {}", OrgHooks::TOKEN) => {
            Ok(next.run(request).await)
        }
        _ => Err(StatusCode::UNAUTHORIZED),
    }
}

async fn create(
    State(hooks): State<Shared>,
    headers: HeaderMap,
    Json(mut settings): Json<Value>,
) -> Reply {
    let (id, host) = (fastrand::u32(1..), headers["host"].to_str().expect("a host"));
    settings["id"] = id.into();
    settings["url"] = format!("http://{host}{ORG}/hooks/{id}").into();
    Ok(hooks.lock().entry(id).or_insert(OrgHook { settings, pings: 0 }).shown())
}

async fn read(State(hooks): State<Shared>, Path(id): Path<u32>) -> Reply {
    hooks.lock().get(&id).map(OrgHook::shown).ok_or(StatusCode::NOT_FOUND)
}

async fn delete(State(hooks): State<Shared>, Path(id): Path<u32>) -> StatusCode {
    hooks.lock().remove(&id).map_or(StatusCode::NOT_FOUND, |_| StatusCode::NO_CONTENT)
}

async fn configure(
    State(hooks): State<Shared>,
    Path(id): Path<u32>,
    Json(changes): Json<Value>,
) -> Reply {
    let mut hooks = hooks.lock();
    let hook = hooks.get_mut(&id).ok_or(StatusCode::NOT_FOUND)?;
    for (name, value) in changes.as_object().ok_or(StatusCode::UNPROCESSABLE_ENTITY)? {
        hook.settings["config"][name] = value.clone();
    }
    Ok(Json(hook.shown()["config"].clone()))
}

async fn ping(State(hooks): State<Shared>, Path(id): Path<u32>) -> Result<StatusCode, StatusCode> {
    hooks.lock().get_mut(&id).ok_or(StatusCode::NOT_FOUND)?.pings += 1;
    Ok(StatusCode::NO_CONTENT)
}
