//! The kube client, deadlines for its calls, and the classes of their errors.

use std::{error::Error as _, time::Duration};

use kube::{Client, Config};
use startline_model::calls::Answer;

/// The deadline of an ordinary call to the API server.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(20);

/// A client that never retries by itself: only the caller knows how much time there is.
pub fn new(mut config: Config) -> Result<Client, kube::Error> {
    config.default_retry = false;
    config.connect_timeout = Some(Duration::from_secs(5));
    Client::try_from(config)
}

/// From `KUBECONFIG`, or else the pod's service account.
pub async fn infer() -> Result<Client, kube::Error> {
    new(Config::infer().await.map_err(kube::Error::InferConfig)?)
}

/// Makes a call to the API server within [`CALL_TIMEOUT`].
pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    within(CALL_TIMEOUT, request).await
}

/// Fails a call that takes longer than `limit`. The API server may still carry it out.
pub async fn within<T>(
    limit: Duration,
    call: impl Future<Output = Result<T, kube::Error>>,
) -> Result<T, kube::Error> {
    tokio::time::timeout(limit, call).await.unwrap_or_else(|_| Err(no_answer(limit)))
}

#[derive(Debug, thiserror::Error)]
#[error("the API server did not answer in {0:?}")]
struct NoAnswer(Duration);

pub fn no_answer(limit: Duration) -> kube::Error {
    kube::Error::Service(NoAnswer(limit).into())
}

/// The class of a call's error. RBAC, quotas and admission share their statuses, so only the API
/// server's words tell them apart.
pub fn answer(error: &kube::Error) -> Answer {
    let status = match error {
        kube::Error::Api(status) => status,
        kube::Error::Service(cause) if cause.is::<NoAnswer>() => return Answer::Timeout,
        kube::Error::SerdeError(_) => return Answer::Redirect,
        _ => return Answer::ServerError,
    };
    let says = |words: &[&str]| words.iter().any(|words| status.message.contains(words));
    match status.code {
        _ if says(&["failed calling webhook"]) => Answer::AdmissionFailure,
        _ if says(&["admission webhook", "AdmissionPolicy"]) => Answer::Policy,
        403 if says(&["exceeded quota", "status unknown for quota"]) => Answer::Quota,
        403 if says(&["is being terminated"]) => Answer::Gone,
        403 if says(&["is forbidden: "]) && !says(&["is forbidden: User "]) => Answer::Policy,
        401 | 403 => Answer::Denied,
        // A proxy's 404 says nothing about the object.
        404 | 410 if matches!(&*status.reason, "NotFound" | "Gone" | "Expired") => Answer::Gone,
        404 | 410 => Answer::Redirect,
        408 | 504 => Answer::Timeout,
        409 | 429 | 500.. => Answer::ServerError,
        _ => Answer::Invalid,
    }
}

/// The HTTP status, if the API server answered.
pub fn status(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// The API server's own words, or the root cause of not reaching it.
pub fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) if status.message.is_empty() => format!("HTTP {}", status.code),
        kube::Error::Api(status) => status.message.clone(),
        kube::Error::SerdeError(cause) => format!("the answer is not the API server's ({cause})"),
        _ => std::iter::successors(error.source(), |cause| (*cause).source())
            .last()
            .map_or_else(|| error.to_string(), ToString::to_string),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_refusal_is_sorted_by_who_can_fix_it() {
        for (code, message, expected) in [
            (403, "pods is forbidden: exceeded quota: pods, requested: pods=1", Answer::Quota),
            (403, r#"pods is forbidden: User "a" cannot create resource "pods""#, Answer::Denied),
            (403, r#"pods "a" is forbidden: violates PodSecurity "restricted""#, Answer::Policy),
            (400, r#"admission webhook "a" denied the request"#, Answer::Policy),
            (422, "ValidatingAdmissionPolicy 'a' with binding 'a' denied request", Answer::Policy),
            (400, r#"unknown field "spec.nodeSelecter""#, Answer::Invalid),
            (409, "Operation cannot be fulfilled on resourcequotas", Answer::ServerError),
            (500, "Internal error occurred: failed calling webhook", Answer::AdmissionFailure),
            (404, "default backend - 404", Answer::Redirect),
        ] {
            let status = json!({"code": code, "message": message});
            let error = kube::Error::Api(serde_json::from_value(status).unwrap());
            assert_eq!(answer(&error), expected, "{message}");
        }
        assert_eq!(answer(&no_answer(CALL_TIMEOUT)), Answer::Timeout);
    }
}
