//! An EKS cluster's endpoint: TLS, IAM authentication, and a real API server behind them.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::body::{Body, to_bytes};
use axum::http::{Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::*;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

use crate::authority::Authority;
use crate::token;

/// The API server, and who a caller with a good IAM token is to it.
pub struct Upstream {
    pub url: String,
    pub ca_pem: String,
    /// Plays the access entry: the token of a user in the functions' group.
    pub token: String,
}

/// Closes when dropped.
pub struct FrontDoor {
    pub(crate) door: Arc<Door>,
    server: JoinHandle<()>,
}

pub(crate) struct Door {
    name: String,
    address: SocketAddr,
    upstream: Upstream,
    client: reqwest::Client,
    state: Mutex<State>,
}

struct State {
    /// Where DescribeCluster says that the endpoint is.
    published: SocketAddr,
    /// All are published; the last one is in use.
    authorities: Vec<Authority>,
    connections: JoinSet<()>,
    accepted: usize,
    /// Connections numbered below this swallow whatever is sent on them.
    silent_below: usize,
    away: bool,
    has_access_entry: bool,
    clock_ahead: SignedDuration,
    tokens: HashSet<String>,
    requests: Vec<String>,
}

impl FrontDoor {
    pub(crate) async fn start(name: &str, upstream: Upstream) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a loopback port");
        let address = listener.local_addr().expect("a bound port");
        let ca = reqwest::Certificate::from_pem_bundle(upstream.ca_pem.as_bytes()).expect("a CA");
        let client = reqwest::Client::builder().no_proxy().tls_certs_only(ca).build();
        let state = State {
            published: address,
            authorities: vec![Authority::generate().expect("a new CA")],
            connections: JoinSet::new(),
            accepted: 0,
            silent_below: 0,
            away: false,
            has_access_entry: true,
            clock_ahead: SignedDuration::ZERO,
            tokens: HashSet::new(),
            requests: Vec::new(),
        };
        let (name, client) = (name.to_owned(), client.expect("an HTTP client"));
        let door = Arc::new(Door { name, address, upstream, client, state: state.into() });
        Self { server: tokio::spawn(door.clone().accept(listener)), door }
    }

    pub fn address(&self) -> SocketAddr {
        self.door.address
    }

    /// The `cluster` of DescribeCluster's reply, as Terraform would read it now.
    pub fn description(&self) -> Value {
        self.door.description()
    }

    /// Has DescribeCluster name another address, such as that of a proxy before this one.
    pub fn publish_at(&self, address: SocketAddr) {
        self.door.state.lock().published = address;
    }

    /// Serves under a new CA from now on, and publishes it after the old one.
    pub fn rotate_ca(&self) {
        let mut state = self.door.state.lock();
        state.authorities.push(Authority::generate().expect("a new CA"));
        state.connections.abort_all();
    }

    /// While away, every connection is dropped.
    pub fn set_away(&self, away: bool) {
        let mut state = self.door.state.lock();
        state.away = away;
        state.connections.abort_all();
    }

    /// What a NAT gateway does during a long freeze: open connections go dead without a word.
    pub fn silence_open_connections(&self) {
        let mut state = self.door.state.lock();
        state.silent_below = state.accepted;
    }

    pub fn set_access_entry(&self, exists: bool) {
        self.door.state.lock().has_access_entry = exists;
    }

    /// Lets time pass for the token check.
    pub fn advance_clock(&self, by: std::time::Duration) {
        self.door.state.lock().clock_ahead += SignedDuration::try_from(by).expect("a sane span");
    }

    /// Every different token that was accepted.
    pub fn tokens(&self) -> HashSet<String> {
        self.door.state.lock().tokens.clone()
    }

    /// The requests passed on since the last call, as `METHOD /path`.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.door.state.lock().requests)
    }
}

impl Drop for FrontDoor {
    fn drop(&mut self) {
        self.server.abort();
        self.set_away(true);
    }
}

impl Door {
    /// The `cluster` of DescribeCluster's reply.
    pub fn description(&self) -> Value {
        let bundle: String = self.state.lock().authorities.iter().map(|it| &*it.pem).collect();
        json!({
            "name": self.name,
            "status": "ACTIVE",
            "endpoint": format!("https://{}", self.state.lock().published),
            "certificateAuthority": {"data": BASE64_STANDARD.encode(bundle)},
        })
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        while let Ok((stream, _)) = listener.accept().await {
            let mut state = self.state.lock();
            if !state.away {
                let serve = self.clone().serve(stream, state.accepted);
                state.accepted += 1;
                state.connections.spawn(serve);
            }
        }
    }

    async fn serve(self: Arc<Self>, stream: TcpStream, number: usize) {
        let _ = stream.set_nodelay(true);
        let acceptor = self.state.lock().authorities.last().expect("a CA").acceptor.clone();
        let Ok(stream) = acceptor.accept(stream).await else { return };
        let service = service_fn(|request| self.answer(request, number));
        let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
    }

    async fn answer(&self, request: Request<Incoming>, connection: usize) -> Result<Response> {
        if connection < self.state.lock().silent_below {
            std::future::pending::<()>().await;
        }
        if let Err(cause) = self.authenticate(&request) {
            // The real API server does not tell the caller why.
            eprintln!("EKS refused a token: {cause:#}");
            let status = json!({"kind": "Status", "status": "Failure", "code": 401,
                "reason": "Unauthorized", "message": "Unauthorized"});
            return Ok((StatusCode::UNAUTHORIZED, axum::Json(status)).into_response());
        }
        self.pass_on(request).await
    }

    fn authenticate(&self, request: &Request<Incoming>) -> Result<()> {
        let header = request.headers().get(header::AUTHORIZATION).context("there is no token")?;
        let bearer =
            header.to_str()?.strip_prefix("Bearer ").context("it is not a bearer token")?;
        let mut state = self.state.lock();
        token::check(bearer, &self.name, Timestamp::now() + state.clock_ahead)?;
        ensure!(state.has_access_entry, "the role has no access entry");
        state.tokens.insert(bearer.to_owned());
        state.requests.push(format!("{} {}", request.method(), request.uri().path()));
        Ok(())
    }

    async fn pass_on(&self, request: Request<Incoming>) -> Result<Response> {
        let (mut head, body) = request.into_parts();
        head.headers.remove(header::AUTHORIZATION);
        head.headers.remove(header::HOST);
        let url = format!("{}{}", self.upstream.url.trim_end_matches('/'), head.uri);
        let request = self.client.request(head.method, url).headers(head.headers);
        let body = to_bytes(Body::new(body), usize::MAX).await?;
        let reply = request.bearer_auth(&self.upstream.token).body(body).send().await?;
        Ok(axum::http::Response::from(reply).map(Body::new))
    }
}
