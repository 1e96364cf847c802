//! What every part of the agent shares.

use std::{sync::atomic::AtomicBool, time::Duration};

use anyhow::Context as _;
use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Client, Config, Resource};
use startline_cluster::client;
use startline_github::Clients;
use startline_model::{
    CallError,
    calls::{Answer, ApiCall},
};

use crate::{metrics::Metrics, settings::Settings};

/// The API server ends each watch after this long, so a longer silence is a dead connection.
pub const WATCH_SECONDS: u32 = 120;

pub struct Context {
    pub settings: Settings,
    /// This process, and no earlier or later one in the same pod.
    pub identity: String,
    pub kube: Client,
    /// With connections of its own, so that a renewal never queues behind a burst of other calls.
    pub election: Client,
    pub github: Clients,
    pub metrics: Metrics,
    /// Standing by with the API server in reach, or leading with everything listed.
    pub ready: AtomicBool,
}

impl Context {
    pub async fn new(settings: Settings) -> anyhow::Result<Self> {
        let mut config = Config::infer()
            .await
            .context("found no cluster; run the agent in a pod, or set KUBECONFIG")?;
        config.read_timeout =
            Some(Duration::from_secs(WATCH_SECONDS.into()) + client::CALL_TIMEOUT);
        let new_client =
            || client::new(config.clone()).context("cannot set up the Kubernetes client");
        let host = startline_process::settings::text("HOSTNAME");
        Ok(Self {
            settings,
            identity: format!("{}_{:016x}", host.as_deref().unwrap_or("agent"), fastrand::u64(..)),
            kube: new_client()?,
            election: new_client()?,
            github: Clients::default(),
            metrics: Metrics::default(),
            ready: AtomicBool::new(false),
        })
    }

    /// Calls the API server, within a deadline. `None` is an answer that the call's row accepts.
    pub async fn call<T>(
        &self,
        call: ApiCall,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<Option<T>, CallError> {
        self.call_within(client::CALL_TIMEOUT, call, request).await
    }

    #[expect(clippy::disallowed_methods, reason = "the one way to the API server")]
    pub async fn call_within<T>(
        &self,
        limit: Duration,
        call: ApiCall,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<Option<T>, CallError> {
        client::within(limit, request).await.map(Some).or_else(|error| {
            let cause = client::describe(&error);
            self.refusal(call, client::answer(&error), &cause).map_or(Ok(None), Err)
        })
    }

    /// The error for an answer of the API server, which is also logged and counted.
    pub fn refusal(&self, call: ApiCall, answer: Answer, cause: &str) -> Option<CallError> {
        let error = call.error(answer, cause);
        match &error {
            Some(error) => self.call_failed(call, error),
            None => tracing::debug!(call = call.as_str(), cause, "a call was not needed"),
        }
        error
    }

    pub fn call_failed(&self, call: ApiCall, error: &CallError) {
        tracing::warn!(call = call.as_str(), %error, "a call failed");
        self.metrics.call_failed(call);
    }

    pub fn namespace(&self) -> &str {
        &self.settings.install.namespace
    }

    /// Objects in the agent's namespace.
    pub fn own<K: Namespaced>(&self) -> Api<K> {
        Api::namespaced(self.kube.clone(), self.namespace())
    }

    /// Objects in the runners' namespace.
    pub fn runners<K: Namespaced>(&self) -> Api<K> {
        Api::namespaced(self.kube.clone(), &self.settings.runner_namespace)
    }
}

pub trait Namespaced: Resource<Scope = NamespaceResourceScope, DynamicType = ()> {}
impl<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>> Namespaced for K {}

/// Takes one HTTP status for success, such as the 409 of a precondition that no longer holds.
pub fn accept<T>(status: u16, result: kube::Result<T>) -> kube::Result<Option<T>> {
    match result {
        Err(error) if client::status(&error) == Some(status) => Ok(None),
        other => other.map(Some),
    }
}
