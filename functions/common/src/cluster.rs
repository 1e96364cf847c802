//! Calling the Kubernetes API from a process that Lambda may have frozen between invocations.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use kube::{Client, Config};
use startline_cluster::client::{describe, status};
use startline_cluster::crds::APPLY;
use startline_model::text::printable;
use tokio::time::{sleep, timeout};

use crate::eks::Eks;
use crate::{Aws, Cached, Moment, ServiceError, settings};

/// How long a client is reused. An EKS token lasts 15 minutes, so at least 10 are always left.
const RECONNECT_AFTER: Duration = Duration::from_secs(5 * 60);
/// When a slow call is sent again. A connection that broke during a freeze may hang without an
/// error.
const SECOND_TRY_AFTER: Duration = Duration::from_secs(2);
/// What the API server's `Retry-After` asks for when its queues first overflow.
const PAUSE_WHEN_THROTTLED: Duration = Duration::from_secs(1);
const CALL_DEADLINE: Duration = Duration::from_secs(8);

const CHECK_THE_NETWORK: &str =
    "Check that the API server is up and that the function's network reaches it";

/// The cluster, reached through EKS, a kubeconfig or the pod's service account.
pub struct Cluster {
    access: Access,
    client: Cached<Client>,
}

enum Access {
    Eks(Box<Eks>),
    Kubeconfig(Box<Config>),
}

enum CallError {
    NoClient(ServiceError),
    Call(kube::Error),
}

impl Cluster {
    /// Reads the settings; no call is made yet.
    pub async fn from_env(aws: &Aws) -> anyhow::Result<Self> {
        if let Some(name) = settings::var("STARTLINE_EKS_CLUSTER") {
            return Ok(Self::eks(aws, &name).await);
        }
        let config = Config::infer().await.context(
            "there is no cluster to talk to: set STARTLINE_EKS_CLUSTER or KUBECONFIG, \
             or run in a pod with a service account",
        )?;
        Ok(Self::kubeconfig(config))
    }

    pub async fn eks(aws: &Aws, name: &str) -> Self {
        Self::new(Access::Eks(Eks::new(aws, name).await.into()))
    }

    pub fn kubeconfig(config: Config) -> Self {
        Self::new(Access::Kubeconfig(config.into()))
    }

    fn new(access: Access) -> Self {
        Self { access, client: Cached::new(Duration::ZERO) }
    }

    /// A client whose credentials are good for 10 minutes from now.
    pub async fn client(&self) -> Result<Client, ServiceError> {
        self.client_at(Moment::now()).await
    }

    /// A client whose credentials are good for 10 minutes from `now`.
    pub async fn client_at(&self, now: Moment) -> Result<Client, ServiceError> {
        Ok(Client::clone(&*self.connect(now, false).await?))
    }

    /// Makes a request that is safe to repeat. If it fails with a transient error, or is slow,
    /// it is made once more on a new connection. `what` completes the sentence "cannot ...".
    pub async fn call<T, F>(
        &self,
        what: &str,
        request: impl Fn(Client) -> F,
    ) -> Result<T, ServiceError>
    where
        F: Future<Output = kube::Result<T>>,
    {
        let cause = match timeout(CALL_DEADLINE, self.try_twice(&request)).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(CallError::NoClient(error))) => return Err(error),
            Ok(Err(CallError::Call(error))) => self.explain(&error),
            Err(_) => return Err(Self::no_answer(what, CALL_DEADLINE)),
        };
        Err(ServiceError::new(format!("cannot {what}: {cause}")))
    }

    /// The error for a call that timed out.
    pub(crate) fn no_answer(what: &str, deadline: Duration) -> ServiceError {
        ServiceError::new(format!(
            "cannot {what}: no answer within {deadline:.1?}. {CHECK_THE_NETWORK}"
        ))
    }

    async fn try_twice<T, F>(&self, request: &impl Fn(Client) -> F) -> Result<T, CallError>
    where
        F: Future<Output = kube::Result<T>>,
    {
        let client = self.connect(Moment::now(), false).await.map_err(CallError::NoClient)?;
        let mut first = pin!(request(Client::clone(&client)));
        let second = async {
            self.client.forget(&client);
            let client = self.connect(Moment::now(), true).await.map_err(CallError::NoClient)?;
            request(Client::clone(&client)).await.map_err(CallError::Call)
        };
        let first_answer = tokio::select! {
            answer = &mut first => Some(answer),
            () = sleep(SECOND_TRY_AFTER) => None,
        };
        match first_answer {
            Some(Err(error)) if status(&error) == Some(429) => {
                sleep(PAUSE_WHEN_THROTTLED).await;
                request(Client::clone(&client)).await.map_err(CallError::Call)
            }
            Some(Err(error)) if is_transient(&error) => second.await,
            Some(answer) => answer.map_err(CallError::Call),
            // The server may only be slow, so the first try stays in the race.
            None => tokio::select! {
                Ok(value) = first => Ok(value),
                answer = second => answer,
            },
        }
    }

    async fn connect(&self, now: Moment, after_failure: bool) -> Result<Arc<Client>, ServiceError> {
        let build = async {
            let mut config = match &self.access {
                Access::Eks(eks) => eks.config(now, after_failure).await?,
                Access::Kubeconfig(config) => Config::clone(config),
            };
            config.read_timeout = Some(Duration::from_secs(60));
            startline_cluster::client::new(config).map_err(|error| {
                ServiceError::new(format!("cannot set up the cluster's client: {error}"))
            })
        };
        self.client.get(now, RECONNECT_AFTER, Box::pin(build)).await
    }

    fn explain(&self, error: &kube::Error) -> String {
        let kube::Error::Api(status) = error else {
            return format!("{}. {CHECK_THE_NETWORK}", describe(error));
        };
        let fix = match (status.code, &self.access) {
            (401, Access::Eks(_)) => "Give the function's IAM role an EKS access entry",
            (401, Access::Kubeconfig(_)) => "Renew the function's credentials for the cluster",
            (403, _) => {
                "Install the startline chart in that namespace, and check that its Role for the \
                 functions is bound to this function's group or service account"
            }
            (404, _) => &format!("Check that the namespace exists. To install the CRDs, {APPLY}"),
            _ if status.code == 422 || status.message.contains("not declared in schema") => {
                &format!("To update the CRDs, {APPLY}")
            }
            _ => "Check the API server's health",
        };
        format!("{} ({}). {fix}", printable(&status.message, 500), status.code)
    }
}

/// Whether a new connection, token, CA or API server replica could make the difference.
fn is_transient(error: &kube::Error) -> bool {
    matches!(status(error), None | Some(401 | 409 | 500..))
}
