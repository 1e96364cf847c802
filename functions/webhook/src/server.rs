//! The plain HTTP server, for everywhere but Lambda.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{Response, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use startline_process::{settings, stop_signal};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::connections::{Connections, Slot};
use crate::handler::{Handler, MAX_BODY_BYTES, REPLY_DEADLINE, Request, too_large};
use crate::reply::{CONTENT_TYPE, Reply};

/// For a connection's first head, from its first byte. Later ones have the idle timeout.
const HEAD_DEADLINE: Duration = Duration::from_secs(5);
const BODY_DEADLINE: Duration = Duration::from_secs(4);
/// The idle timeout. It is longer than a load balancer's usual 60 s, so that side closes first.
const IDLE_DEADLINE: Duration = Duration::from_secs(75);
const MAX_HEAD_BYTES: usize = 32 * 1024;

/// Each connection may hold this much of a body, so large ones cannot crowd out a usual delivery.
const OWN_BODY_BYTES: usize = 64 * 1024;
/// The memory limit for the rest of all bodies. Each is held whole until its signature is checked.
static BODY_BYTES: Semaphore = Semaphore::const_new(30 * MAX_BODY_BYTES);

/// Serves until SIGTERM or SIGINT, then answers the requests that it has begun.
pub async fn run(handler: Arc<Handler>) -> Result<()> {
    let mut stop = pin!(stop_signal()?);
    let listener = listen()?;
    let mut slots = Connections::new();
    let (connections, stopping) = (TaskTracker::new(), CancellationToken::new());
    loop {
        let accept =
            async { std::io::Result::Ok((listener.accept().await?.0, slots.admit().await)) };
        let accepted = tokio::select! {
            accepted = accept => accepted,
            () = &mut stop => break,
        };
        match accepted {
            Ok((stream, slot)) => {
                let (handler, stopping) = (handler.clone(), stopping.clone());
                connections.spawn(async move {
                    tokio::select! {
                        () = serve(stream, &slot, &handler, stopping) => {}
                        () = slot.evicted() => {}
                    }
                });
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                // The limit on open files may be lower than our cap.
                slots.evict_one();
                sleep(Duration::from_millis(10)).await;
            }
        }
    }
    drop(listener);
    tracing::info!("stopping");
    stopping.cancel();
    connections.close();
    // Whoever is still connected after this is not waiting for a reply.
    let _ = timeout(REPLY_DEADLINE + Duration::from_secs(1), connections.wait()).await;
    Ok(())
}

fn listen() -> Result<TcpListener> {
    let address = settings::listen_address()?;
    let listener = startline_process::listen(address);
    let listener = listener
        .with_context(|| format!("cannot listen on {address}: choose another STARTLINE_LISTEN"))?;
    tracing::info!(address = %listener.local_addr()?, "listening");
    Ok(listener)
}

async fn serve(stream: TcpStream, slot: &Slot, handler: &Handler, stopping: CancellationToken) {
    let _ = stream.set_nodelay(true);
    // A load balancer may open a connection long before it uses it.
    let mut byte = [0];
    let first_byte = timeout(IDLE_DEADLINE, stream.peek(&mut byte));
    if !matches!(stopping.run_until_cancelled(first_byte).await, Some(Ok(_))) {
        return;
    }
    let has_sent_head = AtomicBool::new(false);
    let service = service_fn(|request| {
        has_sent_head.store(true, Ordering::Relaxed);
        respond(handler, slot, request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_DEADLINE)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = pin!(connection);
    let converse = async {
        let is_open = timeout(HEAD_DEADLINE, connection.as_mut()).await.is_err();
        if is_open && has_sent_head.load(Ordering::Relaxed) {
            let _ = connection.as_mut().await;
        }
    };
    if stopping.run_until_cancelled(converse).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

async fn respond(
    handler: &Handler,
    slot: &Slot,
    request: http::Request<Incoming>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let arrived = Instant::now();
    let (head, mut incoming) = request.into_parts();
    let mut held = None;
    let body = timeout(BODY_DEADLINE, read(&mut incoming, &mut held)).await.unwrap_or_else(|_| {
        let message = format!("the body did not arrive within {BODY_DEADLINE:?}");
        Err(Reply::refused(StatusCode::REQUEST_TIMEOUT, message))
    });
    slot.keep();
    if body.is_err() {
        // Hanging up on a client that is still sending would lose it our reply.
        let discard = async move { while let Some(Ok(_)) = incoming.frame().await {} };
        tokio::spawn(timeout(BODY_DEADLINE, discard));
    }
    let (method, path) = (head.method.to_string(), head.uri.path().to_owned());
    let (deadline, headers) = (arrived + REPLY_DEADLINE, head.headers);
    let reply = handler.answer(Request { arrived, deadline, method, path, headers, body }).await;
    slot.wait_for_client();

    let mut response = Response::new(Full::from(reply.body()));
    *response.status_mut() = reply.status;
    let content_type = header::HeaderValue::from_static(CONTENT_TYPE);
    response.headers_mut().insert(header::CONTENT_TYPE, content_type);
    Ok(response)
}

/// Reads a body, and leaves in `held` the part of the budget that it takes up.
async fn read(
    incoming: &mut Incoming,
    held: &mut Option<SemaphorePermit<'static>>,
) -> Result<Bytes, Reply> {
    let mut body = Vec::new();
    while incoming.size_hint().lower().saturating_add(body.len() as u64) <= MAX_BODY_BYTES as u64 {
        let Some(frame) = incoming.frame().await else { return Ok(body.into()) };
        let frame = frame.map_err(|error| {
            Reply::refused(StatusCode::BAD_REQUEST, format!("the body is incomplete: {error}"))
        })?;
        let Some(data) = frame.data_ref() else { continue };
        let beyond_own = (body.len() + data.len()).saturating_sub(OWN_BODY_BYTES).min(data.len());
        if beyond_own > 0 {
            let share = BODY_BYTES.try_acquire_many(beyond_own as u32);
            let share = share.map_err(|_| Reply::failed("too many large requests at once"))?;
            match held {
                Some(held) => held.merge(share),
                None => *held = Some(share),
            }
        }
        body.extend_from_slice(data);
    }
    Err(too_large())
}
