//! The page, and the JSON that the command reads. Nothing here changes anything.

mod api;
mod chart;
mod guard;
mod job;
mod jobs;
mod now;
mod page;
mod trends;
mod words;

use std::sync::Arc;

use axum::{
    Router,
    extract::{self, State, rejection::QueryRejection},
    http::{StatusCode, header::CONTENT_TYPE},
    middleware,
    routing::get,
};
use jiff::Timestamp;
use startline_report::{Filter, Query};

use crate::{History, store};

type Shared = State<Arc<History>>;
type Asked = Result<extract::Query<Query>, QueryRejection>;

pub fn routes(history: Arc<History>) -> Router {
    let asset =
        |kind: &'static str, text: &'static str| get(async move || ([(CONTENT_TYPE, kind)], text));
    Router::new()
        .route("/", get(now::page))
        .route("/trends", get(trends::page))
        .route("/jobs", get(jobs::page))
        .route("/jobs/{host}/{id}", get(job::page))
        .route("/usage.csv", get(api::usage_csv))
        .route("/api/jobs", get(api::jobs))
        .route("/api/usage", get(api::usage))
        .route("/style.css", asset("text/css", include_str!("../../assets/style.css")))
        .route("/page.js", asset("text/javascript", include_str!("../../assets/page.js")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("../../assets/icon.svg")))
        .fallback(page::not_found)
        .layer(middleware::from_fn(guard::check))
        .with_state(history)
}

/// Why there is no answer, with the fix.
struct Failure(StatusCode, String);

impl From<store::Error> for Failure {
    fn from(error: store::Error) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
    }
}

/// The question as it was typed, and what it means.
fn read(asked: Asked, usual_since: Option<&str>) -> (Query, Result<Filter, Failure>) {
    let query = asked.map(|it| it.0).map_err(|error| error.body_text());
    let filter = query.clone().and_then(|query| query.read(Timestamp::now(), usual_since));
    (query.unwrap_or_default(), filter.map_err(|cause| Failure(StatusCode::BAD_REQUEST, cause)))
}

fn link(path: &str, query: &Query) -> String {
    let pairs =
        form_urlencoded::Serializer::new(String::new()).extend_pairs(query.pairs()).finish();
    if pairs.is_empty() { path.into() } else { format!("{path}?{pairs}") }
}
