//! The two pages on loopback: the one that sends the browser to GitHub, and the one that it
//! returns to.

use std::{net::Ipv4Addr, time::Duration};

use anyhow::{Context, Result};
use axum::{
    Router,
    extract::Query,
    response::{Html, IntoResponse, Response},
    routing::get,
};
use html_escape::encode_quoted_attribute as escape;
use http::{StatusCode, header};
use serde::Deserialize;
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
    task::JoinHandle,
    time::timeout,
};

use super::{Options, manifest::Manifest};
use crate::{
    delivery::random_text,
    input,
    terminal::{Page, plain, progress},
};

/// How long GitHub allows for the whole manifest flow.
const FLOW_TIMEOUT: Duration = Duration::from_hours(1);
const LAST_PAGE: Duration = Duration::from_secs(5);
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'";

/// A browser that is back from GitHub, and waits for its page.
pub struct Callback {
    pub code: String,
    page: oneshot::Sender<String>,
    server: JoinHandle<std::io::Result<()>>,
    stop: oneshot::Sender<()>,
}

#[derive(Deserialize)]
struct Return {
    code: String,
    state: String,
}

type Arrivals = mpsc::Sender<(String, oneshot::Sender<String>)>;

pub async fn await_code(manifest: &Manifest, options: &Options) -> Result<Callback> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, options.port)).await;
    let listener = listener.context("cannot listen on loopback; choose another --port")?;
    let origin = format!("http://{}", listener.local_addr()?);
    // The state is also the first page's path, so no other site or user can read it from there.
    let state = random_text()?;
    let (link, form) = (format!("{origin}/{state}"), form(manifest, &origin, &state));
    let (arrivals, mut arrived) = mpsc::channel(1);
    let routes = Router::new()
        .route(&format!("/{state}"), get(async move || page(StatusCode::OK, &form)))
        .route("/created", get(move |Query(back)| receive(back, state, arrivals)));
    let (stop, stopped) = oneshot::channel();
    let server = axum::serve(listener, routes).with_graceful_shutdown(async { _ = stopped.await });
    let server = tokio::spawn(server.into_future());

    let mut invitation = Page::default();
    invitation.line([plain(format!("Continue in your browser: {link}"))]);
    invitation.aside();
    if !options.no_browser {
        // A text browser blocks until it ends. If none opens, the link is on the screen.
        std::thread::spawn(move || webbrowser::open(&link));
    }
    let arrival = progress("Waiting for GitHub", timeout(FLOW_TIMEOUT, arrived.recv())).await;
    let (code, page) = arrival.ok().flatten().context("no App was created within an hour")?;
    Ok(Callback { code, page, server, stop })
}

async fn receive(back: Return, state: String, arrivals: Arrivals) -> Response {
    let is_code = !back.code.is_empty()
        && back.code.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
    let (reply, replied) = oneshot::channel();
    if back.state == state
        && is_code
        && arrivals.send((back.code, reply)).await.is_ok()
        && let Ok(content) = replied.await
    {
        return page(StatusCode::OK, &content);
    }
    let content = "<h1>This is not the expected link</h1><p>Use the one in the terminal.</p>";
    page(StatusCode::BAD_REQUEST, content)
}

impl Callback {
    /// Tells the browser where to install the App, or what went wrong.
    pub async fn end(self, outcome: Result<&str, &anyhow::Error>) {
        _ = self.page.send(match outcome {
            Ok(install_url) => format!(
                "<h1>The App is created</h1><p>Its key is stored; the terminal says where. One step \
                 is left.</p><a href=\"{}\">Install it on your repositories</a>",
                escape(&input::web_url(install_url).map(String::from).unwrap_or_default())
            ),
            Err(error) => format!("<h1>That failed</h1><p>{}</p>", escape(&format!("{error:#}"))),
        });
        _ = self.stop.send(());
        _ = timeout(LAST_PAGE, self.server).await;
    }
}

fn form(manifest: &Manifest, origin: &str, state: &str) -> String {
    let rows = manifest.permissions.iter().map(|permission| {
        let access = if permission.level == "write" { "Read and write" } else { "Read" };
        format!("<tr><td>{}<td>{access}<td>{}", permission.title, permission.purpose)
    });
    let hook = match &manifest.webhook_url {
        Some(url) => format!("It sends <i>Workflow jobs</i> events to {}", escape(url.as_str())),
        None => "It has no webhook of its own.".into(),
    };
    format!(
        "<h1>Create the GitHub App {name}</h1>\
         <table><tr><th>Permission<th>Access<th>To{rows}</table><p>{hook}</p>\
         <form method=\"post\" action=\"{action}?state={state}\">\
         <input type=\"hidden\" name=\"manifest\" value=\"{json}\">\
         <button autofocus>Continue to GitHub</button></form>",
        name = escape(&manifest.name),
        rows = rows.collect::<String>(),
        action = escape(manifest.form_url.as_str()),
        json = escape(&manifest.json(&format!("{origin}/created")).to_string()),
    )
}

fn page(status: StatusCode, content: &str) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "origin"),
    ];
    let html = include_str!("page.html").replacen("<!-- content -->", content, 1);
    (status, headers, Html(html)).into_response()
}
