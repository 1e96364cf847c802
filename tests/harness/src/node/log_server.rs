//! The one part of the kubelet's own API that is needed: the API server fetches logs from it.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::routing::get;
use http::StatusCode;
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use serde_json::json;
use tokio::net::TcpListener;

use super::Shared;
use crate::Pki;

/// Registers the node with the address of its server, and serves.
pub(super) async fn serve(node: Arc<Shared>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port");
    let status = json!({
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": listener.local_addr().expect("a port").port()}},
    });
    let object = json!({"metadata": {"name": node.name}, "status": status});
    node.namespace.request("POST", "/api/v1/nodes", &object).await.expect("a Node");

    let tls = Pki::new(&["127.0.0.1"]).acceptor();
    let routes = axum::Router::new().route("/containerLogs/{namespace}/{pod}/runner", get(log));
    let service = TowerToHyperService::new(routes.with_state(node.clone()));
    while let Ok((socket, _)) = listener.accept().await {
        let (tls, service) = (tls.clone(), service.clone());
        tokio::spawn(node.stop.clone().run_until_cancelled_owned(async move {
            let socket = TokioIo::new(tls.accept(socket).await.ok()?);
            http1::Builder::new().serve_connection(socket, service).await.ok()
        }));
    }
}

async fn log(
    State(node): State<Arc<Shared>>,
    Path((_, pod)): Path<(String, String)>,
) -> Result<String, StatusCode> {
    let log = node.logs.lock().get(&pod).filter(|_| *node.serves_logs.lock()).cloned();
    log.ok_or(StatusCode::NOT_FOUND)
}
