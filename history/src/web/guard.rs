//! The page has no login, so no other site may reach it through its user's browser.

use axum::{
    extract::Request,
    http::{HeaderMap, HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use startline_model::is_loopback;

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];
const REFUSAL: &str =
    "This page answers only on localhost, and only to itself. Open it with `startline ui`.\n";

pub async fn check(request: Request, next: Next) -> Response {
    let mut response = match is_own(request.headers()) {
        true => next.run(request).await,
        false => (StatusCode::FORBIDDEN, REFUSAL).into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// A foreign `Host` is a name that someone has pointed at loopback. Any port will do, since a
/// port-forward chooses its own.
fn is_own(headers: &HeaderMap) -> bool {
    let mut hosts = headers.get_all(header::HOST).iter();
    let (Some(Ok(host)), None) = (hosts.next().map(HeaderValue::to_str), hosts.next()) else {
        return false;
    };
    let is_local = format!("http://{host}").parse().is_ok_and(|url| is_loopback(&url));
    let is_same = |origin: &HeaderValue| {
        origin.as_bytes().eq_ignore_ascii_case(format!("http://{host}").as_bytes())
    };
    is_local
        && !host.contains(['@', '/', '\\', '?', '#'])
        && headers.get_all(header::ORIGIN).iter().all(is_same)
}
