//! One process's connection to the API server, which a test can cut, slow down or watch.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use http::{Method, Request, Response, Uri};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Cluster, cluster};

/// What becomes of one request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Pass,
    /// It passes, this much later.
    Delay(Duration),
    /// The connection closes before the API server hears of the request.
    Drop,
    /// The API server carries the request out, but its reply never arrives.
    LoseReply,
    /// Nothing is ever answered, as behind a firewall that drops packets.
    Hang,
    /// This status is returned in the API server's stead.
    Fail(u16),
    /// The same, in the API server's own form, with this reason.
    Refuse(u16, &'static str),
}

type Rule = Box<dyn FnMut(&Method, &Uri) -> Verdict + Send>;

/// A TLS proxy in front of the API server, with the same certificate. Dropping it closes it.
pub struct Link {
    address: SocketAddr,
    state: Arc<State>,
    _open: DropGuard,
}

struct State {
    cluster: Cluster,
    upstream: reqwest::Client,
    rule: Mutex<Rule>,
    watch_delay: Mutex<Duration>,
    open: CancellationToken,
    /// Ends the connections that are open now.
    connections: Mutex<CancellationToken>,
}

impl Link {
    pub async fn to(cluster: &Cluster) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port");
        let address = listener.local_addr().expect("an address");
        let open = CancellationToken::new();
        let state = Arc::new(State {
            cluster: cluster.clone(),
            upstream: cluster.pki().client(),
            rule: Mutex::new(Box::new(|_, _| Verdict::Pass)),
            watch_delay: Mutex::default(),
            connections: Mutex::new(open.child_token()),
            open: open.clone(),
        });
        tokio::spawn(open.clone().run_until_cancelled_owned(accept(listener, state.clone())));
        Self { address, state, _open: open.drop_guard() }
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    /// A file for `KUBECONFIG` that goes through this link.
    pub fn kubeconfig(&self, token: &str) -> PathBuf {
        cluster::kubeconfig(self.address, self.state.cluster.pki(), token)
    }

    /// Lets `rule` decide on every request from now on.
    pub fn judge(&self, rule: impl FnMut(&Method, &Uri) -> Verdict + Send + 'static) {
        *self.state.rule.lock() = Box::new(rule);
    }

    /// The cluster is away, and says so at once: every connection breaks.
    pub fn cut(&self) {
        self.judge(|_, _| Verdict::Drop);
        self.break_connections();
    }

    /// The cluster is away, and requests just get no answer.
    pub fn hang(&self) {
        self.judge(|_, _| Verdict::Hang);
    }

    pub fn restore(&self) {
        self.judge(|_, _| Verdict::Pass);
    }

    pub fn break_connections(&self) {
        let fresh = self.state.open.child_token();
        std::mem::replace(&mut *self.state.connections.lock(), fresh).cancel();
    }

    /// Watch events arrive this much later than they happen. Other requests are not slowed.
    pub fn delay_watches(&self, delay: Duration) {
        *self.state.watch_delay.lock() = delay;
    }
}

async fn accept(listener: TcpListener, state: Arc<State>) {
    let tls = state.cluster.pki().acceptor();
    while let Ok((stream, _)) = listener.accept().await {
        let until_broken = state.connections.lock().clone();
        let connection = serve(stream, tls.clone(), state.clone());
        tokio::spawn(until_broken.run_until_cancelled_owned(connection));
    }
}

async fn serve(stream: TcpStream, tls: TlsAcceptor, state: Arc<State>) {
    let _ = stream.set_nodelay(true);
    if let Ok(stream) = tls.accept(stream).await {
        let service = service_fn(|request| answer(request, state.clone()));
        let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
    }
}

/// An error closes the connection.
async fn answer(request: Request<Incoming>, state: Arc<State>) -> io::Result<Response<Body>> {
    let verdict = (state.rule.lock())(request.method(), request.uri());
    match verdict {
        Verdict::Pass => forward(request, state).await,
        Verdict::Delay(delay) => {
            tokio::time::sleep(delay).await;
            forward(request, state).await
        }
        Verdict::Drop => Err(io::ErrorKind::ConnectionReset.into()),
        Verdict::LoseReply => {
            // A task of its own, so that the write lands even if its sender dies meanwhile.
            let _ = tokio::spawn(forward(request, state)).await;
            Err(io::ErrorKind::ConnectionReset.into())
        }
        Verdict::Hang => std::future::pending().await,
        Verdict::Fail(code) => {
            Response::builder().status(code).body(Body::empty()).map_err(io::Error::other)
        }
        Verdict::Refuse(code, reason) => {
            let status = serde_json::json!({
                "kind": "Status", "apiVersion": "v1", "status": "Failure",
                "code": code, "reason": reason, "message": "refused, as the test wishes",
            });
            Response::builder()
                .status(code)
                .body(status.to_string().into())
                .map_err(io::Error::other)
        }
    }
}

async fn forward(request: Request<Incoming>, state: Arc<State>) -> io::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let is_watch = head.uri.query().is_some_and(|query| query.contains("watch=true"));
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    let url = format!("{}{}", state.cluster.url(), head.uri);
    let sent = state.upstream.request(head.method, url).headers(head.headers).body(body).send();
    let reply = sent.await.map_err(io::Error::other)?;

    let mut response = Response::new(Body::empty());
    *response.status_mut() = reply.status();
    *response.headers_mut() = reply.headers().clone();
    response.headers_mut().remove("transfer-encoding");
    *response.body_mut() = if is_watch {
        delayed(reply, state)
    } else {
        reply.bytes().await.map_err(io::Error::other)?.into()
    };
    Ok(response)
}

/// Each chunk is stamped as it arrives, so delays do not add up.
fn delayed(mut watch: reqwest::Response, state: Arc<State>) -> Body {
    let (sender, receiver) = mpsc::unbounded_channel::<(Instant, Bytes)>();
    tokio::spawn(async move {
        while let Ok(Some(chunk)) = tokio::select! {
            chunk = watch.chunk() => chunk,
            () = sender.closed() => Ok(None),
        } {
            let _ = sender.send((Instant::now() + *state.watch_delay.lock(), chunk));
        }
    });
    Body::from_stream(futures::stream::unfold(receiver, async |mut receiver| {
        let (due, chunk) = receiver.recv().await?;
        sleep_until(due).await;
        Some((Ok::<_, Infallible>(chunk), receiver))
    }))
}
