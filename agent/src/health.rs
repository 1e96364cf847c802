//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::{Arc, atomic::Ordering};

use anyhow::Context as _;
use axum::{Router, extract::State, response::IntoResponse, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};

use crate::context::Context;

/// Serves in the background for as long as the process runs.
pub fn serve(context: Arc<Context>) -> anyhow::Result<()> {
    let address = context.settings.listen;
    let listener = startline_process::listen(address)
        .with_context(|| format!("cannot listen on {address}; change STARTLINE_LISTEN"))?;
    tracing::info!(address = %listener.local_addr()?, "listening");
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .with_state(context);
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}

async fn ready(State(context): State<Arc<Context>>) -> impl IntoResponse {
    if context.ready.load(Ordering::Relaxed) {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "waiting for the API server; the log says why\n")
    }
}

async fn metrics(State(context): State<Arc<Context>>) -> impl IntoResponse {
    let format = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    ([(CONTENT_TYPE, format)], context.metrics.encode())
}
