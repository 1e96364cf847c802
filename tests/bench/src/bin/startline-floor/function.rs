//! Takes in a delivery without looking at it, and makes one apply.

use std::sync::Arc;

use axum::{Router, extract::State, routing::post, serve::ListenerExt};
use bytes::Bytes;
use http::HeaderMap;
use serde_json::json;
use startline_bench::bare::Bare;
use startline_cluster::client;
use tokio::net::TcpListener;

pub async fn run(namespace: &str) {
    let bare = Arc::new(Bare::new(client::infer().await.expect("a cluster"), namespace));
    let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port");
    let address = listener.local_addr().expect("an address");
    println!("{}", json!({"message": "listening", "address": address}));
    let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
    let routes = Router::new().route("/", post(store)).with_state(bare);
    axum::serve(listener, routes).await.expect("serving");
}

/// The benchmark uses the job's id as the delivery's.
async fn store(State(bare): State<Arc<Bare>>, headers: HeaderMap, _body: Bytes) {
    let job = headers["x-github-delivery"].to_str().ok().and_then(|id| id.parse().ok());
    bare.apply(job.expect("a job's id")).await;
}
