//! The kube client, and deadlines for its calls.

use std::{error::Error as _, time::Duration};

use kube::{Client, Config};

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
    tokio::time::timeout(limit, call).await.unwrap_or_else(|_| {
        Err(kube::Error::Service(format!("the API server did not answer in {limit:?}").into()))
    })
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
        kube::Error::Api(status) => status.message.clone(),
        _ => std::iter::successors(error.source(), |cause| (*cause).source())
            .last()
            .map_or_else(|| error.to_string(), ToString::to_string),
    }
}
