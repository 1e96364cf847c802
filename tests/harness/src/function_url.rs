//! A Lambda function URL: HTTP in front, emulated execution environments behind.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::Arc;

use axum::extract::State;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode, Uri};
use serde_json::{Map, Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::Emulator;

/// Serves requests one at a time, as a function with a reserved concurrency of 1 would.
pub struct FunctionUrl {
    pub address: SocketAddr,
    pub emulator: Arc<Emulator>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl FunctionUrl {
    pub async fn start(name: &str, function: &Command) -> Self {
        let emulator = Arc::new(Emulator::start(name, function).await);
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port");
        let address = listener.local_addr().expect("an address");
        let routes = axum::Router::new().fallback(invoke).with_state(emulator.clone());
        let server = tokio::spawn(axum::serve(listener, routes).into_future());
        Self { address, emulator, _server: AbortOnDropHandle::new(server) }
    }
}

async fn invoke(
    State(emulator): State<Arc<Emulator>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> (StatusCode, String) {
    let event = event(&method, &uri, &headers, &body);
    // A task of its own: an invocation goes on when its client hangs up.
    let reply =
        tokio::spawn(async move { emulator.invoke(&event).await }).await.unwrap_or_default();
    let status = reply["statusCode"].as_u64().and_then(|code| u16::try_from(code).ok());
    match status.and_then(|code| StatusCode::from_u16(code).ok()) {
        Some(status) => (status, reply["body"].as_str().unwrap_or_default().into()),
        None => (StatusCode::BAD_GATEWAY, reply.to_string()),
    }
}

/// Payload format 2.0. JSON arrives as it is, and any other body in base64.
fn event(method: &Method, uri: &Uri, headers: &HeaderMap, body: &[u8]) -> Value {
    let is_json = headers.get("content-type").is_some_and(|kind| kind == "application/json");
    let body =
        if is_json { String::from_utf8_lossy(body).into() } else { BASE64_STANDARD.encode(body) };
    let headers: Map<_, _> = headers
        .iter()
        .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()))
        .collect();
    json!({
        "version": "2.0",
        "routeKey": "$default",
        "rawPath": uri.path(),
        "rawQueryString": uri.query().unwrap_or_default(),
        "headers": headers,
        "requestContext": {
            "http": {
                "method": method.as_str(),
                "path": uri.path(),
                "protocol": "HTTP/1.1",
                "sourceIp": "127.0.0.1",
            },
            "routeKey": "$default",
            "stage": "$default",
            "timeEpoch": jiff::Timestamp::now().as_millisecond(),
        },
        "body": body,
        "isBase64Encoded": !is_json,
    })
}
